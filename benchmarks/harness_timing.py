"""Timing whole commands against each other, for the harness's benchmarks."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
ISOARCH = (sys.executable, "-m", "isoarch")
# The command, which says at its end what it used itself, without its sessions.
_MEASURED = """\
import atexit, resource, sys
from isoarch.cli import main
def report():
    used = resource.getrusage(resource.RUSAGE_SELF)
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(used.ru_utime + used.ru_stime, peak.split()[1], file=sys.stderr)
atexit.register(report)
main()
"""

# Without bytecode, every contender would mostly be measuring the compiler.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass
class Command:
    arguments: tuple
    folder: Path
    env: dict = field(default_factory=dict)
    status: int = 0

    def run(self):
        env = os.environ | self.env
        done = subprocess.run(
            self.arguments, cwd=self.folder, env=env, capture_output=True, text=True
        )
        if done.returncode != self.status:
            sys.exit(f"{self.arguments} exited with {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def seconds(self):
        started = time.perf_counter()
        self.run()
        return time.perf_counter() - started


def race(commands, rounds):
    """Each command's best time, taking turns, after a run that warms its caches."""
    for command in commands:
        command.run()
    times = [[command.seconds() for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def controller_use(folder, *arguments, status=0):
    """The CPU seconds and peak megabytes of the `isoarch` process alone."""
    return controller_report(folder, *arguments, status=status)[:2]


def controller_report(folder, *arguments, status=0):
    """Those, and how many lines it printed."""
    done = Command((sys.executable, "-c", _MEASURED, *arguments), folder, status=status).run()
    seconds, kibibytes = done.stderr.split()[-2:]
    return float(seconds), int(kibibytes) * 1024 / 1e6, len(done.stdout.splitlines())


def new_project(folder, tests):
    folder.mkdir()
    (folder / "pyproject.toml").write_text("[tool.isoarch]\n")
    (folder / "test_it.py").write_text(tests)
    return folder


def part_parser(description, parts, rounds):
    """For a benchmark whose parts are functions, and may be named on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in parts))
    parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def run_parts(parts, options, *arguments):
    by_name = {part.__name__: part for part in parts}
    for name in options.parts or by_name:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Path(scratch), options.rounds, *arguments)
