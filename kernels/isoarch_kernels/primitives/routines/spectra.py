"""Eigenvalues of symmetric matrices, singular values, and the matrix exponential.

The first two rest on Hestenes' one-sided Jacobi method, which rotates pairs of rows until all are
orthogonal. A round takes disjoint pairs, so it is a few wide kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.primitives import formulas, linalg
from isoarch_kernels.primitives.formulas import squeeze, unsqueeze
from isoarch_kernels.primitives.functions import binade, copysign
from isoarch_kernels.primitives.linalg import identity, is_diagonal, product
from isoarch_kernels.primitives.routines.base import Run, batched, check_square, matrices, row

# Two rows are orthogonal if their cosine is below this.
_COSINE = 2.0**-50
# The matrix is scaled to about 1. A row whose squared length is below this is not rotated.
_NEGLIGIBLE = 2.0**-400
_MOST_SWEEPS = 100
_TAYLOR_TERMS = 18


def _next_pairs(a: Term, b: Term) -> tuple[Term, Term]:
    """As in a round-robin tournament: the first row stays, and the others move round by one."""
    pairs = a.shape[1]
    if pairs == 1:
        return a, b
    top = [a.narrow(1, 0, 1), b.narrow(1, 0, 1), a.narrow(1, 1, pairs - 2)]
    bottom = [b.narrow(1, 1, pairs - 1), a.narrow(1, pairs - 1, 1)]
    return a.builder.cat(top, 1), a.builder.cat(bottom, 1)


def _rotate(*halves: Term) -> tuple[Term, ...]:
    """One round. The first two halves choose the rotations, and each later two follow them."""
    a, b = halves[:2]
    first, second, both = ((x * y).sum(2, True) for x, y in ((a, a), (b, b), (a, b)))
    turns = (abs(both) > (first * second).sqrt() * _COSINE) & (first.minimum(second) > _NEGLIGIBLE)
    cotangent = (second - first) / (both + both)
    tangent = copysign(1 / (abs(cotangent) + (1 + cotangent * cotangent).sqrt()), cotangent)
    secant = (1 + tangent * tangent).sqrt()
    # Rutishauser's form adds a small correction to each row, so that lengths don't drift.
    sine, half = tangent / secant, tangent / (1 + secant)
    results: list[Term] = []
    for x, y in zip(halves[::2], halves[1::2], strict=True):
        turned = (
            turns.where(x - sine * (y + half * x), x),
            turns.where(y + sine * (x - half * y), y),
        )
        results += _next_pairs(*turned)
    return turns, *results


def _orthogonalise(run: Run, *given: Array) -> list[Array]:
    size = given[0].shape[1]
    if size < 2:
        return list(given)
    even = [np.pad(x, [(0, 0), (0, size % 2), (0, 0)]) for x in given]
    halves = [half for x in even for half in np.split(x, 2, 1)]
    for _ in range(_MOST_SWEEPS):
        has_turned = False
        # After these rounds each row has met every other, and is back in its place.
        for _ in range(size + size % 2 - 1):
            turns, *halves = run(_rotate, *halves)
            has_turned = has_turned or turns.any()
        if not has_turned:
            pairs = zip(halves[::2], halves[1::2], strict=True)
            return [np.concatenate(pair, 1)[:, :size] for pair in pairs]
    raise BoundsError("Jacobi's method did not converge")


def _scale(a: Term) -> Term:
    return binade(abs(a).max((1, 2), True))


def _shifted(a: Term) -> Term:
    """Positive definite and well conditioned, so that its orthogonal rows are the eigenvectors."""
    a = a / _scale(a)
    # A greater shift would cost digits. The eighth power's norm bounds the eigenvalues closely.
    power = a
    for _ in range(3):
        power = product(power, power)
    bound = (power * power).sum((1, 2), True).sqrt().sqrt().sqrt().sqrt()
    return is_diagonal(a).where(a + 1.25 * bound.maximum(1), a)


def _eigenpairs(a: Term, rows: Term) -> tuple[Term, Term]:
    vectors = rows / (rows * rows).sum(2, True).sqrt()
    values = (product(vectors, a / _scale(a)) * vectors).sum(2) * squeeze(_scale(a), 2)
    order = formulas.argsort(values, 1)
    return values.apply("gather", order, dim=1), linalg.rows_at(vectors, order).mT


def _eigh(run: Run, a: Array) -> Any:
    if not a.size:
        return np.zeros(a.shape[:2]), a
    return run(_eigenpairs, a, *_orthogonalise(run, run(_shifted, a)))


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


def _triangle(a: Term) -> tuple[Term, ...]:
    scale = _scale(a)
    packed, taus = a.builder.apply("reflectors", a / scale)
    square = linalg.upper(packed.narrow(1, 0, a.shape[2]))
    return scale, packed, taus, square, identity(square)


def _triplets(
    scale: Term, packed: Term, taus: Term, rows: Term, turns: Term, full: bool
) -> tuple[Term, Term, Term]:
    lengths = (rows * rows).sum(2).sqrt()
    order = formulas.argsort(lengths, 1, descending=True)
    # A second QR gives the rows unit length, and finds directions for those that are zero.
    v, r = linalg.householder_qr(linalg.rows_at(rows, order).mT)
    vh = (unsqueeze(linalg.diagonal(r), 2) < 0).where(-v.mT, v.mT)
    count, height, width = packed.shape
    blank = identity(packed.zeros((count, height, height if full else width)))
    after = [0, height - width, blank.shape[2] - width]
    corner = linalg.rows_at(turns, order).mT
    corner = corner.apply("pad", corner.zeros(()), before=[0] * 3, after=after, steps=[1] * 3)
    u = linalg.reflected(packed, taus, (blank.positions(1) < width).where(corner, blank))
    return u, lengths.apply("gather", order, dim=1) * squeeze(scale, 2), vh


def _svd(run: Run, a: Array, full: bool) -> Any:
    """Of a = QR, the rows of R are rotated, since they converge in fewer sweeps than a's would."""
    count, height, width = a.shape
    if height < width:
        v, values, uh = _svd(run, a.swapaxes(1, 2), full)
        return uh.swapaxes(1, 2), values, v.swapaxes(1, 2)
    if not a.size:
        u = np.tile(np.eye(height, height if full else width), (count, 1, 1))
        return u, np.zeros((count, width)), np.zeros((count, width, width))
    *kept, square, turns = run(_triangle, a)
    return run(_triplets, *kept, *_orthogonalise(run, square, turns), full=full)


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


