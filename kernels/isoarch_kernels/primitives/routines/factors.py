"""Triangular solves, and the Cholesky, LU and QR factorisations.

Each works through a panel of PANEL columns one at a time, and then updates the rest of the matrix
with one product.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.errors import BoundsError, ShapeError
from isoarch_kernels.primitives import linalg
from isoarch_kernels.primitives.checks import natural
from isoarch_kernels.primitives.formulas import unsqueeze
from isoarch_kernels.primitives.functions import binade, copysign
from isoarch_kernels.primitives.linalg import lower, product, solve_triangular, upper
from isoarch_kernels.primitives.routines.base import (
    Run,
    batched,
    check_square,
    expect,
    matrices,
    pick,
    row,
)

PANEL = 64


def _panels(size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + PANEL, size)) for start in range(0, size, PANEL))


def _less_product(c: Term, a: Term, b: Term) -> Term:
    return c - product(a, b)


def _substitute(x: Term, column: Term, given: Term, pivot: Term, k: Term) -> Term:
    solved, i = given / pivot, x.positions(1)
    return (i > k).where(x - column * solved, i.eq(k).where(solved, x))


def _lower_solve(run: Run, a: Array, b: Array) -> Array:
    for start, stop in _panels(a.shape[1]):
        x, block = b[:, start:stop], a[:, start:stop, start:stop]
        for k in range(stop - start):
            column = block[:, :, k, None]
            x = run(_substitute, x, column, x[:, k, None], column[:, k, None], k)
        b[:, start:stop] = x
        if stop < a.shape[1]:
            b[:, stop:] = run(_less_product, b[:, stop:], a[:, stop:, start:stop], x)
    return b


def _check_lower_solve(a: Type, b: Type) -> Checked:
    batch, size, _ = matrices(a, square=True)
    expect(b, (*batch, size, matrices(b)[2]))
    return [b], {}


def _lower_solve_vjp(grad: Term, x: Term, a: Term, b: Term) -> tuple[Term, Term]:
    by_b = solve_triangular(a.mT, grad, is_upper=True)
    return lower(-product(by_b, x.mT)), by_b


def _cholesky_column(panel: Term, column: Term, pivot: Term, k: Term) -> Term:
    root, j = pivot.sqrt(), panel.positions(2)
    column = column.positions(1).eq(k).where(root, column / root)
    across = column.narrow(1, 0, panel.shape[2]).mT
    return (j > k).where(panel - column * across, j.eq(k).where(column, panel))


def _cholesky(run: Run, a: Array) -> Array:
    for start, stop in _panels(a.shape[1]):
        panel = a[:, start:, start:stop]
        for k in range(stop - start):
            panel = run(
                _cholesky_column, panel, panel[:, :, k, None], panel[:, k, k, None, None], k
            )
        a[:, start:, start:stop] = panel
        if stop < a.shape[1]:
            below = panel[:, stop - start :]
            a[:, stop:, stop:] = run(_less_product, a[:, stop:, stop:], below, below.swapaxes(1, 2))
    return np.tril(a)


def _cholesky_vjp(grad: Term, factor: Term, a: Term) -> list[Term]:
    middle = linalg.symmetric(product(factor.mT, lower(grad)))
    half = solve_triangular(factor.mT, middle, is_upper=True)
    whole = solve_triangular(factor.mT, half.mT, is_upper=True)
    # Only the lower triangle was read, so it takes the gradient of both.
    return [linalg.is_diagonal(whole).where(whole * 0.5, lower(whole))]


def _eliminate(panel: Term, order: Term, column: Term, k: Term) -> tuple[Term, Term, Term]:
    i, j = panel.positions(1), panel.positions(2)
    best = unsqueeze((i >= k).where(abs(column), -1).apply("argmax", dim=1), 1)
    swap = i.eq(k).where(best, i.eq(best).where(k, i))
    panel, order, column = (
        x.apply("gather", swap.expand(x.shape), dim=1) for x in (panel, order, column)
    )
    pivot = pick(column, k, 1)
    factor = pivot.eq(0).where(column, column / pivot)
    below = (j > k).where(panel - factor * pick(panel, k, 1), j.eq(k).where(factor, panel))
    return (i > k).where(below, panel), order, best


def _unit_solve(a: Term, b: Term) -> Term:
    return solve_triangular(a, b, is_unit=True)


def _lu(run: Run, a: Array) -> list[Array]:
    count, rows, columns = a.shape
    swaps = np.zeros((count, min(rows, columns)), np.int64)
    for start, stop in _panels(min(rows, columns)):
        panel = a[:, start:, start:stop]
        order = np.tile(np.arange(rows - start, dtype=np.int64)[:, None], (count, 1, 1))
        for k in range(stop - start):
            panel, order, best = run(_eliminate, panel, order, panel[:, :, k, None], k)
            swaps[:, start + k] = best[:, 0, 0] + start
        a[:, start:] = a[:, start:][np.arange(count)[:, None], order[..., 0]]
        a[:, start:, start:stop] = panel
        if stop < columns:
            top, below = np.split(panel, [stop - start], 1)
            a[:, start:stop, stop:] = beside = run(_unit_solve, top, a[:, start:stop, stop:])
            a[:, stop:, stop:] = run(_less_product, a[:, stop:, stop:], below, beside)
    return [a, swaps]


def _check_lu(a: Type) -> Checked:
    batch, rows, columns = matrices(a)
    return [a, Type(INT64, (*batch, lesser(rows, columns)))], {}


def _lu_vjp(grads: Sequence[Term], outs: Sequence[Term], a: Term) -> list[Term]:
    (packed, swaps), size = outs, lesser(*a.shape[-2:])
    left, right = linalg.lu_triangles(packed)
    (square_l, below), (square_u, beside) = linalg.cut(left, -2, size), linalg.cut(right, -1, size)
    top, by_below = linalg.cut(grads[0], -2, size)
    by_square, by_beside = linalg.cut(top, -1, size)
    by_below = solve_triangular(square_u, by_below.narrow(-1, 0, size).mT, is_upper=True).mT
    by_beside = solve_triangular(square_l.mT, by_beside, is_upper=True)
    by_l = lower(by_square - product(by_beside, beside.mT), -1)
    by_u = upper(by_square - product(below.mT, by_below))
    middle = lower(product(square_l.mT, by_l), -1) + upper(product(by_u, square_u.mT))
    middle = solve_triangular(square_l.mT, middle, is_upper=True)
    square = solve_triangular(square_u, middle.mT, is_upper=True).mT
    is_tall = a.shape[-2] > a.shape[-1]
    whole = a.builder.cat([square, by_below if is_tall else by_beside], -2 if is_tall else -1)
    order = swaps.apply("swapped_order", size=a.shape[-2])
    return [linalg.rows_at(whole, order.apply("argsort", dim=-1))]


def _swapped_order(run: Run, swaps: Array, size: int) -> Array:
    """Where each row comes from, once row k has changed places with row swaps[k] for each k."""
    if ((swaps < 0) | (swaps >= size)).any():
        raise BoundsError(f"a pivot is out of range for a matrix of {size} rows")
    order = np.tile(np.arange(size, dtype=np.int64), (*swaps.shape[:-1], 1))
    for k in range(swaps.shape[-1]):
        other, own = swaps[..., k, None].astype(np.intp), order[..., k, None].copy()
        order[..., k, None] = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, own, -1)
    return order


def _check_swapped_order(swaps: Type, *, size: int) -> Checked:
    expect(swaps, swaps.shape, INT64)
    if not swaps.shape or swaps.shape[-1] > natural(size, "the size"):
        raise ShapeError(f"the shape {swaps.shape} is not that of pivots for {size} rows")
    return [Type(INT64, (*swaps.shape[:-1], size))], {"size": size}


def reflector(x: Term, k: Term) -> tuple[Term, Term, Term]:
    """Householder's v and tau that clear a row after k, with LAPACK's sign; and the row, packed."""
    j = x.positions(2)
    scale = binade((j >= k).where(abs(x), 0).max(2, True))
    head, tail = pick(x, k, 2) / scale, (j > k).where(x / scale, 0)
    rest = (tail * tail).sum(2, True)
    is_done, length = rest.eq(0), -copysign((head * head + rest).sqrt(), head)
    tau = is_done.where(0, (length - head) / length)
    v = j.eq(k).where(1, is_done.where(0, tail / (head - length)))
    return v, tau, (j > k).where(v, (j.eq(k) & ~is_done).where(length * scale, x))


def _reflect(panel: Term, x: Term, k: Term) -> tuple[Term, Term]:
    """The panel's columns lie as rows."""
    i, (v, tau, own) = panel.positions(1), reflector(x, k)
    others = panel - (panel * v).sum(2, True) * tau * v
    return (i > k).where(others, i.eq(k).where(own, panel)), tau


