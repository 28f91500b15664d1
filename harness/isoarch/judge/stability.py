"""Whether a value is the same on every run, judged from a recording's repeats."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from isoarch.judge.results import Result
from isoarch.judge.values import Judge, result_of
from isoarch.record.recording import Outcome, Recording, Run, Shaken
from isoarch.record.values import Value
from isoarch.store.kinds import shown_kind

RUNS = 8
"""Two runs of an unstable value agree by luck half the time."""


def shaken_result(target: str, shaken: Shaken) -> Result:
    return Result(
        shaken.test,
        target,
        Outcome.UNSTABLE,
        shaken.name,
        summary=shaken.summary,
        detail=shaken.detail,
        causes=shaken.causes,
        cure=shaken.cure,
    )


def as_repeats(run: Run, others: Sequence[Run]) -> list[Run]:
    """Runs of another build, with only what changes among them taken to differ from `run`."""
    if len({(each.outcome, frozenset(each.own_names())) for each in others}) > 1:
        return list(others)
    by_name = [{value.name: value for value in each.values} for each in others]
    moving = {v.name for v in run.values if len({own.get(v.name) for own in by_name}) > 1}
    values = (
        tuple(own.get(v.name, v) if v.name in moving else v for v in run.values) for own in by_name
    )
    return [dataclasses.replace(run, values=each) for each in values] if moving else []


class Stability:
    def __init__(self, recording: Recording, judge: Judge) -> None:
        self._shaken = {(found.test, found.name): found for found in recording.shaken}
        self._target, self._judge = recording.target, judge
        self._repeats: dict[str, list[tuple[str, Run, dict[str, Value]]]] = {}
        for repeat in recording.repeats:
            for run in repeat.runs:
                values = {value.name: value for value in run.values}
                self._repeats.setdefault(run.test, []).append((repeat.conditions, run, values))

    def checked(self, test: str) -> bool:
        return len(self._repeats.get(test, ())) >= RUNS - 1

    def fault(self, run: Run, value: Value) -> Result | None:
        """The result to give in place of the value's own, if a repeat disagrees with it."""
        if shaken := self._shaken.get((run.test, value.name)) or self._shaken.get((run.test, None)):
            return dataclasses.replace(
                shaken_result(self._target, shaken), name=value.name, kind=shown_kind(value)
            )
        for conditions, again, others in self._repeats.get(run.test, ()):
            if found := self._disagreement(run, value, again, others):
                return dataclasses.replace(
                    found,
                    outcome=Outcome.UNSTABLE,
                    summary=f"it changes between runs ({conditions}): {found.summary}".rstrip(": "),
                    unreadable=False,
                )
        return None

    def _disagreement(
        self, run: Run, value: Value, again: Run, others: dict[str, Value]
    ) -> Result | None:
        same = again.outcome is run.outcome and others.get(value.name) == value
        if same and value.kind == "assertion":
            return None
        base = Result(run.test, self._target, again.outcome, value.name, shown_kind(value))
        if again.outcome is not run.outcome:
            summary = f"the test's outcome was {again.outcome}: {again.message}"
            return dataclasses.replace(
                base, summary=summary, detail=tuple(again.detail.splitlines())
            )
        if value.kind == "assertion":
            # Lines are judged separately: one behind a cache runs only for the first test.
            if value.name not in others:
                missing = dataclasses.replace(base, summary="the line was not reached")
                return None if value.shared else missing
        elif again.own_names() != run.own_names():
            return dataclasses.replace(base, summary="the test recorded other values")
        if others[value.name] == value:
            return None
        judged = self._judge.against(value, others[value.name])
        # A value that fails against itself has another fault, which is reported as that.
        steady = judged.passed or not self._judge.against(value, value).passed
        return None if steady else result_of(self._target, run, value, judged, None)
