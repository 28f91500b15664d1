"""Running varied sessions, and noting each value that differs from the control."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.matrix.recorder import Recorder
from isoarch.record.variation import Observed
from isoarch.variation.trial import Runs, Trial


@dataclass
class Survey:
    """What the varied runs showed."""

    seen: dict[Subject, SeenChange] = field(default_factory=dict)
    alone: int | None = None
    """How many tests ran alone."""
    observed: Observed = field(default_factory=Observed)
    cut_short: bool = False
    """Every value had changed, so the last sessions were left out."""


def survey(
    recorder: Recorder,
    comparer: Comparer,
    control: Runs,
    subjects: Sequence[Subject],
    trials: Sequence[Trial],
) -> Survey:
    found = Survey()
    for number, trial in enumerate(trials, 1):
        if len(found.seen) == len(subjects) and number > 2:
            found.cut_short = True
            break
        again = recorder.again(trial, f"shaking, {number} of {len(trials)}")
        runs = again.runs
        found.observed.add(again.seen)
        found.alone = len(runs) if trial.alone else found.alone
        for subject in subjects:
            watched = subject.test in runs and subject not in found.seen
            if watched and (change := comparer.change(subject, control, runs)):
                found.seen[subject] = SeenChange(change, trial)
    return found
