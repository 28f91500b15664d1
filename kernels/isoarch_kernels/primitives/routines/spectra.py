"""Eigenvalues of symmetric matrices, singular values, and the exponential."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.core.views import View
from isoarch_kernels.primitives.formulas import unsqueeze
from isoarch_kernels.primitives.linalg import is_diagonal, product
from isoarch_kernels.primitives.routines import factors, reflections, rotations
from isoarch_kernels.primitives.routines.base import check_square, matrices
from isoarch_kernels.primitives.routines.elimination import greatest
from isoarch_kernels.primitives.routines.factors import reflect_rows
from isoarch_kernels.primitives.routines.language import (
    binade,
    each,
    fill,
    procedure,
    set_identity,
    subtract_product,
    times,
)
from isoarch_kernels.primitives.routines.work import Work, compiled_row, cost_of, turned

# Taylor's series of the exponential, which is taken in five groups of four terms.
_TAYLOR = [1 / math.factorial(n) for n in range(20)]


@procedure
def normalise(a: Array) -> Any:
    """Divide by a power of two near the greatest magnitude, and give that, or else NaN."""
    scale = binade(a[0, 0])
    for i in range(len(a)):
        scale = max(scale, binade(a[i, greatest(a[i])]))
    scale = scale + (scale - scale)
    times(a, 1 / scale)
    return scale


@procedure
def _symmetric(
    a: Array,
    d: Array,
    taus: Array,
    z: Array,
    rows: Array,
    turns: Array,
    e: Array,
    p: Array,
    q: Array,
    w: Array,
) -> None:
    scale = normalise(a)
    set_identity(z)
    reflections.tridiagonalise(a, d, e, taus, p, q, w)
    rotations.of_tridiagonal(d, e, z, turns, rows)
    times(d[None], scale)
    if scale != scale:
        fill(z, math.nan)


def _reducing(work: Work, size: int, length: int, sides: int) -> tuple[View, list[Any]]:
    """Room to note rotations, and the spare arrays of a reduction."""
    noted = (1 + lesser(size // 8, rotations.NOTED_SWEEPS)) * size, 2 * sides
    held = 2 * lesser(size, reflections.PANEL)
    return work.empty(*noted, dtype=INT64), [noted, (size,), (held, size), (held, length), (held,)]


def _after_first(x: View, axis: int) -> View:
    return x.narrow(len(x.shape) + axis, 1, x.shape[axis] - 1)


def _eigh(work: Work, a: View, has_vectors: bool = True) -> Any:
    work.batch, size = a.shape[:-2], a.shape[-1]
    values, z = work.empty(size), work.empty(size, size if has_vectors else 0)
    if size:
        packed, taus, (rows, spares) = (
            work.copy(a),
            work.empty(size - 1),
            _reducing(work, size, size, 1),
        )
        work.run(_symmetric, 10 * cost_of(a), [], [packed, values, taus, z, rows], spares)
        if has_vectors:
            reflect_rows(work, _after_first(packed, -1), taus, _after_first(z, -1))
    return [values, turned(z)] if has_vectors else values


def _check_eigh(a: Type) -> Checked:
    batch, size, _ = matrices(a, square=True)
    return [Type(FLOAT64, (*batch, size)), a], {}


def _quotient(x: Term, divisor: Term) -> Term:
    """Where no gradient arrives, it does no harm that two values are equal."""
    return x.eq(0).where(0, x / divisor)


def _across_gaps(x: Term, values: Term) -> Term:
    return _quotient(x - x.mT, unsqueeze(values, -2) - unsqueeze(values, -1))


def _eigh_vjp(grads: Sequence[Term], outs: Sequence[Term], a: Term) -> list[Term]:
    values, vectors = outs
    turning = _across_gaps(product(vectors.mT, grads[1]), values) * 0.5
    middle = is_diagonal(a).where(unsqueeze(grads[0], -1), turning)
    return [product(product(vectors, middle), vectors.mT)]


@procedure
def _singular(
    a: Array,
    columns: Array,
    d: Array,
    taus: Array,
    u: Array,
    v: Array,
    rows: Array,
    turns: Array,
    e: Array,
    p: Array,
    q: Array,
    w: Array,
) -> None:
    scale = normalise(a)
    set_identity(u)
    set_identity(v)
    reflections.bidiagonalise(a, columns, d, e, taus, p, q, w)
    rotations.of_bidiagonal(d, e, u[:, : len(d)], v, turns, rows)
    times(d[None], scale)
    if scale != scale:
        fill(u, math.nan)
        fill(v, math.nan)


def _svd(work: Work, a: View, full: bool = False, has_vectors: bool = True) -> Any:
    work.batch, (height, size) = a.shape[:-2], a.shape[-2:]
    if height < size:
        made = _svd(work, turned(a), full, has_vectors)
        return [turned(made[2]), made[1], turned(made[0])] if has_vectors else made
    values, axis = work.empty(size), len(work.batch)
    u = work.empty(height if full else size, height if has_vectors else 0)
    v = work.empty(size, size if has_vectors else 0)
    if not size:
        work.run(set_identity, height * height, [], [u])
        return [turned(u), values, v] if has_vectors else values
    # The R of a tall matrix's QR has the same values, and is quicker to reduce.
    outer = factors.reflectors(work, a) if height >= 2 * size else None
    packed = factors.triangle(work, outer[0], size) if outer else work.copy(turned(a))
    columns, taus = work.empty(size, size), work.empty(2, size)
    rows, spares = _reducing(work, size, packed.shape[-1], 2)
    work.run(
        _singular, 20 * cost_of(packed), [], [packed, columns, values, taus, u, v, rows], spares
    )
    if not has_vectors:
        return values
    left, right = (taus.narrow(axis, i, 1).reshaped(values.shape) for i in range(2))
    assert left and right
    reflect_rows(
        work, packed, left, u.narrow(axis, 0, size).narrow(axis + 1, 0, size) if outer else u
    )
    if outer:
        reflect_rows(work, turned(outer[0]), outer[1], u)
    right = right.narrow(axis, 0, size - 1)
    reflect_rows(work, _after_first(columns, -1), right, _after_first(v, -1))
    return [turned(u), values, v]


def _check_svd(a: Type, *, full: bool) -> Checked:
    batch, height, width = matrices(a)
    size = lesser(height, width)
    sides = (height, height if full else size), (size,), (width if full else size, width)
    return [Type(FLOAT64, (*batch, *x)) for x in sides], {"full": bool(full)}


def _svd_vjp(grads: Sequence[Term], outs: Sequence[Term], a: Term, full: bool) -> list[Term]:
    assert not full, "only PyTorch asks for the other vectors, and it has its own gradient"
    (u, s, vh), (by_u, by_s, by_vh) = outs, grads
    across, down = unsqueeze(s, -2), unsqueeze(s, -1)
    left, right = product(u.mT, by_u), product(vh, by_vh.mT)
    turning = _across_gaps(left, s * s) * across + down * _across_gaps(right, s * s)
    middle = is_diagonal(turning).where(unsqueeze(by_s, -1), turning)
    result = product(product(u, middle), vh)
    if a.shape[-2] > a.shape[-1]:
        result = result + product(_quotient(by_u - product(u, left), across), vh)
    elif a.shape[-2] < a.shape[-1]:
        result = result + product(u, _quotient(by_vh - product(right.mT, vh), down))
    return [result]


@procedure
def _exponential(a: Array, total: Array, powers: Array, old: Array, sums: Array) -> None:
    """Halved until its 1-norm is below 1. The series is summed by Paterson and Stockmeyer's way."""
    size, unit, halvings = len(a), 0.5, 0
    fill(sums[None], 0.0)
    for k in range(size):
        for j in each(range(size)):
            sums[j] = sums[j] + abs(a[k, j])
    norm = sums[greatest(sums)]
    while norm - norm == 0 and unit + unit <= norm:
        unit, halvings = unit + unit, halvings + 1
    times(a, -0.5 / unit + (norm - norm))
    # a is now -x. These are x², x³ and then -x⁴.
    square, cube, fourth = powers[:size], powers[size : 2 * size], powers[2 * size :]
    fill(powers, 0.0)
    subtract_product(square, a, a)
    times(square, -1.0)
    subtract_product(cube, a, square)
    subtract_product(fourth, square, square)
    fill(total, 0.0)
    _add_group(total, old, a, square, cube, fourth, 4)
    _add_group(total, old, a, square, cube, fourth, 3)
    _add_group(total, old, a, square, cube, fourth, 2)
    _add_group(total, old, a, square, cube, fourth, 1)
    _add_group(total, old, a, square, cube, fourth, 0)
    for _ in range(halvings):
        for i, j in each(range(size), range(size)):
            old[i, j], square[i, j], total[i, j] = total[i, j], -total[i, j], 0.0
        subtract_product(total, square, old)


