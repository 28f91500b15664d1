"""How far apart two sides of an assertion lie, as a share of its own tolerance."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.comparison.values.distance import as_numbers
from isoarch.comparison.values.finding import Finding
from isoarch.record.tolerances import Gauge, Tolerance
from isoarch.record.values import Check, Leaf
from isoarch.verdict import Verdict
from isoarch.wording import percent

Call = Sequence[tuple[Leaf, bytes]]
_LOOSEST_INPUT = 1e-3


def _tolerances(gauge: Gauge | None) -> Iterator[tuple[Tolerance, ...]]:
    for count, tolerances in gauge.stretches if gauge else ():
        yield from itertools.repeat(tolerances, count)
    yield from itertools.repeat(())


def _allowance(leaf: Leaf, x: NDArray[Any], tolerances: Sequence[Tolerance]) -> NDArray[Any] | None:
    """The tightest of the tolerances that apply to this operand. None if it must be exact."""
    fits = [
        (len(role), group, tolerance)
        for tolerance in tolerances
        for group, roles in tolerance.roles._asdict().items()
        for role in roles
        if leaf.path == role or leaf.path.startswith((f"{role}['", f"{role}."))
    ]
    longest = max((length for length, *_ in fits), default=0)
    size = np.abs(np.where(np.isfinite(x), x, 0))
    allowed = np.full(x.shape, math.inf)
    for _, group, (rtol, atol, adds, _) in (fit for fit in fits if fit[0] == longest):
        if group == "exact" or not (rtol or atol):
            return None
        if group == "compared":
            allowed = np.minimum(allowed, (np.add if adds else np.maximum)(atol, rtol * size))
        elif group == "feeding":
            # An input's scale may be far from that of the value computed from it.
            relative = min(max(rtol, atol), _LOOSEST_INPUT)
            allowed = np.minimum(allowed, max(atol, relative * size.max(initial=1)))
    return allowed if fits else None


def allowances(calls: Iterable[Call], gauge: Gauge | None) -> Iterator[list[NDArray[Any] | None]]:
    """For each leaf of each call, what its tolerance allows each element. None if it is exact."""
    for call, tolerances in zip(calls, _tolerances(gauge), strict=False):
        numbers = ((leaf, as_numbers(leaf, data)) for leaf, data in call)
        yield [None if x is None else _allowance(leaf, x, tolerances) for leaf, x in numbers]


def gap(expected: Iterable[Call], actual: Iterable[Call], gauge: Gauge) -> float:
    """The largest share that lies between the sides. Infinite where no tolerance applies."""
    worst = 0.0
    for ours, theirs, tolerances in zip(expected, actual, _tolerances(gauge), strict=False):
        if [leaf for leaf, _ in ours] != [leaf for leaf, _ in theirs]:
            return math.inf
        for (leaf, a), (_, b) in zip(ours, theirs, strict=True):
            if a != b:
                with np.errstate(all="ignore"):
                    worst = max(worst, _gap_in(leaf, a, b, tolerances))
        if worst == math.inf:
            break
    return worst


def _gap_in(leaf: Leaf, a: bytes, b: bytes, tolerances: Sequence[Tolerance]) -> float:
    x, y = as_numbers(leaf, a), as_numbers(leaf, b)
    if x is None or y is None:
        return math.inf
    both_nan = np.isnan(x) & np.isnan(y)
    if both_nan.all():
        return 0.0
    differs = (x != y) & ~both_nan
    allowed, error = _allowance(leaf, x, tolerances), np.abs(x - y)[differs]
    if allowed is None or not np.isfinite(error).all():
        return math.inf
    return float((error / allowed[differs]).max(initial=0))


def judged(
    found: Finding, expected: Iterable[Call], actual: Iterable[Call], check: Check
) -> Finding:
    """The finding of a comparison by bits, with the gap, and `close` if `--margin` covers that."""
    if found.passed or not check.gauge or not isinstance(found.evidence, ArrayDifferences):
        return found
    apart, used, limit = gap(expected, actual, check.gauge), check.gauge.margin, check.margin
    found = replace(found, evidence=replace(found.evidence, gap=apart))
    if apart == math.inf:
        return found
    shares = (
        f"it uses up to {percent(used)} of its tolerance, and the gap is {percent(apart)} of it"
    )
    if limit is not None and max(used, apart) <= limit:
        return replace(found, verdict=Verdict.CLOSE, passed=True, detail=(shares, *found.detail))
    beyond = "" if limit is None else f"; --margin allows {percent(limit)}"
    return replace(found, detail=(shares + beyond, *found.detail))
