"""Finding the line at which threads arrive in another order, by holding them to the other end's."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Sequence

from isoarch.causes.locate.case import Disturbed, Effect, End, Found
from isoarch.causes.locate.python.bench import Bench, Ran, line_of, plain
from isoarch.causes.locate.search import needed
from isoarch.causes.locate.sites import Line, proved
from isoarch.session.probes.plan import BY_TURN, SPENT, TURN
from isoarch.variation.factors.threads import RACE
from isoarch.wording import listed

_CHANGE = "give each task a slot of its own here, and combine the slots in order after the join"
_OTHER_SCHEDULES = (1, 2, 3, 5, 6, 7, 9, 10)


def by_turns(bench: Bench) -> Found:
    """Probes change when threads give way, so it may take another schedule to part the ends."""
    held, moved = bench.case.ends
    for level in _OTHER_SCHEDULES:
        with contextlib.suppress(Disturbed):
            return _by_turns(bench)
        trial = dataclasses.replace(moved.trial, levels={**moved.trial.levels, RACE: level})
        name = moved.recorder.setting(RACE, level).words
        ends = held, dataclasses.replace(moved, name=name, trial=trial)
        bench = Bench(dataclasses.replace(bench.case, ends=ends))
    return _by_turns(bench)


def _by_turns(bench: Bench) -> Found:
    bench.plan = bench.plan._replace(way=BY_TURN)
    donor, patient = bench.case.ends
    recorded = dict(zip((patient, donor), bench.record_both(patient), strict=True))
    turns = recorded[donor].notes(TURN)
    users = collections.defaultdict(set)
    for _, who, _, shared in turns:
        users[shared].add(who)
    sites = {line_of(site): site for site, _, _, shared in turns if len(users[shared]) > 1}
    orders = {end: _arrivals(ran) for end, ran in recorded.items()}
    lines = sorted(sites, key=lambda line: orders[donor][line] == orders[patient][line])

    tangled = []

    def attempt(some: Sequence[Line], end: End = patient) -> Effect:
        # Holding threads at one line would move them at the next, so there they keep their order.
        rest = plain(line for line in lines if line not in some)
        doing = f"holding {end.name} to the other order"
        ran = bench.transplant(end, doing, chosen=plain(some), contrary=rest)
        tangled.extend(ran.notes(SPENT))
        return bench.effect(end, ran.runs)

    found = needed(lines, attempt) if lines else None
    if not found or attempt(found.enough, donor) is not Effect.CURED:
        return Found("No line of Python was shown to be the one that the threads race for.")
    rivals = [line for line in lines if line not in found.enough]
    if tangled and rivals and attempt(rivals) is Effect.CURED:
        among = listed(list(map(str, [*found.shown, *rivals])), 3)
        return Found(f"The threads race for one of {among}, whose orders can't be set apart.")
    places = []
    for line in found.shown:
        pairs = list(zip(orders[donor][line], orders[patient][line], strict=False))
        at = next((at for at, (a, b) in enumerate(pairs) if a != b), None)
        shown = {} if at is None else dict(zip((donor, patient), pairs[at], strict=True))
        values = {end: f"turn {(at or 0) + 1} to {who}" for end, who in shown.items()}
        places.append(bench.location(sites[line], values, None, _CHANGE))
    why = proved(bench.case, patient, found, "the threads held to the other order")
    return Found(f"{why} The reverse holds too.", tuple(places))


def _arrivals(ran: Ran) -> dict[Line, list[str]]:
    found = collections.defaultdict(list)
    for site, who, *_ in ran.notes(TURN):
        found[line_of(site)].append(who)
    return found
