"""Short Fourier transforms, by Stockham's form of Cooley and Tukey's method.

Several signals lie side by side, one in each lane. A complex number is two rows of them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.arrays import freeze
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64, Array, DType, named
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.core.views import Buffer, View
from isoarch_kernels.errors import DTypeError, ShapeError
from isoarch_kernels.primitives import fourier
from isoarch_kernels.primitives.checks import natural
from isoarch_kernels.primitives.routines.language import each, fill, procedure, transpose
from isoarch_kernels.primitives.routines.work import Work, compiled_row, pieces

SIGNALS = 8
_Pair = tuple[Any, Any]


def _times(z: _Pair, re: Any, im: Any) -> _Pair:
    return z[0] * re - z[1] * im, z[0] * im + z[1] * re


def _sum_and_difference(a: _Pair, b: _Pair) -> tuple[_Pair, _Pair]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def _eighths(z: _Pair, count: int) -> _Pair:
    """Turned clockwise by up to three eighths of a circle."""
    re, im = (z[1], -z[0]) if count >= 2 else z
    return ((re + im) * math.sqrt(0.5), (im - re) * math.sqrt(0.5)) if count % 2 else (re, im)


def _butterfly(z: Sequence[_Pair]) -> list[_Pair]:
    """The transform of 2, 4, 8 or an odd number of terms."""
    n, half = len(z), len(z) // 2
    if n % 2 == 0:
        odd = [_eighths(x, 8 * k // n) for k, x in enumerate(_butterfly(z[1::2]))]
        pairs = list(map(_sum_and_difference, _butterfly(z[::2]), odd))
        return [pair[side] for side in range(2) for pair in pairs]
    cosines, sines = (x.tolist() for x in fourier.circle(np.arange(n), n))
    pairs = [_sum_and_difference(z[t], z[n - t]) for t in range(1, half + 1)]
    results = list(z)
    for plus, _ in pairs:
        results[0] = _sum_and_difference(results[0], plus)[0]
    for k in range(1, half + 1):
        even, rest = z[0], None
        for t, (plus, minus) in enumerate(pairs, 1):
            c, s = cosines[t * k % n], sines[t * k % n]
            even, term = (
                (even[0] + plus[0] * c, even[1] + plus[1] * c),
                (minus[1] * s, minus[0] * -s),
            )
            rest = _sum_and_difference(rest, term)[0] if rest else term
        assert rest
        results[k], results[n - k] = _sum_and_difference(even, rest)
    return results


@procedure
def _stage(x: Array, y: Array, roots: Array, rest: int, done: int, radix: int, re: int) -> None:
    """`done` is the product of the earlier radices, and `rest` that of the later ones."""
    step = len(roots) // (rest * radix)
    for j, q, b in each(range(rest), range(done), range(SIGNALS)):
        rows = [2 * (q + done * (j + rest * p)) for p in range(radix)]
        for k, z in enumerate(_butterfly([(x[i + re, b], x[i + 1 - re, b]) for i in rows])):
            i = 2 * (q + done * (radix * j + k))
            turn = j * (k * step)
            y[i + re, b], y[i + 1 - re, b] = _times(z, roots[turn, 0], roots[turn, 1]) if k else z


@procedure
def _prime_stage(
    x: Array, y: Array, roots: Array, rest: int, done: int, radix: int, re: int
) -> None:
    """The same for any radix, a term at a time."""
    fill(y, 0.0)
    for p in range(radix):
        for j in range(rest):
            for k in range(radix):
                turn = k * (j + rest * p) % (rest * radix) * (len(roots) // (rest * radix))
                for q, b in each(range(done), range(SIGNALS)):
                    i, o = 2 * (q + done * (j + rest * p)), 2 * (q + done * (radix * j + k))
                    z = _times((x[i + re, b], x[i + 1 - re, b]), roots[turn, 0], roots[turn, 1])
                    y[o + re, b], y[o + 1 - re, b] = y[o + re, b] + z[0], y[o + 1 - re, b] + z[1]


@procedure
def _untangle(x: Array, roots: Array, count: int, inverse: bool) -> None:
    """Between a real signal's transform, and that of its pairs taken as complex numbers."""
    share = 0.5 + 0.5 * inverse
    for b in each(range(SIGNALS)):
        p, q = x[0, b], x[2 * count if inverse else 1, b]
        x[0, b], x[1 if inverse else 2 * count, b] = p + q, p - q
    if not inverse:
        fill(x[1:2], 0.0)
        fill(x[2 * count + 1 : 2 * count + 2], 0.0)
    for k, b in each(range(1, count // 2 + 1), range(SIGNALS)):
        i, j = 2 * k, 2 * (count - k)
        even, odd = _sum_and_difference((x[i, b], x[i + 1, b]), (x[j, b], -x[j + 1, b]))
        odd = _times(odd, roots[k, 1], roots[k, 0] if inverse else -roots[k, 0])
        low, high = _sum_and_difference(even, odd)
        x[j, b], x[j + 1, b] = high[0] * share, high[1] * -share
        x[i, b], x[i + 1, b] = low[0] * share, low[1] * share


@procedure
def _in_lanes(
    roots: Array, radices: Array, divisor: Array, both: Array, made: int, inverse: bool, real: bool
) -> Array:
    """Of the first half of `both`. An inverse exchanges the real and imaginary parts."""
    count, room, re = len(roots) // (1 + real), len(both) // 2, int(inverse)
    if real & inverse:
        _untangle(both, roots, count, True)
    done, at = 1, 0
    for turn in range(len(radices)):
        radix, source, target = radices[turn], both[at : at + room], both[room - at : 2 * room - at]
        rest = count // (done * radix)
        if radix == 8:
            _stage(source, target, roots, rest, done, 8, re)
        elif radix == 4:
            _stage(source, target, roots, rest, done, 4, re)
        elif radix == 2:
            _stage(source, target, roots, rest, done, 2, re)
        elif radix == 3:
            _stage(source, target, roots, rest, done, 3, re)
        elif radix == 5:
            _stage(source, target, roots, rest, done, 5, re)
        elif radix == 7:
            _stage(source, target, roots, rest, done, 7, re)
        else:
            _prime_stage(source, target, roots, rest, done, radix, re)
        done, at = done * radix, room - at
    result = both[at : at + room]
    if real > inverse:
        _untangle(result, roots, count, False)
    if divisor[0] != 1:
        for i, b in each(range(made), range(SIGNALS)):
            result[i, b] = result[i, b] / divisor[0]
    return result


@procedure
def _of_columns(
    x: Array,
    roots: Array,
    radices: Array,
    divisor: Array,
    y: Array,
    both: Array,
    rows: Array,
    inverse: bool,
) -> None:
    """Each column of complex numbers is two of x's."""
    for start in range(0, x.shape[1], 2 * SIGNALS):
        strip = slice(start, start + 2 * SIGNALS)
        parts = rows[: x[:, strip].shape[1]]
        width = len(parts) // 2
        if width < SIGNALS:
            fill(both[: 2 * len(x)], 0.0)
        transpose(parts, x[:, strip])
        transpose(both[: 2 * len(x) : 2, :width], parts[::2])
        transpose(both[1 : 2 * len(x) : 2, :width], parts[1::2])
        result = _in_lanes(roots, radices, divisor, both, 2 * len(x), inverse, False)
        transpose(parts[::2], result[::2, :width])
        transpose(parts[1::2], result[1::2, :width])
        transpose(y[:, strip], parts)


@procedure
def _of_rows(
    x: Array,
    roots: Array,
    radices: Array,
    divisor: Array,
    y: Array,
    both: Array,
    inverse: bool,
    real: bool,
) -> None:
    if len(x) < SIGNALS:
        fill(both[: len(both) // 2], 0.0)
    transpose(both[: x.shape[1], : len(x)], x)
    result = _in_lanes(roots, radices, divisor, both, y.shape[1], inverse, real)
    transpose(y, result[: y.shape[1], : len(y)])


@functools.lru_cache(64)
def _tables(length: int, real: bool, divisor: float) -> list[Array]:
    roots = np.stack(fourier.circle(-np.arange(length, dtype=np.int64), length), 1)
    radices = np.array(fourier.radices(length // (1 + real)), np.int64)
    tables = [roots, radices, np.array([divisor])]
    for table in tables:
        freeze(table)
    return tables


def _widths(length: int, inverse: bool, real: bool) -> tuple[int, int]:
    """Of an operand's row, and of a result's."""
    signal, spectrum = (length, length + 2) if real else (2 * length, 2 * length)
    return (spectrum, signal) if inverse else (signal, spectrum)


def _shared(work: Work, tables: Sequence[Array]) -> list[View]:
    """The same for each item."""
    buffers = (Buffer(named(t.dtype), t.size, t.ravel()) for t in tables)
    return [
        View(buffer, (*work.batch, *t.shape), (0, *row_major(t.shape)))
        for buffer, t in zip(buffers, tables, strict=True)
    ]


def _cut(x: View, axis: int, start: int, count: int, length: int) -> View:
    """The pieces of the last two axes, after an axis that counts them."""
    piece = x.narrow(len(x.shape) + axis, start, length)
    return View(
        x.buffer,
        (count, *piece.shape[-2:]),
        (length * x.strides[axis], *x.strides[-2:]),
        piece.offset,
    )


def _arrange(
    work: Work, x: View, length: int, inverse: bool, real: bool, divisor: float, dtype: DType
) -> View:
    work.batch, tables, widths = (
        x.shape[:-2],
        _tables(length, real, divisor),
        _widths(length, inverse, real),
    )
    x, shape = work.in_place(x), x.shape if work.batch else (x.shape[0], widths[1])
    y = View(work.buffer(dtype, math.prod(shape)), shape, row_major(shape))
    spares = [(2 * max(widths), SIGNALS), (2 * SIGNALS, length)]
    if len(shape) == 2:
        for piece in pieces(shape[0], SIGNALS):
            work.batch = piece[1:2]
            reads, made = [_cut(x, -2, *piece), *_shared(work, tables)], _cut(y, -2, *piece)
            work.run(
                _of_rows, 6 * max(widths), reads, [made], spares[:1], inverse=inverse, real=real
            )
        return y
    # Threads share matrices, or the strips of a lone one.
    strips = (
        [[_cut(v, -1, *piece) for v in (x, y)] for piece in pieces(shape[2], 2 * SIGNALS)]
        if shape[0] == 1
        else [[x, y]]
    )
    for source, target in strips:
        work.batch, cost = source.shape[:1], length * source.shape[2]
        work.run(
            _of_columns, cost, [source, *_shared(work, tables)], [target], spares, inverse=inverse
        )
    return y


def _check(
    x: Type, *, length: int, inverse: bool, real: bool, divisor: float, dtype: Any
) -> Checked:
    """It takes the rows of a matrix, or the complex columns of a batch of matrices."""
    length, dtype = int(natural(length, "a length", 1)), named(dtype)
    given, made = _widths(length, bool(inverse), bool(real))
    if not {x.dtype, dtype} <= {FLOAT32, FLOAT64}:
        raise DTypeError(f"takes and gives float32 or float64, not {x.dtype} and {dtype}")
    are_columns = len(x.shape) == 3 and not real and x.shape[1] == length and x.shape[2] % 2 == 0
    if not (are_columns or x.shape[1:] == (given,)) or not fourier.is_short(length, real):
        raise ShapeError(f"the shape {x.shape} has no short transforms of length {length}")
    attrs = {"length": length, "inverse": bool(inverse), "real": bool(real)}
    shape = x.shape if are_columns else (x.shape[0], made)
    return [Type(dtype, shape)], {**attrs, "divisor": float(divisor), "dtype": dtype}


def _vjp(grad: Term, out: Term, x: Term, inverse: bool, dtype: DType, **attrs: Any) -> list[Term]:
    """The opposite transform. In a real signal's, all terms but the outer two stand for two."""

    def weighted(y: Term, weight: float) -> Term:
        k = y.positions(1) >> 1
        return ((k > 0) & (k < attrs["length"] // 2)).where(y * weight, y) if attrs["real"] else y

    given = grad if inverse else weighted(grad, 0.5)
    made = given.apply("fourier", inverse=not inverse, dtype=x.dtype, **attrs)
    return [weighted(made, 2) if inverse else made]


ROUTINES = (compiled_row("fourier", _arrange, _check, _vjp),)
