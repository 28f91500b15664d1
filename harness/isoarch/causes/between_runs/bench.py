"""Controlled experiments on the values that changed, and the odds that confirm a cause.

Every session here holds addresses, new memory, threads, entropy and the clock still, and then moves
what it is told to.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from isoarch.causes.changes import Comparer, Subject
from isoarch.causes.laboratory import Laboratory, Runs, Trial

MAX_TRIES = 8
LUCK = 0.01
"""The most likely that a confirmed experiment may be, for a value that changes by itself."""


def by_luck(controls: int, tries: int, changes: int) -> float:
    """The chance that all the changes fall among the tries, if the factor plays no part."""
    return math.comb(tries, changes) / math.comb(controls + tries, changes)


@dataclass(frozen=True)
class Tally:
    changes: int
    tries: int
    controls: int

    @property
    def convinces(self) -> bool:
        return by_luck(self.controls, self.tries, self.changes) <= LUCK


class Bench:
    """A base run, and what is held against it. All its runs have the levels in `backdrop`."""

    def __init__(
        self,
        lab: Laboratory,
        comparer: Comparer,
        tests: tuple[str, ...],
        subjects: Sequence[Subject],
        backdrop: Mapping[str, int],
    ) -> None:
        self._lab, self._comparer, self._subjects = lab, comparer, subjects
        self._tests, self._backdrop = tests, backdrop
        self.base = self.run({})
        self.observed = lab.observed[-1]
        self.controls = Counter(subjects)
        """How many runs agree with the base, counting that itself."""
        self.restless: set[Subject] = set()
        """Those that change with everything held still, so that no experiment here can tell."""

    def run(self, levels: Mapping[str, int], initialising: bool = False) -> Runs:
        # Always the same tests, or the history of each would be one more thing that moves.
        trial = Trial(self._tests, {**self._backdrop, **levels}, True, initialising=initialising)
        return self._lab.run(trial, f"trying {min(levels)}" if len(levels) == 1 else "isolating")

    def differing(self, among: Sequence[Subject], a: Runs, b: Runs) -> list[Subject]:
        return [subject for subject in among if self._comparer.change(subject, a, b)]

    def changed(self, levels: Mapping[str, int], among: Sequence[Subject]) -> list[Subject]:
        among = self.steady(among)
        return self.differing(among, self.base, self.run(levels)) if among else []

    def steady(self, among: Sequence[Subject]) -> list[Subject]:
        return [subject for subject in among if subject not in self.restless]

    def control(self) -> None:
        self.restless.update(self.changed({}, self._subjects))
        self.controls.update(self._subjects)

    def confirm(
        self, levels: Mapping[str, int], changed: Sequence[Subject]
    ) -> Iterator[tuple[Subject, Tally]]:
        """Repeat an experiment, and the control, until luck can't account for `changed`."""
        changes, left = Counter(changed), list(changed)
        for tries in range(2, MAX_TRIES + 1):
            if left and min(self.controls[subject] for subject in left) <= tries:
                self.control()
            left = self.steady(left)
            changes.update(self.changed(levels, left))
            for subject in list(left):
                if (tally := Tally(changes[subject], tries, self.controls[subject])).convinces:
                    left.remove(subject)
                    yield subject, tally
