"""`--margin`, `--rtol` and `--atol`. Targets know nothing of them: they join each value's check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from isoarch.record.recording import Recording, Run
from isoarch.record.values import Value
from isoarch.record.wire import Mode


def with_leeway(runs: Iterable[Run], mode: Mode) -> tuple[Run, ...]:
    return tuple(runs if mode.margin is None and not (mode.rtol or mode.atol) else _set(runs, mode))


def judged_with(recording: Recording, margin: float | None, rtol: float, atol: float) -> Recording:
    """With the judge's own leeway, in place of any that it was recorded with."""
    mode = replace(recording.mode, margin=margin, rtol=rtol, atol=atol)
    if mode == recording.mode:
        return recording
    repeats = tuple(replace(each, runs=_set(each.runs, mode)) for each in recording.repeats)
    return replace(recording, mode=mode, runs=_set(recording.runs, mode), repeats=repeats)


def _set(runs: Iterable[Run], mode: Mode) -> tuple[Run, ...]:
    def checked(value: Value) -> Value:
        if mode.command:
            return replace(value, check=replace(value.check, rtol=mode.rtol, atol=mode.atol))
        if value.check.gauge:
            return replace(value, check=replace(value.check, margin=mode.margin))
        return value

    return tuple(replace(run, values=tuple(map(checked, run.values))) for run in runs)
