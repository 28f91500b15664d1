"""The numbers behind a test that passes on one target and fails on another."""

from __future__ import annotations

import dataclasses

from isoarch.causes.between_targets import numbers
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.matrix.recorder import Recorder
from isoarch.record.recording import Run
from isoarch.store.assertions import calls_in
from isoarch.variation.trial import Trial


def operands(difference: Difference) -> list[numbers.Pair]:
    """What the last assertion to differ was handed on each side, when it was last reached."""
    home, away = (_asserted(s, difference.subject.test) for s in (difference.home, difference.away))
    for theirs in reversed(away.values):
        if theirs.kind == "assertion" and (ours := home.value(theirs.name)) and ours != theirs:
            # The side that passed may have gone on to reach it again.
            *_, last = zip(calls_in(ours.read()), calls_in(theirs.read()), strict=False)
            if last[0] != last[1]:
                return numbers.in_arrays(*last, nan_bits=False)
    return []


def _asserted(side: Side, test: str) -> Run:
    recorder, request = side.recorder, side.recorder.request
    if request.mode.asserts:
        return side.runs[test]
    if test not in side.asserted:
        request = dataclasses.replace(request, mode=dataclasses.replace(request.mode, asserts=True))
        recorder = Recorder(recorder.project, recorder.profile, request, recorder.progress)
        side.asserted |= recorder.again(Trial(side.with_others(test)), "recording operands").runs
    return side.asserted[test]
