"""How often `isoarch shake` finds an unstable order, beside two ways of repeating a test.

python benchmarks/shake_detection.py [--seeds 100] [--whole 10] [--replayed 2]
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from isoarch.causes import schedule
from isoarch.causes.changes import Comparer, subjects_of
from isoarch.causes.laboratory import laboratory
from isoarch.causes.survey import survey
from isoarch.matrix.sessions import Request
from isoarch.matrix.workflow import Matrix
from isoarch.project import Project
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import load_profile

UNSTABLE = {
    "set": "`std::set` of 4 pointers",
    "map": "`std::map` of 4 pointers",
    "unordered": "`std::unordered_set` of 8 pointers",
    "objects": "Python set of 4 objects",
    "strings": "Python set of 3 strings",
}
STEADY = ("by_id", "sorted_strings", "dict_of_objects")
PROGRAM = r"""
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <unordered_set>
struct Node { int id; };
template <class Set> void show(int count) {
    Set nodes;
    for (int i = 0; i < count; i++) nodes.insert(new Node{i});
    for (Node *node : nodes) printf("%d", node->id);
}
template <class Key> void show_map(Key key) {
    std::map<decltype(key(nullptr)), int> nodes;
    for (int i = 0; i < 4; i++) nodes[key(new Node{i})] = i;
    for (auto &entry : nodes) printf("%d", entry.second);
}
int main(int, char **argv) {
    std::string what = argv[1];
    if (what == "set") show<std::set<Node *>>(4);
    if (what == "unordered") show<std::unordered_set<Node *>>(8);
    if (what == "map") show_map([](Node *node) { return node; });
    if (what == "by_id") show_map([](Node *node) { return node->id; });
}
"""
CASES = """
class Node:
    def __init__(self, number):
        self.number = number

IN_PYTHON = {
    "objects": lambda: [node.number for node in {Node(number) for number in range(4)}],
    "strings": lambda: list({"x_ptr", "y_ptr", "n_elements"}),
    "sorted_strings": lambda: sorted({"x_ptr", "y_ptr", "n_elements"}),
    "dict_of_objects": lambda: [n.number for n in dict.fromkeys(map(Node, range(4)))],
}
"""
TESTS = """
import pytest
from cases import IN_PYTHON

@pytest.mark.parametrize("case", {names})
def test_order(golden, target, case):
    golden.text(str(IN_PYTHON[case]()) if case in IN_PYTHON else target.run([{exe!r}, case]).stdout)
"""


def write_project(root):
    (root / "pyproject.toml").write_text("[tool.isoarch]\n")
    (root / "program.cpp").write_text(PROGRAM)
    (root / "cases.py").write_text(CASES)
    tests = TESTS.format(names=[*UNSTABLE, *STEADY], exe=str(root / "program"))
    (root / "test_order.py").write_text(tests)
    subprocess.run(["c++", "-O1", "program.cpp", "-o", "program"], cwd=root, check=True)


def case_of(test):
    return test.partition("[")[2].rstrip("]")


def shaken(root, seeds, whole):
    """The shake's own sessions, up to where it starts to isolate a cause."""
    project = Project(root)
    matrix = Matrix(project, [load_profile(project, host_machine())], Request())
    found, sessions = Counter(), 0
    with laboratory(matrix.recorders[host_machine()], matrix.request) as lab:
        for seed in range(seeds):
            if seed % 10 == 0:
                control = {run.test: run for run in matrix.record()[0].runs}
            subjects = [subject for run in control.values() for subject in subjects_of(run)]
            seen = set()
            for trial in schedule.plan(list(control), None, seed, alone=10):
                # Once all are found, further sessions could only raise a false alarm.
                if seed < whole or not seen >= UNSTABLE.keys():
                    comparer = Comparer(matrix.judge, "identical")
                    showing = survey(lab, comparer, control, subjects, [trial]).seen
                    seen |= {case_of(subject.test) for subject in showing}
                    sessions += 1
            found.update(seen)
    return found, sessions


def repeated(root, trials, processes, repeats):
    """How many trials see two orders. A C++ case is a program, so each repeat is a process."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
    code = (
        "from cases import IN_PYTHON as c\n"
        f"for _ in range({repeats}): print('objects', c['objects'](), '\\nstrings', c['strings']())"
    )
    python = shlex.join([sys.executable, "-S", "-c", code])
    programs = "; ".join(f"echo {c} $(./program {c})" for c in ("set", "map", "unordered"))
    script = (
        f"for i in $(seq {processes}); do {python}; "
        f"for j in $(seq {repeats}); do {programs}; done; done"
    )
    found = Counter()
    for _ in range(trials):
        lines = subprocess.check_output(script, shell=True, cwd=root, env=env, text=True)
        orders = Counter(line.split()[0] for line in set(lines.splitlines()))
        found.update(case for case, count in orders.items() if count > 1)
    return found


def isoarch(root, arguments):
    command = [sys.executable, "-m", "isoarch", *arguments, "--json=-"]
    return json.loads(subprocess.run(command, cwd=root, capture_output=True).stdout)["results"]


def replayed(root, seeds):
    """Whole shakes: the causes that they name, and whether their replays show the change."""
    right, reproduced = Counter(), Counter()
    for seed in range(seeds):
        for result in isoarch(root, ["shake", f"--seed={seed}"]):
            case = case_of(result["test"])
            factor = "hash-seed" if case == "strings" else "address-order"
            causes = [(cause["factor"], cause["confidence"]) for cause in result["causes"]]
            right[case] += causes == [(factor, "confirmed")]
            for cause in result["causes"][:1]:
                (again,) = isoarch(root, shlex.split(cause["replay"])[1:])
                reproduced[case] += again["outcome"] == "unstable"
    return right, reproduced


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--whole", type=int, default=10, help="seeds that run every session")
    parser.add_argument("--replayed", type=int, default=2, help="seeds that isolate and replay")
    options = parser.parse_args()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        root.mkdir()
        write_project(root)
        found, sessions = shaken(root, options.seeds, options.whole)
        again, fresh = repeated(root, options.seeds, 1, 100), repeated(root, options.seeds, 20, 1)
        right, reproduced = replayed(root, options.replayed)
    print(
        f"| Found, of {options.seeds} | `isoarch shake` | Repeat 100 times | 20 fresh processes "
        "| Right cause | Replay reproduces |\n|---|--:|--:|--:|--:|--:|"
    )
    for case, words in UNSTABLE.items():
        shares = (f"{counts[case]} of {options.replayed}" for counts in (right, reproduced))
        print(f"| {words} | {found[case]} | {again[case]} | {fresh[case]} | {' | '.join(shares)} |")
    alarms = sum(found[case] for case in STEADY)
    print(f"\nFalse alarms: {alarms}, from {len(STEADY)} steady tests in {sessions} sessions.")


if __name__ == "__main__":
    main()
