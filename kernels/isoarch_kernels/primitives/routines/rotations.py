"""The procedures that make a tridiagonal or a bidiagonal matrix diagonal, by the QR method.

d is the diagonal and e the one beside it, of a matrix that is scaled to about 1. The rotations are
first only noted, so that many can then be applied to a strip of the vectors while it is cached.
"""

from __future__ import annotations

import math

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.primitives.routines.elimination import divide, greatest
from isoarch_kernels.primitives.routines.language import (
    dot,
    each,
    fill,
    procedure,
    sqrt,
    swap,
    times,
)

_ROUNDING, _TINY = 2.0**-53, 2.0**-200
# Columns that are rotated together, and rotations that are applied together where they follow on.
_STRIP, _RUN = 64, 4
# For each value. Two or three are usual.
_MOST_SWEEPS = 64
# There is room to note so many sweeps.
NOTED_SWEEPS = 16


@procedure
def _rotation(f: float, g: float) -> tuple[float, float, float]:
    """The cosine and sine that turn (f, g) to (r, 0), and r."""
    r = sqrt(f * f + g * g)
    c, s = f / r, g / r
    if r < 2.0**-400:
        x, y = f * 2.0**600, g * 2.0**600
        length = sqrt(x * x + y * y)
        c = x / length if length > 0 else 1.0
        s = y / length if length > 0 else 0.0
        r = length * 2.0**-600
    return c, s, r


@procedure
def _note(turns: Array, rows: Array, count: int, c: float, s: float, i: int, j: int) -> int:
    turns[count, 0], turns[count, 1], rows[count, 0], rows[count, 1] = c, s, i, j
    return count + 1


@procedure
def _apply_run(turns: Array, z: Array, length: int) -> None:
    """Each of these rotations is of a row and the next."""
    for i in each(range(z.shape[1])):
        a = z[0, i]
        for n in range(length):
            c, s, b = turns[n, 0], turns[n, 1], z[n + 1, i]
            z[n, i], a = c * a + s * b, c * b - s * a
        z[length, i] = a


@procedure
def _apply(turns: Array, rows: Array, count: int, z: Array) -> None:
    for start in range(0, z.shape[1], _STRIP):
        strip, n = z[:, start : start + _STRIP], 0
        while n < count:
            first, run = rows[n, 0], 0
            for k in range(min(_RUN, count - n)):
                if rows[n + k, 0] == first + k and rows[n + k, 1] == first + k + 1:
                    run += 1
            if run == _RUN:
                _apply_run(turns[n:], strip[first:], _RUN)
                n += _RUN
            else:
                c, s, x, y = turns[n, 0], turns[n, 1], strip[first], strip[rows[n, 1]]
                for i in each(range(len(x))):
                    a, b = x[i], y[i]
                    x[i], y[i] = c * a + s * b, c * b - s * a
                n += 1


@procedure
def _unreduced(d: Array, e: Array, last: int) -> int:
    """Where the block that ends at `last` starts."""
    first = last
    while first > 0:
        if not abs(e[first - 1]) > _TINY + _ROUNDING * (abs(d[first - 1]) + abs(d[first])):
            e[first - 1] = 0.0
            break
        first -= 1
    return first


@procedure
def _shift(before: float, across: float, last: float) -> float:
    """Wilkinson's: the eigenvalue of a symmetric matrix of two rows that is nearer to `last`."""
    half = (before - last) * 0.5
    root = sqrt(half * half + across * across)
    far = half - root if half < 0 else half + root
    return last - across * (across / far) if far != 0 else last


@procedure
def _sort(d: Array, sign: float, u: Array, v: Array) -> None:
    """The vectors get unit length again, and signs that don't depend on the number of sweeps."""
    for k in range(len(d)):
        best = k
        for i in range(k + 1, len(d)):
            best = i if d[i] * sign < d[best] * sign else best
        d[k], d[best] = d[best], d[k]
        swap(u[k], u[best])
        swap(v[k], v[best])
        if u.shape[1] > 0:
            way = -1.0 if u[k, greatest(u[k])] < 0 else 1.0
            divide(u[k], way * sqrt(dot(u[k], u[k])))
            divide(v[k], way * sqrt(dot(v[k], v[k])))


