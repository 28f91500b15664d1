"""A suite's differing assertions, grouped by their source line, with the largest first."""

from __future__ import annotations

import math
from collections.abc import Iterable

from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.judge.results import Result
from isoarch.record.recording import Outcome


def by_line(results: Iterable[Result]) -> list[list[Result]]:
    """Each group leads with its own largest."""
    groups: dict[tuple[str, bool], list[Result]] = {}
    for result in results:
        if result.name and not result.outcome.ok:
            groups.setdefault((result.name, result.outcome is Outcome.UNSTABLE), []).append(result)
    ordered = (sorted(group, key=_rank, reverse=True) for group in groups.values())
    return sorted(ordered, key=lambda group: _rank(group[0]), reverse=True)


def _rank(result: Result) -> tuple[bool, float]:
    """By the error against the array's scale. One that is no rounding error is the largest."""
    arrays = result.evidence.arrays if isinstance(result.evidence, ArrayDifferences) else ()
    errors = [
        each.worst_error / each.scale
        if each.worst_ulp and each.scale and not each.not_finite
        else math.inf
        for each in arrays
    ]
    return result.outcome is not Outcome.UNSTABLE or bool(result.causes), max(
        errors, default=math.inf
    )
