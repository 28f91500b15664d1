"""The pytest plugin: the `golden` and `target` fixtures.

pytest imports this at every start, in every project, so all else is imported on first use.
"""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import pytest

from isoarch.errors import IsoarchError

if TYPE_CHECKING:
    from collections.abc import Generator, Sequence
    from importlib.machinery import ModuleSpec
    from pathlib import Path

    from isoarch.session.golden import Golden, GoldenOwner
    from isoarch.session.target import Target

# The sessions now running, innermost last. Asking for `request` would cost as much as a check.
_CONFIGS: list[pytest.Config] = []
_OWNER: pytest.StashKey[GoldenOwner] = pytest.StashKey()
_FAULTS: pytest.StashKey[str] = pytest.StashKey()


class _PlainImports:
    """pytest would parse and rewrite every module of a plugin's distribution, for its asserts."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        ours = name.partition(".")[0] in ("isoarch", "isoarch_kernels")
        return PathFinder.find_spec(name, path) if ours else None


def pytest_addoption(parser: pytest.Parser) -> None:
    # It must stand before pytest's rewriting hook.
    sys.meta_path[:] = [_PlainImports, *(f for f in sys.meta_path if f is not _PlainImports)]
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
    if reporter is not None or "isoarch_spec" in (workerinput or ()):
        from isoarch.session.suite.worker import enlist

        config.stash[_OWNER] = enlist(config, reporter.spec if reporter else None)


@pytest.fixture
def golden() -> Golden:
    """Checks graphs, arrays and text against this test's goldens."""
    return _owner(_CONFIGS[-1]).open_golden()


def _owner(config: pytest.Config) -> GoldenOwner:
    if _OWNER not in config.stash:
        from isoarch.plain.judging import JudgeInProcess

        config.stash[_OWNER] = JudgeInProcess(config)
    return config.stash[_OWNER]


def pytest_collection_finish(session: pytest.Session) -> None:
    # Where there are goldens, even a test that has stopped asking for the fixture is judged.
    config = session.config
    if _OWNER not in config.stash and _any_has_goldens(session.items, config.rootpath):
        _owner(config)


def _has_shared(folder: Path) -> bool:
    return (folder / "golden/shared").is_dir() or (folder / "tests/golden/shared").is_dir()


def _shows_a_sign_of_ours(folder: Path) -> bool:
    try:
        own = _has_shared(folder) or (folder / "isoarch.toml").is_file()
        return own or b"isoarch" in (folder / "pyproject.toml").read_bytes()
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
            if _has_shared(folder):
                return True
        except OSError:
            return True  # the judge says what can't be read
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    try:
        return (yield)
    except BaseException:
        _judge(item, returned=False)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    returned = False
    try:
        result = yield
        returned = True
        return result
    finally:
        _judge(item, returned)


def _judge(item: pytest.Item, returned: bool) -> None:
    if _OWNER in item.config.stash and (faults := item.config.stash[_OWNER].called(item, returned)):
        item.stash[_FAULTS] = faults


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, pytest.TestReport]:
    # This has the last word, since an xfail would excuse a failure that was raised.
    report: pytest.TestReport = yield
    if _FAULTS in item.stash:
        faults = item.stash[_FAULTS]
        del item.stash[_FAULTS]
        if report.failed:
            report.sections.append(("goldens", faults))
        else:
            report.outcome, report.longrepr = "failed", faults
            vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    if _OWNER in item.config.stash:
        item.config.stash[_OWNER].ended()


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
        surroundings.on_compile = worker.note_compile
        return Target(worker.spec.target, surroundings)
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
