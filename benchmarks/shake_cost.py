"""What shaking a clean suite costs, against one `run-matrix` of it on this machine.

python benchmarks/shake_cost.py [--rounds 2] [SUITE...]

For `command`, one run is the command by itself.
"""

import argparse
import resource
import tempfile
from pathlib import Path

from harness_timing import ISOARCH, REPOSITORY, Command

from isoarch.targets.arches import host_machine

SMALL = "def test_{n}(golden):\n    golden.array([{n}, 0.5])\n"
BUSY = (
    "def test_{n}(golden):\n"
    "    nodes = {{i: (str(i), [i, {n}]) for i in range(60_000)}}\n"
    "    golden.text(max(name for name, _ in nodes.values()))\n"
)
# A description, then the files, the tests in each, a file's first line, and a test.
SUITES = {
    "tiny": ("1 test", 1, 1, "", SMALL),
    "many": ("200 small tests in 10 files that import numpy", 10, 20, "import numpy\n", SMALL),
    "busy": ("40 tests that only allocate Python objects", 4, 10, "", BUSY),
    "engine": ("The engine's suite",),
    "command": ("`shake --run 'sleep 0.01'`",),
}


def write_suite(root, files, tests, head, body):
    root.mkdir(parents=True)
    (root / "pyproject.toml").write_text("[tool.isoarch]\n")
    for file in range(files):
        text = head + "".join(body.format(n=n) for n in range(tests))
        (root / f"test_{file}.py").write_text(text)
    measure(root, "run-matrix", "--accept")


def measure(root, *arguments):
    """Seconds on the wall and of CPU. Anything but a clean run is an error."""
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = Command((*ISOARCH, *arguments, f"--arch={host_machine()}"), root).seconds()
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def command_row(rounds):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "work")
        root.mkdir()
        alone = min(Command(("sleep", "0.01"), root).seconds() for _ in range(rounds))
        wall, cpu = min(measure(root, "shake", "--run=sleep 0.01") for _ in range(rounds))
    return f"{alone:.2f} s | {wall:.1f} s, and {cpu:.1f} s of CPU | | "


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print("| Clean suite | One run | Shake | Ratio | Ratio of CPU time |\n|---|--:|--:|--:|--:|")
    for name in options.suites or SUITES:
        words, *shape = SUITES[name]
        if name == "command":
            print(f"| {words} | {command_row(options.rounds)}|", flush=True)
            continue
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "project") if shape else REPOSITORY
            if shape:
                write_suite(root, *shape)
            rounds = [
                (*measure(root, "run-matrix"), *measure(root, "shake"))
                for _ in range(options.rounds)
            ]
        run, run_cpu, shake, shake_cpu = map(min, zip(*rounds, strict=True))
        ratios = f"{shake / run:.1f}× | {shake_cpu / run_cpu:.1f}×"
        print(f"| {words} | {run:.1f} s | {shake:.1f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
