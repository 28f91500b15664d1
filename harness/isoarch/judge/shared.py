"""The assertions of an import or a wider fixture, which run with whichever test comes first.

Workers, skips and repeats change which test that is. So before runs are compared, each such value
is moved to the test that had it the first time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from isoarch.record.recording import Run
from isoarch.record.values import Value

Homes = dict[tuple[str, str], str]


def homes_in(runs: Iterable[Run]) -> Homes:
    homes: Homes = {}
    for run in runs:
        for value in filter(lambda value: value.shared, run.values):
            homes.setdefault((value.origin, value.name), run.test)
    return homes


def at_home(runs: Sequence[Run], homes: Homes) -> tuple[Run, ...]:
    """Move each to its test in `homes`. Every worker repeats them, so equal copies go."""
    if not homes:
        return tuple(runs)
    held: dict[str, dict[str, Value]] = {r.test: {v.name: v for v in r.values} for r in runs}
    for run in runs:
        for value in filter(lambda value: value.shared, run.values):
            home = homes.get((value.origin, value.name), run.test)
            moves = home != run.test and home in held
            if moves and held[home].setdefault(value.name, value) == value:
                del held[run.test][value.name]
    return tuple(dataclasses.replace(run, values=tuple(held[run.test].values())) for run in runs)