@procedure
def _add_group(
    total: Array, old: Array, a: Array, square: Array, cube: Array, fourth: Array, n: int
) -> None:
    terms = _TAYLOR[4 * n :]
    for i, j in each(range(len(a)), range(len(a))):
        old[i, j] = total[i, j]
        total[i, j] = cube[i, j] * terms[3] + square[i, j] * terms[2] - a[i, j] * terms[1]
    if n < 4:
        subtract_product(total, fourth, old)
    for i in each(range(len(a))):
        total[i, i] = total[i, i] + terms[0]


def _matrix_exp(work: Work, a: View) -> View:
    work.batch, size = a.shape[:-2], a.shape[-1]
    total, spares = work.empty(size, size), [(3 * size, size), (size, size), (size,)]
    if size:
        work.run(_exponential, 10 * cost_of(a), [], [work.copy(a), total], spares)
    return total


def _matrix_exp_vjp(grad: Term, out: Term, a: Term) -> list[Term]:
    """Mathias's: a corner of the exponential of [[aᵀ, grad], [0, aᵀ]]."""
    cat, size = a.builder.cat, a.shape[-1]
    whole = cat([cat([a.mT, grad], -1), cat([a.zeros(), a.mT], -1)], -2).apply("matrix_exp")
    return [whole.narrow(-2, 0, size).narrow(-1, size, size)]


def _check_eigenvalues(a: Type) -> Checked:
    return _check_eigh(a)[0][:1], {}


def _check_singular_values(a: Type) -> Checked:
    return _check_svd(a, full=False)[0][1:2], {}


ROUTINES = (
    compiled_row("eigh", _eigh, _check_eigh, _eigh_vjp, gives_many=True),
    compiled_row("svd", _svd, _check_svd, _svd_vjp, gives_many=True),
    # The same values alone. PyTorch asks for these only where it needs no gradient.
    compiled_row("eigvalsh", partial(_eigh, has_vectors=False), _check_eigenvalues),
    compiled_row("svdvals", partial(_svd, has_vectors=False), _check_singular_values),
    compiled_row("matrix_exp", _matrix_exp, check_square, _matrix_exp_vjp),
)
