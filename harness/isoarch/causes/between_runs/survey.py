"""Running varied sessions, and noting each value that differs from the control."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.matrix.recorder import Recorder
from isoarch.record.variation import Observed
from isoarch.variation.factors import IN_A_HELD_BUILD, STABILITY
from isoarch.variation.trial import Observation, Runs, Trial


@dataclass
class Survey:
    """What the varied runs showed."""

    seen: dict[Subject, SeenChange] = field(default_factory=dict)
    alone: int | None = None
    """How many tests ran alone."""
    observed: Observed = field(default_factory=Observed)
    cut_short: bool = False
    """Every value had changed, so the last sessions were left out."""
    ran: list[Trial] = field(default_factory=list)


def repeats(tests: tuple[str, ...], count: int) -> list[Trial]:
    """Sessions like those that check a value before it is accepted."""
    return [Trial(tests, dict.fromkeys(STABILITY, 2 + n)) for n in range(count) if tests]


def survey(
    recorder: Recorder,
    comparer: Comparer,
    control: Runs,
    subjects: Sequence[Subject],
    trials: Sequence[Trial],
) -> Survey:
    found = Survey()

    def compare(base: Runs, trial: Trial, doing: str) -> Observation:
        again = recorder.again(trial, doing)
        found.ran.append(trial)
        for subject in subjects:
            watched = subject.test in again.runs and subject not in found.seen
            if watched and (change := comparer.change(subject, base, again.runs)):
                found.seen[subject] = SeenChange(change, trial)
        return again

    for number, trial in enumerate(trials, 1):
        if len(found.seen) == len(subjects) and number > 2:
            found.cut_short = True
            break
        again = compare(control, trial, f"shaking, {number} of {len(trials)}")
        found.observed.add(again.seen)
        found.alone = len(again.runs) if trial.alone else found.alone
    if subjects and recorder.has_a_held_build:
        # That is another build, so it has a control of its own.
        wanted = {subject.test for subject in subjects}
        tests = tuple(test for test in control if test in wanted)
        base = recorder.again(Trial(tests, held=True), "shaking a seeded build")
        # Another program of the same name may have been built elsewhere.
        found.observed.held += (name for name in base.seen.held if name not in base.seen.static)
        for number, trial in enumerate(trials, 1):
            if len(found.seen) < len(subjects):
                levels = {f: level for f, level in trial.levels.items() if f in IN_A_HELD_BUILD}
                doing = f"shaking a seeded build, {number} of {len(trials)}"
                compare(base.runs, Trial(tests, levels, held=True), doing)
    return found
