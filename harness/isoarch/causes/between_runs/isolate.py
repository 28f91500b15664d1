"""Gathering, by experiment, the evidence for what makes a value change between runs.

The order matters. Memory goes first, since any other factor may move addresses as it goes. Within
it, a value that reads what nothing set may find an address there, and one that follows the order of
addresses may move with their alignment, so each of those is ruled out before the next is tried.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence

from isoarch.causes.between_runs.bench import MAX_TRIES, Bench
from isoarch.causes.between_runs.decide import INITIALISING, Evidence, Shown, Tally, decide
from isoarch.causes.between_runs.history import History
from isoarch.causes.between_runs.pursue import Explained, Pursuit
from isoarch.causes.changes import Comparer, SeenChange, Subject
from isoarch.causes.commands import replay_command
from isoarch.causes.locate.lines import Lines
from isoarch.matrix.recorder import Recorder
from isoarch.provision.languages.c import C
from isoarch.variation.factors import FACTORS
from isoarch.variation.factors.base import Factor
from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, REUSE, UNSET
from isoarch.variation.factors.threads import RACE, THREADS
from isoarch.variation.trial import Alteration

MEMORY = [factor for factor in FACTORS if factor.in_the_heap]
OTHERS = tuple(factor for factor in FACTORS if factor not in (*MEMORY, RACE))
LAYOUTS = 5
MORE_LAYOUTS = 12
"""For a value that is known to follow addresses in some way, and that few layouts move."""
ROUNDS = 6
FURTHER_CAUSES = 4
"""At how many levels a value that already has a cause is tried for another."""


def isolate(
    recorder: Recorder,
    comparer: Comparer,
    order: Sequence[str],
    seen: Mapping[Subject, SeenChange],
    lines: Lines,
) -> dict[Subject, Explained]:
    """The causes of each change. `order` is that of the run which the others were compared with.

    A change that was seen only in a fork, and that nothing else brings back, is left out.
    """
    if not seen:
        return {}
    found = _Isolation(recorder, comparer, order, seen)
    found.vary_memory()
    found.initialise_locals()
    found.vary_the_rest()
    found.vary_the_schedule()
    history = History(recorder, comparer, order)
    for subject in found.pending():
        found.evidence[subject].after = history.culprit(subject, seen[subject].trial)
    pending = found.pending()
    pursuit = Pursuit(recorder, comparer, found.tests, lines)

    def explained(subject: Subject, evidence: Evidence) -> Explained:
        replay = functools.partial(replay_command, recorder, comparer, subject.test)
        causes = [
            dataclasses.replace(cause, remedy=recorder.sources.remedy(cause.factor, cause.remedy))
            for cause in decide(evidence, replay)
        ]
        return pursuit.explained(subject, evidence, causes)

    return {
        subject: explained(subject, evidence)
        for subject, evidence in found.evidence.items()
        if subject not in pending or not seen[subject].trial.alone
    }


class _Isolation:
    def __init__(
        self,
        recorder: Recorder,
        comparer: Comparer,
        order: Sequence[str],
        seen: Mapping[Subject, SeenChange],
    ) -> None:
        self._recorder, self._comparer = recorder, comparer
        tests = {subject.test for subject in seen}
        self.tests = tuple(test for test in order if test in tests)
        showing = Counter(max(s.trial.levels.values(), default=2) for s in seen.values())
        lowest = min(showing) // 2 * 2
        rounds = [*(level for level, _ in showing.most_common()), *range(lowest, lowest + ROUNDS)]
        self._levels = list(dict.fromkeys(rounds))
        self._layouts = range(lowest, lowest + LAYOUTS + MORE_LAYOUTS)
        self._bench = Bench(recorder, comparer, self.tests, list(seen), {})
        self._bench.control()
        obstacle = min(recorder.preloader.obstacles.values(), default="")
        threaded = self._bench.observed.threaded
        self.evidence = {
            subject: Evidence(self._levels[0], threaded=subject.test in threaded, obstacle=obstacle)
            for subject in seen
        }

    def pending(self) -> list[Subject]:
        for subject in self._bench.restless:
            self.evidence[subject].restless = True
        return [subject for subject, evidence in self.evidence.items() if evidence.is_open]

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
            self.evidence[subject].with_all_memory = level

    def _try(self, factor: Factor, level: int, among: list[Subject]) -> list[Subject]:
        """Those that the factor changed at first, whether or not that was then confirmed."""
        changed = self._bench.changed({factor: level}, among)
        if factor is ADDRESSES:
            self._bench.controls.update(subject for subject in among if subject not in changed)
        for subject, tally in self._bench.confirm({factor: level}, changed):
            self._add(subject, factor, level, tally)
        return changed

    def _try_under_any_layout(self, factor: Factor, level: int, among: list[Subject]) -> None:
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
        bench, setting = self._bench, Alteration(cflags=(INITIALISING,))
        suspects: dict[int, list[Subject]] = {}
        for subject in self.evidence:
            compiles = self._recorder.work.compiles(subject.test, bench.observed)
            if not compiles or C not in self._recorder.sources.languages:
                continue
            if subject in bench.restless and not bench.observed.has_threads(subject.test):
                suspects.setdefault(0, []).append(subject)
            elif shown := self._shown(subject, ADDRESSES):
                suspects.setdefault(shown.level, []).append(subject)
        base = bench.run({}, setting) if suspects else {}
        for level, among in suspects.items():
            # An older compiler refuses the flag, and a test that then fails is steady too.
            left = [s for s in among if base[s.test].outcome is bench.base[s.test].outcome]
            changes = Counter(left)
            for tries in range(2, MAX_TRIES + 1):
                if left:
                    still = bench.differing(left, base, bench.run({ADDRESSES: level}, setting))
                    left = [subject for subject in left if subject not in still]
                if left:
                    changes.update(bench.differing(left, bench.base, bench.run({ADDRESSES: level})))
                for subject in list(left):
                    if (tally := Tally(changes[subject], tries, tries)).convinces:
                        left.remove(subject)
                        self.evidence[subject].initialised = Shown(ADDRESSES, level, tally)

    def vary_the_rest(self) -> None:
        bench = self._bench
        for number, level in enumerate(self._levels):
            if level not in self._layouts[:LAYOUTS]:
                self._dissect(level, bench.changed(dict.fromkeys(MEMORY, level), self.pending()))
            groups = {OTHERS: self.pending()}
            # A second cause may not show at the level that showed the first.
            for subject, evidence in self.evidence.items() if number < FURTHER_CAUSES else ():
                known = {each.factor for each in evidence.shown}
                if known and known <= set(OTHERS):
                    groups.setdefault(tuple(f for f in OTHERS if f not in known), []).append(
                        subject
                    )
            for factors, among in groups.items():
                self._try_each(list(factors), level, among)

    def _try_each(self, factors: list[Factor], level: int, among: list[Subject]) -> None:
        """One session with all of them varied tells whether they are worth one each."""
        moved = self._bench.changed(dict.fromkeys(factors, level), among)
        while factors and moved:
            changed = self._try(factors.pop(0), level, moved)
            if changed and len(factors) > 1 and all(self.evidence[s].shown for s in moved):
                moved = self._bench.changed(dict.fromkeys(factors, level), moved)

    def vary_the_schedule(self) -> None:
        """This has a base run of its own, since an ordinary run limits libraries to one thread."""
        among = [s for s in self.pending() if self._bench.observed.has_threads(s.test)]
        among += [subject for subject in self.evidence if self._shown(subject, THREADS)]
        if not among:
            return
        bench = Bench(self._recorder, self._comparer, self.tests, among, RACE.backdrop)
        among = [subject for subject in among if bench.observed.has_threads(subject.test)]
        found: dict[Subject, tuple[int, Tally]] = {}
        for level in dict.fromkeys([self._levels[0], *self._layouts[: 2 * LAYOUTS]]):
            changed = bench.changed({RACE: level}, [s for s in among if s not in found])
            found |= {s: (level, tally) for s, tally in bench.confirm({RACE: level}, changed)}
            if level == self._layouts[3]:
                # Those that have a cause already are not worth the rarer orders.
                among = [subject for subject in among if not self.evidence[subject].shown]
        for subject in bench.steady(list(found)):
            self._add(subject, RACE, *found[subject])

    def _shown(self, subject: Subject, factor: Factor) -> Shown | None:
        return next((each for each in self.evidence[subject].shown if each.factor is factor), None)

    def _add(self, subject: Subject, factor: Factor, level: int, tally: Tally) -> None:
        words = (self._recorder.setting(factor, each).words for each in (0, level))
        self.evidence[subject].shown.append(Shown(factor, level, tally, *words))
