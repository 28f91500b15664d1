"""Judging whole recordings, and accepting from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from isoarch.judge.accept import plan_accept
from isoarch.judge.results import Report, Result
from isoarch.judge.stability import Stability, shaken_result
from isoarch.judge.unused import find_unused, why_not_prune
from isoarch.judge.values import Judge
from isoarch.project import Project
from isoarch.record.ids import enclosing
from isoarch.record.recording import Outcome, Recording, Run, Status
from isoarch.record.values import Value
from isoarch.store import writing
from isoarch.store.goldens import Store
from isoarch.store.names import Key


def judge_recordings(
    judge: Judge,
    recordings: Sequence[Recording],
    required: Collection[str],
) -> Report:
    tests = dict.fromkeys(run.test for recording in recordings for run in recording.runs)
    results = [
        result
        for recording in recordings
        if recording.status is Status.RAN or recording.runs
        for result in _judge_target(judge, recording, tests)
    ]
    order = {test: index for index, test in enumerate(tests)}
    results.sort(key=lambda result: order[result.test])
    unused = find_unused(judge.store, recordings)
    return Report(tuple(recordings), tuple(results), frozenset(required), tuple(unused))


def accept(
    project: Project,
    recordings: Sequence[Recording],
    required: Collection[str],
    reason: str | None,
    prune: bool = False,
) -> Report:
    # Judged under the lock, so that the plan is about the goldens that it will replace.
    with writing.locked(project):
        judge = Judge(Store(project))
        report = judge_recordings(judge, recordings, required)
        plan = plan_accept(judge, recordings, reason)
        obstacle = why_not_prune(report)
        pruned = report.unused if prune and not obstacle else ()
        removed = dict.fromkeys([*plan.removals, *pruned])
        writing.apply(project, plan.writes, list(removed))
    results = []
    for result in report.results:
        if result.outcome is Outcome.NOT_RUN and result.golden in removed:
            summary = "no longer recorded, so its golden was pruned"
            result = dataclasses.replace(
                result, outcome=Outcome.ACCEPTED, summary=summary, advice=""
            )
        results.append(
            plan.results.get((result.target, Key(result.test, result.name or "")), result)
        )
    return dataclasses.replace(
        report,
        results=tuple(results),
        unused=tuple(path for path in report.unused if path not in removed),
        written=tuple(write.path for write in plan.writes),
        removed=tuple(removed),
        needs_run=tuple(sorted(plan.needs_run)),
        refusal=f"Nothing was pruned: {obstacle}." if prune and obstacle else "",
    )


def _judge_target(judge: Judge, recording: Recording, tests: Collection[str]) -> Iterator[Result]:
    runs = {run.test: run for run in recording.runs}
    stability = Stability(recording, judge)
    # A test with no value can still pass on one run and fail on the next.
    yield from (shaken_result(recording.target, s) for s in recording.shaken if s.name is None)
    deselected = set(recording.coverage.deselected)
    containers = {parent for test in runs for parent in enclosing(test)}
    for test in tests:
        run = runs.get(test) or (None if test in containers else _absent(test, runs, deselected))
        if run is None:
            continue
        values: dict[str | None, Value] = {value.name: value for value in run.values}
        for result in judge.test(recording.target, run):
            value = values.get(result.name)
            unstable = stability.fault(run, value) if value else None
            yield dataclasses.replace(unstable, golden=result.golden) if unstable else result


def _absent(test: str, runs: dict[str, Run], deselected: set[str]) -> Run:
    """A test that another target has, and this one did not collect."""
    if test in deselected:
        return Run(test, Outcome.NOT_RUN, "it was deselected on this target alone")
    for parent in enclosing(test):
        if parent in runs and runs[parent].outcome is Outcome.SKIPPED:
            return Run(test, Outcome.SKIPPED, runs[parent].message)
        if parent in runs:
            return Run(test, Outcome.NOT_RUN, f"{parent} could not be collected")
    message = "this target has no such test; if that is meant, define it everywhere and skip it"
    return Run(test, Outcome.NOT_RUN, message)
