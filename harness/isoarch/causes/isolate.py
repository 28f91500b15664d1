"""Finding, by experiment, the factor that makes a value change between runs.

Every session here holds addresses, entropy and the clock still, and then moves one factor.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.causes.commands import replay_command
from isoarch.causes.factors import CONFIRMED, SUSPECTED, UNKNOWN, cause
from isoarch.causes.history import History
from isoarch.causes.laboratory import Laboratory, Trial
from isoarch.record.recording import Cause
from isoarch.variation.settings import SETTINGS

ADDRESSES = "address-order"
LAYOUTS = 5
ROUNDS = 6
MAX_TRIES = 8
LUCK = 0.01
"""The most likely that a confirmed experiment may be, for a value that changes by itself."""


def isolate(
    lab: Laboratory, comparer: Comparer, order: Sequence[str], seen: Mapping[Subject, SeenChange]
) -> dict[Subject, list[Cause]]:
    """The causes of each change. `order` is that of the run which the others were compared with.

    A change that was seen only in a fork, and that nothing else brings back, is left out.
    """
    if not seen:
        return {}
    found = _Isolation(lab, comparer, order, seen)
    found.vary_addresses()
    found.vary_the_rest()
    history = History(lab, comparer, order)
    for subject in found.pending():
        if explained := history.explain(subject, seen[subject].trial):
            found.causes[subject] = [explained]
    return {
        subject: found.causes.get(subject) or [found.unknown(subject)]
        for subject, sighting in seen.items()
        if subject in found.causes or subject in found.restless or not sighting.trial.alone
    }


def by_luck(controls: int, tries: int, changes: int) -> float:
    """The chance that all the changes fall among the tries, if the factor plays no part."""
    return math.comb(tries, changes) / math.comb(controls + tries, changes)


class _Isolation:
    def __init__(
        self,
        lab: Laboratory,
        comparer: Comparer,
        order: Sequence[str],
        seen: Mapping[Subject, SeenChange],
    ) -> None:
        self._lab, self._comparer, self._subjects = lab, comparer, list(seen)
        tests = {subject.test for subject in seen}
        self._tests = tuple(test for test in order if test in tests)
        showing = Counter(max(s.trial.levels.values(), default=2) for s in seen.values())
        lowest = min(showing) // 2 * 2
        rounds = [*(level for level, _ in showing.most_common()), *range(lowest, lowest + ROUNDS)]
        self._levels = list(dict.fromkeys(rounds))
        self.causes: dict[Subject, list[Cause]] = {}
        self.restless: set[Subject] = set()
        """Those that change with everything held still, so that no experiment can tell."""
        self._base = lab.run(Trial(self._tests, held=True), "isolating")
        self._controls = Counter(self._subjects)
        self._control()

    def pending(self) -> list[Subject]:
        return [s for s in self._subjects if s not in self.causes and s not in self.restless]

    def vary_addresses(self) -> None:
        """These go first and alone, since any other factor may move addresses as it goes."""
        steady = self.pending()
        for level in self._levels[:LAYOUTS]:
            if steady:
                changed = self._changed({ADDRESSES: level}, steady)
                self._confirm(ADDRESSES, level, changed)
                steady = [s for s in steady if s not in changed and s not in self.restless]
        self._controls.update(steady * LAYOUTS)

    def vary_the_rest(self) -> None:
        for level in self._levels:
            # One session with many factors moved tells whether they are worth one each.
            factors = [f for f in SETTINGS if f != ADDRESSES or level not in self._levels[:LAYOUTS]]
            moved = self._changed(dict.fromkeys(factors, level), self.pending())
            while factors and moved:
                factor = factors.pop(0)
                changed = self._changed({factor: level}, moved)
                self._confirm(factor, level, changed)
                if factor == ADDRESSES:
                    moved = [subject for subject in moved if subject not in self.causes]
                elif changed and len(factors) > 1 and self.causes.keys() >= {*moved}:
                    moved = self._changed(dict.fromkeys(factors, level), moved)

    def unknown(self, subject: Subject) -> Cause:
        evidence = "No one factor brings the change back."
        if subject in self.restless:
            evidence = (
                "It changes even with addresses, entropy and the clock held still. Look for a "
                "race between threads, a process id, a duration, or a file that a run leaves."
            )
        if obstacles := set(self._lab.preloader.obstacles.values()):
            evidence = f"Addresses, entropy and the clock can't be held still: {min(obstacles)}."
        seed = self._levels[0]
        return cause(UNKNOWN, SUSPECTED, evidence, self._replay(subject, f"any={seed}"))

    def _changed(self, levels: dict[str, int], among: Sequence[Subject]) -> list[Subject]:
        if not among:
            return []
        # Always the same tests, or the history of each would be one more thing that moves.
        doing = f"trying {next(iter(levels))}" if len(levels) == 1 else "isolating"
        runs = self._lab.run(Trial(self._tests, levels, held=True), doing)
        return [subject for subject in among if self._comparer.change(subject, self._base, runs)]

    def _control(self) -> None:
        self.restless.update(self._changed({}, self._subjects))
        self._controls.update(self._subjects)
        self.causes = {s: found for s, found in self.causes.items() if s not in self.restless}

    def _confirm(self, factor: str, level: int, changed: list[Subject]) -> None:
        """Repeat an experiment, and the control, until luck can't account for `changed`."""
        changes = Counter(changed)
        for tries in range(2, MAX_TRIES + 1):
            if changed and min(self._controls[subject] for subject in changed) <= tries:
                self._control()
            changed = [subject for subject in changed if subject not in self.restless]
            changes.update(self._changed({factor: level}, changed))
            for subject in list(changed):
                controls = self._controls[subject]
                if by_luck(controls, tries, changes[subject]) <= LUCK:
                    changed.remove(subject)
                    before, after = (self._lab.words(factor, each) for each in (0, level))
                    evidence = (
                        f"With all else held still, going from {before} to {after} changed it in "
                        f"{changes[subject]} of {tries} runs, and {controls} controls agree."
                    )
                    replay = self._replay(subject, f"{factor}={level}")
                    found = cause(factor, CONFIRMED, evidence, replay)
                    self.causes.setdefault(subject, []).append(found)

    def _replay(self, subject: Subject, variation: str) -> str:
        return replay_command(self._lab, self._comparer, subject.test, variation)
