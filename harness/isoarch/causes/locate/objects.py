"""The line that takes objects in the order of their addresses, such as a loop over a set of them.

A block has the same name in two runs, wherever it lies: its size, and how many of that size came
before it. So each pointer that the project loads can be compared, and be given the other run's.
"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Mapping

from isoarch.causes.locate.case import Case, Effect, End, Found
from isoarch.causes.locate.sites import Probed
from isoarch.causes.locate.table import LARGE, SMALL, Action, Orders, Seen, Table
from isoarch.record.recording import Location
from isoarch.variation.trial import Alteration, Runs

_NAMING = Alteration(env=(("ISOARCH_NAMED_BLOCKS", "1"),))
_CHANGE = (
    "keep these objects in the order of insertion, or sort them by an id first; here they come in "
    "the order of their addresses"
)


def by_objects(case: Case, probed: Probed) -> Found | None:
    """Raises Disturbed, or OutOfTime."""
    still, moved = case.ends
    with Table(case.folder) as table:

        def run(end: End, doing: str) -> Runs:
            return case.run(end, doing, probed.build + _NAMING + table.reaching)

        def watch(end: End) -> dict[int, Seen]:
            runs = run(end, f"noting which objects are taken under {end.name}")
            case.require_unchanged(end, runs)
            return table.seen()

        def compare(
            rooms: Mapping[int, Orders],
        ) -> tuple[dict[int, Orders], dict[int, Seen], dict[int, int]]:
            table.prepare(rooms, record_into=LARGE if rooms else SMALL)
            given = watch(still)
            orders = {site: Orders(until=each.until) for site, each in given.items() if each.until}
            table.prepare(orders)
            seen = watch(moved)
            cut = (site for site in orders if site in seen)
            return (
                orders,
                seen,
                {s: given[s].events for s in cut if given[s].digest != seen[s].digest},
            )

        orders, seen, cut = compare({})
        if cut:
            room = LARGE // 4 // len(cut)
            orders, seen, _ = compare({s: Orders(room=min(n + 1, room)) for s, n in cut.items()})
        sites = probed.sites(table.take_listing())
        differing = sorted(
            (s for s in sites.keys() & seen.keys() if seen[s].order), key=lambda s: seen[s].order
        )
        lines = list(dict.fromkeys(sites[site].line for site in differing))

        @functools.cache
        def put(first: int, last: int) -> tuple[Effect, Runs]:
            chosen = (site for site in differing if sites[site].line in lines[first : last + 1])
            table.prepare(
                orders | {s: orders.get(s, Orders())._replace(action=Action.PUT) for s in chosen}
            )
            runs = run(moved, f"taking the objects in the other order at {lines[last]}")
            return case.effect(moved, runs), runs

        def moves(last: int) -> bool:
            return put(0, last)[0] is not Effect.NONE

        # Only the first line that matters can be the source: a later one may just pass it on.
        if not lines:
            return None
        at = 0 if moves(0) else bisect.bisect_left(range(len(lines)), True, 1, key=moves)
        if at == len(lines) or put(at, at)[0] is not Effect.CURED:
            return None
        first = next(site for site in differing if sites[site].line == lines[at])
        values = {still.name: _shown(seen[first].other), moved.name: _shown(seen[first].own)}
        place = Location(*lines[at], sites[first].function, values, None, _CHANGE)
        why = "Given the other run's objects at that line alone, a run gives that run's output."
        return Found(why, (place,), (moved, put(at, at)[1]))


def _shown(name: int) -> str:
    """As `isoarch_name_of_block` makes it."""
    if name <= 1:
        return "a pointer from elsewhere" if name else "a null pointer"
    return f"the {(name >> 40) * 16}-byte block no. {name >> 16 & 0xFFFFFF}"