@procedure
def of_tridiagonal(d: Array, e: Array, z: Array, turns: Array, rows: Array) -> None:
    """d becomes the eigenvalues in rising order, and z's rows are turned alike."""
    last, count, left = len(d) - 1, 0, _MOST_SWEEPS * len(d)
    while last > 0 and left > 0:
        first = _unreduced(d, e, last)
        if first == last:
            last -= 1
        else:
            f, g = d[first] - _shift(d[last - 1], e[last - 1], d[last]), e[first]
            top, across = d[first], e[first]
            for k in range(first, last):
                c, s, r = _rotation(f, g)
                count = _note(turns, rows, count, c, s, k, k + 1)
                if k > first:
                    e[k - 1] = r
                t = (d[k + 1] - top) * s + (c + c) * across
                moved = s * t
                d[k], top, f = top + moved, d[k + 1] - moved, c * t - across
                if k + 1 < last:
                    g, across = s * e[k + 1], c * e[k + 1]
            d[last], e[last - 1], left = top, f, left - 1
        if last == 0 or count + len(d) > len(turns):
            _apply(turns, rows, count, z)
            count = 0
    _sort(d, 1.0, z, z[:, :0])
    if last > 0:
        fill(d[None], math.nan)


@procedure
def _chase(
    d: Array, e: Array, at: int, steps: int, way: int, turns: Array, rows: Array, count: int
) -> int:
    """d[at] is zero. Clear what is beside it, by rotations with the `steps` after it, or before."""
    behind = int(way < 0)
    f, noted = e[at - behind], count
    e[at - behind] = 0.0
    for step in range(1, steps + 1):
        k = at + way * step
        c, s, r = _rotation(d[k], f)
        d[k], noted = r, _note(turns, rows, noted, c, s, k, at)
        if step < steps:
            f, e[k - behind] = -s * e[k - behind], c * e[k - behind]
    return noted


@procedure
def of_bidiagonal(d: Array, e: Array, u: Array, v: Array, turns: Array, rows: Array) -> None:
    """Golub and Reinsch's, with e above d. The singular values fall, and their vectors are rows."""
    last, by_u, by_v, left = len(d) - 1, 0, 0, _MOST_SWEEPS * len(d)
    u_turns, u_rows, v_turns, v_rows = turns[:, :2], rows[:, :2], turns[:, 2:], rows[:, 2:]
    while last > 0 and left > 0:
        first, zero = _unreduced(d, e, last), -1
        for k in range(first, last + 1):
            beside = abs(e[max(k - 1, first)]) + abs(e[min(k, last - 1)])
            zero = k if abs(d[k]) <= _TINY + _ROUNDING * 0.5 * beside else zero
        if first == last:
            last -= 1
        elif zero == last:
            d[zero], by_v = 0.0, _chase(d, e, last, last - first, -1, v_turns, v_rows, by_v)
        elif zero >= 0:
            d[zero], by_u = 0.0, _chase(d, e, zero, last - zero, 1, u_turns, u_rows, by_u)
        else:
            p, q, above = d[last - 1], e[last - 1], e[max(last - 2, 0)] * (last - 1 > first)
            shift = _shift(p * p + above * above, p * q, d[last] * d[last] + q * q)
            top, across = d[first], e[first]
            f, g = top * top - shift, top * across
            for k in range(first, last):
                c, s, r = _rotation(f, g)
                by_v = _note(v_turns, v_rows, by_v, c, s, k, k + 1)
                if k > first:
                    e[k - 1] = r
                f, across = c * top + s * across, c * across - s * top
                g, top = s * d[k + 1], c * d[k + 1]
                c, s, r = _rotation(f, g)
                by_u = _note(u_turns, u_rows, by_u, c, s, k, k + 1)
                d[k], f, top = r, c * across + s * top, c * top - s * across
                if k + 1 < last:
                    g, across = s * e[k + 1], c * e[k + 1]
            d[last], e[last - 1], left = top, f, left - 1
        if last == 0 or max(by_u, by_v) + len(d) > len(turns):
            _apply(u_turns, u_rows, by_u, u)
            _apply(v_turns, v_rows, by_v, v)
            by_u, by_v = 0, 0
    for k in range(len(d)):
        if d[k] < 0:
            times(v[k : k + 1], -1.0)
        d[k] = abs(d[k])
    _sort(d, -1.0, u, v)
    if last > 0:
        fill(d[None], math.nan)
