"""Nine bytes that can bound the gap between a golden's numbers and today's, without the numbers.

One is the golden's margin. Four are a hash of the cells that its numbers fall in, on a grid far
finer than the tolerance: numbers in the same cells are that near. Four are a hash of all but the
`actual` numbers: if nothing else has changed, the gap is at most the sum of the two margins.
"""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isoarch.comparison.values.distance import as_numbers
from isoarch.comparison.values.margins import Call, allowances
from isoarch.record.assertions import END_OF_CALL, OUTLINE, is_desired, line_of
from isoarch.record.tolerances import Gauge, Roles

SAME_CELLS = 1 / 64
"""The most that numbers in two neighbouring cells lie apart, as a share of their tolerance."""
_CELL, _OFFSET = 0.0071, 0.381966
"""Neither is round, so that round numbers and round tolerances lie far from any cell's edge."""
_NEAR_AN_EDGE, _MOST_MOVED, _MOST_HASHED = 1 / 64, 6, 1 << 28
_STEPS = 8
"""A margin is rounded up to one of this many steps between two powers of two."""
_EXACT_AS_DOUBLES = ("bfloat16", "float16", "float32", "float64", "complex64", "complex128")


def sketch(calls: Sequence[Call], gauge: Gauge) -> bytes:
    """Empty if it could never show a difference to be close."""
    if not 0 <= gauge.margin <= 1:
        return b""
    steps = math.floor(-_STEPS * math.log2(gauge.margin)) if gauge.margin else 255
    return bytes([min(steps, 255)]) + b"".join(map(_hash, _parts(calls, gauge)))


def margin_in(stored: bytes) -> float:
    return float(2 ** (-stored[0] / _STEPS))


def bound(stored: bytes, calls: Sequence[Call], gauge: Gauge) -> tuple[float, float]:
    """The most that the gap, and the golden's margin, can be. The gap may be infinite."""
    margin, (cells, rest) = margin_in(stored), _parts(calls, gauge)
    by_cells = SAME_CELLS if stored[1:5] in _hashes_nearby(cells) else math.inf
    return min(by_cells, margin + gauge.margin if _hash(rest) == stored[5:9] else math.inf), margin


class _Cells(NamedTuple):
    """Each cell's width, a power of two, and its index. A NaN or an infinity is kept as it is."""

    width: NDArray[Any]
    number: NDArray[Any]
    inside: NDArray[Any]
    """How far into its cell each number lies, from 0 to 1."""

    def __bytes__(self) -> bytes:
        return np.array([self.width, self.number], "<f8").tobytes()


_Part = bytes | _Cells


def _hash(parts: Iterable[_Part]) -> bytes:
    found = hashlib.sha256()
    for part in parts:
        found.update(bytes(part))
    return found.digest()[:4]


def _hashes_nearby(parts: list[_Part]) -> Iterator[bytes]:
    """Their hash, and then those with the numbers nearest to a cell's edge on its other side.

    Among thousands of numbers whose last bits have changed, one has often crossed an edge.
    """
    yield _hash(parts)
    if not (grids := [part for part in parts if isinstance(part, _Cells)]):
        return
    inside = np.concatenate([grid.inside.ravel() for grid in grids])
    near = np.unique(inside[np.minimum(inside, 1 - inside) < _NEAR_AN_EDGE])
    nearest = near[np.argsort(np.minimum(near, 1 - near))][:_MOST_MOVED]
    stream = np.frombuffer(b"".join(map(bytes, parts)), "u1").copy()
    ends = itertools.accumulate(len(bytes(part)) for part in parts)
    spans = [
        (end - 8 * p.number.size, end)
        for end, p in zip(ends, parts, strict=True)
        if isinstance(p, _Cells)
    ]
    numbers = np.concatenate([grid.number.ravel() for grid in grids])
    starts = np.concatenate([np.arange(start, end, 8) for start, end in spans])
    # A number that was recorded several times moves everywhere at once.
    groups = [np.flatnonzero(inside == each) for each in nearest]
    for choice in range(1, min(1 << len(groups), _MOST_HASHED // len(stream))):
        for bit, at in enumerate(groups):
            step = (choice >> bit & 1) * (1 if nearest[bit] > 0.5 else -1)
            moved = (numbers[at] + step).astype("<f8").view("u1")
            stream[(starts[at, None] + np.arange(8)).ravel()] = moved
        yield _hash([stream.tobytes()])


def _parts(calls: Sequence[Call], gauge: Gauge) -> tuple[list[_Part], list[_Part]]:
    """What each of the two hashes is of."""
    stretches = [(count, [t[:3] for t in each]) for count, each in gauge.stretches]
    cells: list[_Part] = []
    rest: list[_Part] = [repr(stretches).encode()]
    # The margins bound the gap only if they measure each `actual` number against a `desired` one.
    # A table or an object, which has an outline, may hold numbers that its assertion ignores.
    plain = all(t.roles == Roles() for _, each in gauge.stretches for t in each)
    plain &= not any(leaf.path.startswith(OUTLINE) for call in calls for leaf, _ in call)
    with np.errstate(all="ignore"):
        for call, allowed in zip(calls, allowances(calls, gauge), strict=True):
            for (leaf, data), allowance in zip(call, allowed, strict=True):
                in_cells: Sequence[_Part] = [data]
                others = in_cells
                x = as_numbers(leaf, data) if leaf.dtype in _EXACT_AS_DOUBLES else None
                if x is not None and allowance is not None:
                    in_cells = _cells(x, allowance)
                    others = _cells(x, math.inf) if plain and not is_desired(leaf) else others
                cells += [line := line_of(leaf), *in_cells]
                rest += [line, *others]
            cells.append(END_OF_CALL)
            rest.append(END_OF_CALL)
    return cells, rest


def _cells(x: NDArray[Any], allowance: NDArray[Any] | float) -> list[_Cells]:
    if x.dtype.kind == "c":
        return _cells(x.real, allowance) + _cells(x.imag, allowance)
    scaled = allowance * _CELL
    width = np.where((scaled > 0) & (scaled < math.inf), np.ldexp(0.5, np.frexp(scaled)[1]), scaled)
    number = np.floor(place := x / width + _OFFSET)
    fits = np.isfinite(number)
    alone = np.where(np.isnan(x), math.nan, x + 0.0)
    # Where a double has too few bits left to place it within a cell, it is at no edge.
    inside = np.where(abs(place) < 2.0**40, place - number, 0.5)
    return [_Cells(np.where(fits, width, 0.0), np.where(fits, number, alone), inside)]
