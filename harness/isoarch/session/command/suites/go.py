"""`go test`, by its events in JSON. A test is named `PACKAGE::TEST`, and a subtest is one too."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, any_of, option, raw

_ENDINGS = {"pass": Ending.PASSED, "skip": Ending.SKIPPED, "fail": Ending.FAILED}
_FRAME = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +\S*\n| *--- (PASS|FAIL|SKIP): \S+ \([\d.]+s\)\n")
_SUMMARY = re.compile(
    r"(PASS|FAIL|exit status \d+|testing: warning: no tests to run|-test\.shuffle \d+"
    r"|(ok  |FAIL|\?   )\t.*)\n"
)


class Go(TestRunner):
    name, program, verbs = "go", r"go(1[\d.]*)?", ("test",)
    other_jobs = r"--?(h|help|c|n|(test\.)?(list|bench|fuzz))"
    compiles = True

    def listed(self) -> list[str]:
        own = option(self.arguments, "-run", "--run").partition("/")[0]
        return [
            f"{event['Package']}::{event['Output'].strip()}"
            for event in _events(self._answer(self._with(f"-list={own or '.'}")))
            if re.fullmatch(r"(Test|Example|Fuzz)\w*\n", event.get("Output", ""))
        ]

    def run(self, names: Sequence[str] | None) -> Told:
        tops = [name.partition("::")[2].partition("/")[0] for name in names or ()]
        _, slash, subtests = option(self.arguments, "-run", "--run").partition("/")
        chosen = [f"-run={any_of(tops)}{slash}{subtests}"] if tops else []
        told = Told(self.call(self._with(*chosen)))
        printed: dict[tuple[str, str], list[str]] = defaultdict(list)
        running: dict[tuple[str, str], None] = {}
        for event in _events(told.done.output.decode(errors="replace")):
            key, action = (event.get("Package", ""), event.get("Test", "")), event["Action"]
            if action == "output":
                if not (_FRAME if key[1] else _SUMMARY).fullmatch(event["Output"]):
                    printed[key].append(event["Output"])
            elif action == "build-output":
                told.detail += event["Output"]
            elif action in ("start", "run"):
                running[key] = None
            elif action in _ENDINGS:
                running.pop(key, None)
                if key[1]:
                    output = raw("".join(printed.pop(key, ())))
                    told.cases.append(Case("::".join(key), _ENDINGS[action], output))
                elif action == "fail" and not _has_a_failure(key[0], told.cases):
                    told.fault = f"{key[0]} failed outside any test, or did not build"
        for key in running:
            told.fault = f"{key[0]} stopped half way"
            if key[1]:
                output = raw("".join(printed.pop(key, ())))
                told.cases.append(Case("::".join(key), Ending.CRASHED, output))
        told.cases.sort(key=lambda case: case.name)
        told.rest = raw("".join(line for key in sorted(printed) for line in printed[key]))
        told.detail += (told.rest + told.done.errors).decode(errors="replace")
        return told

    def _with(self, *flags: str) -> list[str]:
        """Of two flags the later wins, but all after -args is the test program's."""
        words = self.arguments
        end = next((at for at, w in enumerate(words) if w in ("-args", "--args")), len(words))
        # Without a count, go would repeat the results of an earlier run.
        count = [] if option(words, "-count", "--count") else ["-count=1"]
        return [*words[:end], "-json", *count, *flags, *words[end:]]


def _events(text: str) -> Iterator[dict[str, str]]:
    # Before 1.24, this one line was not JSON. The exit status tells of it.
    return (json.loads(line) for line in text.split("\n") if line and not line.startswith("FAIL\t"))


def _has_a_failure(package: str, cases: Sequence[Case]) -> bool:
    return any(c.ending is Ending.FAILED and c.name.startswith(f"{package}::") for c in cases)
