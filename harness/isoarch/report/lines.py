"""A suite's differing assertions, grouped by their source line, with the largest first."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.judge.results import Result
from isoarch.record.recording import Outcome
from isoarch.report import words
from isoarch.wording import percent, plain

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
    ordered = [sorted(group, key=_rank, reverse=True) for group in groups.values()]
    ordered.sort(key=lambda group: _rank(group[0]), reverse=True)
    steady = [group for group in ordered if group[0].outcome is not Outcome.UNSTABLE]
    unstable = [group for group in ordered if group[0].outcome is Outcome.UNSTABLE]
    return [*steady[: IN_FULL - 1], *unstable[:1], *steady[IN_FULL - 1 :], *unstable[1:]]


def brief(result: Result) -> str:
    """A one-line summary. It leaves out ULP, which mislead near zero."""
    arrays = _arrays(result)
    if result.outcome is Outcome.UNSTABLE or not math.isfinite(_rank(result)[1]):
        return words.headline(result)
    worst = max(arrays, key=lambda each: each.epsilons)
    size = f"by {worst.epsilons:.3g} epsilon of the largest"
    if _gap(result) < math.inf:
        size += f"; {percent(_rank(result)[1])} of its tolerance"
    return plain(f"{words.label(result)}: {worst.extent()}, {size}")


def _arrays(result: Result) -> tuple[ArrayDifference, ...]:
    return result.evidence.arrays if isinstance(result.evidence, ArrayDifferences) else ()


def _rank(result: Result) -> tuple[bool, float]:
    """By the share of its tolerance, or with none by the error against the array's scale.

    One that is no rounding error is the largest.
    """
    errors = [
        each.worst_error / each.scale
        if each.worst_error and each.scale and not each.not_finite
        else math.inf
        for each in _arrays(result)
    ]
    is_telling = result.outcome is not Outcome.UNSTABLE or bool(result.causes)
    if result.margin is not None and (gap := _gap(result)) < math.inf:
        return is_telling, max(gap, result.margin)
    return is_telling, max(errors, default=math.inf)


def _gap(result: Result) -> float:
    gap = result.evidence.gap if isinstance(result.evidence, ArrayDifferences) else None
    return math.inf if gap is None else gap


def largest_first(results: Iterable[Result]) -> list[Result]:
    """Results other than assertions and arrays come first, in their own order."""
    return sorted(
        results,
        key=lambda r: _rank(r) if r.margin is not None or _arrays(r) else (True, math.inf),
        reverse=True,
    )


def near_their_tolerance(results: Iterable[Result]) -> list[str]:
    """A line for each, with the largest share first."""
    worst: dict[str | None, Result] = {}
    for result in sorted((r for r in results if r.proposal), key=lambda r: -(r.margin or 0)):
        worst.setdefault(result.name, result)
    return [
        plain(f"{r.name} uses {percent(r.margin or 0)} on {r.target}; try {r.proposal}")
        for r in worst.values()
    ]
