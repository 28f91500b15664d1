"""Sums, extremes, running totals and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from isoarch_kernels.core.shapes import count, resized
from isoarch_kernels.core.sizes import greater
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, flat, flipped, like, squeeze, unsqueeze
from isoarch_kernels.torch.rules.base import Call, Rules, axes

RULES = Rules()


def mean(x: Term, dim: Any = None, keepdim: bool = False) -> Term:
    return x.apply("mean", axis=axes(x, dim), keepdims=keepdim)


def _amax(x: Term, dim: Any = None, keepdim: bool = False) -> Term:
    return x.max(axes(x, dim), keepdim)


def _amin(x: Term, dim: Any = None, keepdim: bool = False) -> Term:
    return flipped(_amax(flipped(x), dim, keepdim))


def _argmax(x: Term, dim: int | None = None, keepdim: bool = False) -> Term:
    if dim is None:
        return flat(x).apply("argmax", dim=0)
    index = x.apply("argmax", dim=dim)
    return unsqueeze(index, dim) if keepdim else index


def _chosen(x: Term, index: Term, dim: int, keepdim: bool) -> tuple[Term, Term]:
    values = x.apply("gather", index, dim=dim)
    return (values, index) if keepdim else (squeeze(values, dim), squeeze(index, dim))


def _extreme(order: Callable[[Term], Term], x: Term, dim: Any = None, keepdim: bool = False) -> Any:
    if dim is None:
        return order(_amax(order(x)))
    return _chosen(x, _argmax(order(x), dim, True), dim, keepdim)


def _any(x: Term, dim: Any = None, keepdim: bool = False) -> Term:
    """An empty list names no axis. A float32 count is half as wide, and never rounds to zero."""
    ones = cast(cast(x, BOOL), FLOAT32)
    return ones.sum(() if dim in ([], ()) else axes(x, dim), keepdim) > 0


def _scan(name: str, call: Call, x: Term, dim: int, only_last: bool = False) -> Term:
    x = cast(x, call.dtype)
    if x.dtype.is_float:
        # PyTorch's running totals are float64 too. They are rounded only once.
        dtype = FLOAT64 if call.result_dtype.computed_as else x.dtype
        return x.apply("wide_scan", dim=dim, scan=name, dtype=dtype, only_last=only_last)
    totals = x.apply(name, dim=dim)
    return totals.narrow(dim, x.shape[dim] - 1, 1) if only_last else totals


@RULES("prod", takes_call=True, needs_axis=True)
def _prod(call: Call, x: Term, dim: int | None = None, keepdim: bool = False) -> Term:
    x, dim = (flat(x), 0) if dim is None else (x, dim % x.ndim)
    if x.shape[dim] == 0:
        result = x.builder.full(resized(x.shape, dim, 1), 1, call.dtype)
    else:
        result = _scan("cumprod", call, x, dim, only_last=True)
    return result if keepdim else squeeze(result, dim)


def moments(x: Term, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    over, centre = axes(x, dim), mean(x, dim, True)
    terms = count(x.shape, over) - (1 if correction is None else correction)
    variance = ((x - centre) * (x - centre)).sum(over, keepdim) / greater(terms, 0)
    return variance, centre.reshape(variance.shape)


@RULES("std_mean")
def _std_mean(x: Term, dim: Any = None, **options: Any) -> tuple[Term, Term]:
    variance, centre = moments(x, dim, **options)
    return variance.sqrt(), centre


def norm(x: Term, order: Any = 2, dim: Any = None, keepdim: bool = False) -> Term:
    over, a = axes(x, dim), abs(x)
    if order is None or order == 2:
        return (x * x).sum(over, keepdim).sqrt()
    if order in (0, 1):
        return (a if order else cast(x.ne(0), x.dtype)).sum(over, keepdim)
    if abs(order) == math.inf:
        return (_amax if order > 0 else _amin)(a, dim, keepdim)
    return a.apply("pow", order).sum(over, keepdim).apply("pow", 1 / order)


@RULES("logsumexp", takes_call=True)
def _logsumexp(call: Call, x: Term, dim: Any, keepdim: bool = False) -> Term:
    x, over = cast(x, call.dtype), axes(x, dim)
    top = x.max(over, True) if x.size else like(x, 0)
    top = f.is_infinite(top).where(0, top)
    result = (x - top).exp().sum(over, True).log() + top
    return result.reshape([n for i, n in enumerate(result.shape) if keepdim or i not in over])


@RULES("renorm")
def _renorm(x: Term, order: float, dim: int, limit: float) -> Term:
    size = norm(x, order, [i for i in range(x.ndim) if i != dim % x.ndim], True)
    return x * (size > limit).where(limit / (size + 1e-7), 1)


@RULES("sort", needs_axis=True)
def _sort(x: Term, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return _chosen(x, formulas.argsort(x, dim, descending), dim, True)


@RULES("topk", needs_axis=True)
def _topk(x: Term, k: int, dim: int = -1, largest: bool = True, in_order: bool = True) -> Any:
    return _chosen(x, formulas.argsort(x, dim, largest, k), dim, True)


@RULES("kthvalue", needs_axis=True)
def _kthvalue(x: Term, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _chosen(x, formulas.argsort(x, dim, first=k).narrow(dim, k - 1, 1), dim, keepdim)


def _median(skips_nan: bool, x: Term, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _median(skips_nan, flat(x), 0)[0] if x.size else like(x, math.nan)
    numbers = x.eq(x).sum(dim, True)
    rank = (numbers - 1).maximum(0) >> 1
    rank = rank if skips_nan else (numbers < x.shape[dim]).where(numbers, rank)
    return _chosen(x, formulas.argsort(x, dim).apply("gather", rank, dim=dim), dim, keepdim)


def _records(is_max: bool, x: Term, dim: int) -> Any:
    return (x if x.dtype.is_float else cast(x, INT64)).apply("records", dim=dim, is_max=is_max)


def search(ordered: Term, values: Term, right: bool) -> Term:
    """A binary search along the last axis, with a step for each bit of its length."""
    size, shape = ordered.shape[-1], values.shape
    keys, wanted = formulas.sort_keys(ordered), formulas.sort_keys(values)
    wanted = flat(wanted) if ordered.ndim == 1 else wanted
    found = wanted.builder.full(wanted.shape, 0, INT64)
    for bit in reversed(range(int(size).bit_length())):
        further = found + (1 << bit)
        key = keys.apply("gather", further - 1, dim=-1)
        found = ((further <= size) & (key <= wanted if right else key < wanted)).where(
            further, found
        )
    return found.reshape(shape)


@RULES("mode", needs_axis=True)
def _mode(x: Term, dim: int, keepdim: bool) -> tuple[Term, Term]:
    """The least of the commonest values, at its last position."""
    turned = x.transpose(dim, -1)
    order = formulas.argsort(turned, -1)
    ordered = turned.apply("gather", order, dim=-1)
    last = _argmax(ordered.positions(-1) - search(ordered, ordered, False), -1, True)
    return _chosen(x, order.apply("gather", last, dim=-1).transpose(dim, -1), dim, keepdim)


@RULES("logcumsumexp", needs_axis=True)
def _logcumsumexp(x: Term, dim: int) -> Term:
    return formulas.doubling(f.logaddexp, cast(x, FLOAT64), dim)


@RULES("searchsorted")
def _searchsorted(
    ordered: Term, values: Term, right: bool, side: Any, sorter: Any, **_: Any
) -> Term:
    if sorter is not None:
        ordered = ordered.apply(
            "gather", formulas.checked(sorter, ordered.shape[-1], False), dim=-1
        )
    return search(ordered, values, right or side == "right")


@RULES("isin")
def _isin(x: Term, choices: Term, invert: bool, **_: Any) -> Term:
    matches = unsqueeze(x, -1).eq(flat(choices)).sum(-1)
    return matches.eq(0) if invert else matches > 0


def _in_result_dtype(function: Callable[..., Term]) -> Callable[..., Term]:
    return lambda call, x, *rest: function(cast(x, call.dtype), *rest)


def _sum(x: Term, dim: Any = None, keepdim: bool = False) -> Term:
    return x.sum(axes(x, dim), keepdim)


_CONVERTING: dict[str, Callable[..., Term]] = {
    "sum": _sum,
    "nansum": lambda x, *rest: _sum(x.ne(x).where(x.zeros(()), x), *rest),
    "mean": mean,
    "linalg_vector_norm norm": norm,
}
_ALONG_AXES: dict[str, Callable[..., Any]] = {
    "amax": _amax,
    "amin": _amin,
    "aminmax": lambda x, dim, keepdim: (_amin(x, dim, keepdim), _amax(x, dim, keepdim)),
    "max": partial(_extreme, lambda x: x),
    "min": partial(_extreme, flipped),
    "argmax": _argmax,
    "argmin": lambda x, *rest: _argmax(flipped(x), *rest),
    "cummax": partial(_records, True),
    "cummin": partial(_records, False),
    "median": partial(_median, False),
    "nanmedian": partial(_median, True),
    "any": _any,
    "all": lambda x, *rest: ~_any(~cast(x, BOOL), *rest),
    "count_nonzero": lambda x, dim: cast(x, BOOL).sum(axes(x, dim)),
    "var_mean": moments,
    "var": lambda *given, **options: moments(*given, **options)[0],
    "std": lambda *given, **options: _std_mean(*given, **options)[0],
}
for _names, _function in _CONVERTING.items():
    RULES.add(_names, _in_result_dtype(_function), takes_call=True)
for _names, _function in _ALONG_AXES.items():
    RULES.add(_names, _function, needs_axis=True)
for _names in ("cumsum", "cumprod"):
    RULES.add(_names, partial(_scan, _names), takes_call=True, needs_axis=True)
RULES.add("bucketize", lambda x, edges, right, **_: search(edges, x, right))
