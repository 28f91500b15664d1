"""Every test that any target has, so that each target answers for all of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from isoarch.judge.results import Result
from isoarch.record.ids import WHOLE, enclosing, file_of
from isoarch.record.recording import Outcome, Recording, Run, Status


def tests_of(recordings: Sequence[Recording]) -> dict[str, int]:
    """Each test's place in a report."""
    tests = dict.fromkeys(run.test for recording in recordings for run in recording.runs)
    return {test: index for index, test in enumerate(tests)}


def in_order(results: Iterable[Result], tests: dict[str, int]) -> tuple[Result, ...]:
    return tuple(sorted(results, key=lambda result: tests[result.test]))


def runs_of(recording: Recording, tests: Iterable[str]) -> Iterator[Run]:
    """Its run of each test, made up where it has none. A target that did not run has no runs."""
    runs = {run.test: run for run in recording.runs}
    deselected = set(recording.coverage.deselected)
    containers = {parent for test in runs for parent in enclosing(test)}
    for test in tests if recording.status is Status.RAN or runs else ():
        if test in runs or test not in containers:
            yield runs.get(test) or _absent(test, runs, deselected)


def _absent(test: str, runs: dict[str, Run], deselected: set[str]) -> Run:
    """A test that another target has, and this one did not collect."""
    if test in deselected:
        return Run(test, Outcome.NOT_RUN, "it was deselected on this target alone")
    if (whole := runs.get(f"{file_of(test)}::{WHOLE}")) and not whole.outcome.ok:
        return Run(test, Outcome.NOT_RUN, f"its runner gave no result for it: {whole.message}")
    for parent in enclosing(test):
        if parent in runs and runs[parent].outcome is Outcome.SKIPPED:
            return dataclasses.replace(runs[parent], test=test)
        if parent in runs:
            return Run(test, Outcome.NOT_RUN, f"{parent} could not be collected")
    message = "this target has no such test; if that is meant, define it everywhere and skip it"
    return Run(test, Outcome.NOT_RUN, message)
