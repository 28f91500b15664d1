"""Eigenvalues of any real matrix, by Francis's QR method with two shifts at once."""

from __future__ import annotations

import math

from isoarch_kernels.core.dtypes import FLOAT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.views import View
from isoarch_kernels.primitives.routines.base import matrices
from isoarch_kernels.primitives.routines.elimination import greatest
from isoarch_kernels.primitives.routines.language import (
    dot,
    each,
    fill,
    procedure,
    sqrt,
    subtract_product,
    swap,
    times,
)
from isoarch_kernels.primitives.routines.reflections import reflector, unpack
from isoarch_kernels.primitives.routines.spectra import normalise
from isoarch_kernels.primitives.routines.work import Work, compiled_row, cost_of

_MOST_BALANCINGS = 64
# For one eigenvalue. LAPACK too changes its shifts at every tenth.
_MOST_SWEEPS, _PATIENCE = 1000, 10


@procedure
def _is_alone(x: Array, k: int) -> bool:
    is_alone = True
    for i in range(len(x)):
        if i != k and x[i] != 0:
            is_alone = False
            break
    return is_alone


@procedure
def _set_aside(a: Array) -> int:
    """Where the rest of its row or column is zero, a diagonal element is an eigenvalue as it is.

    Those are moved to the end, and it gives how many others there are.
    """
    size, k = len(a), len(a) - 1
    while k >= 0:
        if _is_alone(a[k, :size], k) or _is_alone(a[:size, k], k):
            size -= 1
            swap(a[k], a[size])
            swap(a[:, k], a[:, size])
            k = size
        k -= 1
    return size


@procedure
def _balance(a: Array) -> None:
    """Powers of two bring each row's greatest magnitude nearer to its column's."""
    for _ in range(_MOST_BALANCINGS):
        has_changed = False
        for k in range(len(a)):
            row, column, factor = abs(a[k, greatest(a[k])]), abs(a[greatest(a[:, k]), k]), 1.0
            while column > 0 and row > column * 8 and factor < 2.0**500:
                row, column, factor = row * 0.5, column * 2, factor * 2
            while row > 0 and column > row * 8 and factor > 2.0**-500:
                row, column, factor = row * 2, column * 0.5, factor * 0.5
            if factor != 1:
                has_changed, own = True, a[k, k]
                times(a[k : k + 1], 1 / factor)
                times(a[:, k : k + 1], factor)
                a[k, k] = own
        if not has_changed:
            break


@procedure
def _to_hessenberg(h: Array, spare: Array) -> None:
    for k in range(1, len(h) - 1):
        x, v, sums = spare[0, k : len(h)], spare[1, k : len(h)], spare[2:, k : len(h)]
        for i in each(range(len(x))):
            x[i], h[k + i, k - 1], sums[0, i] = h[k + i, k - 1], 0.0, 0.0
        tau = reflector(x)
        h[k, k - 1] = x[0]
        unpack(v, x)
        subtract_product(sums, v[None], h[k:, k:])
        times(sums, -tau)
        subtract_product(h[k:, k:], v[None].T, sums, True)
        for row in range(len(h)):
            weight = dot(h[row, k:], v) * tau
            for j in each(range(len(v))):
                h[row, k + j] = h[row, k + j] - weight * v[j]


