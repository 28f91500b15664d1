"""Nine bytes that can bound the gap between a golden's numbers and today's, without the numbers.

One is the golden's margin. Four are a hash of the cells that its numbers fall in, on a grid far
finer than the tolerance: numbers in the same cells are that near. Four are a hash of all but the
`actual` numbers: if nothing else has changed, the gap is at most the sum of the two margins.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoarch.comparison.values.distance import as_numbers
from isoarch.comparison.values.margins import Call, allowances
from isoarch.record.assertions import END_OF_CALL, is_desired, line_of
from isoarch.record.tolerances import Gauge, Roles

SAME_CELLS = 1 / 64
"""The most that numbers in one cell lie apart, as a share of their tolerance."""
_CELL, _OFFSET = 0.0071, 0.381966
"""Neither is round, so that round numbers and round tolerances lie far from any cell's edge."""
_STEPS = 8
"""A margin is rounded up to one of this many steps between two powers of two."""
_EXACT_AS_DOUBLES = ("bfloat16", "float16", "float32", "float64", "complex64", "complex128")


def sketch(calls: Sequence[Call], gauge: Gauge) -> bytes:
    """Empty if it could never show a difference to be close."""
    if not 0 <= gauge.margin <= 1:
        return b""
    steps = math.floor(-_STEPS * math.log2(gauge.margin)) if gauge.margin else 255
    return bytes([min(steps, 255)]) + b"".join(_hashes(calls, gauge))


def margin_in(stored: bytes) -> float:
    return float(2 ** (-stored[0] / _STEPS))


def bound(stored: bytes, calls: Sequence[Call], gauge: Gauge) -> tuple[float, float]:
    """The most that the gap, and the golden's margin, can be. The gap may be infinite."""
    margin, (cells, rest) = margin_in(stored), _hashes(calls, gauge)
    by_cells = SAME_CELLS if cells == stored[1:5] else math.inf
    return min(by_cells, margin + gauge.margin if rest == stored[5:9] else math.inf), margin


def _hashes(calls: Sequence[Call], gauge: Gauge) -> tuple[bytes, bytes]:
    stretches = [(count, [t[:3] for t in each]) for count, each in gauge.stretches]
    cells, rest = hashlib.sha256(), hashlib.sha256(repr(stretches).encode())
    # Only then is the margin known to be of each `actual` element against its `desired` one.
    plain = all(t.roles == Roles() for _, each in gauge.stretches for t in each)
    with np.errstate(all="ignore"):
        for call, allowed in zip(calls, allowances(calls, gauge), strict=True):
            for (leaf, data), allowance in zip(call, allowed, strict=True):
                in_cells = others = data
                x = as_numbers(leaf, data) if leaf.dtype in _EXACT_AS_DOUBLES else None
                if x is not None and allowance is not None:
                    in_cells = _cells(x, allowance)
                    others = _cells(x, math.inf) if plain and not is_desired(leaf) else data
                cells.update((line := line_of(leaf)) + in_cells)
                rest.update(line + others)
            cells.update(END_OF_CALL)
            rest.update(END_OF_CALL)
    return cells.digest()[:4], rest.digest()[:4]


def _cells(x: NDArray[Any], allowance: NDArray[Any] | float) -> bytes:
    """Each cell's width, a power of two, and its number. What has no cell stands for itself."""
    if x.dtype.kind == "c":
        return _cells(x.real, allowance) + _cells(x.imag, allowance)
    scaled = allowance * _CELL
    width = np.where((scaled > 0) & (scaled < math.inf), np.ldexp(0.5, np.frexp(scaled)[1]), scaled)
    number = np.floor(x / width + _OFFSET)
    fits = np.isfinite(number)
    alone = np.where(np.isnan(x), math.nan, x + 0.0)
    found = np.array([np.where(fits, width, 0.0), np.where(fits, number, alone)], "<f8")
    return found.tobytes()
