import shutil

import pytest

from isoarch.matrix.last_run import last_run_folder
from isoarch.project import Project
from isoarch.targets import runners
from isoarch.targets.profile import Profile

from .support import Workspace


@pytest.fixture
def workspace(tmp_path):
    yield Workspace(tmp_path)
    shutil.rmtree(last_run_folder(Project(tmp_path)), ignore_errors=True)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ("one", "two"))


@pytest.fixture(scope="session")
def emulation():
    """Skips where no sysroot can be had."""
    if obstacle := runners.choose(Profile("p", "ppc64le", runner="qemu")).obstacle:
        pytest.skip(obstacle)
