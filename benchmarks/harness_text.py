"""A text of 100 MB with one changed line: `isoarch diff`, `--run` and goldens, against `diff`.

python benchmarks/harness_text.py [--rounds 3]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness_timing import ISOARCH

LINES = 2_000_000


def write(path, changed):
    with open(path, "w") as file:
        for step in range(LINES):
            loss = step * 0.37 * (1 + 1e-5 * (changed and step == LINES // 2))
            file.write(f"step {step:9}: loss={loss:.6e} (lr 0.1) acc 9%\n")


def measured(words, folder, status):
    """Seconds, CPU seconds of all its processes, and the megabytes of the largest."""
    started = time.perf_counter()
    child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
    _, ended, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ended)
    if child.returncode != status:
        raise SystemExit(f"{words} exited with {child.returncode}")
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        a, b, root = (Path(scratch, name) for name in ("a.txt", "b.txt", "project"))
        write(a, changed=False)
        write(b, changed=True)
        (root / "arch_profiles").mkdir(parents=True)
        (root / "pyproject.toml").write_text('[tool.isoarch]\ntargets = ["one", "two"]\n')
        for name, text in (("one", a), ("two", b)):
            (root / f"arch_profiles/{name}.toml").write_text(f'[env]\nTEXT = "{text}"\n')
        run = (*ISOARCH, "run-matrix", "--run", "sh -c 'cat $TEXT'")
        measured((*run, "--arch=one", "--accept"), root, 0)
        contenders = {
            "diff": (("diff", a, b), 1),
            "cat each to a file, and diff": (
                ("sh", "-c", f"cat {a} | cat >../1; cat {b} | cat >../2; diff ../1 ../2"),
                1,
            ),
            "isoarch diff": ((*ISOARCH, "diff", a, b), 1),
            "isoarch diff --rtol": ((*ISOARCH, "diff", a, b, "--rtol=1e-4"), 0),
            "--run, on two targets": ((*run, "--no-goldens", "--no-repeat"), 1),
            "--run of two short texts": ((*run[:-1], "sh -c 'echo $TEXT'", "--no-repeat"), 1),
            "--run, against its golden": ((*run, "--arch=two", "--no-repeat"), 1),
        }
        found = [
            [measured(w, root, code) for w, code in contenders.values()] for _ in range(rounds)
        ]
        best = [min(column) for column in zip(*found, strict=True)]
        for name, (seconds, cpu, megabytes) in zip(contenders, best, strict=True):
            ratio = seconds / best[0][0]
            print(
                f"{name:30} {seconds:5.2f} s {ratio:5.1f}x {cpu:5.2f} s of CPU {megabytes:5.0f} MB"
            )


if __name__ == "__main__":
    main()
