import pytest

from isoarch.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ("one", "two"))
