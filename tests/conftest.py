import shutil
from pathlib import Path

import pytest

from isoarch.matrix.last_run import last_run_folder
from isoarch.project import Project
from isoarch.runners import table as runners
from isoarch.targets.profile import Profile
from tests.harness.support import Workspace

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real dumps and reported faults, which is not part of the repository."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("needs the corpus of real dumps in ../shared")
    return SHARED


@pytest.fixture
def workspace(tmp_path):
    yield Workspace(tmp_path)
    shutil.rmtree(last_run_folder(Project(tmp_path)), ignore_errors=True)


@pytest.fixture(scope="session")
def emulation():
    """Skips where no sysroot can be had."""
    if obstacle := runners.choose(Profile("p", "ppc64le", runner="qemu")).obstacle:
        pytest.skip(obstacle)
