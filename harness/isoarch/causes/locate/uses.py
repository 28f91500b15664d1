"""Between runs, the line that reads unset memory or an address, before the one that allocates."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from isoarch.causes.locate.callers import by_caller
from isoarch.causes.locate.case import Case, Found, OutOfTime
from isoarch.causes.locate.gcc import locate_by_objects, locate_by_values
from isoarch.causes.locate.search import MOST
from isoarch.causes.locate.sites import Kind, Probed, Site
from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, UNSET

_CHANGES = {
    ADDRESSES.name: "order or hash by an id that each object is given, not by its address",
    ALIGNMENT.name: "don't let the address choose the path here: use unaligned loads, or allocate "
    "at a multiple of 64 bytes",
    UNSET.name: "give this a value before it is read",
}


def in_compiled_code(case: Case) -> Found | None:
    if not case.between_runs:
        return None
    source = by_caller(case)
    sources = source.locations if source else ()
    levels = case.ends[1].trial.levels
    # Probes write over the stack, so what a fill left there can't be followed.
    on_the_stack = UNSET in levels and not sources
    if case.factor not in _CHANGES or on_the_stack:
        return source
    try:
        use = locate_by_objects(case) if sources and ADDRESSES in levels else None
        use = use if use and use.locations else _by_values(case)
    except OutOfTime:
        if not sources:
            raise
        return source
    if not (use and use.locations):
        return source or use
    taken = {(each.file, each.line) for each in use.locations}
    others = [each for each in sources if (each.file, each.line) not in taken]
    evidence = use.evidence
    if source and others:
        evidence += f" The memory comes from {others[0].file}:{others[0].line}. {source.evidence}"
    return Found(evidence, (*use.locations, *others)[:MOST], use.proof)


def _by_values(case: Case) -> Found | None:
    found = locate_by_values(case, (lambda each: each) if case.factor == UNSET.name else _addresses)
    if not (found and found.locations):
        return found
    if not found.proof:
        return None
    where = "that line alone" if len(found.locations) == 1 else "those lines"
    why = f"With one run's values put in at {where}, the other run gives its output."
    places = (dataclasses.replace(each, change=_CHANGES[case.factor]) for each in found.locations)
    return Found(why, tuple(places), found.proof)


def _addresses(probed: Probed) -> Probed:
    """Only a number that is made from a pointer can be the source, and each counts as an origin.

    Any other line may just pass on an order that came from elsewhere, as from Python.
    """

    def sites(listing: Sequence[str]) -> dict[int, Site]:
        return {
            number: dataclasses.replace(site, kind=Kind.COMPUTED)
            for number, site in probed.sites(listing).items()
            if site.kind is Kind.ADDRESS
        }

    return Probed(probed.build, sites)