def _halved(a: Term) -> tuple[Term, Term, Term]:
    """With a 1-norm below 1, and how many halvings that took. One that is not finite is NaN."""
    norm = abs(a).sum(1, True).max(2, True)
    unit = binade(norm).maximum(0.5) + (norm - norm)
    halvings = unit.eq(unit).where((unit.apply("bits") >> 52) - 1022, 0)
    return a / unit * 0.5, halvings, identity(a)


def _horner(x: Term, total: Term, n: Term) -> Term:
    return identity(x) + product(x, total) / n.astype(FLOAT64)


def _square(x: Term, halvings: Term, turn: Term) -> Term:
    return (turn < halvings).where(product(x, x), x)


def _matrix_exp(run: Run, a: Array) -> Any:
    if not a.size:
        return a
    x, halvings, total = run(_halved, a)
    for n in range(_TAYLOR_TERMS, 0, -1):
        total = run(_horner, x, total, n)
    for turn in range(halvings.max()):
        total = run(_square, total, halvings, turn)
    return total


def _matrix_exp_vjp(grad: Term, out: Term, a: Term) -> list[Term]:
    """Mathias's: a corner of the exponential of [[aᵀ, grad], [0, aᵀ]]."""
    cat, size = a.builder.cat, a.shape[-1]
    whole = cat([cat([a.mT, grad], -1), cat([a.zeros(), a.mT], -1)], -2).apply("matrix_exp")
    return [whole.narrow(-2, 0, size).narrow(-1, size, size)]


ROUTINES = (
    row("eigh", batched(_eigh), _check_eigh, _eigh_vjp, gives_many=True),
    row("svd", batched(_svd), _check_svd, _svd_vjp, gives_many=True),
    row("matrix_exp", batched(_matrix_exp), check_square, _matrix_exp_vjp),
)
