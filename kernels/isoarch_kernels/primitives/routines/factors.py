"""Triangular solves, and the Cholesky, LU and QR factorisations, with their gradients."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives import linalg
from isoarch_kernels.primitives.checks import natural
from isoarch_kernels.primitives.linalg import lower, product, solve_triangular, upper
from isoarch_kernels.primitives.routines import elimination, reflections
from isoarch_kernels.primitives.routines.base import check_square, expect, matrices
from isoarch_kernels.primitives.routines.language import procedure, set_identity
from isoarch_kernels.primitives.routines.work import Work, compiled_row, cost_of, turned


def _lower_solve(work: Work, a: View, b: View) -> View:
    work.batch = a.shape[:-2]
    x = work.copy(b)
    work.run(elimination.substitute, cost_of(b), [work.in_place(a)], [x])
    return x


def _check_lower_solve(a: Type, b: Type) -> Checked:
    batch, size, _ = matrices(a, square=True)
    expect(b, (*batch, size, matrices(b)[2]))
    return [b], {}


def _lower_solve_vjp(grad: Term, x: Term, a: Term, b: Term) -> tuple[Term, Term]:
    by_b = solve_triangular(a.mT, grad, is_upper=True)
    return lower(-product(by_b, x.mT)), by_b


def _cholesky(work: Work, a: View) -> View:
    work.batch = a.shape[:-2]
    factor = work.copy(turned(a))
    work.run(elimination.cholesky, cost_of(a), [], [factor])
    return turned(factor)


def _cholesky_vjp(grad: Term, factor: Term, a: Term) -> list[Term]:
    middle = linalg.symmetric(product(factor.mT, lower(grad)))
    half = solve_triangular(factor.mT, middle, is_upper=True)
    whole = solve_triangular(factor.mT, half.mT, is_upper=True)
    # Only the lower triangle was read, so it takes the gradient of both.
    return [linalg.is_diagonal(whole).where(whole * 0.5, lower(whole))]


def _lu(work: Work, a: View) -> list[View]:
    work.batch = a.shape[:-2]
    made = [work.copy(a), work.empty(lesser(*a.shape[-2:]), dtype=INT64)]
    work.run(elimination.lu, cost_of(a), [], made)
    return made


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


def _swapped_order(work: Work, swaps: View, size: int) -> View:
    work.batch = swaps.shape[:-1]
    order = work.empty(size, dtype=INT64)
    work.run(elimination.follow_swaps, 3 * size, [work.in_place(swaps)], [order])
    return order


def _check_swapped_order(swaps: Type, *, size: int) -> Checked:
    expect(swaps, swaps.shape, INT64)
    if not swaps.shape or swaps.shape[-1] > natural(size, "the size"):
        raise ShapeError(f"the shape {swaps.shape} is not that of pivots for {size} rows")
    return [Type(INT64, (*swaps.shape[:-1], size))], {"size": size}


def reflectors(work: Work, a: View) -> list[View]:
    work.batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
    packed, taus = work.copy(turned(a)), work.empty(lesser(rows, columns))
    spares = reflections.panel_spares(taus.shape[-1], rows, columns)
    work.run(reflections.triangularise, cost_of(a), [], [packed, taus], spares)
    return [turned(packed), taus]


def reflect_rows(work: Work, packed: View, taus: View, x: View, is_reversed: bool = True) -> None:
    """In place. The reflections lie as rows too."""
    spares = reflections.panel_spares(taus.shape[-1], x.shape[-1], x.shape[-2])
    reads = [work.in_place(packed), work.in_place(taus)]
    work.run(reflections.reflect, cost_of(x), reads, [x], spares, is_reversed=is_reversed)


def _reflected(work: Work, packed: View, taus: View, x: View, transposed: bool) -> View:
    work.batch = x.shape[:-2]
    rows = work.copy(turned(x))
    reflect_rows(work, turned(packed), taus, rows, not transposed)
    return turned(rows)


def _check_reflected(packed: Type, taus: Type, x: Type, *, transposed: bool) -> Checked:
    _check_orthogonal(packed, taus, columns=0)
    expect(x, (*packed.shape[:-1], matrices(x)[2]))
    return [x], {"transposed": bool(transposed)}


@procedure
def _form(packed: Array, taus: Array, q: Array, v: Array, small: Array, sums: Array) -> None:
    set_identity(q)
    reflections.reflect(packed, taus, q, v, small, sums, True, True)


def _orthogonal(work: Work, packed: View, taus: View, columns: int) -> View:
    """The first columns of the reflections' product."""
    work.batch, rows = packed.shape[:-2], packed.shape[-2]
    q, spares = work.empty(columns, rows), reflections.panel_spares(taus.shape[-1], rows, columns)
    work.run(_form, cost_of(q), [work.in_place(turned(packed)), work.in_place(taus)], [q], spares)
    return turned(q)


def _check_orthogonal(packed: Type, taus: Type, *, columns: int) -> Checked:
    batch, rows, width = matrices(packed)
    expect(taus, (*batch, *taus.shape[-1:]))
    if len(taus.shape) <= len(batch) or taus.shape[-1] > lesser(rows, width):
        raise ShapeError(f"the shape {packed.shape} holds no reflections for {taus.shape}")
    shape = (*batch, rows, natural(columns, "the number of columns"))
    return [Type(packed.dtype, shape)], {"columns": columns}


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


def triangle(work: Work, packed: View, rows: int) -> View:
    """The transpose of R."""
    r = work.copy(turned(packed.narrow(len(work.batch), 0, rows)))
    work.run(elimination.clear_above, r.shape[-2] * rows, [], [r])
    return r


def _qr(work: Work, a: View) -> list[View]:
    packed, taus = reflectors(work, a)
    size = taus.shape[-1]
    return [_orthogonal(work, packed, taus, size), turned(triangle(work, packed, size))]


ROUTINES = (
    compiled_row("lower_solve", _lower_solve, _check_lower_solve, _lower_solve_vjp),
    compiled_row("cholesky", _cholesky, check_square, _cholesky_vjp),
    compiled_row("lu", _lu, _check_lu, _lu_vjp, gives_many=True),
    compiled_row("swapped_order", _swapped_order, _check_swapped_order),
    compiled_row("reflectors", reflectors, _check_reflectors, gives_many=True),
    compiled_row("reflected", _reflected, _check_reflected),
    compiled_row("orthogonal", _orthogonal, _check_orthogonal),
    compiled_row("qr", _qr, _check_qr, _qr_vjp, gives_many=True),
)
