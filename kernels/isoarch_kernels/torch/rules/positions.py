"""Reading and writing by index. Updates are made one at a time, in the order of the index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, INT64, UINT8
from isoarch_kernels.core.shapes import along, resized
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.formulas import (
    Selection,
    cast,
    checked,
    flat,
    like,
    require,
    unsqueeze,
    widened,
)
from isoarch_kernels.torch.rules.base import Call, Rules, element_of

RULES = Rules()


def _selection(x: Term, indices: Sequence[Term | None]) -> Selection:
    if any(index is not None and index.dtype in (BOOL, UINT8) for index in indices):
        raise UnsupportedError("a graph can't index by a mask. Use torch.where or masked_fill.")
    return Selection(x.shape, {i: index for i, index in enumerate(indices) if index is not None})


@RULES("index _unsafe_index", as_stored=True)
def _index(x: Term, indices: Sequence[Term | None]) -> Term:
    return _selection(x, indices).read(x)


@RULES("index_put _index_put_impl _unsafe_index_put", as_stored=True)
def _index_put(x: Term, indices: Sequence[Any], values: Term, accumulate: bool, *_: Any) -> Term:
    mask: Term = indices[0]
    held = widened(x) if accumulate else x
    values = values if values.dtype is held.dtype else element_of(held, values)
    if len(indices) == 1 and mask.dtype is BOOL and values.size == 1 and not accumulate:
        return mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)).where(values.reshape(()), x)
    selection = _selection(x, indices)
    values = values.reshape(values.shape[max(values.ndim - len(selection.shape), 0) :])
    return selection.write(x, values, accumulate, as_stored=True)


@RULES("index_select", needs_axis=True, as_stored=True)
def _index_select(x: Term, dim: int, index: Term) -> Term:
    return formulas.take(x, checked(index, x.shape[dim], negative=False), dim % x.ndim)


def _slices(x: Term, dim: int, index: Term, negative: bool = False) -> Selection:
    return Selection(x.shape, {dim % x.ndim: index}, negative)


def _corner(x: Term, shape: Sequence[int], but: int | None = None) -> Term:
    for dim, size in enumerate(shape):
        x = x if dim == but else x.narrow(dim, 0, size)
    return x


@RULES("gather", needs_axis=True, as_stored=True)
def _gather(x: Term, dim: int, index: Term, sparse_grad: bool) -> Term:
    if not index.size:
        return x.zeros(index.shape)
    places = checked(index, x.shape[dim], negative=False)
    return _corner(x, index.shape, dim % x.ndim).apply("gather", places, dim=dim)


def _scatter(how: str | Callable[..., Term], x: Term, dim: int, index: Term, source: Any) -> Term:
    """By a primitive, or by a function that takes the same arguments."""
    if not index.size:
        return x
    dim, shape = dim % x.ndim, index.shape
    updates = (
        _corner(source, shape) if isinstance(source, Term) else element_of(x, source).expand(shape)
    )
    places = checked(index, x.shape[dim], negative=False)
    function = partial(x.builder.apply, how) if isinstance(how, str) else how
    result = function(_corner(x, shape, dim), places, updates, dim=dim)
    # Put back what lies beyond the index on the other axes.
    for axis in range(x.ndim):
        if axis != dim and shape[axis] != x.shape[axis]:
            whole = _corner(x, resized(result.shape, axis, x.shape[axis]))
            rest = whole.narrow(axis, shape[axis], x.shape[axis] - shape[axis])
            result = x.builder.cat([result, rest], axis)
    return result


@RULES("scatter", needs_axis=True, as_stored=True)
def _scatter_values(x: Term, dim: int, index: Term, source: Any, reduce: str | None = None) -> Term:
    if not reduce:
        return _scatter("overwrite", x, dim, index, source)
    source = (
        widened(source)
        if isinstance(source, Term)
        else like(widened(x), source).expand(index.shape)
    )
    if reduce == "multiply":
        return scatter_reduce(widened(x), dim, index, source, "prod", True)
    return _scatter(formulas.add_at, x, dim, index, source)


@RULES("scatter_reduce", needs_axis=True)
def scatter_reduce(
    x: Term, dim: int, index: Term, source: Term, how: str, include_self: bool
) -> Term:
    if not index.size:
        return x
    if x.dtype is BOOL:
        x, source = cast(x, INT64), cast(source, INT64)
    if how == "prod":
        product = partial(formulas.scatter_by_doubling, Term.__mul__, include_self=include_self)
        return _scatter(product, x, dim, index, source)
    if how in ("amax", "amin"):
        x, source = (y if y.dtype.is_float else cast(y, INT64) for y in (x, source))
        extreme = partial(x.builder.apply, "scatter_extreme", is_max=how == "amax")
        start = x if include_self else _scatter("overwrite", x, dim, index, source)
        return _scatter(extreme, start, dim, index, source)
    start = x if include_self else _scatter("overwrite", x, dim, index, 0)
    total = _scatter("scatter_add", start, dim, index, source)
    if how == "sum":
        return total
    ones = x.builder.full(x.shape, int(include_self), x.dtype if x.dtype.is_float else INT64)
    counts = _scatter("scatter_add", ones, dim, index, 1).maximum(1)
    return total / counts if x.dtype.is_float else cast(total, INT64) // counts


@RULES("index_reduce", needs_axis=True)
def _index_reduce(
    x: Term, dim: int, index: Term, source: Term, how: str, include_self: bool
) -> Term:
    places = index.reshape(along(dim % x.ndim, x.ndim, index.size)).expand(source.shape)
    return scatter_reduce(x, dim, places, source, how, include_self)


def _clamped(x: Term, indices: Sequence[Term | None]) -> list[Term | None]:
    pairs = zip(indices, x.shape, strict=False)
    return [i if i is None else cast(i, INT64).maximum(-n).minimum(n - 1) for i, n in pairs]


@RULES("_unsafe_masked_index")
def _masked_index(x: Term, mask: Term, indices: Sequence[Term | None], fill: Any) -> Term:
    if not x.size:
        shape = [n or 1 for n in x.shape]
        return like(x, fill).expand(_selection(x.zeros(tuple(shape)), indices).shape)
    return mask.where(_index(x, _clamped(x, indices)), like(x, fill))


@RULES("_unsafe_masked_index_put_accumulate")
def _masked_index_put(x: Term, mask: Term, indices: Sequence[Term | None], values: Term) -> Term:
    terms = mask.where(values, values.zeros(()))
    return _index_put(x, _clamped(x, indices), terms, True) if x.size else x


@RULES("embedding", as_stored=True)
def _embedding(weight: Term, index: Term, *_: Any) -> Term:
    return formulas.take(weight, checked(index, weight.shape[0], negative=False), 0)


@RULES("embedding_dense_backward", takes_call=True)
def _embedding_backward(
    call: Call, grad: Term, index: Term, rows: int, padding: int, by_frequency: bool
) -> Term:
    if by_frequency:
        counts = _slices(grad.zeros((rows,)), 0, index)
        grad = grad / unsqueeze(
            counts.read(counts.write(grad.zeros((rows,)), like(grad, 1), True)), -1
        )
    blank = grad.builder.full((rows, grad.shape[-1]), 0, call.result_dtype)
    grad = grad if padding < 0 else unsqueeze(index.eq(padding), -1).where(0, grad)
    return _slices(blank, 0, index).write(blank, grad, True, as_stored=True)


@RULES("masked_scatter")
def _masked_scatter(x: Term, mask: Term, source: Term) -> Term:
    chosen = flat(mask.expand(mask.where(x, x).shape))
    places = chosen.apply("cumsum", dim=0) - 1
    values = flat(source).apply("gather", places, dim=0) if source.size else x.zeros(chosen.shape)
    values = require(values, places >= source.size, "the mask selects more than the source has")
    return mask.where(values.reshape(mask.where(x, x).shape), x)


@RULES("masked_scatter_backward")
def _masked_scatter_backward(grad: Term, mask: Term, shape: Sequence[int]) -> Term:
    chosen, blank = flat(mask.expand(grad.shape)), flat(grad.zeros(tuple(shape)))
    places = chosen.apply("cumsum", dim=0) - 1
    terms = chosen.where(flat(grad), 0)
    return (blank.apply("scatter_add", places, terms, dim=0) if blank.size else blank).reshape(
        shape
    )


@RULES("put")
def _put(x: Term, index: Term, source: Term, accumulate: bool) -> Term:
    return (
        _slices(flat(x), 0, flat(index), True)
        .write(flat(x), flat(source), accumulate)
        .reshape(x.shape)
    )


RULES.add(
    "take", lambda x, index: formulas.take(flat(x), checked(index, x.size), 0), as_stored=True
)
RULES.add("scatter_add", partial(_scatter, formulas.add_at), needs_axis=True, as_stored=True)
RULES.add(
    "index_add",
    lambda x, dim, index, source, alpha: _slices(x, dim, index).write(
        x, widened(source) * alpha, True, as_stored=True
    ),
    needs_axis=True,
    as_stored=True,
)
RULES.add(
    "index_copy",
    lambda x, dim, index, source: _slices(x, dim, index).write(x, source, False, as_stored=True),
    needs_axis=True,
    as_stored=True,
)
RULES.add(
    "index_fill",
    lambda x, dim, index, value: _slices(x, dim, index, True).write(
        x, element_of(x, value), False, as_stored=True
    ),
    needs_axis=True,
    as_stored=True,
)
