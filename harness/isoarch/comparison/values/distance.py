"""How far apart two arrays of one dtype and shape are. It works in pieces, to bound its memory."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoarch.comparison.values.elements import spelling
from isoarch.comparison.values.floats import (
    FORMATS,
    LONG_FORMATS,
    FloatFormat,
    long_value,
    real_type,
    steps_from_zero,
)
from isoarch.record.assertions import DIGEST
from isoarch.record.values import Check, Leaf

PIECE = 1 << 17
MAP_SIDE = 64
_FAR = 2**64 - 1
_LARGEST = Fraction(sys.float_info.max)


@dataclass
class ArrayDifference:
    leaf: Leaf
    differing: int = 0
    beyond: int = 0
    """How many of them the tolerance does not cover."""
    first: int = -1
    """The flat index of the first element beyond the tolerance, or else of the first to differ."""
    first_pair: tuple[str, str] = ("", "")
    not_finite: int = 0
    worst_ulp: int = 0
    worst_error: float = 0.0
    scale: float = 0.0
    """The largest finite magnitude that was expected."""
    histogram: list[int] = field(default_factory=lambda: [0] * 65)
    """Entry k counts the finite differences of at least 2^(k-1) and under 2^k ULP."""
    cells: dict[tuple[int, int], int] = field(default_factory=dict)
    """Differences in each cell of `grid`, with the last axis across and all the others down."""
    errors: dict[tuple[int, int], float] = field(default_factory=dict)
    """The largest error in each of those cells, for floats."""

    @property
    def grid(self) -> tuple[int, int]:
        columns = self.leaf.shape[-1] if self.leaf.shape else 1
        return min(self.leaf.count // columns, MAP_SIDE), min(columns, MAP_SIDE)

    @property
    def epsilons(self) -> float:
        """The largest error against the scale. ULP alone misleads near zero."""
        if not (self.worst_error and self.scale):
            return math.inf
        form = (FORMATS | LONG_FORMATS)[real_type(self.leaf.dtype)]
        return self.worst_error / self.scale * 2.0**form.fraction_bits

    def extent(self) -> str:
        if self.leaf.dtype == DIGEST:
            return f"{self.leaf.path} differs, by its digest"
        if not self.leaf.shape:
            return f"{self.leaf.path or 'the value'} differs"
        where = f" in {self.leaf.path}" if self.leaf.path else ""
        return f"{self.differing:,} of {self.leaf.count:,} elements differ{where}"

    def lines(self) -> list[str]:
        if self.leaf.dtype == DIGEST:
            return [self.extent()]
        lines = [self.extent() + (f", by at most {self.worst_ulp:,} ULP" if self.worst_ulp else "")]
        if 0 < self.beyond < self.differing:
            lines.append(f"{self.beyond:,} beyond the tolerance")
        if self.not_finite:
            lines.append(
                f"{self.not_finite:,} with a NaN or an infinity, which no tolerance covers"
            )
        if self.worst_error:
            lines.append(f"largest error {self.worst_error:.3g}{self._against_scale()}")
        index = ", ".join(str(i) for i in np.unravel_index(self.first, self.leaf.shape))
        expected, found = self.first_pair
        where = f"first at [{index}]: " if index else ""
        return [*lines, f"{where}expected {expected}, found {found}"]

    def _against_scale(self) -> str:
        if not self.scale:
            return ""
        return f": {self.epsilons:.3g} epsilon of the largest element, {self.scale:.3g}"


@dataclass(frozen=True)
class _Gaps:
    """The numbers of one piece that differ. A complex element is two numbers."""

    where: NDArray[Any]
    finite: NDArray[Any] | None = None
    ulp: NDArray[Any] | None = None
    error: NDArray[Any] | None = None
    size: NDArray[Any] | None = None
    """The magnitudes that were expected."""


def measure(leaf: Leaf, a: memoryview, b: memoryview, check: Check) -> ArrayDifference | None:
    """None when they are the same."""
    if not leaf.size:
        return None
    found = ArrayDifference(leaf)
    real = real_type(leaf.dtype)
    parts = 1 if real == leaf.dtype else 2
    width = leaf.itemsize // parts
    form = FORMATS.get(real) if width <= 8 and not width & (width - 1) else None
    for start, x, y in _pieces(leaf, a, b):
        with np.errstate(all="ignore"):
            if form:
                gaps = _float_gaps(form, x.view(f"<u{width}"), y.view(f"<u{width}"), check, found)
            elif real in LONG_FORMATS:
                gaps = _long_gaps(real, x.reshape(-1, width), y.reshape(-1, width), check)
            else:
                gaps = _Gaps(np.flatnonzero((x != y).reshape(-1, width).any(axis=1)))
        if check.rtol and parts == 2 and (whole := as_numbers(leaf, x.tobytes())) is not None:
            # Each half of a complex number is measured against the whole.
            gaps = replace(gaps, size=np.nan_to_num(abs(whole), posinf=0)[gaps.where // 2])
        if gaps.where.size:
            _tally(found, start + gaps.where // parts, gaps, check)
    if not found.differing:
        return None
    at = slice(found.first * leaf.itemsize, (found.first + 1) * leaf.itemsize)
    show = spelling(leaf.dtype, leaf.itemsize).show
    found.first_pair = (show(bytes(a[at]))[:80], show(bytes(b[at]))[:80])
    return found


def _pieces(leaf: Leaf, a: memoryview, b: memoryview) -> Iterator[tuple[int, Any, Any]]:
    for start in range(0, leaf.count, PIECE):
        piece = slice(start * leaf.itemsize, (start + PIECE) * leaf.itemsize)
        yield start, np.frombuffer(a[piece], np.uint8), np.frombuffer(b[piece], np.uint8)


@functools.cache
def _table(form: FloatFormat) -> NDArray[Any]:
    return np.array([float(form.value(bits)) for bits in range(2 * form.sign)])


def _values(form: FloatFormat, bits: NDArray[Any]) -> NDArray[Any]:
    if bits.itemsize >= 4 or form == FORMATS["float16"]:
        return bits.view(f"<f{bits.itemsize}").astype(np.float64)
    return _table(form).take(bits, mode="wrap")


def as_numbers(leaf: Leaf, data: bytes) -> NDArray[Any] | None:
    """Its elements, flat, in double precision or the host's long double. None unless floats."""
    real = real_type(leaf.dtype)
    width = leaf.itemsize // (1 if real == leaf.dtype else 2)
    with np.errstate(all="ignore"):
        if real in FORMATS and width in (1, 2, 4, 8):
            found = _values(FORMATS[real], np.frombuffer(data, f"<u{width}"))
        elif real in LONG_FORMATS:
            exact = (long_value(real, data[at : at + width]) for at in range(0, len(data), width))
            found = np.array(list(map(_long, exact)), np.longdouble)
        else:
            return None
    return found if real == leaf.dtype else found.view(np.result_type(found, 1j))


