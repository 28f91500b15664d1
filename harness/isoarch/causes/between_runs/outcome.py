"""The report of a shake or a replay."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

from isoarch.causes.between_runs.pursue import Explained
from isoarch.causes.changes import Subject
from isoarch.comparison.values.finding import Finding
from isoarch.judge.results import Report, Result
from isoarch.judge.unexamined import with_unexamined
from isoarch.judge.values import Judge, own_result, result_of
from isoarch.record.recording import Outcome, Recording, Run
from isoarch.store.kinds import shown_kind
from isoarch.work import work_of


def unstable(
    target: str, run: Run, name: str | None, change: Finding, why: Explained, how: str = ""
) -> Result:
    value = run.value(name)
    graph = value is not None and shown_kind(value) == "graph"
    what = ", ".join(filter(None, [change.verdict if graph else "", change.summary]))
    return Result(
        run.test,
        target,
        Outcome.UNSTABLE,
        name,
        kind=shown_kind(value) if value else None,
        verdict=change.verdict,
        summary=f"it changes between runs ({how}): {what}"
        if how
        else f"it changes between runs: {what}",
        detail=change.detail,
        warnings=change.warnings,
        causes=why.causes,
        cure=why.cure,
        evidence=change.evidence,
    )


def report_of(judge: Judge, recording: Recording, changed: Mapping[Subject, Result]) -> Report:
    results = [r for run in recording.runs for r in _results(judge, recording, run, changed)]
    results = with_unexamined(results, [recording])
    return Report((recording,), tuple(results), frozenset([recording.target]))


def _results(
    judge: Judge, recording: Recording, run: Run, changed: Mapping[Subject, Result]
) -> Iterator[Result]:
    target = recording.target
    if work_of(recording.mode).failure_is_an_answer and not run.outcome.ok:
        own = own_result(target, run)
        failed = own.outcome is Outcome.FAILED
        yield dataclasses.replace(own, outcome=Outcome.ERROR) if failed else own
        yield from (result for subject, result in changed.items() if subject.test == run.test)
        return
    if run.outcome is not Outcome.PASSED or not run.values:
        yield changed.get(Subject(run.test, None), own_result(target, run))
    for value in run.values:
        # Against itself, a dump shows whether it can be read, and whether it hides data.
        visible = dataclasses.replace(value.check, ignore_hidden=True)
        itself = dataclasses.replace(value, check=visible)
        yield changed.get(Subject(run.test, value.name)) or result_of(
            target, run, value, judge.against(itself, itself), None
        )
