"""The goldens of 200,000 assertions: their size, and judging against them or between two targets.

python benchmarks/harness_keeping.py [loops] [lines] [cases] [--rounds 3] [--assertions 200000]

Each suite runs once. That recording also serves as the second target's, and as the repeats that an
accept needs, since neither is what is measured. Times are the CPU's, for `isoarch judge`.
"""

import dataclasses
import time

from harness_timing import ISOARCH, Command, controller_use, part_parser, run_parts

from isoarch.judge import verdicts
from isoarch.matrix.recordings import load_all, save_all
from isoarch.project import find_project
from isoarch.record.recording import Repeat
from isoarch.work import work_of

HEAD = "import numpy as np, pytest\nfrom numpy.testing import assert_allclose\n"
SETTINGS = 'targets = ["one", "two"]\n'


def check(k):
    return f"assert_allclose(np.sqrt(x + {k}) ** 2, x + {k})"


def function(name, lines, parameter=""):
    return "\n    ".join([f"def {name}({parameter}):", "x = np.random.rand(16)", *lines]) + "\n"


def loops(scratch, rounds, count):
    """Tests of one line that is reached 100 times."""
    tests = (
        function(f"test_{n}", ["for k in range(100):", f"    {check('k')}"]) for n in range(20)
    )
    measure("in loops of 100", scratch, rounds, ["".join(tests)] * (count // 2000))


def lines(scratch, rounds, count):
    """No two lines are alike."""
    files = (
        "".join(function(f"test_{n}", map(check, range(n, n + 10))) for n in range(f, f + 1000, 10))
        for f in range(0, count, 1000)
    )
    measure("each on a line of its own, 10 to a test", scratch, rounds, files)


def cases(scratch, rounds, count):
    test = "@pytest.mark.parametrize('k', range(1000))\n" + function("test_it", [check("k")], "k")
    measure("each in a test of its own", scratch, rounds, [test] * (count // 1000))


def measure(title, root, rounds, files):
    (root / "arch_profiles").mkdir()
    for target in ("one", "two"):
        (root / f"arch_profiles/{target}.toml").write_text('runner = "native"')
    (root / "isoarch.toml").write_text(SETTINGS)
    for number, text in enumerate(files):
        (root / f"test_{number}.py").write_text(HEAD + text)
    options = ("--asserts", "--arch=one", "--record=made", "--no-repeat")
    Command((*ISOARCH, "run-matrix", *options), root).run()
    project = find_project(root)
    (one,) = load_all(project, [root / "made"])
    save_all([dataclasses.replace(one, target="two")], root / "made")
    repeated = dataclasses.replace(one, repeats=(Repeat("", one.runs),) * 7)
    started = time.process_time()
    report = verdicts.accept(work_of(one.mode).within(project), [repeated], ["one"], None)
    accepting = time.process_time() - started
    assert report.exit_code() == 0
    size = sum((root / path).stat().st_size for path in report.written)
    ways = (("made", "--no-goldens"), ("made",), ("made/one", "--arch=one"))
    times = [[controller_use(root, "judge", *way)[0] for way in ways] for _ in range(rounds)]
    peers, both, alone = (min(column) for column in zip(*times, strict=True))
    print(
        f"| {title} | {size / 1e6:.2f} MB | {accepting:.1f} s | {peers:.1f} s "
        f"| {alone:.1f} s, {alone / peers:.2f}× | {both:.1f} s, {both / peers:.2f}× |",
        flush=True,
    )


if __name__ == "__main__":
    parts = (loops, lines, cases)
    parser = part_parser(__doc__, parts, 3)
    parser.add_argument("--assertions", type=int, default=200_000)
    given = parser.parse_args()
    print("| Assertions | Goldens | Storing | Two targets compared | One, against goldens | Two |")
    print("|---|--:|--:|--:|--:|--:|")
    run_parts(parts, given, given.assertions)
