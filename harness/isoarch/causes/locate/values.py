"""Finding the line at which the same inputs give another value, in any compiled language.

A site is one probed expression. One end, the donor, records each site's inputs and result. The
other, the patient, looks its own inputs up in that record. A site at which the same inputs give
another result is an origin; one that only passes a difference on has other inputs, so it is not.
The patient then runs with the donor's results substituted at some origins, until its output is the
donor's.

A load or a library call has inputs that no probe sees, so it is matched in turn: its nth result is
compared with the donor's nth.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from isoarch.causes.locate.case import Case, Effect, End, Found
from isoarch.causes.locate.search import Needed, needed
from isoarch.causes.locate.sites import Advice, Kind, Line, Probed, Site, proved
from isoarch.causes.locate.table import LARGE, SMALL, Action, Orders, Seen, Table
from isoarch.provision.languages.base import Build
from isoarch.provision.languages.c import C
from isoarch.record.recording import Location
from isoarch.targets.arches import arch_of
from isoarch.variation.trial import Runs
from isoarch.wording import listed

ROUNDS = 4
"""How many times to look for origins that appear only once others are cured."""
FIRST_FEW = 6
"""Of the sites that are matched in turn, how many to try. The rest only follow from those."""
_WINDOW = 1 << 16


def by_values(case: Case, probed: Mapping[End, Probed], advice: Advice) -> Found:
    """Raises Disturbed, or OutOfTime."""

    def aptness(end: End) -> tuple[int | bool, ...]:
        # The best patient has the wider types, so that the donor's values fit. Next, it is the end
        # that fails, since a crash is easier to cure than to reproduce. Last, it is the faster one.
        is_widened = set(C.flags[Build.QUADRUPLE]) <= set(end.trial.alteration.cflags)
        bits = arch_of(end.recorder.profile.arch).bits
        return -bits, not is_widened, end.runs[case.subject.test].outcome.ok, end.is_emulated

    first, second = sorted(case.ends, key=aptness)
    suspects: list[Line] = []
    with Table(case.folder) as one, Table(case.folder) as another:
        tries = [_Transplant(case, first, probed, one), _Transplant(case, second, probed, another)]
        plan = [(tries[0], _Transplant.origins), (tries[0], _Transplant.late_origins)]
        plan += [(tries[0], _Transplant.decided_tests), (tries[1], _Transplant.origins)]
        plan += [(tries[1], _Transplant.decided_tests)]
        for each, step in [*plan, *((each, _Transplant.first_to_part) for each in tries)]:
            if found := step(each):
                return each.answer(found, advice)
            suspects += each.moving
    if not tries[0].sites:
        return Found("No line is named, as no code of the project's own was seen to run.")
    places = listed(list(dict.fromkeys(map(str, suspects))), 3)
    moved = (
        f" The other side's values at {places} move it, but not all the way." if suspects else ""
    )
    start = (
        f" The two first part {place}, which may be harmless."
        if (place := tries[0].start())
        else ""
    )
    return Found(f"No line of the compiled code was shown to make the difference.{moved or start}")


class _Risk(IntEnum):
    """How likely it is that substituting the donor's value breaks the program."""

    LOW = 0
    SOME = 1
    HIGH = 2
    """It looks like the size of something."""


class _Tried(NamedTuple):
    effect: Effect
    runs: Runs
    seen: Mapping[int, Seen]