def _long(value: Fraction | float) -> Any:
    if not isinstance(value, Fraction) or abs(value) > _LARGEST:
        return value if isinstance(value, float) else math.inf
    return np.longdouble(float(value)) + float(value - Fraction(float(value)))


def _float_gaps(
    form: FloatFormat, a: NDArray[Any], b: NDArray[Any], check: Check, found: ArrayDifference
) -> _Gaps:
    x, y = _values(form, a), _values(form, b)
    found.scale = max(found.scale, float(np.abs(x[np.isfinite(x)]).max(initial=0)))
    differs = a != b
    if not check.nan_bits:
        differs &= ~(np.isnan(x) & np.isnan(y))
    where = np.flatnonzero(differs)
    a, b, x, y = a[where].astype(np.uint64), b[where].astype(np.uint64), x[where], y[where]
    sign, mask = np.uint64(form.sign), np.uint64(form.sign - 1)
    low, high = np.minimum(a & mask, b & mask), np.maximum(a & mask, b & mask)
    ulp = np.where((a ^ b) & sign, high + low, high - low)
    # The two zeros are no distance apart, but only a tolerance may call them the same.
    finite = np.isfinite(x) & np.isfinite(y)
    return _Gaps(where, finite, np.maximum(ulp, np.uint64(1)), abs(x - y), abs(x))


