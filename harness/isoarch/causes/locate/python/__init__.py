"""Finding the line in Python. The project's modules get `session/probes` as they load."""

from __future__ import annotations

import contextlib

from isoarch.causes.locate.case import Case, Disturbed, Found
from isoarch.causes.locate.python.bench import Bench, NoPython
from isoarch.causes.locate.python.lifetimes import by_lifetimes
from isoarch.causes.locate.python.turns import by_turns
from isoarch.causes.locate.python.values import by_earlier_lines, by_values
from isoarch.variation.factors.memory import REUSE
from isoarch.variation.factors.threads import RACE


def in_python(case: Case) -> Found | None:
    recorder = case.ends[0].recorder
    if not (recorder.work.in_process or recorder.sources.python):
        return None
    if too_far := case.out_of_reach():
        return too_far
    way = by_values
    if case.factor == RACE.name:
        # Threads may take either order by chance, so a value that is put in proves nothing.
        way = by_turns
    elif any(end.trial.levels.get(REUSE) for end in case.ends):
        way = by_lifetimes
    try:
        return way(Bench(case))
    except Disturbed as error:
        return Found(str(error))
    except NoPython:
        return Found(
            "None of the project's Python was seen to run. Probes need Python 3.11, and they "
            "don't reach one that is started with -I, -E or -S."
        )


def at_earlier_lines(case: Case) -> Found | None:
    with contextlib.suppress(Disturbed, NoPython):
        return by_earlier_lines(Bench(case))
    return None
