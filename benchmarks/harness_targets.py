"""What running on a target costs, against the plainest way to do the same.

python benchmarks/harness_targets.py [--rounds 3] [emulator matrix docker workers scale]
"""

from harness_timing import (
    ISOARCH,
    REPOSITORY,
    Command,
    controller_use,
    new_project,
    part_parser,
    race,
    run_parts,
)

from isoarch.matrix.recorder import Recorder
from isoarch.project import find_project
from isoarch.runners import table as runners
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import load_profile

MATRIX = (*ISOARCH, "run-matrix")
ON_HOST = (*MATRIX, f"--arch={host_machine()}")
ENGINE_TESTS = ("kernels/suite", "-k", "not plain_c")
ONE_TEST = "import numpy\ndef test_x(golden):\n    golden.array(numpy.arange(9.0))\n"
MANY = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_x(golden, n):\n    {}\n"
# For the bare run: fixtures that record nothing, so that only the tests themselves are timed.
NO_HARNESS = """\
import types, pytest
def pytest_configure(config):
    config.addinivalue_line("markers", "same_everywhere")
def ignore(*arguments, **options):
    pass
@pytest.fixture
def golden():
    return types.SimpleNamespace(graph=ignore, array=ignore, text=ignore, trace=ignore)
@pytest.fixture
def target():
    return types.SimpleNamespace(device="cpu")
"""


def row(name, ours, peer, theirs):
    print(f"| {name} | {ours:.2f} s | {peer}: {theirs:.2f} s | {ours / theirs:.2f}× |", flush=True)


def accepted(folder, tests):
    Command((*ON_HOST, "--accept"), new_project(folder, tests)).run()
    return folder


def emulator(scratch, rounds):
    project = find_project(REPOSITORY)
    target = Recorder(project, load_profile(project, "ppc64le"), lambda *_, **__: None).target()
    (scratch / "no_harness.py").write_text(NO_HARNESS)
    env = target.inherited | target.variables({})
    env["PYTHONPATH"] += f":{scratch}"
    bare = (target.python, "-m", "pytest", "-q", "-p", "no:isoarch", "-p", "no_harness")
    tiny = accepted(scratch / "tiny", ONE_TEST)
    for name, folder, tests in (
        ("the engine's suite", REPOSITORY, ENGINE_TESTS),
        ("one test", tiny, ()),
    ):
        commands = [
            Command((*MATRIX, "--arch=ppc64le", *tests), folder),
            Command((*bare, *tests), folder, env),
        ]
        ours, theirs = race(commands, rounds)
        row(f"ppc64le, {name}", ours, "bare pytest under the same qemu", theirs)


def matrix(scratch, rounds):
    commands = [Command((*MATRIX, *extra), REPOSITORY) for extra in ((), ("--arch=ppc64le",))]
    ours, theirs = race(commands, rounds)
    row("the default matrix", ours, "its slowest target alone", theirs)


def docker(scratch, rounds):
    if obstacle := runners.choose(
        load_profile(find_project(REPOSITORY), "ppc64le-docker")
    ).obstacle:
        print(f"| ppc64le-docker | not run: {obstacle} | | |")
        return
    for name, folder in (
        ("the built-in suite", REPOSITORY),
        ("one test", accepted(scratch / "tiny", ONE_TEST)),
    ):
        commands = [
            Command((*MATRIX, f"--arch={a}"), folder) for a in ("ppc64le-docker", "ppc64le")
        ]
        ours, theirs = race(commands, rounds)
        row(f"ppc64le-docker, {name}", ours, "ppc64le", theirs)


def workers(scratch, rounds):
    tests = MANY.format(40, "golden.array(sum(i * i % 7 for i in range({})) > 0)")
    folder = accepted(scratch / "busy", tests.format(9))
    (folder / "test_it.py").write_text(tests.format(8_000_000))
    two, one = race([Command((*ON_HOST, "-n", n), folder) for n in "21"], rounds)
    print(
        f"| `-n 2`, 40 busy tests | {two:.2f} s | `-n 1`: {one:.2f} s | {one / two:.2f}× faster |"
    )


def scale(scratch, rounds):
    used = []
    for count in (2_000, 20_000):
        body = "for i in range(10): golden.array([n, i, 0.5])"
        folder = accepted(scratch / str(count), MANY.format(count // 10, body))
        used.append(min(controller_use(folder, *ON_HOST[3:]) for _ in range(rounds)))
    (few_seconds, few_memory), (seconds, memory) = used
    row("the controller's CPU, 20,000 results", seconds, "2,000", few_seconds)
    print(f"| its memory | {memory:.0f} MB | {few_memory:.0f} MB | {memory / few_memory:.2f}× |")


def main():
    parts = (emulator, matrix, docker, workers, scale)
    options = part_parser(__doc__, parts, rounds=3).parse_args()
    print("| Warm run | Time | Against | Ratio |\n|---|--:|---|--:|")
    run_parts(parts, options)


if __name__ == "__main__":
    main()
