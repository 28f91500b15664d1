"""Finding the line by curing the cause there alone, where the cure is known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from isoarch.causes.locate.case import Case, Effect, End, Found
from isoarch.causes.locate.search import needed
from isoarch.causes.locate.sites import Advice, Line, Probed, Site, proved
from isoarch.causes.locate.table import Action, Orders, Seen, Table
from isoarch.record.recording import Location
from isoarch.variation.trial import Alteration, Runs
from isoarch.wording import counted, listed


class Treatment(NamedTuple):
    """A cure that can be applied to one line."""

    done: str
    """As in "with contraction off at that line"."""
    factor: str
    advice: Advice
    values: Callable[[Site, Seen], tuple[str, ...]] = lambda site, seen: (
        site.shown(seen.own),
        site.shown(seen.other),
    )
    """What the line gave without the cure, and with it."""


Rebuild = Callable[[Mapping[int, Site] | None], Alteration]
"""The build in which these sites are cured. With None, all are, and those that run are listed."""


def as_it_runs(case: Case, end: End, probed: Probed, treatment: Treatment) -> Found | None:
    """For probes that compute the cured value beside the line's own, so that one build serves."""
    with Table(case.folder) as table:

        def run(sites: Mapping[int, Site], doing: str) -> Runs:
            table.prepare({site: Orders(Action.PUT) for site in sites})
            return case.run(end, doing, probed.build + table.reaching)

        case.require_unchanged(end, run({}, f"probing {end.name}"))
        search = _Search(case, end, treatment, run)
        search.take_in(table, probed)
        # A line may differ only once those before it are cured.
        while search.sites and search.attempt(search.lines()) is Effect.MOVED:
            if not search.take_in(table, probed):
                break
        return search.answer()


def as_it_builds(
    case: Case, end: End, probed: Probed, rebuild: Rebuild, treatment: Treatment, *, any_line: bool
) -> Found | None:
    """`any_line` takes each line that ran, and not only those whose values the cure changed."""

    def run(sites: Mapping[int, Site], doing: str) -> Runs:
        return case.run(end, doing, probed.build + rebuild(sites))

    search = _Search(case, end, treatment, run)
    with Table(case.folder) as table:
        table.prepare({})
        everywhere = probed.build + rebuild(None) + table.reaching
        runs = case.run(end, f"{treatment.done} everywhere", everywhere)
        if case.effect(end, runs) is not Effect.CURED:
            return None
        search.take_in(table, probed, any_line)
    case.require_unchanged(end, run({}, f"building {end.name} with no line cured"))
    return search.answer()


class _Search:
    def __init__(
        self,
        case: Case,
        end: End,
        treatment: Treatment,
        run: Callable[[Mapping[int, Site], str], Runs],
    ) -> None:
        self._case, self._end, self._treatment, self._run = case, end, treatment, run
        self.sites: dict[int, Site] = {}
        self._seen: dict[int, Seen] = {}
        self._runs: dict[frozenset[int], Runs] = {}

    def take_in(self, table: Table, probed: Probed, any_line: bool = False) -> bool:
        """Whether the last run showed any further site."""
        known, seen = probed.sites(table.take_listing()), table.seen()
        fresh = [
            s for s in seen.keys() & known.keys() - self._seen.keys() if any_line or seen[s].order
        ]
        for site in sorted(fresh, key=lambda site: seen[site].order or seen[site].first):
            self.sites[site], self._seen[site] = known[site], seen[site]
        return bool(fresh)

    def lines(self) -> list[Line]:
        return list(dict.fromkeys(site.line for site in self.sites.values()))

    def attempt(self, lines: Sequence[Line]) -> Effect:
        effect = self._case.effect(self._end, self._with(lines))
        if effect is Effect.CURED:
            functions = dict.fromkeys(each.function for each in self._at(lines).values())
            self._case.best = (
                f"It lies among {counted(len(lines), 'line')} of {listed([*functions], 3)}."
            )
        return effect

    def answer(self) -> Found | None:
        if not (found := needed(self.lines(), self.attempt)):
            return None
        case, end, treatment = self._case, self._end, self._treatment
        places = []
        for line in found.shown:
            first, site = next(iter(self._at([line]).items()))
            texts = dict(
                zip((end, case.other(end)), treatment.values(site, self._seen[first]), strict=False)
            )
            values = {each.name: texts[each] for each in case.ends if each in texts}
            inside, change = site.callee or None, treatment.advice(treatment.factor, site)
            places.append(Location(*line, site.function, values, inside, change))
        why = proved(case, end, found, treatment.done)
        return Found(why, tuple(places), (end, self._with(found.enough)), treatment.factor)

    def _at(self, lines: Sequence[Line]) -> dict[int, Site]:
        chosen = set(lines)
        return {number: site for number, site in self.sites.items() if site.line in chosen}

    def _with(self, lines: Sequence[Line]) -> Runs:
        if (key := frozenset(sites := self._at(lines))) not in self._runs:
            doing = f"{self._treatment.done} at {listed(list(map(str, lines)), 1)}"
            self._runs[key] = self._run(sites, doing)
        return self._runs[key]
