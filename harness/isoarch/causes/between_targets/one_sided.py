"""A value that depends on memory on one target, and is steady on the other.

A wrong size or index on one target can make a program read memory that nothing set. The allocation
is then only a symptom, so the targets are also compared with memory held still.
"""

from __future__ import annotations

import dataclasses

from isoarch.causes.between_runs.isolate import MEMORY
from isoarch.causes.between_runs.pursue import Explained
from isoarch.causes.between_runs.survey import repeats, survey
from isoarch.causes.between_targets.gather import gather
from isoarch.causes.between_targets.pursue import pursue
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.causes.locate.lines import Lines
from isoarch.record.recording import Cause
from isoarch.variation.trial import Trial
from isoarch.wording import listed

_REPEATS = 4
"""Four levels in a row have every kind of fill, and every alignment."""


def with_the_targets_cause(
    difference: Difference, unsteady: Side, explained: Explained, lines: Lines, replay: str
) -> Explained:
    """`explained` has the causes between runs. One between targets goes first, if it has a line."""
    subject, other = difference.subject, difference.other(unsteady)
    in_memory = {factor.name for factor in MEMORY}.issuperset(c.factor for c in explained.causes)
    if not in_memory or lines.budget.left <= 0:
        return explained
    trials = repeats((subject.test,), _REPEATS)
    if survey(other.recorder, difference.comparer, other.runs, [subject], trials).seen:
        return explained
    home, away = (_held(side, subject.test) for side in (difference.home, difference.away))
    a, b = home.value(subject), away.value(subject)
    if a is None or b is None or difference.same(a, b):
        return explained
    held = dataclasses.replace(difference, home=home, away=away, values=(a, b))
    with lines.budget.paused():
        evidence = gather([held], [home, away])[held]
    causes = [cause for cause in pursue(held, evidence, lines, replay)[0] if cause.locations]
    if not causes:
        return explained
    # Each cure was tried against only one of the two kinds of cause, so neither is given.
    return Explained((*causes, *(_as_a_symptom(each, unsteady) for each in explained.causes)))


def _held(side: Side, test: str) -> Side:
    runs = side.recorder.again(Trial((test,), held=True), "holding memory still").runs
    return Side(
        side.recorder, dataclasses.replace(side.recording, runs=(*runs.values(),)), held=True
    )


def _as_a_symptom(cause: Cause, side: Side) -> Cause:
    places = listed([f"{each.file}:{each.line}" for each in cause.locations], 3)
    where = f", at {places}" if places else ""
    why = f"It shows only on {side.name}{where}, so it may follow from the first cause."
    return dataclasses.replace(cause, evidence=f"{why} {cause.evidence}", locations=())
