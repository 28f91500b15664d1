"""The pytest plugin: the `golden` and `target` fixtures.

pytest imports this at every start, in every project, so all else is imported on first use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from isoarch.session.golden import Golden
    from isoarch.session.target import Target


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("isoarch", "golden graphs, arrays and text")
    group.addoption(
        "--golden-accept", action="store_true", help="write new and changed values as goldens"
    )
    group.addoption(
        "--golden-reason", metavar="TEXT", help="why this host needs goldens of its own"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "same_everywhere: no target may have a golden of its own")
    config.addinivalue_line("markers", "shake: isoarch run-matrix also shakes this test")
    workerinput = getattr(config, "workerinput", None)
    reporter = config.pluginmanager.get_plugin("isoarch-reporter")
    if reporter is None and workerinput is None and config.option.golden_accept:
        from isoarch.plain.accepting import start_accepting

        reporter = start_accepting(config)
    if reporter is not None or "isoarch_order" in (workerinput or ()):
        from isoarch.session.worker import enlist

        enlist(config, reporter.order if reporter else None)


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Golden:
    """Checks graphs, arrays and text against this test's goldens."""
    from isoarch.session.worker import golden_for

    plugins = request.config.pluginmanager
    if not plugins.has_plugin("isoarch-worker") and not plugins.has_plugin("isoarch-judge"):
        from isoarch.plain.judging import JudgeInProcess

        plugins.register(JudgeInProcess(request.config), "isoarch-judge")
    return golden_for(request.node)


@pytest.fixture(scope="session")
def target(request: pytest.FixtureRequest) -> Target:
    """The target that the tests are running on. It compiles and runs programs there."""
    from isoarch.session.target import Surroundings, Target

    config = request.config
    scratch = request.getfixturevalue("tmp_path_factory").mktemp("isoarch")
    running = _Running(request._pyfuncitem)
    config.pluginmanager.register(running)
    surroundings = Surroundings(scratch, lambda: running.item.path)
    if worker := config.pluginmanager.get_plugin("isoarch-worker"):
        surroundings.on_device_read = worker.note_device_read
        return Target(worker.order.target, surroundings)
    from isoarch.plain.host import host_facts, project_of

    return Target(host_facts(project_of(running.item.path, config.rootpath)), surroundings)


class _Running:
    """The test at hand, for a fixture that outlives it."""

    def __init__(self, item: pytest.Item) -> None:
        self.item = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.item = item
