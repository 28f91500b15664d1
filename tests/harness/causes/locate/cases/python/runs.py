"""Faults between runs. Each line to be named ends with the name of its function."""
# ruff: noqa: C414, C416, UP031

import concurrent.futures
import datetime
import hashlib
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import warnings
from pathlib import Path

WORDS = ["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine"]


class Node:
    def __init__(self, op):
        self.op, self.inputs = op, []


class Named:
    def __init__(self, name):
        self.name = name

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return self.name == other.name


def harmless():
    total = sum(len(word) for word in set(WORDS))
    for node in {Node(word) for word in WORDS}:
        total += len(node.op)
    seen = {id(word): time.time() + random.random() for word in WORDS}
    return total + len(seen) + len(sorted(list(frozenset(WORDS))))


def set_loop():
    numbers = {}
    for word in set(WORDS):  # set_loop
        numbers[word] = len(numbers)
    warnings.warn("it says where it was", stacklevel=2)
    return [json.dumps(numbers), *map(str.upper, numbers)]


def set_joined():
    names = frozenset(WORDS)
    return ", ".join(names).title()  # set_joined


def set_popped():
    work, done = set(map(Named, WORDS)), []
    while work:
        done.append(work.pop().name)  # set_popped
    return done


def set_shown():
    kinds = {"trees": set(WORDS)}
    return f"{kinds!r:>20}"  # set_shown


def two_sets():
    first = [*set(WORDS)]  # two_sets
    second = [word for word in set(map(str.upper, WORDS))]  # two_sets
    return first, second


def hashed():
    digest = hashlib.sha256()
    bucket = hash("alder") % 1000  # hashed
    digest.update(str(bucket).encode())
    return digest.hexdigest()


def late():
    found = []
    for number in range(30_000):
        found += list({number, number + 1} if number < 29_999 else set(WORDS))  # late
    return found[-10:]


def child():
    return subprocess.check_output([sys.executable, "-m", "runs", "set_joined"], text=True)


def childs_hash():
    return subprocess.check_output([sys.executable, "runs.py", "hashed"])


def own_path():
    return os.system(f"PYTHONPATH=data {sys.executable} runs.py set_joined")


def _listed(words):
    return tuple(set(words))  # forked


def forked():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(_listed, [WORDS[:6], WORDS[3:]])


def by_identity():
    nodes = [Node("add") for _ in WORDS]
    for node, word in zip(nodes, WORDS, strict=True):
        node.inputs.append(word)
    return [node.inputs for node in set(nodes)]  # by_identity


def sorted_by_id():
    nodes = list(map(Node, WORDS))
    nodes.sort(key=id)  # sorted_by_id
    return [node.op for node in nodes]


def id_as_key():
    def rank(node):
        return id(node)  # id_as_key

    return [node.op for node in sorted([Node(word) for word in WORDS], key=rank)]


def default_repr():
    return "made %s" % Node("add")  # default_repr


def dead_id():
    cache, found = {}, []
    for word in WORDS:
        node = Node(word)
        key = id(node)  # dead_id
        found.append(cache.setdefault(key, word))
        del node
    return found


def listed():
    assert sorted(os.listdir("data"))
    return [path.stem for path in Path("data").glob("*.txt")]  # listed


def walked():
    found = []
    for _, _, files in os.walk("data"):  # walked
        found += files
    return found


def shuffled():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scratch").write_text(str(uuid.uuid4()))
    words = list(WORDS)
    random.shuffle(words)  # shuffled
    return words[:5]


def unseeded():
    import numpy as np

    generator = np.random.default_rng()  # unseeded
    weights = generator.normal(size=3)
    return (weights + generator.uniform(size=3)).tolist()


def stamped():
    now = datetime.datetime.now(datetime.UTC)  # stamped
    return now.strftime("%Y-%m-%d")


def zoned():
    moment = datetime.datetime.fromtimestamp(86400 * 365)  # zoned
    return moment.isoformat()


def placed():
    here = os.path.dirname(os.path.realpath(__file__))  # placed
    return os.path.join(here, "data").split("/")[-5:]


def unset():
    import numpy as np

    full = np.empty(100)
    full[:] = 1
    part = np.empty(100)  # unset
    part[:99] = full[:99]
    return float(part.sum())


def cores():
    parts = os.cpu_count()  # cores
    return [sum(range(start, 100, parts)) for start in range(parts)]


def raced():
    found, lock, counts = [], threading.Lock(), [0]

    def work(word):
        letters = []
        letters.append(word.upper())
        counts[0] += len(word)
        with lock:
            found.append(letters)  # raced

    threads = [threading.Thread(target=work, args=(word,)) for word in WORDS[:4]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return found


def pooled():
    found, together = [], threading.Barrier(3)

    def work(word):
        together.wait()
        found.append(word)  # pooled

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, WORDS[:3]))
    return found


def outside():
    code = "print(list({'alder', 'birch', 'cedar', 'elm', 'fir'}))"
    return os.system(f'{sys.executable} -c "{code}"')


if __name__ == "__main__":
    print(harmless(), globals()[sys.argv[1]](), harmless())
