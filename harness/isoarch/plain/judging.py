"""Judge each test's values as soon as it ends, and fail it there."""

from __future__ import annotations

from pathlib import Path

import pytest

from isoarch.errors import IsoarchError
from isoarch.judge.matching import matches_shared
from isoarch.plain.locating import project_of, test_id
from isoarch.record.values import Value
from isoarch.session.golden import GoldenOwner
from isoarch.store.goldens import Store
from isoarch.targets.arches import host_machine


class JudgeInProcess(GoldenOwner):
    def __init__(self, config: pytest.Config) -> None:
        self._rootdir = config.rootpath
        self._target = host_machine()
        self._stores: dict[Path, Store] = {}
        self._skipped_in_part: set[str] = set()
        config.pluginmanager.register(self)

    def called(self, item: pytest.Item, returned: bool) -> str:
        try:
            return self._failures(item, self._take()[0], returned)
        except IsoarchError as error:
            return str(error)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Only a subtest is reported while its test still runs.
        if not report.passed:
            self._skipped_in_part.add(report.nodeid)

    def _failures(self, item: pytest.Item, values: tuple[Value, ...], returned: bool) -> str:
        if not (returned or values):
            return ""
        store = self._stores.get(item.path)
        if store is None:
            store = self._stores[item.path] = Store(project_of(item.path, self._rootdir))
        test = test_id(store.project, item.path, item.nodeid)
        if matches_shared(store, self._target, test, values):
            return ""
        from isoarch.judge.values import Judge
        from isoarch.plain.failures import failures
        from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Run

        marks = (SAME_EVERYWHERE,) if item.get_closest_marker(SAME_EVERYWHERE) else ()
        # A unittest case returns whatever happened, and keeps its exceptions for pytest.
        whole = (
            returned and item.nodeid not in self._skipped_in_part and not vars(item).get("_excinfo")
        )
        run = Run(test, Outcome.PASSED, values=values, marks=marks, skipped_in_part=not whole)
        return failures(Judge(store), self._target, run)
