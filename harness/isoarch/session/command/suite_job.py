"""Running a test runner, and making a `Run` of each test, and one of all else that it left."""

from __future__ import annotations

import json
import os
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from isoarch.copying import remove_tree
from isoarch.record import wire
from isoarch.record.ids import WHOLE
from isoarch.record.recording import Outcome, Run, Unexamined, UnexaminedKind
from isoarch.record.secrets import Secrets
from isoarch.record.values import Value
from isoarch.record.variation import Effect
from isoarch.session import followed
from isoarch.session.command.job import Job
from isoarch.session.command.leavings import Leavings
from isoarch.session.command.programs import Fault, Finished
from isoarch.session.command.selecting import matcher
from isoarch.session.command.suites import runner_of
from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, last_words
from isoarch.session.command.tool_files import is_a_device, is_a_tools_own

OUTCOME = "outcome"
_OUTCOMES = {
    Ending.PASSED: Outcome.PASSED,
    Ending.SKIPPED: Outcome.SKIPPED,
    Ending.XFAILED: Outcome.PASSED,
    Ending.NOT_RUN: Outcome.NOT_RUN,
    Ending.CUT: Outcome.NOT_RUN,
    Ending.GARBLED: Outcome.NOT_RUN,
    Ending.FAILED: Outcome.FAILED,
    Ending.TIMEOUT: Outcome.TIMEOUT,
    Ending.CRASHED: Outcome.CRASHED,
}
_MAX_BISECTIONS = 12
_MAX_SELECTION = 20_000
"""With more letters in their names, all the tests run: CMake's patterns have a limit."""


