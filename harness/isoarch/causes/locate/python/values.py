"""Finding the line at which the same inputs give another value, or another order.

One end, the donor, records its values. The other, the patient, first runs with the donor's value
substituted wherever its own differs. That keeps the two in step, so each place where they still
differ is an origin. It then runs with substitutions at only some of those lines.

Probes move objects, so an order by address may agree with the donor's by chance. For that factor,
each line that doesn't get the donor's order gets the reverse of it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from isoarch.causes.locate.case import Disturbed, Effect, End, Found
from isoarch.causes.locate.python.advice import change_for
from isoarch.causes.locate.python.bench import Bench, Ran, line_of, plain
from isoarch.causes.locate.search import MOST, Needed, needed
from isoarch.causes.locate.sites import Line, proved
from isoarch.session.probes.callees import SET
from isoarch.session.probes.plan import ORIGIN, SPENT, Origin
from isoarch.variation.factors.memory import ADDRESSES
from isoarch.variation.factors.surroundings import ENTROPY, HASH_SEED, HISTORY, LISTING, LOCALE
from isoarch.variation.trial import Runs
from isoarch.wording import listed

_IN_CALLS = {each.name for each in (HASH_SEED, ADDRESSES, LISTING, ENTROPY)}
"""These never start at an operator or an attribute, so those need no probes."""
_SECOND_LOOK = 8_000_000
"""The `Plan.allowance` that the busiest sites share, if the first recording was too short."""
_LONG = 3.0
"""A run that takes this many seconds gets `Plan.skims`."""
_IDENTITIES = ("id", "hash")


def by_earlier_lines(bench: Bench) -> Found | None:
    """Only among the lines that cured earlier cases. Their values may be another test's."""
    if not bench.cures:
        return None
    search = _started(bench)
    for lines in bench.cures:
        if found := search.within([line for line in lines if line in search.origins]):
            places = tuple(dataclasses.replace(each, values={}) for each in found.locations)
            return dataclasses.replace(found, locations=places)
    return None


def _started(bench: Bench) -> _Search:
    case = bench.case
    bench.plan = bench.plan._replace(
        wide=not case.between_runs or case.factor not in _IN_CALLS,
        skims=any(end.runs[case.subject.test].seconds > _LONG for end in case.ends),
        between_targets=not case.between_runs,
        reads=case.factor in (LOCALE.name, ENTROPY.name),
        addresses=case.factor == ADDRESSES.name,
        test=case.subject.test if case.factor == HISTORY.name else "",
    )
    # The patient runs many times, so it is the native one. It also compiles the probes for both.
    patient = min(reversed(case.ends), key=lambda end: end.is_emulated)
    try:
        return _Search(bench, patient)
    except Disturbed:
        if not bench.plan.wide:
            raise
        bench.plan = bench.plan._replace(wide=False)
        return _Search(bench, patient)


