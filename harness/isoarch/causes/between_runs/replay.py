"""`isoarch shake --replay`: showing two differing runs again."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isoarch.causes.between_runs.decide import ANY
from isoarch.causes.between_runs.outcome import report_of, unstable
from isoarch.causes.between_runs.pursue import Explained
from isoarch.causes.changes import Comparer, Subject, subjects_of
from isoarch.errors import IsoarchError
from isoarch.judge.results import Report, Result
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import is_test
from isoarch.record.recording import Status
from isoarch.record.variation import Observed
from isoarch.variation.factors import FACTORS
from isoarch.variation.factors.base import Factor
from isoarch.variation.factors.surroundings import HISTORY
from isoarch.variation.trial import Trial, out_of_reach
from isoarch.wording import did_you_mean

SPARE_LEVELS = 11
"""For a factor that also follows the machine."""


@dataclass(frozen=True)
class Replay:
    factor: Factor | None
    """None for all at once."""
    level: int = 0
    after: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, after: tuple[str, ...]) -> Replay:
        name, _, level = text.lower().partition("=")
        factors = {factor.name: factor for factor in (*FACTORS, HISTORY)}
        if name not in (names := [*factors, ANY]):
            raise IsoarchError(f'--replay: unknown factor "{name}". {did_you_mean(name, names)}')
        if (name == HISTORY.name) != bool(after):
            raise IsoarchError("--replay=history and --after go together")
        if not after and not (re.fullmatch("[0-9]{1,12}", level) and int(level)):
            raise IsoarchError(f"--replay takes a factor and a level from 1 up, as in {name}=2")
        return cls(factors.get(name), 0 if after else int(level), after)

    def base(self, tests: tuple[str, ...]) -> Trial:
        return Trial(tests, self.factor.backdrop, held=True) if self.factor else Trial(tests)

    def obstacle(self, recorder: Recorder, seen: Observed) -> str:
        """Why this target can't vary the factor, if it can't."""
        if not self.factor:
            return ""
        shims = (recorder.setting(self.factor, level).shim for level in (0, self.level))
        lacking = (recorder.preloader.obstacles.get(shim, "") for shim in shims)
        why = next(filter(None, lacking), out_of_reach(self.factor, seen))
        return why and f"{self.factor.name} can't be varied in full, so a pass shows nothing: {why}"

    def trials(self, recorder: Recorder, tests: tuple[str, ...]) -> Iterator[tuple[str, Trial]]:
        """Each run to hold against the base, with how the two differ, until one shows a change."""
        if self.after:
            yield f"alone, and after {self.after[-1]}", Trial((*self.after, *tests), held=True)
            return
        factor = self.factor
        spare = SPARE_LEVELS if factor is None or factor.follows_the_machine else 0
        for level in range(self.level, self.level + 1 + spare):
            if factor is None:
                yield "unvaried, and varied", Trial(tests, dict.fromkeys(FACTORS, level))
            else:
                words = ", and ".join(recorder.setting(factor, n).words for n in (0, level))
                yield words, Trial(tests, {**factor.backdrop, factor: level}, held=True)


def replay(matrix: Matrix, wanted: Replay, level: str) -> Report:
    """Run the tests of a matrix that has one target twice, as `wanted` says, and compare."""
    (recorder,) = matrix.recorders.values()
    (recording,) = matrix.record()
    tests = tuple(run.test for run in recording.runs if is_test(run.test))
    changed: dict[Subject, Result] = {}
    if recording.status is not Status.RAN or not tests:
        return report_of(matrix.judge, recording, changed)
    comparer = Comparer(matrix.judge, level)
    base = recorder.again(wanted.base(tests), "replaying")
    for how, trial in wanted.trials(recorder, tests):
        runs = recorder.again(trial, "replaying").runs
        changed = {
            subject: unstable(recording.target, run, subject.name, change, Explained(()), how)
            for run in base.runs.values()
            for subject in subjects_of(run)
            if (change := comparer.change(subject, base.runs, runs))
        }
        if changed:
            break
    replayed = tuple(base.runs.get(run.test, run) for run in recording.runs)
    recording = dataclasses.replace(recording, runs=replayed)
    if not changed and (reason := wanted.obstacle(recorder, base.seen)):
        recording = dataclasses.replace(recording, status=Status.FAILED, reason=reason)
    return report_of(matrix.judge, recording, changed)
