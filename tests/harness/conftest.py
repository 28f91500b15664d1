import pytest

from isoarch.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ("one", "two"))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")
