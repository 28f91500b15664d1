"""Judging whole recordings, and accepting from them."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Collection, Iterable, Iterator, Sequence

from isoarch.errors import InputError
from isoarch.judge.accept import Plan, plan_accept
from isoarch.judge.peers import Peers
from isoarch.judge.results import Report, Result
from isoarch.judge.roster import in_order, runs_of, tests_of
from isoarch.judge.stability import Stability, shaken_result
from isoarch.judge.unexamined import with_unexamined
from isoarch.judge.unused import Unused, find_unused, left_out, why_not_prune
from isoarch.judge.values import Judge, with_skew
from isoarch.project import Project
from isoarch.record.recording import Outcome, Recording, Run, Status
from isoarch.record.secrets import MASK, known_secrets
from isoarch.record.values import Value
from isoarch.store import writing
from isoarch.store.goldens import SCRUBS, Place, Store, file_at, shown_place
from isoarch.store.names import Key


def judge_recordings(
    judge: Judge,
    recordings: Sequence[Recording],
    required: Collection[str],
) -> Report:
    return _judged(judge, recordings, required)[0]


def _judged(
    judge: Judge, recordings: Sequence[Recording], required: Collection[str]
) -> tuple[Report, Unused]:
    tests = tests_of(recordings)
    results = [r for recording in recordings for r in _judge_target(judge, recording, tests)]
    if any(result.outcome is Outcome.NEW for result in results):
        results = list(_against_the_reference(results, Peers(judge, recordings), recordings))
    unused = find_unused(judge.store, judge.seating, recordings)
    if judge.store.command:
        results += _vanished(judge, recordings, unused, tests)
    report = Report(
        tuple(recordings),
        in_order(with_unexamined(results, recordings), tests),
        frozenset(required),
        _shown(unused.gone),
        kept=_shown(unused.doubtful),
    )
    return report, unused


def _shown(places: Iterable[Place]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(shown_place, places)))


def _vanished(
    judge: Judge, recordings: Sequence[Recording], unused: Unused, tests: dict[str, int]
) -> Iterator[Result]:
    """A runner's test that has goldens and no result. No source shows that this was meant.

    Each is added to `tests`.
    """
    store = judge.store
    keys = (store.key(file_at(place)) for place in (*unused.gone, *unused.doubtful))
    present = set(map(store.stored_id, tests))
    summary = "it has goldens, but its runner has no such test"
    for test in dict.fromkeys(key.test for key in keys if key and key.test not in present):
        tests[test] = len(tests)
        for target in (each.target for each in recordings if each.status is Status.RAN):
            for result in judge.unrecorded(target, Run(test, Outcome.PASSED)):
                yield dataclasses.replace(result, summary=summary)


def accept(
    project: Project,
    recordings: Sequence[Recording],
    required: Collection[str],
    reason: str | None,
    prune: bool = False,
) -> Report:
    # Judged under the lock, so that the plan is about the goldens that it will replace.
    with writing.locked(project):
        judge = Judge(Store(project), recordings)
        report, unused = _judged(judge, recordings, required)
        plan = plan_accept(judge, recordings, reason)
        obstacle = why_not_prune(report)
        pruned = unused.gone if prune and not obstacle else ()
        if plan.writes or (plan.results and all(r.outcome.ok for r in plan.results.values())):
            keep_scrubs(judge.store, recordings, plan)
        removed = dict.fromkeys([*plan.removals, *pruned])
        writing.apply(project, plan.writes, list(removed))
    results, versions = [], {r.target: r.environment.versions for r in recordings}
    for result in report.results:
        if result.outcome is Outcome.NOT_RUN and result.gone in removed:
            summary = "no longer recorded, so its golden was pruned"
            result = dataclasses.replace(
                result, outcome=Outcome.ACCEPTED, summary=summary, advice=""
            )
        planned = plan.results.get((result.target, Key(result.test, result.name or "")), result)
        results.append(with_skew(planned, versions[result.target]))
    return dataclasses.replace(
        report,
        results=tuple(results),
        unused=_shown(place for place in unused.gone if place not in removed),
        written=tuple(dict.fromkeys(write.path for write in plan.writes)),
        removed=_shown(removed),
        needs_run=tuple(sorted(plan.needs_run)),
        refusal=f"Nothing was pruned: {obstacle}." if prune and obstacle else "",
    )


def keep_scrubs(store: Store, recordings: Sequence[Recording], plan: Plan) -> None:
    """Add to the plan what makes a command's goldens keep the scrubs that they were made with."""
    command = next((r.mode.command for r in recordings if r.status is Status.RAN), None)
    if command is None or not store.command or store.neighbour(store.scrubs_path):
        return
    secrets = known_secrets()
    # A scrub that holds a secret, or the mask that replaced one, is not stored.
    scrubs = tuple(s for s in command.scrubs if s and secrets.masked(s) == s and MASK not in s)
    with contextlib.suppress(InputError):
        if scrubs == store.scrubs():
            return
    if scrubs:
        value = Value(SCRUBS, "text", data="\n".join(map(json.dumps, scrubs)).encode())
        plan.writes.append(writing.Write(store.scrubs_path, Key(command.test, SCRUBS), value))
    else:
        plan.removals.append(store.scrubs_path)


def _judge_target(judge: Judge, recording: Recording, tests: Collection[str]) -> Iterator[Result]:
    stability = Stability(recording, judge)
    spared = left_out(recording) if judge.store.command else set()
    # A test with no value can still pass on one run and fail on the next.
    yield from (shaken_result(recording.target, s) for s in recording.shaken if s.name is None)
    for run in runs_of(recording, tests):
        values: dict[str | None, Value] = {value.name: value for value in run.values}
        for result in judge.test(recording.target, run):
            if result.gone and result.name in spared:
                continue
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
    values = {key: {value.name: value for value in run.values} for key, run in runs.items()}
    for result in results:
        if result.outcome is Outcome.NEW and result.name in peers.baselines.get(result.test, ()):
            key = result.target, result.test
            found = peers.compare(result.target, runs[key], values[key][result.name or ""])
            if found.against:
                result = dataclasses.replace(found, outcome=Outcome.NEW)
        yield result