class _Transplant:
    """All the experiments with one end as the patient."""

    def __init__(
        self, case: Case, patient: End, probed: Mapping[End, Probed], table: Table
    ) -> None:
        self._case, self._probed, self._table = case, probed, table
        self._patient, self._donor = patient, case.other(patient)
        self.sites: dict[int, Site] = {}
        self.moving: list[Line] = []
        self._theirs: dict[int, Site] = {}
        self._given: dict[int, Seen] = {}
        self._watched: dict[int, Seen] = {}
        self._differing: dict[int, Seen] = {}
        self._windows: dict[int, Orders] = {}
        self._cured: dict[frozenset[Line], Runs] = {}
        self._known: dict[frozenset[tuple[int, Action]], _Tried] = {}
        self._harmless: list[int] = []
        """Origins that don't affect the output. They stay substituted, as they hide others."""
        self._forced = False

    def origins(self) -> Needed[Line] | None:
        self._record()
        self._watch()
        return self._among_origins()

    def late_origins(self) -> Needed[Line] | None:
        """Record the sites that ran out of room again, from where their checksums first differ."""
        cut = [
            site
            for site, seen in self._watched.items()
            if (given := self._given.get(site)) and given.until and given.digest != seen.digest
            if site in self.sites and site not in self._windows
        ]
        cut.sort(key=lambda site: self._watched[site].parted or 1 << 63)
        room, before = LARGE // 4, set(self._differing)
        for site in cut:
            start = self._watched[site].agreed
            need = min(self._given[site].events - start, _WINDOW) + 1024
            if (room := room - need) > 0:
                self._windows[site] = Orders(start=start, room=need)
        if not cut:
            return None
        self._record()
        self._watch()
        fresh = (s for s in self._differing.keys() - before if not self.sites[s].kind.in_turn)
        return self._among_origins() if any(fresh) else None

    def decided_tests(self) -> Needed[Line] | None:
        """A test such as `c < 0` is not compiled at all where its types decide it."""
        tests = {(site.line.file, site.function): site.tests for site in self._theirs.values()}
        alone = [
            number
            for number in sorted(self._watched, key=lambda number: self._watched[number].first)
            if (site := self.sites.get(number)) and site.kind is Kind.TEST
            if number not in self._theirs
            if tests.get((site.line.file, site.function), site.tests) < site.tests
        ]
        for test in alone[:FIRST_FEW]:
            line = self.sites[test].line
            for action in (Action.FORCE_FALSE, Action.FORCE_TRUE):
                effect, runs, _ = self._try({test: action}, f"forcing the test at {line}")
                if effect is Effect.CURED:
                    self._cured[frozenset([line])], self._forced = runs, True
                    return Needed([line], [line])
        return None

    def first_to_part(self) -> Needed[Line] | None:
        """Try the first load or call that differs. It counts only if nothing differed before it."""
        latest = self._try(dict.fromkeys(self._harmless, Action.PUT), "comparing again").seen
        for _ in range(FIRST_FEW):
            parting = [
                site
                for site in sorted(latest.keys() & self.sites.keys(), key=lambda s: latest[s].order)
                if latest[site].order and self.sites[site].kind.in_turn
                if site not in self._harmless
            ]
            if not parting:
                break
            first, line = parting[0], self.sites[parting[0]].line
            if self.sites[first].kind is not Kind.ADDRESS and self._strayed(latest, first):
                break
            sites = [site for site in parting if self.sites[site].line == line]
            self._make_room([*self._harmless, *sites])
            effect, _, seen = self._attempt(sites, [line])
            if effect is Effect.CURED:
                self._differing[first] = latest[first]
                return Needed([line], [line])
            if effect is not Effect.NONE:
                break
            self._harmless, latest = [*self._harmless, *sites], seen
        return None

    def _strayed(self, seen: Mapping[int, Seen], before: int) -> bool:
        """Whether an earlier site had other inputs or another value, or ran on one side only."""
        reached = {site.line for site in self._theirs.values()}
        times = (
            (each.strayed or each.order) if site in self._theirs else each.first
            for site, each in seen.items()
            if site in self.sites and site not in self._harmless
            if site in self._theirs or self.sites[site].line not in reached
        )
        return any(0 < time < seen[before].order for time in times)

    def answer(self, found: Needed[Line], advice: Advice) -> Found:
        case, patient, donor = self._case, self._patient, self._donor
        firsts = [self._first_at(line) for line in found.shown]
        factor = _factor_of(
            self.sites[firsts[0]], self._theirs.get(firsts[0]), self._pair(firsts[0])
        )
        places = []
        for first in firsts:
            ours, seen = self.sites[first], self._differing[first]
            shown = {patient: ours.shown(seen.own)}
            shown[donor] = self._theirs.get(first, ours).shown(seen.other)
            if self._forced or ours.type == "u1":
                shown = {end: "false" if text == "0" else "true" for end, text in shown.items()}
            values = {end.name: shown[end] for end in case.ends}
            change = advice(factor or case.factor, ours)
            places.append(Location(*ours.line, ours.function, values, ours.callee or None, change))
        runs = self._cured.get(frozenset(found.enough))
        if runs is None:
            why = f"The same inputs give another value there, and {donor.name}'s moves the output."
            why += " It has too many values to put them all in."
            return Found(why, tuple(places), factor=factor)
        why = proved(case, patient, found, f"{donor.name}'s value put in")
        # A line that was put in and is not named may be what cured another value.
        unnamed = self._harmless or found.shown != found.enough
        return Found(why, tuple(places), None if unnamed else (patient, runs), factor)

    def start(self) -> str:
        firsts = (self.sites[site] for site in self._in_order() if site not in self._harmless)
        return next((f"in {site.function}, in {site.line.file}" for site in firsts), "")

    def _first_at(self, line: Line) -> int:
        there = [site for site in self._in_order() if self.sites[site].line == line]
        return min(there, key=lambda site: (site in self._harmless, self.sites[site].kind.in_turn))

    def _pair(self, site: int) -> tuple[int, int]:
        return self._differing[site].own, self._differing[site].other

    def _in_order(self) -> list[int]:
        return list(self._differing)

    def _among_origins(self) -> Needed[Line] | None:
        """Search the origins. Those that may break the program, such as sizes, come last."""
        test = self._case.subject.test
        is_to_fail = self._patient.runs[test].outcome.ok > self._donor.runs[test].outcome.ok
        # Almost any wrong size can cause a crash, so reproducing one that way proves nothing.
        for risk in (each for each in _Risk if not (is_to_fail and each is _Risk.HIGH)):
            sites = sorted(self._all_origins(risk), key=self._is_a_size)
            lines = list(dict.fromkeys(self.sites[site].line for site in sites))
            attempt = functools.partial(self._put, sites)
            if found := needed(lines, attempt):
                # Bisection may keep a harmless pair, such as a store and its load. Try each alone.
                few = found.enough if 1 < len(found.enough) <= 2 * FIRST_FEW else []
                alone = next(([line] for line in few if attempt([line]) is Effect.CURED), None)
                if alone:
                    return Needed(alone, alone)
                if found.shown == found.enough:
                    return found
                # Once a fault makes a program read the wrong memory, many sizes move its output.
                plain = {self.sites[site].line for site in sites if not self._is_a_size(site)}
                return found._replace(shown=[e for e in found.shown if e in plain] or found.shown)
            cut = {self.sites[site].line for site in sites if self._given[site].until}
            if risk is _Risk.LOW and (partly := [line for line in self.moving if line in cut]):
                return Needed(partly[:1], partly[:1])
        return None

    def _all_origins(self, risk: _Risk) -> list[int]:
        """One origin hides another whose inputs it changes, until its own values are put in."""
        sites = self._origins(risk)
        for _ in range(ROUNDS if sites else 0):
            self._make_room([*self._harmless, *sites])
            effect = self._put(sites, {self.sites[site].line for site in sites})
            if effect is Effect.NONE:
                self._harmless += sites
            if effect in (Effect.CURED, Effect.BROKE) or self._origins(risk) == sites:
                break
            if not (sites := self._origins(risk)):
                break
        return sites

    def _origins(self, risk: _Risk) -> list[int]:
        pure = (site for site in self._in_order() if not self.sites[site].kind.in_turn)
        pure = (site for site in pure if site not in self._harmless)
        return [site for site in pure if not self._given[site].impure and self._risk(site) <= risk]

    def _is_a_size(self, site: int) -> bool:
        return self._risk(site) is _Risk.HIGH

    def _risk(self, site: int) -> _Risk:
        ours, theirs, (own, other) = self.sites[site], self._theirs.get(site), self._pair(site)
        if theirs and ours.constants == theirs.constants:
            return _Risk.SOME if ours.kind is Kind.TO_BYTES else _Risk.LOW
        is_a_size = (own - other) % 4 == 0 and abs(own - other) < 1 << 31
        return _Risk.HIGH if is_a_size else _Risk.SOME

    def _make_room(self, sites: Sequence[int]) -> None:
        cut = [site for site in sites if self._given[site].until]
        room = LARGE // 2 // max(len(cut), 1)
        if any(self._windows.get(site, Orders()).room < room for site in cut):
            starts = {site: self._windows.get(site, Orders()).start for site in cut}
            kept = {site: self._windows[site] for site in sites if site in self._windows}
            self._windows = kept | {site: Orders(start=starts[site], room=room) for site in cut}
            self._record()

    def _record(self) -> None:
        events = {site: seen.events for site, seen in self._given.items()}
        wanted = sum(min(each.room, events[site]) for site, each in self._windows.items())
        slots = min(max(SMALL, 1 << (2 * wanted + SMALL // 2).bit_length()), LARGE)
        self._table.prepare(self._windows, record_into=slots)
        self._unchanged(self._donor, f"recording {self._donor.name}'s values")
        self._theirs |= self._probed[self._donor].sites(self._table.take_listing())
        self._given, self._known = self._table.seen(), {}

    def _watch(self) -> None:
        self._prepare({})
        self._unchanged(self._patient, f"comparing {self._patient.name}'s values")
        self._watched = self._take_in()
        self._known[frozenset()] = _Tried(Effect.NONE, self._patient.runs, self._watched)
        lines = (str(self.sites[site].line) for site in self._origins(_Risk.HIGH))
        if first := list(dict.fromkeys(lines)):
            self._case.best = f"The same inputs give other values at {listed(first, 3)}."

    def _unchanged(self, end: End, doing: str) -> None:
        runs = self._case.run(end, doing, self._probed[end].build + self._table.reaching)
        self._case.require_unchanged(end, runs)

    def _prepare(self, actions: Mapping[int, Action]) -> None:
        cut = {site: seen.until for site, seen in self._given.items() if seen.until}
        self._table.prepare(
            {
                site: self._windows.get(site, Orders())._replace(
                    action=actions.get(site, Action.WATCH), until=cut.get(site, 0)
                )
                for site in {*cut, *self._windows, *actions}
            }
        )

    def _take_in(self) -> dict[int, Seen]:
        self.sites |= self._probed[self._patient].sites(self._table.take_listing())
        seen = self._table.seen()
        for site in sorted(seen.keys() & self.sites.keys(), key=lambda site: seen[site].order):
            if seen[site].order:
                self._differing.setdefault(site, seen[site])
                self._given.setdefault(site, Seen(*[0] * len(Seen._fields)))
        return seen

    def _put(self, sites: Sequence[int], lines: Iterable[Line]) -> Effect:
        return self._attempt(sites, lines).effect

    def _attempt(self, sites: Sequence[int], lines: Iterable[Line]) -> _Tried:
        chosen = frozenset(lines)
        there = (site for site in sites if self.sites[site].line in chosen)
        actions = dict.fromkeys([*self._harmless, *there], Action.PUT)
        where = listed(sorted(map(str, chosen)), 1)
        tried = self._try(actions, f"putting {self._donor.name}'s values in at {where}")
        if tried.effect is Effect.CURED:
            self._cured[chosen] = tried.runs
        elif tried.effect is Effect.MOVED and len(chosen) == 1:
            self.moving += chosen
        return tried

    def _try(self, actions: Mapping[int, Action], doing: str) -> _Tried:
        if (key := frozenset(actions.items())) not in self._known:
            self._prepare(actions)
            build = self._probed[self._patient].build
            runs = self._case.run(self._patient, doing, build + self._table.reaching)
            effect = self._case.effect(self._patient, runs)
            self._known[key] = _Tried(
                effect, runs, {} if effect is Effect.BROKE else self._take_in()
            )
        return self._known[key]


def _factor_of(ours: Site, theirs: Site | None, pair: tuple[int, int]) -> str:
    """What a site and its two values show by themselves."""
    own, other = map(ours.as_bytes, pair)
    is_reversed = ours.kind is Kind.LOAD and own == other[::-1] != other
    if is_reversed or ours.kind in (Kind.FROM_BYTES, Kind.TO_BYTES):
        return "byte-order"
    if ours.type[0] == "f":
        a, b = map(ours.number, pair)
        if a != a and b != b:
            return "nan-bits"
        if a == b:
            return "signed-zero"
        return "libm" if ours.callee and ours.kind is Kind.COMPUTED else ""
    if (
        theirs
        and theirs.type[1:] != ours.type[1:]
        and {theirs.type[1:], ours.type[1:]} == {"32", "64"}
    ):
        return "word-size"
    return "float-to-int" if ours.kind is Kind.CAST else ours.shows(theirs, pair)
