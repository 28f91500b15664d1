import json
import time
import uuid

NEEDS = {
    "app": ["web", "orm", "log"],
    "web": ["http", "log", "templates"],
    "orm": ["driver", "log"],
}


def closure(root):
    seen, pending = set(), {root}
    while pending:
        name = pending.pop()
        seen.add(name)
        pending |= set(NEEDS.get(name, ())) - seen
    return seen


def document(root):
    packages = closure(root)
    leaves = sorted(name for name in packages if name not in NEEDS)
    body = {"root": root, "leaves": leaves}
    body["packages"] = list(packages)
    body["serial"] = uuid.uuid4().hex
    return body


def main():
    started = time.time()
    print(json.dumps(document("app"), indent=1))
    if time.time() - started > 3600:
        print("resolving was slow")


main()
