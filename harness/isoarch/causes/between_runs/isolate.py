"""Finding, by experiment, the factor that makes a value change between runs.

The order matters. Memory goes first, since any other factor may move addresses as it goes. Within
it, a value that reads what nothing set may find an address there, and one that follows the order of
addresses may move with their alignment, so each of those is ruled out before the next is tried.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

from isoarch.causes.between_runs.bench import MAX_TRIES, Bench, Tally
from isoarch.causes.between_runs.history import History
from isoarch.causes.between_targets.factors import CONFIRMED, SUSPECTED, UNKNOWN, cause
from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.causes.commands import replay_command
from isoarch.causes.laboratory import INITIALISING, Laboratory
from isoarch.record.recording import Cause
from isoarch.variation.settings import SETTINGS, backdrop

ADDRESSES, REUSE, ALIGNMENT = "address-order", "address-reuse", "alignment"
UNSET, RACE, THREADS = "uninitialised", "race", "threads"
MEMORY = (UNSET, ADDRESSES, ALIGNMENT, REUSE)
LAYOUTS = 5
MORE_LAYOUTS = 12
"""For a value that is known to follow addresses in some way, and that few layouts move."""
ROUNDS = 6
_REUSE_REMEDY = (
    "A dead object's id() or pointer passes to a new one, so it can't key a cache. Key by the "
    "content, keep the object alive beside its entry, or use a WeakKeyDictionary."
)


def isolate(
    lab: Laboratory, comparer: Comparer, order: Sequence[str], seen: Mapping[Subject, SeenChange]
) -> dict[Subject, list[Cause]]:
    """The causes of each change. `order` is that of the run which the others were compared with.

    A change that was seen only in a fork, and that nothing else brings back, is left out.
    """
    if not seen:
        return {}
    found = _Isolation(lab, comparer, order, seen)
    found.vary_memory()
    found.initialise_locals()
    found.vary_the_rest()
    found.vary_the_schedule()
    history = History(lab, comparer, order)
    for subject in found.pending():
        if explained := history.explain(subject, seen[subject].trial):
            found.causes[subject] = [explained]
    return {
        subject: found.verdict(subject)
        for subject, sighting in seen.items()
        if subject not in found.pending() or not sighting.trial.alone
    }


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
        self._layouts = range(lowest, lowest + LAYOUTS + MORE_LAYOUTS)
        self.causes: dict[Subject, list[Cause]] = {}
        self._by_layout: dict[Subject, int] = {}
        self._despite_controls: dict[Subject, Cause] = {}
        """Causes that stand even for a value that changes with everything held still."""
        self._bench = Bench(lab, comparer, self._tests, self._subjects, {})
        self._bench.control()

    def pending(self) -> list[Subject]:
        explained = self.causes.keys() | self._despite_controls.keys()
        return self._bench.steady([s for s in self._subjects if s not in explained])

    def verdict(self, subject: Subject) -> list[Cause]:
        if subject in self._despite_controls:
            return [self._despite_controls[subject]]
        if subject in self.causes and subject not in self._bench.restless:
            return self.causes[subject]
        return [self._unknown(subject)]

    def vary_memory(self) -> None:
        """One session with all of memory moved tells whether its factors are worth one each."""
        # Four levels in a row have every kind of fill, and every alignment.
        for level in self._layouts[:LAYOUTS]:
            steady = self.pending()
            moved = self._bench.changed(dict.fromkeys(MEMORY, level), steady)
            self._bench.controls.update(subject for subject in steady if subject not in moved)
            self._dissect(level, moved)

    def _dissect(self, level: int, moved: list[Subject]) -> None:
        def left() -> list[Subject]:
            return [subject for subject in self.pending() if subject in moved]

        self._try(UNSET, level, left())
        for layout in dict.fromkeys([level, *self._layouts[:LAYOUTS]]):
            self._try(ADDRESSES, layout, left())
        for factor in (REUSE, ALIGNMENT):
            self._try_under_any_layout(factor, level, left())
        for layout in self._layouts[LAYOUTS:]:
            self._try(ADDRESSES, layout, left())
        # It may be a value that changes by itself now and then.
        for subject, _ in self._bench.confirm(dict.fromkeys(MEMORY, level), left()):
            evidence = "It changes when the heap's order, alignment and contents all do."
            found = cause(ADDRESSES, SUSPECTED, evidence, self._replay(subject, f"any={level}"))
            self.causes[subject] = [found]

    def _try(self, factor: str, level: int, among: list[Subject]) -> list[Subject]:
        """Those that the factor changed at first, whether or not that was then confirmed."""
        changed = self._bench.changed({factor: level}, among)
        if factor == ADDRESSES:
            self._bench.controls.update(subject for subject in among if subject not in changed)
        for subject, tally in self._bench.confirm({factor: level}, changed):
            self._add(subject, factor, level, tally)
            if factor == ADDRESSES:
                self._by_layout[subject] = level
        return changed

    def _try_under_any_layout(self, factor: str, level: int, among: list[Subject]) -> None:
        """These factors move addresses too. So the new value must be the same in every layout."""
        if not among:
            return
        bench, layouts = self._bench, self._layouts[LAYOUTS : 2 * LAYOUTS]
        first = bench.run({factor: level})
        left = bench.differing(among, bench.base, first)
        for layout in layouts:
            if left:
                unlike = bench.differing(left, first, bench.run({factor: level, ADDRESSES: layout}))
                left = [subject for subject in left if subject not in unlike]
        for subject in left:
            tally = Tally(len(layouts) + 1, len(layouts) + 1, bench.controls[subject])
            if tally.convinces:
                self._add(subject, factor, level, tally)

    def initialise_locals(self) -> None:
        """A variable that no fill reaches often holds an old pointer, and so follows addresses."""
        suspects: dict[int, list[Subject]] = {}
        for subject in filter(self._compiles, self._subjects):
            if subject in self._bench.restless and not self._has_threads(subject, self._bench):
                suspects.setdefault(0, []).append(subject)
            elif subject in self._by_layout:
                suspects.setdefault(self._by_layout[subject], []).append(subject)
        if not suspects:
            return
        bench = self._bench
        base = bench.run({}, initialising=True)
        for level, among in suspects.items():
            # An older compiler refuses the flag, and a test that then fails is steady too.
            left = [s for s in among if base[s.test].outcome is bench.base[s.test].outcome]
            changes = Counter(left)
            for tries in range(2, MAX_TRIES + 1):
                if left:
                    still = bench.differing(left, base, bench.run({ADDRESSES: level}, True))
                    left = [subject for subject in left if subject not in still]
                if left:
                    changes.update(bench.differing(left, bench.base, bench.run({ADDRESSES: level})))
                for subject in [s for s in left if Tally(changes[s], tries, tries).convinces]:
                    left.remove(subject)
                    evidence = (
                        f"It changed in {changes[subject]} of {tries} runs, and is the same in "
                        f"{tries} when built with {INITIALISING}, which sets each local variable."
                    )
                    variation = f"{ADDRESSES}={level}" if level else f"any={self._levels[0]}"
                    replay = self._replay(subject, variation)
                    self._despite_controls[subject] = cause(UNSET, CONFIRMED, evidence, replay)

    def vary_the_rest(self) -> None:
        for level in self._levels:
            factors = [factor for factor in SETTINGS if factor not in (*MEMORY, RACE)]
            if level not in self._layouts[:LAYOUTS]:
                self._dissect(
                    level, self._bench.changed(dict.fromkeys(MEMORY, level), self.pending())
                )
            # One session with many factors moved tells whether they are worth one each.
            moved = self._bench.changed(dict.fromkeys(factors, level), self.pending())
            while factors and moved:
                changed = self._try(factors.pop(0), level, moved)
                if changed and len(factors) > 1 and self.causes.keys() >= {*moved}:
                    moved = self._bench.changed(dict.fromkeys(factors, level), moved)

    def vary_the_schedule(self) -> None:
        """On a bench of its own, where libraries have the threads that a run denies them."""
        among = [s for s in self.pending() if self._has_threads(s, self._bench)]
        among += [s for s, found in self.causes.items() if found[0].factor == THREADS]
        if not among:
            return
        bench = Bench(self._lab, self._comparer, self._tests, among, backdrop(RACE))
        among = [subject for subject in among if self._has_threads(subject, bench)]
        found: dict[Subject, tuple[int, Tally]] = {}
        for level in dict.fromkeys([self._levels[0], *self._layouts[: 2 * LAYOUTS]]):
            changed = bench.changed({RACE: level}, [s for s in among if s not in found])
            found |= {s: (level, tally) for s, tally in bench.confirm({RACE: level}, changed)}
            if level == self._layouts[3]:
                # Those that have a cause already are not worth the rarer orders.
                among = [subject for subject in among if subject not in self.causes]
        for subject in bench.steady(list(found)):
            self._add(subject, RACE, *found[subject])

    def _has_threads(self, subject: Subject, bench: Bench) -> bool:
        return not bench.observed.keys().isdisjoint(
            [f"threads in {subject.test}", "threads from the start"]
        )

    def _compiles(self, subject: Subject) -> bool:
        command = self._lab.request.mode.command
        return (
            bool(command.builds)
            if command
            else f"compiles in {subject.test}" in self._bench.observed
        )

    def _add(self, subject: Subject, factor: str, level: int, tally: Tally) -> None:
        before, after = (self._lab.words(factor, each) for each in (0, level))
        evidence = (
            f"With all else held still, going from {before} to {after} changed it in "
            f"{tally.changes} of {tally.tries} runs, and {tally.controls} controls agree."
        )
        replay = self._replay(subject, f"{factor}={level}")
        found = cause(ADDRESSES if factor == REUSE else factor, CONFIRMED, evidence, replay)
        if factor == REUSE:
            found = dataclasses.replace(found, remedy=_REUSE_REMEDY)
        self.causes.setdefault(subject, []).append(found)

    def _unknown(self, subject: Subject) -> Cause:
        factor, evidence = UNKNOWN, "No one factor brings the change back."
        if subject in self._bench.restless:
            evidence = (
                "It changes even with memory, threads, entropy and the clock held still. Look for "
                "a process id, a duration, a race between processes, or a file that a run leaves."
            )
            if f"threads in {subject.test}" in self._bench.observed:
                factor = RACE
                evidence = (
                    "It starts threads, and changes even when they take turns and all else is held "
                    "still. Threads that sleep or spin can't be kept in order."
                )
        if obstacles := set(self._lab.preloader.obstacles.values()):
            evidence = (
                f"Memory, threads, entropy and the clock can't be held still: {min(obstacles)}."
            )
        return cause(factor, SUSPECTED, evidence, self._replay(subject, f"any={self._levels[0]}"))

    def _replay(self, subject: Subject, variation: str) -> str:
        return replay_command(self._lab, self._comparer, subject.test, variation)
