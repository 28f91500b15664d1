"""A command that is a test runner, such as ctest, whose tests each have their own values."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from isoarch.record.ids import WHOLE
from isoarch.record.recording import Outcome, Recording, Run
from isoarch.record.variation import Observed
from isoarch.record.wire import Mode, SessionSpec
from isoarch.session.command.suites import runner_of
from isoarch.work.base import Request
from isoarch.work.command import OneCommand

if TYPE_CHECKING:
    from isoarch.targets.target import Conditions, PreparedTarget


class RunnersSuite(OneCommand):
    session = "isoarch.session.command.suite_job:run_suite"
    keeps_its_order = True

    @staticmethod
    def serves(mode: Mode) -> bool:
        return mode.command is not None and runner_of(mode.command.words) is not None

    def start(
        self, spec: SessionSpec, request: Request, target: PreparedTarget, conditions: Conditions
    ) -> tuple[SessionSpec, Conditions]:
        spec = replace(spec, arguments=request.tests, keyword=request.keyword)
        return super().start(spec, request, target, conditions)

    def for_goldens(self, recording: Recording, request: Request) -> Recording:
        if not request.keyword and (not request.tests or any(map(_is_whole, request.tests))):
            return recording
        why = "only some tests ran, and its goldens are those of them all"
        runs = (
            Run(run.test, Outcome.SKIPPED, why, unexamined=run.unexamined)
            if _is_whole(run.test) and run.outcome is Outcome.PASSED
            else run
            for run in recording.runs
        )
        return replace(recording, runs=tuple(runs))

    def selecting(self, test: str) -> list[str]:
        return [test, *super().selecting(test)]

    def title(self, test: str, name: str | None) -> str:
        return f"{test} {name or ''}".strip()

    def compiles(self, test: str, observed: Observed) -> bool:
        runner = runner_of(self._command.words)
        return super().compiles(test, observed) or bool(runner and runner.compiles)


def _is_whole(test: str) -> bool:
    return test.partition("::")[2] == WHOLE
