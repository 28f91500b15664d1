from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.support.causes import CASES, copy_of, isoarch


@pytest.fixture(scope="session")
def shaking(tmp_path_factory):
    """A project with every between-runs case, and the future result of shaking it."""
    project = copy_of(CASES, tmp_path_factory.mktemp("shake"))
    with ThreadPoolExecutor(1) as pool:
        yield project, pool.submit(isoarch, project, "shake")


@pytest.fixture(scope="package", autouse=True)
def head_start(request):
    """That shake takes a minute of one core, so it runs beside the tests that come before it."""
    wanted = any("shaking" in item.fixturenames for item in request.session.items)
    if wanted and not hasattr(request.config, "workerinput"):
        request.getfixturevalue("shaking")
