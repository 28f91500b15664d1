"""Controlled experiments on the values that changed.

Every session here holds addresses, new memory, threads, entropy and the clock still, and then moves
what it is told to.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from isoarch.causes.between_runs.decide import Tally
from isoarch.causes.changes import Comparer, Subject
from isoarch.matrix.recorder import Recorder
from isoarch.variation.factors.base import Factor
from isoarch.variation.trial import Alteration, Runs, Trial

MAX_TRIES = 8


class Bench:
    """A base run, and the runs compared with it. All its runs have the levels in `backdrop`."""

    def __init__(
        self,
        recorder: Recorder,
        comparer: Comparer,
        tests: tuple[str, ...],
        subjects: Sequence[Subject],
        backdrop: Mapping[Factor, int],
    ) -> None:
        self._recorder, self._comparer, self._subjects = recorder, comparer, subjects
        self._tests, self._backdrop = tests, backdrop
        base = recorder.again(Trial(tests, backdrop, held=True), "isolating")
        self.base, self.observed = base.runs, base.seen
        self.controls = Counter(subjects)
        """How many runs agree with the base, counting that itself."""
        self.restless: set[Subject] = set()
        """Those that change with everything held still, so that no experiment here can tell."""

    def run(self, levels: Mapping[Factor, int], alteration: Alteration = Alteration()) -> Runs:  # noqa: B008
        # Always the same tests, or the history of each would be one more thing that moves.
        trial = Trial(self._tests, {**self._backdrop, **levels}, held=True, alteration=alteration)
        doing = f"trying {next(iter(levels)).name}" if len(levels) == 1 else "isolating"
        return self._recorder.again(trial, doing).runs

    def differing(self, among: Sequence[Subject], a: Runs, b: Runs) -> list[Subject]:
        return [subject for subject in among if self._comparer.change(subject, a, b)]

    def changed(self, levels: Mapping[Factor, int], among: Sequence[Subject]) -> list[Subject]:
        among = self.steady(among)
        return self.differing(among, self.base, self.run(levels)) if among else []

    def steady(self, among: Sequence[Subject]) -> list[Subject]:
        return [subject for subject in among if subject not in self.restless]

    def control(self) -> None:
        self.restless.update(self.changed({}, self._subjects))
        self.controls.update(self._subjects)

    def confirm(
        self, levels: Mapping[Factor, int], changed: Sequence[Subject]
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
