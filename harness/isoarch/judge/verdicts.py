"""Judging whole recordings, and accepting from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from isoarch.judge.accept import plan_accept
from isoarch.judge.peers import Peers
from isoarch.judge.results import Report, Result
from isoarch.judge.roster import in_order, runs_of, tests_of
from isoarch.judge.stability import Stability, shaken_result
from isoarch.judge.unused import find_unused, why_not_prune
from isoarch.judge.values import Judge, with_skew
from isoarch.project import Project
from isoarch.record.recording import Outcome, Recording
from isoarch.record.values import Value
from isoarch.store import writing
from isoarch.store.goldens import Store
from isoarch.store.names import Key


def judge_recordings(
    judge: Judge,
    recordings: Sequence[Recording],
    required: Collection[str],
) -> Report:
    tests = tests_of(recordings)
    results = [r for recording in recordings for r in _judge_target(judge, recording, tests)]
    if any(result.outcome is Outcome.NEW for result in results):
        results = list(_against_the_reference(results, Peers(judge, recordings), recordings))
    unused = find_unused(judge.store, recordings)
    return Report(
        tuple(recordings),
        in_order(results, tests),
        frozenset(required),
        unused.gone,
        kept=unused.doubtful,
    )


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
    results, versions = [], {r.target: r.environment.versions for r in recordings}
    for result in report.results:
        if result.outcome is Outcome.NOT_RUN and result.golden in removed:
            summary = "no longer recorded, so its golden was pruned"
            result = dataclasses.replace(
                result, outcome=Outcome.ACCEPTED, summary=summary, advice=""
            )
        planned = plan.results.get((result.target, Key(result.test, result.name or "")), result)
        results.append(with_skew(planned, versions[result.target]))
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
    stability = Stability(recording, judge)
    # A test with no value can still pass on one run and fail on the next.
    yield from (shaken_result(recording.target, s) for s in recording.shaken if s.name is None)
    for run in runs_of(recording, tests):
        values: dict[str | None, Value] = {value.name: value for value in run.values}
        for result in judge.test(recording.target, run):
            value = values.get(result.name)
            if unstable := stability.fault(run, value) if value else None:
                yield dataclasses.replace(unstable, golden=result.golden)
            else:
                yield with_skew(result, recording.environment.versions)


def _against_the_reference(
    results: Sequence[Result], peers: Peers, recordings: Sequence[Recording]
) -> Iterator[Result]:
    """A value with no golden stays new, but still shows whether the targets agree."""
    runs = {(r.target, run.test): run for r in recordings for run in r.runs}
    for result in results:
        if result.outcome is Outcome.NEW:
            run = runs[result.target, result.test]
            value = run.value(result.name)
            if value and (found := peers.compare(result.target, run, value)).against:
                result = dataclasses.replace(found, outcome=Outcome.NEW)
        yield result