def _long_gaps(dtype: str, a: NDArray[Any], b: NDArray[Any], check: Check) -> _Gaps:
    form, rows = LONG_FORMATS[dtype], []
    for index in np.flatnonzero((a != b).any(axis=1)):
        x, y = long_value(dtype, a[index].tobytes()), long_value(dtype, b[index].tobytes())
        if all(isinstance(value, Fraction) or math.isfinite(value) for value in (x, y)):
            ulp = abs(steps_from_zero(form, x) - steps_from_zero(form, y))
            error, size = abs(Fraction(x) - Fraction(y)), abs(Fraction(x))
            rows.append(
                (
                    index,
                    True,
                    min(max(ulp, 1), _FAR),
                    float(min(error, _LARGEST)),
                    float(min(size, _LARGEST)),
                )
            )
        elif check.nan_bits or x == x or y == y:
            rows.append((index, False, _FAR, math.inf, 0.0))
    kinds = (np.int64, np.bool_, np.uint64, np.float64, np.float64)
    return _Gaps(*(np.array([row[i] for row in rows], kind) for i, kind in enumerate(kinds)))


def _tally(found: ArrayDifference, elements: NDArray[Any], gaps: _Gaps, check: Check) -> None:
    beyond = elements
    if gaps.finite is not None and gaps.ulp is not None and gaps.error is not None:
        covered = gaps.ulp <= np.uint64(min(max(check.ulp, 0), _FAR - 1))
        if gaps.size is not None and (check.atol > 0 or check.rtol > 0):
            with np.errstate(all="ignore"):
                covered |= gaps.error <= check.atol + check.rtol * gaps.size
        beyond = elements[~(covered & gaps.finite)]
        found.not_finite += _distinct(elements[~gaps.finite]).size
        ulp = gaps.ulp[gaps.finite]
        found.worst_ulp = max(found.worst_ulp, int(ulp.max(initial=0)))
        found.worst_error = max(found.worst_error, float(gaps.error[gaps.finite].max(initial=0)))
        for k, count in enumerate(np.bincount(np.minimum(np.frexp(ulp.astype(float))[1], 64))):
            found.histogram[k] += int(count)
        _map_errors(found, elements[gaps.finite], gaps.error[gaps.finite])
    elements, beyond = _distinct(elements), _distinct(beyond)
    if beyond.size and not found.beyond:
        found.first = int(beyond[0])
    elif found.first < 0:
        found.first = int(elements[0])
    found.differing += elements.size
    found.beyond += beyond.size
    _map(found, elements)


def _distinct(ascending: NDArray[Any]) -> NDArray[Any]:
    kept: NDArray[Any] = ascending[np.diff(ascending, prepend=-1) > 0]
    return kept


def _cells(found: ArrayDifference, elements: NDArray[Any]) -> NDArray[Any]:
    columns = found.leaf.shape[-1] if found.leaf.shape else 1
    (height, width), rows = found.grid, found.leaf.count // columns
    row, column = np.divmod(elements, columns)
    cells: NDArray[Any] = row * height // rows * width + column * width // columns
    return cells


def _map(found: ArrayDifference, elements: NDArray[Any]) -> None:
    counts = np.bincount(_cells(found, elements))
    for index in np.flatnonzero(counts).tolist():
        cell = divmod(index, found.grid[1])
        found.cells[cell] = found.cells.get(cell, 0) + int(counts[index])


def _map_errors(found: ArrayDifference, elements: NDArray[Any], errors: NDArray[Any]) -> None:
    largest = np.zeros(math.prod(found.grid))
    np.maximum.at(largest, _cells(found, elements), errors.astype(float))
    for index in np.flatnonzero(largest).tolist():
        cell = divmod(index, found.grid[1])
        found.errors[cell] = max(found.errors.get(cell, 0), float(largest[index]))