@procedure
def _sweep(h: Array, is_stalled: bool) -> None:
    """The shifts are the eigenvalues of the last two rows and columns."""
    last = len(h) - 1
    size = abs(h[last, last - 1]) + abs(h[last - 1, last - 2])
    other = h[last, last] + 0.75 * size
    p, q = h[0, 0] - h[last - 1, last - 1], h[0, 0] - h[last, last]
    across = h[last - 1, last] * h[last, last - 1]
    if is_stalled:
        p, q, across = h[0, 0] - other, h[0, 0] - other, -0.4375 * size * size
    x, y, z = (p * q - across) / h[1, 0] + h[0, 1], (p + q) + (h[1, 1] - h[0, 0]), h[2, 1]
    for k in range(last):
        # The last reflection has two rows, so its third is one of those, with no weight.
        third = min(k + 2, last)
        if k > 0:
            x, y, z = h[k, k - 1], h[k + 1, k - 1], h[third, k - 1] * (k + 1 < last)
        scale = abs(x) + abs(y) + abs(z)
        if scale > 0:
            x, y, z = x / scale, y / scale, z / scale
            root = sqrt(x * x + y * y + z * z)
            length = root if x < 0 else -root
            tau, v, w = (length - x) / length, y / (x - length), z / (x - length)
            if k > 0:
                h[k, k - 1], h[k + 1, k - 1], h[third, k - 1] = length * scale, 0.0, 0.0
            for j in each(range(k, len(h))):
                a, b, c = h[k, j], h[k + 1, j], h[third, j]
                t = (a + v * b + w * c) * tau
                h[third, j], h[k + 1, j], h[k, j] = c - t * w, b - t * v, a - t
            for i in range(min(k + 4, len(h))):
                a, b, c = h[i, k], h[i, k + 1], h[i, third]
                t = (a + v * b + w * c) * tau
                h[i, third], h[i, k + 1], h[i, k] = c - t * w, b - t * v, a - t


@procedure
def _of_two(h: Array, real: Array, imaginary: Array) -> None:
    half, across = (h[0, 0] - h[1, 1]) * 0.5, h[0, 1] * h[1, 0]
    square = half * half + across
    root = sqrt(abs(square))
    if square < 0:
        middle = (h[0, 0] + h[1, 1]) * 0.5
        real[0], real[1], imaginary[0], imaginary[1] = middle, middle, root, -root
    else:
        far = half - root if half < 0 else half + root
        shift = across / far if far != 0 else 0.0
        real[0], real[1] = h[0, 0] + shift, h[1, 1] - shift


@procedure
def _split(h: Array, real: Array, imaginary: Array) -> bool:
    """Sweep until only blocks of one or two rows are left. It gives whether that came about."""
    stop, sweeps = len(h), 0
    while stop > 0 and sweeps < _MOST_SWEEPS:
        start = stop - 1
        while start > 0:
            beside = abs(h[start - 1, start - 1]) + abs(h[start, start])
            if not abs(h[start, start - 1]) > max(beside * 2.0**-52, 2.0**-104):
                h[start, start - 1] = 0.0
                break
            start -= 1
        sweeps += 1
        if stop - start > 2:
            _sweep(h[start:stop, start:stop], sweeps % _PATIENCE == 0)
        else:
            real[start] = h[start, start]
            if stop - start == 2:
                _of_two(h[start:stop, start:stop], real[start:], imaginary[start:])
            stop, sweeps = start, 0
    return stop == 0


@procedure
def _eigenvalues(a: Array, real: Array, imaginary: Array, spare: Array) -> None:
    """All are NaN unless the matrix is finite, and the method converges."""
    is_right = True
    for k in range(len(a)):
        is_right = is_right and abs(a[k, greatest(a[k])]) < math.inf
    size = _set_aside(a)
    for i in each(range(len(a))):
        real[i], imaginary[i] = a[i, i], 0.0
    if is_right and size > 0:
        h = a[:size, :size]
        _balance(h)
        scale = normalise(h)
        _to_hessenberg(h, spare)
        is_right = _split(h, real, imaginary)
        times(real[None, :size], scale)
        times(imaginary[None, :size], scale)
    if not is_right:
        fill(real[None], math.nan)
        fill(imaginary[None], math.nan)


def _arrange(work: Work, a: View) -> list[View]:
    work.batch, size = a.shape[:-2], a.shape[-1]
    parts = [work.empty(size), work.empty(size)]
    work.run(_eigenvalues, 30 * cost_of(a), [], [work.copy(a), *parts], [(3, size)])
    return parts


def _check(a: Type) -> Checked:
    batch, size, _ = matrices(a, square=True)
    return [Type(FLOAT64, (*batch, size))] * 2, {}


ROUTINES = (compiled_row("eigenvalues", _arrange, _check, gives_many=True),)