def run_suite(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    return SuiteJob(spec, stream).report()


class SuiteJob(Job):
    def __init__(self, spec: wire.SessionSpec, stream: IO[bytes]) -> None:
        assert spec.command
        kind = runner_of(spec.command.words)
        assert kind
        self._kind, self._prefix = kind, f"{kind.name}::"
        program, *arguments = spec.command.words
        if (building := kind.building(arguments)) is not None:
            builds = (*spec.command.builds, (program, *building))
            spec = replace(spec, command=replace(spec.command, builds=builds))
        os.environ.update(kind.variables)
        super().__init__(spec, stream)
        self._scrubber.keeps_times = kind.verbatim
        self.tests = [test for test in spec.only or [self._prefix + WHOLE] if test not in spec.done]
        self._log: list[followed.Entry] = []
        self._memory = self.place.place / "passed.json"
        """The tests that passed in the first run, if it wrote files that they may have needed."""

    def runs(self) -> list[Run]:
        asked = [test.removeprefix(self._prefix) for test in self.tests]
        variation = self.spec.variation
        if variation and variation.alone:
            return self._each_alone([name for name in asked if name != WHOLE], variation.alone)
        if WHOLE not in asked:
            return self._some(asked)
        runs = self._all(spread=self.spec.only is None)
        return [run for run in runs if self.spec.only is None or run.test in self.tests]

    def _each_alone(self, names: Sequence[str], seconds: float) -> list[Run]:
        end = time.monotonic() + seconds
        self.observed.note({Effect.ALONE: True})
        return [run for name in names if time.monotonic() < end for run in self._some([name])]

    def _some(self, names: Sequence[str]) -> list[Run]:
        passed = set(json.loads(self._memory.read_text()) if self._memory.exists() else ())
        for chosen in (names, None):
            told = self._told(self._runner(), chosen)
            cases = [case for case in _merged(told.cases) if case.name in names]
            if all(case.ending is Ending.PASSED or case.name not in passed for case in cases):
                break
        self._account(told)
        return [self._run_of(case) for case in cases]

    def _all(self, *, spread: bool) -> list[Run]:
        runner, cores = self._runner(), len(os.sched_getaffinity(0))
        named = {test.removeprefix(self._prefix) for test in self.spec.arguments} - {WHOLE}
        named |= {test.removeprefix(self._prefix) for test in self.tests if named} - {WHOLE}
        matches = matcher(self.spec.keyword)

        def is_selected(name: str) -> bool:
            return matches(name) and (not named or name in named)

        chosen: list[str] | None = sorted(named) or None
        if self.spec.keyword and not named:
            # If none is listed, it may yet name a subtest.
            chosen = list(filter(matches, self._listed(runner)))
        watched = spread and cores > 1 and self.spec.target.follower
        runner.arguments += (spreading := runner.spreading(cores) if watched else [])
        collector = self.collector()
        told = self._told(runner, chosen)
        cases = [case for case in _merged(told.cases) if is_selected(case.name)]
        failed = not all(_OUTCOMES[case.ending].ok for case in told.cases)
        fault = self._fault(told, cases, failed)
        left = collector.collect(self.written(self._log), succeeded=not (fault or failed))
        writers = self._writers()
        if spreading and self._may_have_clashed(writers, left, failed):
            return self._all(spread=False)
        if self.spec.only is None and (writers or left.values):
            self._memory.write_text(
                json.dumps([c.name for c in cases if c.ending is Ending.PASSED])
            )
        self._account(told, check=not fault)
        self.unexamined += left.left_out
        missing = sorted(named - {case.name for case in cases})
        cases += (Case(name, Ending.NOT_RUN, why="there is no such test") for name in missing)
        whole = Run(self._prefix + WHOLE, Outcome.PASSED, wrote_outside=left.wrote_outside)
        if fault:
            message = f"{self._kind.name}: {fault}"
            whole = Run(whole.test, Outcome.ERROR, message, told.detail or last_words(told.done))
        else:
            whole = replace(whole, values=self.values({wire.STDOUT: told.rest}, left.values))
        runs = [*map(self._run_of, cases), whole]
        if any(each.fails for each in self.unexamined):
            self._bisect_strangers(cases)
        return runs

    def _bisect_strangers(self, cases: Sequence[Case]) -> None:
        """The log does not say which test started a program. Any that is not cleared is blamed."""
        pending = deque([cases])
        for _ in range(_MAX_BISECTIONS):
            while pending and len(pending[0]) < 2:
                pending.popleft()
            group = pending.popleft() if pending else []
            for half in filter(None, (group[: len(group) // 2], group[len(group) // 2 :])):
                told = self._told(self._runner(), [case.name for case in half])
                strangers = self.place.accounts.strangers(self._log, "")
                if told.done.outlived or any(each.fails for each in strangers):
                    pending.append(half)
                else:
                    # A test whose result changed may have stopped before it started the program.
                    again = _merged(told.cases)
                    self.clear.update(self._prefix + case.name for case in half if case in again)

    def _fault(self, told: Told, cases: Sequence[Case], failed: bool) -> str:
        done = told.done
        if done.status < 0 or (done.status and not failed and cases):
            return f"{done.how(self.command.words)}, which no test accounts for"
        if told.fault:
            return told.fault
        if not cases:
            matching = f' that match -k "{self.spec.keyword}"' if self.spec.keyword else ""
            ended = f"; {done.how(self.command.words)}" if done.status else ""
            return f"it reported no tests{matching}{ended}"
        if all(_OUTCOMES[case.ending] is Outcome.SKIPPED for case in cases):
            return "every test was skipped, so there is nothing to compare"
        return ""

    def _writers(self) -> Counter[str]:
        """How many processes wrote each of the tests' files."""
        paths = Counter(self.written(dict.fromkeys(self._log)))
        for path in list(paths):
            ours = Path(path).is_relative_to(self.place.scratch / "reports")
            if ours or is_a_device(Path(path)) or is_a_tools_own(Path(path), Path("/")):
                del paths[path]
        return paths

    def _may_have_clashed(self, writers: Counter[str], left: Leavings, failed: bool) -> bool:
        """Whether tests that were written to take turns may have got in each other's way."""
        unwatched = left.values and any(entry.is_static for entry in self._log)
        return bool(unwatched or (failed and writers) or max(writers.values(), default=0) > 1)

    def _runner(self) -> TestRunner:
        """In a fresh copy."""
        env = self.begin() | {followed.INSIDE: "-"}  # No path starts so, and all writes are logged.
        given, arguments = self.started(env), list(self.command.words[1:])
        program = given[: len(given) - len(arguments)]
        if self._kind.one_stream:
            program = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *program]
        self._log = []

        def call(words: Sequence[str]) -> Finished:
            self.alive()
            done, log = self.place.run([*program, *words], env)
            self._log += log
            return done

        remove_tree(reports := self.place.scratch / "reports")
        reports.mkdir()
        return self._kind(self.place.translated(arguments), call, self.place.folder, reports / "r")

    def _listed(self, runner: TestRunner) -> list[str]:
        try:
            return runner.listed()
        except (ValueError, LookupError, TypeError) as error:
            raise self._unreadable(error) from None

    def _told(self, runner: TestRunner, names: Sequence[str] | None) -> Told:
        try:
            told = runner.run(names if names and sum(map(len, names)) < _MAX_SELECTION else None)
        except (ValueError, LookupError, TypeError) as error:
            raise self._unreadable(error) from None
        secrets = Secrets(os.environ)
        told.cases = [replace(case, name=secrets.in_name(case.name)) for case in told.cases]
        return told

    def _unreadable(self, error: Exception) -> Fault:
        return Fault(f"{self._kind.name}'s report can't be read: {error!r}")

    def _account(self, told: Told, *, check: bool = True) -> None:
        self.account_for(self._log, told.done)
        self.unexamined += (
            Unexamined(UnexaminedKind.FILE, case.unseen, self._kind.name)
            for case in told.cases
            if case.unseen and _OUTCOMES[case.ending] is Outcome.PASSED
        )
        if check and not told.done.status:
            self.check_that_the_target_ran(self._log)

    def _run_of(self, case: Case) -> Run:
        test, outcome = self._prefix + case.name, _OUTCOMES[case.ending]
        message = ": ".join(filter(None, [f"it {case.ending}", case.why]))
        if outcome is Outcome.PASSED and not self.reached_the_device():
            return Run(test, Outcome.SKIPPED, "it never loaded the GPU's driver")
        if outcome is Outcome.SKIPPED:
            return Run(test, outcome, case.why or f"{self._kind.name} skipped it", must_run=True)
        detail = (case.output + case.errors).decode(errors="replace")
        if outcome not in (Outcome.PASSED, Outcome.FAILED):
            return Run(test, outcome, message, detail)
        streams = {wire.STDOUT: case.output}
        streams |= {wire.STDERR: case.errors} if self._kind.two_streams else {}
        ended = f"{case.ending}, with status {case.status}" if case.status else case.ending
        values = (*self.values(streams), Value(OUTCOME, "text", data=f"{ended}\n".encode()))
        if outcome is Outcome.PASSED:
            return Run(test, outcome, values=values)
        return Run(test, outcome, message, detail, values)


def _merged(cases: Iterable[Case]) -> list[Case]:
    """Tests of one name are one: all that they printed, and the worst of their endings."""
    alike: dict[str, list[Case]] = {}
    for case in cases:
        alike.setdefault(case.name, []).append(case)
    return [
        replace(
            max(group, key=lambda case: (list(Ending).index(case.ending), case.status)),
            output=b"".join(sorted(case.output for case in group)),
            errors=b"".join(sorted(case.errors for case in group)),
        )
        for group in alike.values()
    ]
