"""Judge each test's values as soon as it ends, and fail it there."""

from __future__ import annotations

from pathlib import Path

import pytest

from isoarch.errors import IsoarchError
from isoarch.judge.values import Judge, with_skew
from isoarch.plain.locating import project_of, test_id
from isoarch.record.environment import library_versions
from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Run
from isoarch.record.values import Value
from isoarch.report.words import describe
from isoarch.session.worker import GoldenOwner
from isoarch.store.goldens import Store
from isoarch.targets.arches import host_machine

_ACCEPT = "To make the new values the goldens, run pytest --golden-accept."


class JudgeInProcess(GoldenOwner):
    def __init__(self, config: pytest.Config) -> None:
        self._rootdir = config.rootpath
        self._target = host_machine()
        self._judges: dict[Path, Judge] = {}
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
        judge = self._judges.get(item.path)
        if judge is None:
            judge = self._judges[item.path] = Judge(Store(project_of(item.path, self._rootdir)))
        marks = (SAME_EVERYWHERE,) if item.get_closest_marker(SAME_EVERYWHERE) else ()
        test = test_id(judge.store.project, item.path, item.nodeid)
        # A unittest case returns whatever happened, and keeps its exceptions for pytest.
        whole = (
            returned and item.nodeid not in self._skipped_in_part and not vars(item).get("_excinfo")
        )
        run = Run(test, Outcome.PASSED, values=values, marks=marks, skipped_in_part=not whole)
        return failures(judge, self._target, run)


def failures(judge: Judge, target: str, run: Run) -> str:
    """Empty when every value passes."""
    if judge.matches_shared(target, run):
        return ""
    failed = [result for result in judge.test(target, run) if not result.outcome.ok]
    versions = library_versions()
    lines = [line for result in failed for line in describe(with_skew(result, versions))]
    if any(result.acceptable for result in failed):
        lines.append(_ACCEPT)
    return "\n".join(lines)
