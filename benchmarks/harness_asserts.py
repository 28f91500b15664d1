"""What `--asserts` costs: against the bare suite, and in the controller's memory.

python benchmarks/harness_asserts.py [cost] [cpu] [memory] [--rounds 3]
"""

import functools
import resource
import shutil
import sys
from pathlib import Path

import numpy
from harness_timing import (
    ISOARCH,
    Command,
    controller_report,
    new_project,
    part_parser,
    race,
    run_parts,
)

SUITE = """
import os
import numpy as np, pytest
from numpy.testing import assert_allclose

SHIFT = 1 + 2.0**-50 * bool(os.environ.get("SHIFTED"))

@pytest.mark.parametrize("n", range({tests}))
def test_it(n):
    x = np.random.rand({size})
    for k in range({calls}):
        {check}
"""
CLOSE = "assert_allclose(np.sqrt(x + k) ** 2 * SHIFT, x + k)"
PLAIN = "assert abs((k**0.5) ** 2 * SHIFT - k) < 1e-9"
SHAPES = {
    "2,000 tests of one assertion": {"tests": 2000, "calls": 1, "size": 16},
    "500 tests of 100 assertions": {"tests": 500, "calls": 100, "size": 16},
    "200 tests of 10, on 80 kB arrays": {"tests": 200, "calls": 10, "size": 10_000},
    "500 tests of 1,000 plain asserts": {"tests": 500, "calls": 1000, "size": 1, "check": PLAIN},
}


def project(folder, shape):
    root = new_project(folder, SUITE.format(**{"check": CLOSE, **shape}))
    (root / "arch_profiles").mkdir()
    (root / "arch_profiles/shifted.toml").write_text('[env]\nSHIFTED = "1"\n')
    (root / "arch_profiles/alone.toml").write_text('runner = "native"\n')
    return root


def numpys_own(folder):
    """A real suite, as numpy's wheel ships it."""
    root = project(folder, {"tests": 0, "calls": 0, "size": 0})
    (root / "test_it.py").unlink()
    for part in ("fft", "linalg", "polynomial"):
        for file in (Path(numpy.__file__).parent / part).glob("tests/test_*.py"):
            shutil.copy(file, root / f"{file.stem}_{part}.py")
    (root / "pytest.ini").write_text("[pytest]\naddopts = -m 'not slow'\n")
    return root


class ByCpuTime(Command):
    def seconds(self):
        """Of all its processes together."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cost(scratch, rounds, command=Command):
    """One target is recorded, since two would compete for the cores that the bare suite has."""
    print("| Suite | Bare pytest | `--asserts` | Ratio |\n|---|--:|--:|--:|")
    roots = {"numpy's tests of fft, linalg and polynomial": numpys_own(scratch / "numpy")}
    roots |= {name: project(scratch / str(n), SHAPES[name]) for n, name in enumerate(SHAPES)}
    for name, root in roots.items():
        bare = command((sys.executable, "-m", "pytest", "-q"), root)
        ours = command((*ISOARCH, "run-matrix", "--asserts", "--arch=alone", "--record=made"), root)
        plain, recorded = race([bare, ours], rounds)
        print(f"| {name} | {plain:.1f} s | {recorded:.1f} s | {recorded / plain:.2f}× |")


def cpu(scratch, rounds):
    """For a busy machine. OpenBLAS gets one thread, since its others spin while they wait."""
    cost(scratch, rounds, functools.partial(ByCpuTime, env={"OPENBLAS_NUM_THREADS": "1"}))


def memory(scratch, rounds):
    root = project(scratch / "many", {"tests": 2000, "calls": 100, "size": 16})
    arguments = ("run-matrix", "--asserts", "--arch=alone", "--arch=shifted", "--no-repeat")
    seconds, megabytes, lines = controller_report(root, *arguments, status=1)
    print(f"200,000 assertions that all differ: {megabytes:.0f} MB, {seconds:.1f} s, {lines} lines")


if __name__ == "__main__":
    parts = (cost, cpu, memory)
    run_parts(parts, part_parser(__doc__, parts, 3).parse_args())
