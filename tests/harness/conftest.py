import pytest
from hypothesis import HealthCheck, settings

from isoarch.project import Project

# The same examples in every run, and no check of their speed, which follows the machine's load.
settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("steady")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, ("one", "two"))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")
