"""Running the real command on a copy of a project of planted causes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness.support import REPOSITORY

CASES = REPOSITORY / "tests/harness/causes/between_runs/cases"
needs_compilers = pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("c++")), reason="needs a C and a C++ compiler"
)
_CPU = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else ()
needs_avx2 = pytest.mark.skipif(
    not {"avx2", "fma"} <= {*_CPU}, reason="needs a CPU with more than the baseline's instructions"
)


@dataclass
class Ran:
    code: int
    text: str
    report: dict

    def result(self, test, name=None, target=None):
        (found,) = (
            result
            for result in self.report["results"]
            if result["test"].partition("::")[2] == test
            and name in (None, result["name"])
            and target in (None, result["target"])
        )
        return found

    def causes(self, test, name=None, target=None):
        return [(c["factor"], c["confidence"]) for c in self.result(test, name, target)["causes"]]


def copy_of(project, folder):
    ignore = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(project, folder / project.name, ignore=ignore))


def isoarch(project, command, *arguments, **variables):
    env = os.environ | {"CASES_BUILD": str(project.parent)} | variables
    # Hundreds of sessions start, so each must start quickly.
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        [sys.executable, "-m", "isoarch", command, "--json=-", *arguments],
        cwd=project,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    return Ran(done.returncode, done.stderr, json.loads(done.stdout))
