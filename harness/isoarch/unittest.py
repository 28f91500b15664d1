"""The checks, for `unittest` test cases."""

from __future__ import annotations

import inspect
import tempfile
import unittest
from pathlib import Path
from typing import Any

import pytest

from isoarch.record.recording import Outcome, Run
from isoarch.session.golden import Golden, close
from isoarch.session.target import Surroundings, Target

__all__ = ["TestCase"]


class TestCase(unittest.TestCase):
    """Has `self.golden` and `self.target`, which are the fixtures of those names.

    It may stand beside another base class. `python -m unittest` judges too; accepting takes
    `isoarch run-matrix --accept` or `pytest --golden-accept`.
    """

    _isoarch_request: pytest.FixtureRequest | None = None
    _isoarch_golden: Golden | None = None

    @pytest.fixture(autouse=True)
    def _isoarch_fixtures(self, request: pytest.FixtureRequest, golden: Golden) -> None:
        self._isoarch_request, self._isoarch_golden = request, golden

    @property
    def golden(self) -> Golden:
        self._isoarch_golden = self._isoarch_golden or Golden()
        return self._isoarch_golden

    @property
    def target(self) -> Target:
        if self._isoarch_request:
            found: Target = self._isoarch_request.getfixturevalue("target")
            return found
        from isoarch.plain.host import host_facts
        from isoarch.plain.locating import project_of

        file = _file_of(self)
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        return Target(host_facts(project_of(file, Path.cwd())), Surroundings(scratch, lambda: file))

    def doCleanups(self) -> None:
        # How the test went, unittest says only in private.
        outcome = vars(self)["_outcome"]
        if outcome and not self._isoarch_request:
            whole = outcome.success and not outcome.expectedFailure
            if whole or self._isoarch_golden:
                self.addCleanup(self._isoarch_judge, outcome, whole)
        super().doCleanups()

    def _isoarch_judge(self, outcome: Any, whole: bool) -> None:
        if message := _judge(self, whole):
            # An expected failure is the test's own, and excuses no value.
            outcome.expecting_failure = False
            self.fail(message)


def _file_of(case: TestCase) -> Path:
    return Path(inspect.getfile(type(case))).absolute()


def _judge(case: TestCase, whole: bool) -> str:
    from isoarch.judge.values import Judge
    from isoarch.plain.failures import failures
    from isoarch.plain.locating import project_of, test_id
    from isoarch.store.goldens import Store
    from isoarch.targets.arches import host_machine

    file = _file_of(case)
    project = project_of(file, Path.cwd())
    test = test_id(project, file, f"::{type(case).__name__}::{case._testMethodName}")
    method = getattr(case, case._testMethodName)
    marks = tuple(
        mark.name for owner in (case, method) for mark in getattr(owner, "pytestmark", ())
    )
    run = Run(
        test, Outcome.PASSED, values=close(case.golden)[0], marks=marks, skipped_in_part=not whole
    )
    return failures(Judge(Store(project)), host_machine(), run)
