"""Linear algebra for both front ends, on float64 matrices in the last two axes.

The loops are in routines/. What is built here from them takes its gradient from theirs.
"""

from __future__ import annotations

from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, DType
from isoarch_kernels.core.shapes import broadcast
from isoarch_kernels.core.sizes import greater, lesser
from isoarch_kernels.primitives.formulas import like, squeeze, unsqueeze


def product(a: Term, b: Term) -> Term:
    return a.apply("blocked_matmul", b)


def cut(x: Term, dim: int, size: int) -> tuple[Term, Term]:
    return x.narrow(dim, 0, size), x.narrow(dim, size, x.shape[dim] - size)


def lower(x: Term, offset: int = 0) -> Term:
    return (x.positions(-1) - x.positions(-2) <= offset).where(x, x.zeros(()))


def upper(x: Term, offset: int = 0) -> Term:
    return (x.positions(-1) - x.positions(-2) >= offset).where(x, x.zeros(()))


def is_diagonal(x: Term) -> Term:
    return x.positions(-2).eq(x.positions(-1))


def identity(x: Term) -> Term:
    """Of x's shape."""
    return is_diagonal(x).astype(x.dtype).expand(x.shape)


def symmetric(x: Term) -> Term:
    """From its lower triangle."""
    return (x.positions(-2) >= x.positions(-1)).where(x, x.mT)


def diagonal(x: Term) -> Term:
    *batch, rows, columns = x.shape
    flat = x.reshape((*batch, rows * columns))
    return flat.apply("slice", dim=-1, start=0, length=lesser(rows, columns), step=columns + 1)


def rows_at(x: Term, order: Term) -> Term:
    x, index = in_one_batch(x, unsqueeze(order, -1))
    return x.apply("gather", index.expand((*index.shape[:-1], x.shape[-1])), dim=-2)


def in_one_batch(a: Term, b: Term) -> tuple[Term, Term]:
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    return a.expand((*batch, *a.shape[-2:])), b.expand((*batch, *b.shape[-2:]))


def solve_triangular(a: Term, b: Term, is_upper: bool = False, is_unit: bool = False) -> Term:
    """The other triangle is not read, and with `is_unit` nor is the diagonal."""
    a, b = in_one_batch(is_diagonal(a).where(1, a) if is_unit else a, b)
    if is_upper and b.size:
        return a.flip(-1).flip(-2).apply("lower_solve", b.flip(-2)).flip(-2)
    return a.apply("lower_solve", b)


def cholesky_solve(factor: Term, b: Term) -> Term:
    return solve_triangular(factor.mT, solve_triangular(factor, b), is_upper=True)


def first_failure(fails: Term) -> Term:
    """LAPACK's `info`: the first position along the last axis, counted from 1, or else 0."""
    before = fails.apply("cumsum", dim=-1).eq(0).sum(-1)
    return (before < fails.shape[-1]).where(before + 1, 0)


def lu_triangles(packed: Term) -> tuple[Term, Term]:
    size = lesser(*packed.shape[-2:])
    return _unit_lower(packed, size), upper(packed.narrow(-2, 0, size))


def _unit_lower(packed: Term, columns: int) -> Term:
    left = packed.narrow(-1, 0, columns)
    return is_diagonal(left).where(1, lower(left))


def permutation(swaps: Term, size: int) -> Term:
    """The P of a = P L U."""
    order = swaps.apply("swapped_order", size=size)
    return unsqueeze(order, -2).eq(unsqueeze(swaps.builder.arange(size), 1)).astype(FLOAT64)


def lu_solve(packed: Term, swaps: Term, b: Term, transposed: bool = False) -> Term:
    order = swaps.apply("swapped_order", size=packed.shape[-1])
    if transposed:
        x = solve_triangular(packed.mT, solve_triangular(packed.mT, b), True, True)
        return rows_at(x, order.apply("argsort", dim=-1))
    x = solve_triangular(packed, rows_at(b, order), is_unit=True)
    return solve_triangular(packed, x, is_upper=True)


def _sign(is_negative: Term) -> Term:
    return (1 - 2 * (is_negative.sum(-1) & 1)).astype(FLOAT64)


def determinant(packed: Term, swaps: Term) -> Term:
    pivots = diagonal(packed)
    sign = unsqueeze(_sign(swaps.ne(swaps.positions(-1))), -1)
    running = packed.builder.cat([sign, pivots], -1).apply("cumprod", dim=-1)
    return squeeze(running.narrow(-1, pivots.shape[-1], 1), -1)


def log_determinant(packed: Term, swaps: Term) -> tuple[Term, Term]:
    """The sign, and the logarithm of the magnitude."""
    pivots = diagonal(packed)
    sign = _sign(swaps.ne(swaps.positions(-1)) ^ (pivots < 0))
    is_signless = (~(abs(pivots) > 0)).sum(-1) > 0
    return is_signless.where(0, sign), abs(pivots).log().sum(-1)


def reflected(packed: Term, taus: Term, x: Term, transposed: bool = False) -> Term:
    """Q x, where Q is a product of Householder's reflections."""
    return packed.apply("reflected", taus, x, transposed=transposed)


def householder_qr(a: Term, full: bool = False) -> tuple[Term, Term]:
    packed, taus = a.builder.apply("reflectors", a)
    size = a.shape[-2] if full else taus.shape[-1]
    return packed.apply("orthogonal", taus, columns=size), upper(packed.narrow(-2, 0, size))


def usual_tolerance(a: Term, dtype: DType) -> Term:
    """The share of the greatest singular value that rounding to the dtype could account for."""
    return like(a, greater(*a.shape[-2:])) * (2.0**-52 if dtype is FLOAT64 else 2.0**-23)


def pseudo_inverse(u: Term, s: Term, vh: Term, rtol: Any, atol: Any = 0) -> Term:
    """Of u diag(s) vh. The tolerances broadcast with s."""
    greatest = abs(s).max(-1, True) if s.size else s
    is_dropped = abs(s) <= (greatest * rtol).maximum(atol)
    inverse = is_dropped.where(0, 1 / is_dropped.where(1, s))
    return product(vh.mT * unsqueeze(inverse, -2), u.mT)