def _reflectors(run: Run, a: Array) -> list[Array]:
    taus = np.zeros((len(a), min(a.shape[1:])))
    for start, stop in _panels(taus.shape[1]):
        panel = a[:, start:, start:stop].swapaxes(1, 2)
        for k in range(stop - start):
            panel, taus[:, start + k, None, None] = run(_reflect, panel, panel[:, k, None], k)
        a[:, start:, start:stop] = panel.swapaxes(1, 2)
        if stop < a.shape[2]:
            given = a[:, start:, start:stop], taus[:, start:stop], a[:, start:, stop:]
            a[:, start:, stop:] = run(linalg.reflected, *given, transposed=True)
    return [a, taus]


def _check_reflectors(a: Type) -> Checked:
    batch, rows, columns = matrices(a)
    return [a, Type(a.dtype, (*batch, lesser(rows, columns)))], {}


def _check_qr(a: Type) -> Checked:
    batch, rows, columns = matrices(a)
    size = lesser(rows, columns)
    return [Type(a.dtype, (*batch, *sides)) for sides in ((rows, size), (size, columns))], {}


def _qr_vjp(grads: Sequence[Term], outs: Sequence[Term], a: Term) -> list[Term]:
    (q, r), size = outs, lesser(*a.shape[-2:])
    square, (by_square, by_rest) = r.narrow(-1, 0, size), linalg.cut(upper(grads[1]), -1, size)
    by_q = grads[0] + product(linalg.cut(a, -1, size)[1], by_rest.mT)
    middle = linalg.symmetric(product(square, by_square.mT) - product(by_q.mT, q))
    first = solve_triangular(square, (by_q + product(q, middle)).mT, is_upper=True).mT
    return [a.builder.cat([first, product(q, by_rest)], -1)]


def _qr(run: Run, a: Array) -> Any:
    return run(linalg.householder_qr, a)


ROUTINES = (
    row("lower_solve", batched(_lower_solve), _check_lower_solve, _lower_solve_vjp),
    row("cholesky", batched(_cholesky), check_square, _cholesky_vjp),
    row("lu", batched(_lu), _check_lu, _lu_vjp, gives_many=True),
    row("swapped_order", _swapped_order, _check_swapped_order),
    row("reflectors", batched(_reflectors), _check_reflectors, gives_many=True),
    row("qr", batched(_qr), _check_qr, _qr_vjp, gives_many=True),
)
