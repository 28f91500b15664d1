import importlib.util

import pytest

from isoarch.project import Project

# The wheel's environments have only what a user installs.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    # The same examples in every run, and no check of their speed, which follows the load.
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
