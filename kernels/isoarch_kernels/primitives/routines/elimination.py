"""The procedures of triangular solves, Cholesky and LU.

Each is the recursion that halves its matrix, written as a loop: once `done` rows are finished, the
last `done & -done` of them update as many after them, by one product.
"""

from __future__ import annotations

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.primitives.routines.language import (
    each,
    procedure,
    sqrt,
    subtract_product,
    swap,
)

# A product of so few terms takes them in turn. So two equal rows give a pivot of exactly zero.
FEW_TERMS = 32


@procedure
def divide(x: Array, divisor: float) -> None:
    for i in each(range(len(x))):
        x[i] = x[i] / divisor


@procedure
def substitute(a: Array, b: Array, is_unit: bool = False) -> None:
    """b becomes the solution, by a's lower triangle."""
    for done in range(1, len(a) + 1):
        if not is_unit:
            divide(b[done - 1], a[done - 1, done - 1])
        size = done & -done
        last, following = slice(done - size, done), slice(done, done + size)
        subtract_product(b[following], a[following, last], b[last], size <= FEW_TERMS)


@procedure
def cholesky(u: Array) -> None:
    """Of an upper triangle."""
    for k in range(len(u)):
        done, root = k + 1, sqrt(u[k, k])
        divide(u[k, done:], root)
        u[k, k] = root
        for j in each(range(k)):
            u[k, j] = 0.0
        size = done & -done
        last = u[done - size : done, done:]
        subtract_product(u[done : done + size, done:], last[:, :size].T, last, size <= FEW_TERMS)


@procedure
def clear_above(a: Array) -> None:
    for k in range(len(a)):
        for j in each(range(k + 1, a.shape[1])):
            a[k, j] = 0.0


@procedure
def greatest(x: Array) -> int:
    """The first position of the greatest magnitude, or of a NaN."""
    best, top = 0, -1.0
    for i in range(len(x)):
        if not abs(x[i]) <= top:
            best, top = i, abs(x[i])
            if top != top:
                break
    return best


@procedure
def lu(a: Array, swaps: Array) -> None:
    """Toledo's (1997), with partial pivoting."""
    count = len(swaps)
    for k in range(count):
        done = k + 1
        best = k + greatest(a[k:, k])
        swaps[k] = best
        if best != k:
            swap(a[k], a[best])
        if a[k, k] != 0:
            divide(a[done:, k], a[k, k])
        # After the last pivot, all the rows update the columns that a wide matrix has left.
        size = done & -done if done < count else count
        stop = min(done + size, count) if done < count else a.shape[1]
        last = slice(done - size, done)
        beside = a[last, done:stop]
        substitute(a[last, last], beside, True)
        subtract_product(a[done:, done:stop], a[done:, last], beside, size <= FEW_TERMS)


@procedure
def follow_swaps(swaps: Array, order: Array) -> None:
    """Where each row comes from, once row k has changed places with row swaps[k] for each k."""
    for i in range(len(order)):
        order[i] = i
    for k in range(len(swaps)):
        other = min(max(swaps[k], 0), len(order) - 1)
        order[k], order[other] = order[other], order[k]
