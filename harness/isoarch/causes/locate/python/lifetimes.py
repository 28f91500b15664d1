"""Finding the line that takes the id of an object which then dies, by keeping the object alive."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.causes.locate.case import Effect, Found
from isoarch.causes.locate.python.bench import Bench, line_of, plain
from isoarch.causes.locate.search import needed
from isoarch.causes.locate.sites import Line, proved
from isoarch.session.probes.plan import BY_LIFETIME, IDENTITY
from isoarch.variation.factors.memory import REUSE

_CHANGE = "key by the object's content here, or keep the object alive beside its id"


def by_lifetimes(bench: Bench) -> Found:
    case = bench.case
    bench.plan = bench.plan._replace(way=BY_LIFETIME)
    patient, other = sorted(case.ends, key=lambda end: end.trial.levels.get(REUSE, 0))
    recorded, _ = bench.record_both(patient)
    sites = {line_of(site): site for (site,) in recorded.notes(IDENTITY)}

    def attempt(some: Sequence[Line]) -> Effect:
        ran = bench.run(patient, "keeping objects alive", chosen=plain(some))
        return bench.effect(patient, ran.runs)

    if not (found := needed(list(sites), attempt) if sites else None):
        return Found("No line of Python was shown to take the id of an object that then dies.")
    values = {patient: "a dead object's id again", other: "a new id"}
    places = (bench.location(sites[line], values, "id", _CHANGE) for line in found.shown)
    return Found(proved(case, patient, found, "the object kept alive"), tuple(places))
