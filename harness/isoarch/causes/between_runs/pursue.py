"""From a value's causes to their lines, and to the settings that cure it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from isoarch.causes.between_runs.decide import INITIALISING, Evidence
from isoarch.causes.changes import Comparer, Subject
from isoarch.causes.locate.case import End, Found, OutOfTime
from isoarch.causes.locate.lines import Lines, with_lines
from isoarch.judge.stability import RUNS
from isoarch.matrix.recorder import Recorder
from isoarch.provision.languages.c import C
from isoarch.record.recording import CONFIRMED, Cause, Cure
from isoarch.variation.factors import FACTORS
from isoarch.variation.factors.base import Factor
from isoarch.variation.factors.memory import UNSET, ZEROING
from isoarch.variation.factors.surroundings import HISTORY
from isoarch.variation.factors.threads import RACE
from isoarch.variation.trial import Alteration, Runs, Trial

Settings = dict[str, Trial]
"""Two sessions that differ in one thing, by name."""


class Explained(NamedTuple):
    causes: tuple[Cause, ...]
    cure: Cure | None = None


class Pursuit:
    """`tests` are those among which the causes were found."""

    def __init__(
        self, recorder: Recorder, comparer: Comparer, tests: tuple[str, ...], lines: Lines
    ) -> None:
        self._recorder, self._comparer, self._tests, self._lines = recorder, comparer, tests, lines
        self._known: list[tuple[Trial, Runs]] = []

    def explained(self, subject: Subject, evidence: Evidence, causes: Sequence[Cause]) -> Explained:
        if not self._lines.budget.seconds or any(c.confidence != CONFIRMED for c in causes):
            return Explained(tuple(causes))
        located = (with_lines(c, self._line(subject, evidence, c.factor)) for c in causes)
        return Explained(tuple(located), self._cure(subject, evidence))

    def _run(self, trial: Trial, doing: str) -> Runs:
        for known, runs in self._known:
            if known == trial:
                return runs
        self._lines.budget.spend()
        self._known.append((trial, self._recorder.again(trial, doing).runs))
        return self._known[-1][1]

    def _line(self, subject: Subject, evidence: Evidence, factor: str) -> Found:
        def agree(a: Runs, b: Runs) -> bool:
            return self._comparer.change(subject, a, b) is None

        found = Found("No line is named, as no two settings were found that always differ.")
        try:
            for ends in (self._by_factor, self._by_flag):
                # Alone, the test has fewer lines to choose from, but it may not show the change.
                groups = ((subject.test,), self._tests)
                for settings in (s for tests in groups for s in ends(evidence, factor, tests)):
                    a, b = (
                        End(name, self._recorder, trial, self._run(trial, "finding the line"))
                        for name, trial in settings.items()
                    )
                    if not agree(a.runs, b.runs):
                        found = self._lines.find(subject, factor, (a, b), agree, between_runs=True)
                        break
                if found.locations:
                    break
        except OutOfTime:
            return Found("The --budget for lines was spent before this one's turn.")
        return found

    def _by_flag(self, _: Evidence, name: str, tests: tuple[str, ...]) -> Iterator[Settings]:
        """For a local variable that nothing sets."""
        if name == UNSET.name and self._recorder.compiles and C in self._recorder.sources.languages:
            yield {
                flag: Trial(tests, held=True, alteration=Alteration(cflags=(flag,)))
                for flag in (ZEROING, INITIALISING)
            }

    def _by_factor(
        self, evidence: Evidence, name: str, tests: tuple[str, ...]
    ) -> Iterator[Settings]:
        held, after = Trial(tests, held=True), evidence.after
        if name == HISTORY.name:
            steps = (*after, *(test for test in tests if test not in after))
            yield {"alone": held, f"after {after[-1]}": Trial(steps, held=True)}
        for factor, level, _, before, _ in evidence.shown if not evidence.initialised else ():
            if name not in (factor.name, factor.reported_as):
                continue
            # Free-running threads are not repeatable, so the next three schedules are tried.
            is_free = factor is RACE and not self._recorder.setting(factor, level).shim
            for each in range(level + 1, level + 4) if is_free else [level]:
                moved = Trial(tests, {**factor.backdrop, factor: each}, held=True)
                words = self._recorder.setting(factor, each).words
                yield {before: Trial(tests, factor.backdrop, held=True), words: moved}

    def _cure(self, subject: Subject, evidence: Evidence) -> Cure | None:
        levels = {each.factor: each.level for each in evidence.shown}
        if found := evidence.initialised:
            levels = {UNSET: found.level or evidence.level}
        try:
            for cure in _cures(list(levels)) if not evidence.after else ():
                if self._holds(subject, cure, levels):
                    return cure
        except OutOfTime:
            pass
        return None

    def _holds(self, subject: Subject, cure: Cure, levels: Mapping[Factor, int]) -> bool:
        """Whether it ends the change that confirmed each cause, and any under ordinary shaking."""
        if cure.flags and C not in self._recorder.sources.languages:
            return False
        setting = Alteration(cflags=cure.flags, env=tuple(cure.env.items()))
        # Ordinary runs may agree by chance, or because a factor doesn't reach a static program.
        for factor, level in levels.items():
            before, after = (
                self._run(Trial(self._tests, each, held=True, alteration=setting), "trying a cure")
                for each in (factor.backdrop, {**factor.backdrop, factor: level})
            )
            if self._comparer.change(subject, before, after):
                return False
        first = max(levels.values())
        rounds = [dict.fromkeys(FACTORS, first + number) for number in range(RUNS - 1)]
        base, *others = (
            Trial(self._tests, each, alteration=setting, light=number > 2)
            for number, each in enumerate([{}, {**rounds[0], **levels}, *rounds[1:]])
        )
        runs = self._run(base, "trying a cure")
        # A cure that breaks the build would also give the same result every time.
        return runs[subject.test].outcome.ok and not any(
            self._comparer.change(subject, runs, self._run(each, "trying a cure"))
            for each in others
        )


def _cures(factors: Sequence[Factor]) -> Iterator[Cure]:
    """Each way to take one of every factor's own."""
    if factors:
        for parts in itertools.product(*(each.cures for each in factors)):
            flags = dict.fromkeys(flag for part in parts for flag in part.flags)
            yield Cure(tuple(flags), {k: v for part in parts for k, v in part.env.items()})
