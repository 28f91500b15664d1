"""`isoarch shake --replay`: showing two differing runs again."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from isoarch.causes.between_runs import effects
from isoarch.causes.between_runs.outcome import report_of, unstable
from isoarch.causes.changes import Comparer, Subject, subjects_of
from isoarch.causes.laboratory import Laboratory, Trial, laboratory
from isoarch.errors import IsoarchError
from isoarch.judge.results import Report, Result
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import is_test
from isoarch.record.recording import Status
from isoarch.variation.settings import SETTINGS, backdrop
from isoarch.wording import did_you_mean

ANY, HISTORY = "any", "history"
SPARE_LEVELS = 11
"""Addresses, entropy and threads also follow the machine, so a replay may try further levels."""


@dataclass(frozen=True)
class Replay:
    factor: str
    level: int = 0
    after: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, after: tuple[str, ...]) -> Replay:
        factor, _, level = text.lower().partition("=")
        names = [*SETTINGS, HISTORY, ANY]
        if factor not in names:
            raise IsoarchError(
                f'--replay: unknown factor "{factor}". {did_you_mean(factor, names)}'
            )
        if (factor == HISTORY) != bool(after):
            raise IsoarchError("--replay=history and --after go together")
        if factor == HISTORY:
            return cls(factor, after=after)
        if not (level.isascii() and level.isdecimal() and len(level) < 13 and int(level)):
            raise IsoarchError(f"--replay takes a factor and a level from 1 up, as in {factor}=2")
        return cls(factor, int(level))

    def base(self, tests: tuple[str, ...]) -> Trial:
        return Trial(tests, backdrop(self.factor), held=self.factor != ANY)

    def obstacle(self, lab: Laboratory) -> str:
        """Why this target can't vary the factor, if it can't."""
        if self.factor not in SETTINGS:
            return ""
        shim = lab.setting(self.factor, 0).shim or lab.setting(self.factor, self.level).shim
        if shim and not lab.preloader.has(shim):
            return lab.preloader.obstacles[shim]
        return effects.out_of_reach(lab).get(self.factor, "")

    def trials(self, lab: Laboratory, tests: tuple[str, ...]) -> Iterator[tuple[str, Trial]]:
        """Each run to hold against the base, with how the two differ, until one shows a change."""
        if self.factor == HISTORY:
            yield f"alone, and after {self.after[-1]}", Trial((*self.after, *tests), held=True)
            return
        spare = SPARE_LEVELS if self.factor in (ANY, "address-order", "random", "race") else 0
        for level in range(self.level, self.level + 1 + spare):
            if self.factor == ANY:
                yield "unvaried, and varied", Trial(tests, dict.fromkeys(SETTINGS, level))
            else:
                words = f"{lab.words(self.factor, 0)}, and {lab.words(self.factor, level)}"
                yield words, Trial(tests, backdrop(self.factor) | {self.factor: level}, held=True)


def replay(matrix: Matrix, wanted: Replay, level: str) -> Report:
    """Run the tests of a matrix that has one target twice, as `wanted` says, and compare."""
    (recorder,) = matrix.recorders.values()
    (recording,) = matrix.record()
    tests = tuple(run.test for run in recording.runs if is_test(run.test))
    changed: dict[Subject, Result] = {}
    if recording.status is not Status.RAN or not tests:
        return report_of(matrix.judge, recording, changed)
    comparer = Comparer(matrix.judge, level)
    with laboratory(recorder, matrix.request) as lab:
        base = lab.run(wanted.base(tests), "replaying")
        for how, trial in wanted.trials(lab, tests):
            runs = lab.run(trial, "replaying")
            for run in base.values():
                for subject in subjects_of(run):
                    if change := comparer.change(subject, base, runs):
                        changed[subject] = unstable(
                            recording.target, run, subject.name, change, (), how
                        )
            if changed:
                break
        obstacle = "" if changed else wanted.obstacle(lab)
    replayed = tuple(base.get(run.test, run) for run in recording.runs)
    recording = dataclasses.replace(recording, runs=replayed)
    if obstacle:
        reason = f"{wanted.factor} can't be varied in full, so a pass shows nothing: {obstacle}"
        recording = dataclasses.replace(recording, status=Status.FAILED, reason=reason)
    return report_of(matrix.judge, recording, changed)
