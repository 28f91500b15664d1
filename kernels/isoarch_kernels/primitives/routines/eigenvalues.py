"""Eigenvalues of any real matrix, by Francis's QR method with two shifts at once.

The steps take a batch of one matrix, since each matrix has a course of its own.
"""

from __future__ import annotations

import math

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.primitives.functions import binade, copysign
from isoarch_kernels.primitives.routines.base import Run, batched, matrices, row
from isoarch_kernels.primitives.routines.factors import reflector

_MOST_BALANCINGS = 64
# For one eigenvalue. LAPACK too changes its shifts at every tenth.
_MOST_SWEEPS, _PATIENCE = 1000, 10


def _coupled(a: Array) -> Array:
    """Where the rest of its row or column is zero, a diagonal element is an eigenvalue as it is."""
    kept = np.arange(len(a))
    links = (a.view(np.int64) << 1 != 0) & (kept[:, None] != kept)
    while not (stays := links.any(0) & links.any(1)).all():
        kept, links = kept[stays], links[np.ix_(stays, stays)]
    return kept


def _balance(a: Term) -> tuple[Term, Term]:
    """Powers of two bring each row's greatest magnitude nearer to its column's."""
    rows, columns = (abs(a).max(dim, True).apply("bits") >> 52 for dim in (2, 1))
    gap = rows - columns.mT
    shift = (gap < 0).where(-(-gap >> 2), gap >> 2)
    return a * ((shift.mT - shift + 1023) << 52).apply("from_bits"), shift.ne(0)


def _scaled(a: Term) -> tuple[Term, Term]:
    scale = binade(abs(a).max((1, 2), True))
    return a / scale, scale


def _from_left(rows: Term, x: Term) -> tuple[Term, Term, Term, Term]:
    v, tau, own = reflector(x, x.builder.full((), 0, INT64))
    return rows - (rows * v.mT).sum(1, True) * tau * v.mT, v, tau, own


def _from_right(columns: Term, v: Term, tau: Term) -> Term:
    return columns - (columns * v).sum(2, True) * tau * v


def _reflect(run: Run, h: Array, start: int, stop: int, first: Array | None = None) -> None:
    """From both sides. It clears the column before `start`, unless a `first` column is given."""
    span = slice(start, stop)
    x = h[:, None, span, start - 1] if first is None else first
    h[:, span, start:], v, tau, own = run(_from_left, h[:, span, start:], x)
    if first is None:
        h[:, start, start - 1], h[:, start + 1 : stop, start - 1] = own[:, 0, 0], 0
    h[:, : stop + 1, span] = run(_from_right, h[:, : stop + 1, span], v, tau)


def _is_negligible(below: Term, before: Term, after: Term) -> Term:
    return abs(below) <= ((abs(before) + abs(after)) * 2.0**-52).maximum(2.0**-104)


def _first_column(top: Term, end: Term, is_stalled: Term) -> Term:
    """Of (h - s)(h - t), where s and t are the eigenvalues of the last two rows and columns."""
    h, e = (
        [[x.narrow(1, i, 1).narrow(2, j, 1) for j in range(3)] for i in range(3)]
        for x in (top, end)
    )
    size = abs(e[2][1]) + abs(e[1][0])
    p, q = (h[0][0] - is_stalled.where(e[2][2] + 0.75 * size, e[i][i]) for i in (1, 2))
    across = is_stalled.where(-0.4375 * size * size, e[1][2] * e[2][1])
    first, second = (p * q - across) / h[1][0] + h[0][1], (p + q) + (h[1][1] - h[0][0])
    return top.builder.cat([first, second, h[2][1]], 2)


def _split(run: Run, h: Array) -> Array:
    """Sweep until only blocks of one or two rows are left. It gives each row's partner in those."""
    partners, start, stop, sweeps = np.arange(h.shape[1]), 0, h.shape[1], 0
    while stop > 1:
        block = h[0, start:stop, start:stop]
        middle = block.diagonal()
        cuts = np.flatnonzero(run(_is_negligible, block.diagonal(-1), middle[:-1], middle[1:]))
        for cut in cuts + start + 1:
            h[0, cut, cut - 1], start = 0, int(cut)
        size, active = stop - start, h[:, start:stop, start:stop]
        if size <= 2:
            partners[start:stop] = range(stop - 1, start - 1, -1)
            start, stop, sweeps = 0, start, 0
            continue
        sweeps += 1
        if sweeps > _MOST_SWEEPS:
            raise BoundsError("the QR method did not converge")
        corners = active[:, :3, :3], active[:, -3:, -3:]
        _reflect(run, active, 0, 3, run(_first_column, *corners, sweeps % _PATIENCE == 0))
        for k in range(1, size - 1):
            _reflect(run, active, k, min(k + 3, size))
    return partners


def _root(a: Term, b: Term, c: Term, d: Term, side: Term, scale: Term) -> tuple[Term, Term]:
    """The eigenvalue of [[a, b], [c, d]] nearer to a. `side` is 1, then -1, or 0 for a lone row."""
    half, across = (a - d) * 0.5, side.eq(0).where(0, b * c)
    square = half * half + across
    root, sign = abs(square).sqrt(), side.astype(FLOAT64)
    far = half + copysign(root, half.eq(0).where(sign, half))
    real = (square < 0).where((a + d) * 0.5, far.eq(0).where(a, a + across / far))
    return real * scale, (square < 0).where(root * sign * scale, 0)


def _of_coupled(run: Run, h: Array) -> tuple[Array, Array]:
    for _ in range(_MOST_BALANCINGS):
        h, has_changed = run(_balance, h)
        if not has_changed.any():
            break
    h, scale = run(_scaled, h)
    h, size = h.copy(), h.shape[1]
    for k in range(1, size - 1):
        _reflect(run, h, k, size)
    i, j = np.arange(size), _split(run, h)
    corners = h[0, i, i], h[0, i, j], h[0, j, i], h[0, j, j]
    real, imaginary = run(_root, *corners, (j - i).astype(np.int64), scale.reshape(()))
    return real, imaginary


def _eigenvalues(run: Run, a: Array) -> list[Array]:
    real, imaginary = a.diagonal(0, 1, 2).copy(), np.zeros(a.shape[:2])
    for n, matrix in enumerate(a):
        if not np.isfinite(matrix).all():
            real[n] = imaginary[n] = math.nan
        elif len(kept := _coupled(matrix)):
            real[n, kept], imaginary[n, kept] = _of_coupled(run, matrix[np.ix_(kept, kept)][None])
    return [real, imaginary]


def _check(a: Type) -> Checked:
    batch, size, _ = matrices(a, square=True)
    return [Type(FLOAT64, (*batch, size))] * 2, {}


ROUTINES = (row("eigenvalues", batched(_eigenvalues), _check, gives_many=True),)
