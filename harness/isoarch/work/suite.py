"""A pytest suite, whose values come from the `golden` fixture or from its own assertions."""

from __future__ import annotations

import dataclasses
import shlex
from typing import TYPE_CHECKING, ClassVar

from isoarch.record import ids
from isoarch.record.variation import Observed
from isoarch.record.wire import Mode, SessionSpec
from isoarch.store.names import ASSERTIONS
from isoarch.work.base import Request, Work

if TYPE_CHECKING:
    from isoarch.targets.target import Conditions, PreparedTarget

_ALWAYS = shlex.split(
    "-p isoarch -p xdist --continue-on-collection-errors --quiet --no-summary --tb=short --color=no"
)
_TRY_A_COMMAND = "To compare what a program prints or writes, use --run 'COMMAND'."


class Suite(Work):
    session = "isoarch.session.suite.reporter:run_pytest"
    in_process = True
    without_values = (
        "No test uses the `golden` fixture. To compare what the tests hand to their numeric "
        f"assertions, add --asserts. {_TRY_A_COMMAND}"
    )
    plugins: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def serves(mode: Mode) -> bool:
        return True

    @property
    def has_goldens(self) -> bool:
        return self.mode.has_goldens or not self.shelf

    @property
    def shelf(self) -> str:
        return ""

    @property
    def heading(self) -> str:
        return "tests"

    def start(
        self, spec: SessionSpec, request: Request, target: PreparedTarget, conditions: Conditions
    ) -> tuple[SessionSpec, Conditions]:
        tests = request.tests or target.project.tests
        if spec.only is not None:
            tests = tuple(dict.fromkeys(map(ids.file_of, spec.only)))
        arguments = [*_ALWAYS, *(word for name in self.plugins for word in ("-p", name))]
        arguments += [f"-k={request.keyword}"] if request.keyword else []
        arguments += request.pytest_args
        # These come after the user's arguments, so that they win.
        arguments.append(f"--rootdir={target.project.root if request.folder else '.'}")
        # We restart a session ourselves: xdist would respawn for ever a worker that can't boot.
        arguments.append("--max-worker-restart=0")
        if spec.variation and spec.variation.held:
            # pytest would number its temporary folder anew in each session.
            arguments.append(f"--basetemp={conditions.env['TMPDIR']}/pytest")
        arguments += () if request.folder else map(ids.as_argument, tests)
        spec = dataclasses.replace(spec, arguments=tuple(arguments), folder=request.folder)
        return spec, conditions

    def selecting(self, test: str) -> list[str]:
        return [ids.as_argument(test)]

    def title(self, test: str, name: str | None) -> str:
        return f"{test} {name or ''}".strip()

    def file_of(self, test: str) -> str:
        return ids.file_of(test)

    def progress(self, done: int, total: int) -> tuple[str, float | None]:
        if not total:
            return "collecting", None
        return (
            f"test {min(done + 1, total):,} of {total:,}" if total > 1 else "running",
            done / total,
        )

    def compiles(self, test: str, observed: Observed) -> bool:
        return test in observed.compiling


class AssertedSuite(Suite):
    by_line = True
    without_values = (
        f"No test reached a numeric assertion, such as numpy.testing's. {_TRY_A_COMMAND}"
    )
    plugins = ("isoarch.session.asserts",)

    @staticmethod
    def serves(mode: Mode) -> bool:
        return mode.asserts

    @property
    def shelf(self) -> str:
        return ASSERTIONS

    def selecting(self, test: str) -> list[str]:
        return [*super().selecting(test), "--asserts", *self._options()]
