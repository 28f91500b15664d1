"""What golden checks cost, against bare tests and other snapshot plugins; and large values.

python benchmarks/harness_goldens.py [--rounds 7] [checks start large]
"""

import sys

from harness_timing import (
    ISOARCH,
    Command,
    controller_use,
    new_project,
    part_parser,
    race,
    run_parts,
)

from isoarch.targets.arches import host_machine

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
ONLY_NAMED_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
TESTS = """\
import numpy, pytest
@pytest.mark.parametrize("n", range(2000))
def test_x(n, {fixture}):
    value = {value}
    {check}
"""
VALUES = {"text": 'f"line {n}\\n" * 8', "array": "numpy.arange(16, dtype='f4') / 7 + n"}
REGRESSIONS = ("-p", "pytest_regressions.plugin", "-p", "pytest_datadir.plugin")
# The plugins to load, the flag that writes the files, then a fixture and check a kind.
CONTENDERS = {
    "bare": ((), (), dict.fromkeys(VALUES, ("", "assert value is not None"))),
    "isoarch": (
        ("-p", "isoarch"),
        ("--golden-accept",),
        {k: ("golden", f"golden.{k}(value)") for k in VALUES},
    ),
    "syrupy": (
        ("-p", "syrupy"),
        ("--snapshot-update",),
        {
            "text": ("snapshot", "assert value == snapshot"),
            "array": ("snapshot", "assert value.tolist() == snapshot"),
        },
    ),
    "pytest-regressions": (
        REGRESSIONS,
        ("--regen-all",),
        {
            "text": ("file_regression", "file_regression.check(value)"),
            "array": ("ndarrays_regression", "ndarrays_regression.check({'v': value})"),
        },
    ),
}


def checks(scratch, rounds, names):
    print(f"| 2,000 checks under plain pytest | {' | '.join(names)} |\n|---{'|--:' * len(names)}|")
    for kind, value in VALUES.items():
        commands = []
        for name in names:
            plugins, write, ways = CONTENDERS[name]
            source = TESTS.format(fixture=ways[kind][0], value=value, check=ways[kind][1])
            folder = new_project(scratch / f"{name}-{kind}", source)
            Command((*PYTEST, *plugins, *write), folder, ONLY_NAMED_PLUGINS).run()
            commands.append(Command((*PYTEST, *plugins), folder, ONLY_NAMED_PLUGINS))
        bare, *others = race(commands, rounds)
        print(
            f"| {kind} | {bare:.2f} s | {' | '.join(f'{t / bare:.2f}×' for t in others)} |",
            flush=True,
        )


def start(scratch, rounds, names):
    print("\n| pytest's start | Without the plugin | The plugin adds |\n|---|--:|--:|")
    source = "def test_x():\n    pass\n"
    other, ours = (new_project(scratch / name, source) for name in ("other", "ours"))
    (other / "pyproject.toml").write_text('[project]\nname = "other"\nversion = "1"\n')
    recorded = new_project(scratch / "recorded", "def test_x(golden):\n    golden.text('a')\n")
    Command((*PYTEST, "--golden-accept"), recorded).run()
    (recorded / "test_plain.py").write_text(source)
    projects = {
        "a project that does not use it": (other, "test_it.py"),
        "with `[tool.isoarch]`": (ours, "test_it.py"),
        "with goldens, on a test that has none": (recorded, "test_plain.py"),
    }
    for name, (folder, test) in projects.items():
        commands = [
            Command((*PYTEST, test, *flags), folder) for flags in ((), ("-p", "no:isoarch"))
        ]
        loaded, absent = race(commands, 3 * rounds)
        print(
            f"| {name} | {1000 * absent:.0f} ms | {1000 * (loaded - absent):.0f} ms |", flush=True
        )


def large(scratch, rounds, names):
    print("\n| A value that differs | Golden | Controller's CPU | Its memory |\n|---|--:|--:|--:|")
    values = {
        "200 MB of random float32": "rng = numpy.random.default_rng(1)\n"
        "    a = rng.standard_normal(50_000_000, 'f4')\n"
        "    a *= 1 + 1e-6 * CHANGED\n    golden.array(a)",
        "50 MB of text": "a = 'some line of generated code\\n' * 892_858\n"
        "    golden.text(a + 'x' * CHANGED + a)",
    }
    run = ("run-matrix", f"--arch={host_machine()}")
    for index, (name, body) in enumerate(values.items()):
        source = f"import numpy\ndef test_x(golden):\n    {body}\n"
        folder = new_project(scratch / f"large-{index}", source.replace("CHANGED", "False"))
        Command((*ISOARCH, *run, "--accept"), folder).run()
        (folder / "test_it.py").write_text(source.replace("CHANGED", "True"))
        seconds, memory = controller_use(folder, *run, "--no-repeat", status=1)
        stored = next(folder.rglob("*.golden")).stat().st_size / 1e6
        print(f"| {name} | {stored:.0f} MB | {seconds:.1f} s | {memory:.0f} MB |", flush=True)


def main():
    parts = (checks, start, large)
    parser = part_parser(__doc__, parts, rounds=7)
    parser.add_argument("--no-peers", action="store_true", help="only isoarch and the bare tests")
    options = parser.parse_args()
    run_parts(parts, options, ["bare", "isoarch"] if options.no_peers else list(CONTENDERS))


if __name__ == "__main__":
    main()
