"""The order of a suite's differing assertions: by their source line, with the largest first."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.judge.results import Result
from isoarch.record.recording import Outcome

if TYPE_CHECKING:
    from isoarch.comparison.values.distance import ArrayDifference

IN_FULL = 4
"""How many lines the terminal shows in full."""


def by_line(results: Iterable[Result]) -> list[list[Result]]:
    """Each group leads with its own largest. Unstable lines come last, but one is shown in full."""
    groups: dict[tuple[str, bool], list[Result]] = {}
    for result in results:
        if result.name and not result.outcome.ok:
            groups.setdefault((result.name, result.outcome is Outcome.UNSTABLE), []).append(result)
    ordered = [sorted(group, key=rank, reverse=True) for group in groups.values()]
    ordered.sort(key=lambda group: rank(group[0]), reverse=True)
    steady = [group for group in ordered if group[0].outcome is not Outcome.UNSTABLE]
    unstable = [group for group in ordered if group[0].outcome is Outcome.UNSTABLE]
    return [*steady[: IN_FULL - 1], *unstable[:1], *steady[IN_FULL - 1 :], *unstable[1:]]


def arrays_of(result: Result) -> tuple[ArrayDifference, ...]:
    return result.evidence.arrays if isinstance(result.evidence, ArrayDifferences) else ()


def rank(result: Result) -> tuple[bool, float]:
    """By the share of its tolerance, or with none by the error against the array's scale.

    One that is no rounding error is the largest.
    """
    errors = [
        each.worst_error / each.scale
        if each.worst_error and each.scale and not each.not_finite
        else math.inf
        for each in arrays_of(result)
    ]
    is_telling = result.outcome is not Outcome.UNSTABLE or bool(result.causes)
    if result.margin is not None and (gap := gap_of(result)) < math.inf:
        return is_telling, max(gap, result.margin)
    return is_telling, max(errors, default=math.inf)


def gap_of(result: Result) -> float:
    gap = result.evidence.gap if isinstance(result.evidence, ArrayDifferences) else None
    return math.inf if gap is None else gap


def largest_first(results: Iterable[Result]) -> list[Result]:
    """Results other than assertions and arrays come first, in their own order."""
    return sorted(
        results,
        key=lambda r: rank(r) if r.margin is not None or arrays_of(r) else (True, math.inf),
        reverse=True,
    )
