"""Judge each test's values as soon as it ends, and fail it there."""

from __future__ import annotations

from pathlib import Path

import pytest

from isoarch.errors import IsoarchError
from isoarch.judge.values import Judge
from isoarch.plain.locating import project_of, test_id
from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Run
from isoarch.record.values import Value
from isoarch.report.words import describe
from isoarch.session.worker import Keeper
from isoarch.store.goldens import Store
from isoarch.targets.arches import host_machine

_ACCEPT = "To make the new values the goldens, run pytest --golden-accept."


class JudgeInProcess(Keeper):
    def __init__(self, config: pytest.Config) -> None:
        self._rootdir = config.rootpath
        self._target = host_machine()
        self._judges: dict[Path, Judge] = {}

    def passed(self, item: pytest.Item) -> None:
        try:
            message = self._failures(item, self._take()[0])
        except IsoarchError as error:
            message = str(error)
        if message:
            pytest.fail(message, pytrace=False)

    def _failures(self, item: pytest.Item, values: tuple[Value, ...]) -> str:
        judge = self._judges.get(item.path)
        if judge is None:
            judge = self._judges[item.path] = Judge(Store(project_of(item.path, self._rootdir)))
        marks = (SAME_EVERYWHERE,) if item.get_closest_marker(SAME_EVERYWHERE) else ()
        test = test_id(judge.store.project, item.path, item.nodeid)
        return failures(judge, self._target, Run(test, Outcome.PASSED, values=values, marks=marks))


def failures(judge: Judge, target: str, run: Run) -> str:
    """Empty when every value passes."""
    if judge.matches_shared(target, run):
        return ""
    failed = [result for result in judge.test(target, run) if not result.outcome.ok]
    lines = [line for result in failed for line in describe(result)]
    if any(result.acceptable for result in failed):
        lines.append(_ACCEPT)
    return "\n".join(lines)
