"""A temporary project that the real command runs in, and recordings made by hand."""

import dataclasses
import hashlib
import json
import os
import platform
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from isoarch.judge import verdicts
from isoarch.judge.values import Judge
from isoarch.project import Project
from isoarch.record.recording import Coverage, Outcome, Recording, Repeat, Run, Status
from isoarch.session.golden import Golden, close
from isoarch.store.goldens import Store

REPOSITORY = Path(__file__).resolve().parents[3]
SAMPLES = REPOSITORY / "tests/harness/samples"
ISOARCH = str(Path(sys.executable).with_name("isoarch"))
TEST = "test_a.py::test_x"
# Its upkeep would go on in the background, and change .git while a test looks.
GIT = ["git", "-c", "maintenance.auto=false", "-c", "protocol.file.allow=always"]
GIT += ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
NOBODY = 65534
IN_CI = os.environ.get("CI") == "true"
needs_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86_64 host")

PRODUCT = """\
graph(%x : Float(4), %y : Float(4), %z : Float(4)):
  %a : Float(4) = aten::mul(%x, %y)
  %b : Float(4) = aten::mul(%a, %z) # model.py:7
  return (%b)
"""
REGROUPED = PRODUCT.replace("(%x, %y)", "(%y, %z)").replace("(%a, %z)", "(%x, %a)")


def skip_unless_ci(reason):
    """For what ci/test installs or provisions: where it has run, doing without is a fault."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


@dataclasses.dataclass
class Ran:
    code: int
    out: str
    err: str
    report: dict | None = None

    @property
    def outcomes(self):
        """Keyed by the test's function, the value's name if it has one, and the target."""
        return {
            " ".join(filter(None, [r["test"].rpartition("::")[2], r["name"], r["target"]])): r[
                "outcome"
            ]
            for r in self.report["results"]
        }

    def result(self, function, target=None):
        found = (r for r in self.report["results"] if r["test"].endswith(function))
        return next(r for r in found if target in (None, r["target"]))


class Workspace:
    """Its targets `one` and `two` are both this machine, with WHO set to their names."""

    def __init__(self, root, targets=("one",)):
        self.root = Path(root)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env["COLUMNS"] = "80"
        self.set_targets(*targets)
        for name in ("one", "two"):
            self.profile(name, f'[env]\nWHO = "{name}"')

    def set_targets(self, *names):
        # Other plugins that happen to be installed would only slow every session down.
        options = '[tool.pytest.ini_options]\naddopts = "-p no:hypothesispytest -p no:platformdirs"'
        self.write("pyproject.toml", f"[tool.isoarch]\ntargets = {json.dumps(names)}\n{options}\n")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytecode is checked by size and by whole seconds, so a quick edit could go unseen.
        stamp = path.stat().st_mtime + 2 if path.exists() else time.time()
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        os.utime(path, (stamp, stamp))
        return path

    def profile(self, name, text):
        self.write(f"arch_profiles/{name}.toml", text)

    def run(self, *command, input=None, **env):
        done = subprocess.run(
            [str(part) for part in command],
            cwd=self.root,
            env=self.env | env,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    def git(self, *words):
        ran = self.run(*GIT, *words)
        assert ran.code == 0, ran.err
        return ran.out

    def commit(self, message="a"):
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", message)):
            self.git(*words)

    def isoarch(self, *arguments, **options):
        return self.run(ISOARCH, *arguments, **options)

    def pytest(self, *arguments, **options):
        return self.run(sys.executable, "-m", "pytest", *arguments, **options)

    def matrix(self, *arguments, command="run-matrix", **options):
        path = self.root / "report.json"
        path.unlink(missing_ok=True)
        ran = self.isoarch(command, "--json", path, *arguments, **options)
        ran.report = json.loads(path.read_text()) if path.exists() else None
        return ran

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([ISOARCH, *arguments], cwd=self.root, env=self.env, **pipes)

    def goldens(self):
        return goldens(self.root)

    def store(self, test, **texts):
        """Put shared goldens in place, without the eight runs of an accept."""
        values = [text(content, name) for name, content in texts.items()]
        accept(Project(self.root, ("one",)), [recording("one", run(test, *values))])


def goldens(root):
    files = sorted(path for path in (root / "golden").rglob("*") if path.is_file())
    return {str(path.relative_to(root / "golden")): path.read_bytes() for path in files}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def processes_in(folder):
    """The live processes whose working folder is in `folder`."""
    found = []
    for link in (Path("/proc", pid, "cwd") for pid in os.listdir("/proc") if pid.isdecimal()):
        try:
            found += [int(link.parent.name)] if link.readlink().is_relative_to(folder) else []
        except OSError:
            continue
    return found


def _value(kind, content, name, **options):
    golden = Golden()
    getattr(golden, kind)(content, name, **options)
    ((value,), _) = close(golden)
    return dataclasses.replace(value, sha256=hashlib.sha256(value.data).hexdigest())


def text(content, name="v", **options):
    return _value("text", content, name, **options)


def array(content, name="v", **options):
    return _value("array", content, name, **options)


def graph(content, name="v", **options):
    return _value("graph", content, name, **options)


def run(test=TEST, *values, outcome=Outcome.PASSED, **fields):
    return Run(test, outcome, values=values, **fields)


def recording(target, *runs, repeats=7, whole=True, **fields):
    """As if every test had been repeated, with the same values each time."""
    files = tuple({each.test.partition("::")[0] for each in runs})
    again = tuple(Repeat(f"seed {n}", runs) for n in range(repeats))
    fields = {"machine": "x86_64", "coverage": Coverage(whole, files), **fields}
    return Recording(target, "native", Status.RAN, runs=runs, repeats=again, **fields)


def accept(project, recordings, reason=None, prune=False):
    return verdicts.accept(project, recordings, [r.target for r in recordings], reason, prune)


def judge(project, recordings):
    required = [r.target for r in recordings]
    return verdicts.judge_recordings(Judge(Store(project)), recordings, required)
