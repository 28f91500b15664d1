"""Installed outside the checkout, by a user who is not root, with nothing provisioned."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from isoarch.targets.files import listed_by_git, walked
from tests.harness.support import NOBODY, REPOSITORY

PYTHON = "/usr/bin/python3"


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(emulation):
    usable = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"
    if platform.machine() != "x86_64" or not shutil.which("git"):
        pytest.skip("needs an x86_64 host with git")
    if not os.path.exists(PYTHON) or subprocess.run([PYTHON, "-c", usable]).returncode:
        pytest.skip("needs Debian's python3-venv, which any user can run")
    with tempfile.TemporaryDirectory(prefix="a user ") as name:
        home = Path(name)
        for path in listed_by_git(REPOSITORY) or walked(REPOSITORY):
            copy = home / "source" / path.relative_to(REPOSITORY)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        git = ("git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
        for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            call(*git, *step, cwd=home / "source")
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", home, home / "source")
        call(PYTHON, "-m", "venv", home / "env")
        home.chmod(0o777)
        yield home


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_new_user_gets_from_init_to_a_green_matrix(home, origin):
    source = next(home.glob("*.whl")) if origin == "wheel" else f"git+{(home / 'source').as_uri()}"
    call(home / "env/bin/pip", "uninstall", "--yes", "isoarch")
    call(home / "env/bin/pip", "install", source)
    project = home / origin
    project.mkdir()
    project.chmod(0o777)
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    mirror = {name: os.environ[name] for name in ("ISOARCH_MIRROR",) if name in os.environ}
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", **proxies, **mirror}
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}

    def isoarch(*arguments):
        return call(home / "env/bin/isoarch", *arguments, cwd=project, env=env, **user)

    isoarch("init")
    assert "Wrote 1 golden" in isoarch("run-matrix", "--accept")
    output = isoarch("run-matrix")
    assert "ppc64le  ran as ppc64le" in output
    assert "OK: 2 passed" in output
    job = (project / ".github/workflows/isoarch.yml").read_text()
    assert ("git+file:" if origin == "git" else ".whl") in job
