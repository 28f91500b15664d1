"""What a target did that was not compared. None of it may pass unseen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from isoarch.judge.results import Result
from isoarch.record.recording import Outcome, Recording, UnexaminedKind


def with_unexamined(results: Iterable[Result], recordings: Sequence[Recording]) -> list[Result]:
    """A line with an assertion that was not captured is `not-run`, unless it fails anyway."""
    missed = {
        (recording.target, run.test, each.where): each
        for recording in recordings
        for run in recording.runs
        for each in run.unexamined
        if each.kind is UnexaminedKind.ASSERTION and each.fails
    }
    if not missed:
        return list(results)
    tests = {key[:2] for key in missed}
    kept = []
    for result in results:
        key = (result.target, result.test, result.name or "")
        if not result.outcome.ok:
            missed.pop(key, None)
        if key not in missed and not (result.idle and key[:2] in tests):
            kept.append(result)
    return kept + [
        Result(
            test,
            target,
            Outcome.NOT_RUN,
            where,
            summary=each.what,
            advice=f"To leave it out: --ignore {where}",
        )
        for (target, test, where), each in missed.items()
    ]
