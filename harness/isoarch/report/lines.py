"""A suite's assertions, each in one line."""

from __future__ import annotations

import math
from collections.abc import Iterable

from isoarch.judge.ranking import arrays_of, gap_of, rank
from isoarch.judge.results import Result
from isoarch.record.recording import Outcome
from isoarch.report import words
from isoarch.wording import percent, plain


def brief(result: Result) -> str:
    """A one-line summary. It leaves out ULP, which mislead near zero."""
    arrays = arrays_of(result)
    if result.outcome is Outcome.UNSTABLE or not math.isfinite(rank(result)[1]):
        return words.headline(result)
    worst = max(arrays, key=lambda each: each.epsilons)
    size = f"by {worst.epsilons:.3g} epsilon of the largest"
    if gap_of(result) < math.inf:
        size += f"; {percent(rank(result)[1])} of its tolerance"
    return plain(f"{words.label(result)}: {worst.extent()}, {size}")


def near_their_tolerance(results: Iterable[Result]) -> list[str]:
    """A line for each, with the largest share first."""
    worst: dict[str | None, Result] = {}
    for result in sorted((r for r in results if r.proposal), key=lambda r: -(r.margin or 0)):
        worst.setdefault(result.name, result)
    return [
        plain(f"{r.name} uses {percent(r.margin or 0)} on {r.target}; try {r.proposal}")
        for r in worst.values()
    ]
