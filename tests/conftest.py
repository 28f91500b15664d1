import os
import shutil
from pathlib import Path

import pytest

from isoarch.matrix.last_run import last_run_folder
from isoarch.project import Project
from isoarch.runners import table as runners
from isoarch.targets.profile import Profile
from tests.harness.support import Workspace, skip_unless_ci

SHARED = Path(__file__).resolve().parents[2] / "shared"
LONGEST = (
    "test_explain",
    "test_shake",
    "test_shake_deeper",
    "test_docker",
    "test_qemu",
    "test_workflow",
    "test_installed",
    "test_ssh",
    "torch",
)
"""Files and folders. Each file goes whole to one worker, so a long one must not come last."""
# Finding a line takes many sessions, so the tests that want one give --budget themselves.
os.environ["ISOARCH_BUDGET"] = "0"


def pytest_collection_modifyitems(items):
    def rank(item):
        names = (item.path.stem, item.path.parent.name)
        return next((n for n, name in enumerate(LONGEST) if name in names), len(LONGEST))

    items.sort(key=rank)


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
    """For a test that needs a sysroot."""
    if obstacle := runners.choose(Profile("p", "ppc64le", runner="qemu")).obstacle:
        skip_unless_ci(obstacle)
