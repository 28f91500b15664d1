"""Ways to convert, to index and to sort that both front ends build from the primitives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT64, DType
from isoarch_kernels.core.shapes import Shape, broadcast, resized
from isoarch_kernels.core.sizes import greater
from isoarch_kernels.errors import DTypeError

# What an index and an update cost in `add_at`, where widening an element costs 1.
_SORTING, _MOVING = 128, 4


def cast(x: Term, dtype: DType) -> Term:
    return x if x.dtype is dtype else x.astype(dtype)


def like(x: Term, value: Any) -> Term:
    """A number, as a term of x's dtype."""
    return cast(value, x.dtype) if isinstance(value, Term) else x.builder.full((), value, x.dtype)


def widened(x: Term) -> Term:
    return cast(x, x.dtype.compute) if x.dtype.is_float else x


def flipped(x: Term) -> Term:
    """In the opposite order."""
    return -x if x.dtype.is_float else ~x


def unsqueeze(x: Term, dim: int) -> Term:
    dim %= x.ndim + 1
    return x.reshape((*x.shape[:dim], 1, *x.shape[dim:]))


def squeeze(x: Term, dim: int) -> Term:
    dim %= x.ndim
    return x.reshape((*x.shape[:dim], *x.shape[dim + 1 :]))


def flat(x: Term) -> Term:
    return x.reshape((x.size,))


def together(*terms: Term) -> list[Term]:
    """Broadcast to one shape."""
    shape = broadcast(*(x.shape for x in terms))
    return [x.expand(shape) for x in terms]


def require(x: Term, is_wrong: Term, problem: str) -> Term:
    """x, but running it is an error if anything is wrong."""
    count = is_wrong.astype(INT64).sum()
    zero = count.apply("check_index", size=1, negative=False, problem=problem)
    return zero.eq(0).where(x, x.zeros(()))


def checked(index: Term, size: int, negative: bool = True) -> Term:
    """int64 positions from 0. Running it is an error if one is out of range."""
    if not index.dtype.is_integer:
        raise DTypeError(f"an index must be of integers, not {index.dtype}")
    return index.astype(INT64).apply("check_index", size=size, negative=negative)