def by_values(bench: Bench) -> Found:
    first = search = _started(bench)
    case, patient = bench.case, search.patient
    if found := search.among(doubtful=False):
        return found
    suspects, spent = set(search.origins), search.spent
    for lines in (
        suspects if suspects & spent else (),
        suspects | spent if spent - suspects else (),
    ):
        if lines:
            allowance = max(_SECOND_LOOK // len({*lines} & spent), 5 * first.allowance)
            bench.plan = bench.plan._replace(watched=plain(lines), allowance=allowance)
            if found := (search := _Search(bench, patient)).among(doubtful=False):
                return found
    if found := search.among(doubtful=True):
        return found
    if search.origins and not bench.plan.addresses:
        # Only the wider end can hold the other's values, and a path may exist on only one.
        found = _Search(bench, case.other(patient), recorded=True).among(doubtful=False)
    return found or search.partly() or Found(first.why_not())


class _Search:
    """All the experiments with one end as the patient."""

    def __init__(self, bench: Bench, patient: End, recorded: bool = False) -> None:
        self._bench, self._case, self.patient = bench, bench.case, patient
        self._donor, self.allowance = bench.case.other(patient), bench.plan.allowance
        self.spent: set[Line] = set()
        self.origins: dict[Line, Origin] = {}
        self._known: dict[frozenset[Line], tuple[Effect, Ran]] = {}
        if bench.plan.addresses:
            self._take_in(bench.record(self._donor))
        elif not recorded:
            self._take_in(bench.record_both(patient)[1])
        ran = bench.transplant(patient, f"comparing {patient.name}'s values")
        self._take_in(ran)
        self._in_step = bench.effect(patient, ran.runs)
        put = frozenset(line for line, origin in self.origins.items() if origin.put)
        if put and not bench.plan.addresses:
            self._known[put] = self._in_step, ran
        if self.origins:
            self._case.best = f"The same inputs give other values at {_few(list(self.origins))}."

    def among(self, *, doubtful: bool) -> Found | None:
        """Those that could not safely be put in everywhere are tried after the others."""
        safe = [line for line, origin in self.origins.items() if origin.put]
        sure = [line for line, origin in self.origins.items() if doubtful or not origin.doubtful]
        risky = [line for line in sure if line not in safe]
        return next(filter(None, map(self._narrowed, (safe, risky, sure))), None)

    def within(self, lines: list[Line]) -> Found | None:
        """Only if all of them together cure it."""
        return self._narrowed(lines) if lines and self._effect(lines) is Effect.CURED else None

    def _narrowed(self, lines: list[Line]) -> Found | None:
        if not (
            lines and (found := needed(lines, self._effect)) and (found := self._checked(found))
        ):
            return None
        how = "order" if self._is_an_order(found.shown[0]) else "value"
        why = proved(self._case, self.patient, found, f"{self._donor.name}'s {how} put in")
        if self._bench.plan.addresses:
            why += " With the opposite order, it does not."
        runs = self._known[frozenset(found.enough)][1].runs
        # A line that was put in and is not named may be what cured another value.
        proof = (self.patient, runs) if found.shown == found.enough else None
        if found.enough not in self._bench.cures:
            self._bench.cures.append(found.enough)
        return self._answer(found.shown, why, proof)

    def partly(self) -> Found | None:
        """For an origin that ran too often to be cured in full. Any other must cure."""
        lines = [line for line, origin in self.origins.items() if origin.put and line in self.spent]
        tried = (line for line in lines if frozenset([line]) in self._known)
        moving = [line for line in tried if self._effect([line]) is Effect.MOVED][:MOST]
        if not moving or self._bench.plan.addresses:
            return None
        why = f"The same inputs give another value there, and {self._donor.name}'s moves the output"
        return self._answer(moving, f"{why}. It has too many values to put them all in.", None)

    def why_not(self) -> str:
        why = "No line of Python was shown to make the difference."
        if self.origins:
            why += f" The sides part at {_few(list(self.origins))}, but no cure was found there."
        if self.spent:
            why += f" {_few(sorted(self.spent))} ran too often to be followed to the end."
        return why

    def _checked(self, found: Needed[Line]) -> Needed[Line] | None:
        """A harmless line may seem needed only because it keeps another's inputs in step."""
        if self._bench.plan.addresses:
            # Each must undo the cure with the opposite order, and not by the luck of the heap.
            shown = [line for line in found.shown if self._opposite_matters(line, found.enough)]
        elif len(found.enough) == 1:
            return found
        else:
            for line in found.shown:
                if self._effect([line]) is Effect.CURED:
                    return Needed([line], [line])
            shown = list(filter(self._matters_alone, found.shown))
            # The last line has no effect alone if harmless ones before it change its inputs.
            if not shown and self._effect(found.enough[:-1]) is Effect.NONE:
                shown = found.enough[-1:]
        return Needed(shown, found.enough) if shown else None

    def _opposite_matters(self, line: Line, enough: list[Line]) -> bool:
        rest = [each for each in enough if each != line]
        if line in self._orders():
            return self._effect(rest) is not Effect.CURED
        doing = f"reversing the order at {line}"
        ran = self._bench.transplant(
            self.patient, doing, chosen=plain(rest), contrary=plain([line])
        )
        return self._bench.effect(self.patient, ran.runs) in (Effect.NONE, Effect.MOVED)

    def _matters_alone(self, line: Line) -> bool:
        if self._effect([line]) is Effect.MOVED:
            return True
        # Either of two lines may be enough to fail a test.
        doing = f"putting {self.patient.name}'s values in at {line}"
        ran = self._bench.transplant(self._donor, doing, chosen=plain([line]))
        return self._bench.effect(self._donor, ran.runs) in (Effect.CURED, Effect.MOVED)

    def _orders(self) -> list[Line]:
        """The lines that get the opposite order unless they get the donor's."""
        origins = self.origins.items() if self._bench.plan.addresses else ()
        return [line for line, origin in origins if origin.what not in _IDENTITIES and origin.put]

    def _effect(self, lines: Sequence[Line]) -> Effect:
        if (key := frozenset(lines)) not in self._known:
            contrary = plain(line for line in self._orders() if line not in key)
            doing = f"putting {self._donor.name}'s values in at {_few(lines, 1) or 'no line'}"
            ran = self._bench.transplant(
                self.patient, doing, chosen=plain(lines), contrary=contrary
            )
            self._known[key] = self._bench.effect(self.patient, ran.runs), ran
        return self._known[key][0]

    def _take_in(self, ran: Ran) -> None:
        self.spent |= {line_of(site) for (site,) in ran.notes(SPENT)}
        for origin in map(Origin._make, ran.notes(ORIGIN)):
            earlier = self.origins.setdefault(line := line_of(origin.site), origin)
            if not earlier.own:
                self.origins[line] = origin

    def _is_an_order(self, line: Line) -> bool:
        return self.origins[line].what == SET or self._case.factor == LISTING.name

    def _answer(self, lines: list[Line], why: str, proof: tuple[End, Runs] | None) -> Found:
        places = []
        for origin in map(self.origins.__getitem__, lines):
            values = {self.patient: origin.own, self._donor: origin.donors}
            change = change_for(origin.factor or self._case.factor, origin)
            places.append(self._bench.location(origin.site, values, origin.inside or None, change))
        factors = {self.origins[line].factor for line in lines}
        return Found(why, tuple(places), proof, factors.pop() if len(factors) == 1 else "")


def _few(lines: Sequence[Line], most: int = 3) -> str:
    return listed(list(map(str, lines)), most)
