"""The pytest plugin: the `golden` and `target` fixtures.

pytest imports this at every start, in every project, so all else is imported on first use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from isoarch.errors import IsoarchError

if TYPE_CHECKING:
    from collections.abc import Generator
    from pathlib import Path

    from isoarch.session.golden import Golden
    from isoarch.session.target import Target
    from isoarch.session.worker import Keeper

# The sessions now running, innermost last. Asking for `request` would cost as much as a check.
_CONFIGS: list[pytest.Config] = []
_KEEPER: pytest.StashKey[Keeper] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would parse and rewrite every module of a plugin's distribution, for its asserts.
    marked: set[str] = getattr(pluginmanager.rewrite_hook, "_must_rewrite", set())
    marked -= {"isoarch", "isoarch_kernels"}
    group = parser.getgroup("isoarch", "golden graphs, arrays and text")
    group.addoption(
        "--golden-accept", action="store_true", help="write new and changed values as goldens"
    )
    group.addoption(
        "--golden-reason", metavar="TEXT", help="why this host needs goldens of its own"
    )


def pytest_configure(config: pytest.Config) -> None:
    _CONFIGS.append(config)
    config.add_cleanup(lambda: _CONFIGS.remove(config))
    config.addinivalue_line("markers", "same_everywhere: no target may have a golden of its own")
    config.addinivalue_line("markers", "shake: isoarch run-matrix also shakes this test")
    workerinput = getattr(config, "workerinput", None)
    reporter = config.pluginmanager.get_plugin("isoarch-reporter")
    if reporter is None and workerinput is None and config.option.golden_accept:
        from isoarch.plain.accepting import start_accepting

        reporter = start_accepting(config)
    if reporter is not None or "isoarch_order" in (workerinput or ()):
        from isoarch.session.worker import enlist

        config.stash[_KEEPER] = enlist(config, reporter.order if reporter else None)


@pytest.fixture
def golden() -> Golden:
    """Checks graphs, arrays and text against this test's goldens."""
    return _keeper(_CONFIGS[-1]).open_golden()


def _keeper(config: pytest.Config) -> Keeper:
    if _KEEPER not in config.stash:
        from isoarch.plain.judging import JudgeInProcess

        config.stash[_KEEPER] = JudgeInProcess(config)
    return config.stash[_KEEPER]


def pytest_collection_finish(session: pytest.Session) -> None:
    # Where there are goldens, even a test that has stopped asking for the fixture is judged.
    config = session.config
    if _KEEPER not in config.stash and _any_has_goldens(session.items, config.rootpath):
        _keeper(config)


def _shows_a_sign_of_ours(folder: Path) -> bool:
    try:
        has_folder = (folder / "golden/shared").is_dir()
        return has_folder or b"isoarch" in (folder / "pyproject.toml").read_bytes()
    except OSError:
        return False


def _any_has_goldens(items: list[pytest.Item], rootdir: Path) -> bool:
    # Parsing settings would slow every project's start, so look for a sign first.
    folder = next(filter(_shows_a_sign_of_ours, (rootdir, *rootdir.parents)), None)
    if folder is None:
        return False
    from isoarch.plain.locating import has_goldens, project_of

    projects = {}
    for file in dict.fromkeys(item.path for item in items):
        try:
            if file.parent not in projects:
                projects[file.parent] = project_of(file, rootdir)
            if has_goldens(projects[file.parent], file):
                return True
        except IsoarchError:
            if (folder / "golden/shared").is_dir():
                return True
        except OSError:
            return True  # the judge says what can't be read
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    result = yield
    if _KEEPER in item.config.stash:
        item.config.stash[_KEEPER].passed(item)
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    if _KEEPER in item.config.stash:
        item.config.stash[_KEEPER].ended()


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
    from isoarch.plain.host import host_facts
    from isoarch.plain.locating import project_of

    return Target(host_facts(project_of(running.item.path, config.rootpath)), surroundings)


class _Running:
    """The test at hand, for a fixture that outlives it."""

    def __init__(self, item: pytest.Item) -> None:
        self.item = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.item = item