def sliced(start: int | None, stop: int | None, step: int, size: int) -> tuple[int, int]:
    """The start and the length that a Python slice selects."""
    if start is None and stop is None and step == 1:
        return 0, size
    least, most = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: int | None, default: int) -> int:
        if given is None:
            return default
        given = given + size if given < 0 else given
        return least if given < least else most if given > most else given

    if step > 0:
        first = bound(start, least)
        return first, greater((bound(stop, most) - first + (step - 1)) // step, 0)
    first = bound(start, most)
    return first, greater((first - bound(stop, least) - (step + 1)) // -step, 0)


def take(x: Term, places: Term, dim: int) -> Term:
    """The slices at these checked places. The index's axes stand in for axis `dim`."""
    shape = resized(x.shape, dim, places.size)
    index = places.reshape(resized((1,) * x.ndim, dim, places.size)).expand(shape)
    result = x.apply("gather", index, dim=dim)
    return result.reshape((*x.shape[:dim], *places.shape, *x.shape[dim + 1 :]))


class Selection:
    """numpy's indexing by arrays on some axes, whose indices broadcast against each other."""

    def __init__(
        self, shape: Shape, indices: Mapping[int, Term], negative: bool = True, apart: bool = False
    ) -> None:
        axes = sorted(indices)
        # The indices' axes take the place of those that they index, unless those are apart.
        self.dim = 0 if apart or axes[-1] - axes[0] >= len(axes) else axes[0]
        rest = [i for i in range(len(shape)) if i not in indices]
        self.order = [*rest[: self.dim], *axes, *rest[self.dim :]]
        before, after = ([shape[i] for i in part] for part in (rest[: self.dim], rest[self.dim :]))
        self.merged = (*before, math.prod(shape[i] for i in axes), *after)
        broadcast(*(index.shape for index in indices.values()))
        self.places = checked(indices[axes[0]], shape[axes[0]], negative)
        for axis in axes[1:]:
            self.places = self.places * shape[axis] + checked(indices[axis], shape[axis], negative)
        self.shape = (*before, *self.places.shape, *after)

    def read(self, x: Term) -> Term:
        return take(x.permute(self.order).reshape(self.merged), self.places, self.dim)

    def write(self, x: Term, values: Term, accumulate: bool, as_stored: bool = False) -> Term:
        """x, with the values added or put in, in the row-major order of the indices.

        With `as_stored`, a narrow float is not widened as a whole.
        """
        turned, shape = x.permute(self.order), resized(self.merged, self.dim, self.places.size)
        index = self.places.reshape(resized((1,) * len(shape), self.dim, self.places.size))
        spread, values = index.expand(shape), values.expand(self.shape).reshape(shape)
        merged = turned.reshape(self.merged)
        if accumulate and as_stored:
            result = add_at(merged, index, values, self.dim)
        else:
            name = "scatter_add" if accumulate else "overwrite" if as_stored else "scatter"
            result = merged.apply(name, spread, values, dim=self.dim)
        return result.reshape(turned.shape).permute([self.order.index(i) for i in range(x.ndim)])


def add_at(x: Term, index: Term, updates: Term, dim: int) -> Term:
    """`scatter_add`, with each total of a narrow float rounded once. The index may broadcast."""
    shape, updates = updates.shape, widened(updates)
    cost = _SORTING * index.size + _MOVING * updates.size
    if x.dtype is updates.dtype or not (updates.size and cost < x.size):
        return cast(widened(x).apply("scatter_add", index.expand(shape), updates, dim=dim), x.dtype)

    def along(name: str, *operands: Term) -> Term:
        result: Term = x.builder.apply(name, *operands, dim=dim)
        return result

    # Few places get anything, so each is widened and added up in the slot of its last use.
    order = index.apply("argsort", dim=dim, first=None)
    places = along("gather", index, order)
    before = along("gather", places, (index.positions(dim) - 1).expand(index.shape))
    runs = along("cumsum", places.ne(before))
    last = along("gather", along("scatter", order, runs, order), runs)
    index, slots = index.expand(shape), along("scatter", order, order, last).expand(shape)
    totals = along("scatter_add", widened(along("gather", x, index)), slots, updates)
    return along("overwrite", x, index, cast(along("gather", totals, slots), x.dtype))


def sort_keys(x: Term) -> Term:
    """int64s in the order of x's values. NaN is greatest, and the two zeros are equal."""
    if not x.dtype.is_float:
        return x.astype(INT64)
    magnitude = abs(x).apply("bits").astype(INT64)
    return (x < 0).where(-magnitude, magnitude)


def argsort(x: Term, dim: int, descending: bool = False, first: int | None = None) -> Term:
    """Equal values keep their order, in either direction. `first` asks for only so many."""
    keys = sort_keys(x)
    return (~keys if descending else keys).apply("argsort", dim=dim, first=first)


def doubling(
    combine: Callable[[Term, Term], Term], x: Term, dim: int, runs: Term | None = None
) -> Term:
    """Running totals, by joining those 1, 2, 4 ... apart. Each run of equal `runs` has its own."""
    reach, here = 1, x.positions(dim)
    while reach < x.shape[dim]:
        # As a tensor, so that every round has the same kernel.
        earlier = x.builder.arange(x.shape[dim], -reach).reshape(here.shape)
        joins, earlier = earlier >= 0, earlier.expand(x.shape)
        joins = joins if runs is None else joins & runs.apply("gather", earlier, dim=dim).eq(runs)
        x, reach = joins.where(combine(x.apply("gather", earlier, dim=dim), x), x), 2 * reach
    return x


def scatter_by_doubling(
    combine: Callable[[Term, Term], Term],
    x: Term,
    index: Term,
    updates: Term,
    dim: int,
    include_self: bool,
) -> Term:
    """The updates for one place come together, and the last of them then holds their total."""
    order = argsort(index, dim)
    index, updates = (y.apply("gather", order, dim=dim) for y in (index, updates))
    totals = x.apply("scatter", index, doubling(combine, updates, dim, index), dim=dim)
    is_hit = x.zeros().apply("scatter", index, like(x, 1).expand(index.shape), dim=dim).ne(0)
    return is_hit.where(combine(x, totals), x) if include_self else totals
