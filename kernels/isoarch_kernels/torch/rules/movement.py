"""Views, copies and new tensors.

Run at once, most of these are left to PyTorch, since they compute nothing. A compiled or exported
graph needs them as primitives.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT64, INT64
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.formulas import cast, flat, like, squeeze, unsqueeze
from isoarch_kernels.primitives.layout import overlap_add, spread
from isoarch_kernels.torch.rules.base import Call, Rules, pull_back

RULES = Rules()
aten = torch.ops.aten


def convert(call: Call, x: Term) -> Term:
    # A float goes to a narrow integer through int64, so that it wraps as in PyTorch.
    is_narrow = x.dtype.is_float and call.result_dtype.is_integer and call.result_dtype.computed_as
    return cast(cast(x, INT64) if is_narrow else x, call.result_dtype)


def _filled(call: Call, shape: Sequence[int], value: Any) -> Term:
    if not isinstance(value, Term):
        exact = FLOAT64 if isinstance(value, float) else INT64
        value = call.builder.full((), value, call.dtype if call.dtype.is_float else exact)
    return convert(call, value).expand(shape)


def _span(x: Term, dim: int, start: Any, end: Any, step: int) -> tuple[int, int]:
    end = None if end is not None and end >= 2**62 else end
    return formulas.sliced(None if start == 0 else start, end, step, x.shape[dim])


def _slice(x: Term, dim: int, start: Any, end: Any, step: int) -> Term:
    first, length = _span(x, dim, start, end, step)
    if step == 1:
        return x.narrow(dim, first, length)
    return x.apply("slice", dim=dim, start=first, length=length, step=step)


def _slice_scatter(x: Term, part: Term, dim: int, start: Any, end: Any, step: int) -> Term:
    dim, part = dim % x.ndim, cast(part, x.dtype)
    first, length = _span(x, dim, start, end, step)
    if step == 1:
        rest = x.narrow(dim, first + length, x.shape[dim] - first - length)
        return x.builder.cat([x.narrow(dim, 0, first), part, rest], dim)
    index = (part.positions(dim) * step + first).expand(part.shape)
    return x.apply("scatter", index, part, dim=dim)


def _wrapped(x: Term, dim: int, index: int) -> int:
    return index + x.shape[dim] if index < 0 else index


def _select(x: Term, dim: int, index: int) -> Term:
    return squeeze(x.narrow(dim, _wrapped(x, dim, index), 1), dim)


def _select_scatter(x: Term, part: Term, dim: int, index: int) -> Term:
    start = _wrapped(x, dim, index)
    return _slice_scatter(x, unsqueeze(part, dim), dim, start, start + 1, 1)


def _slice_backward(grad: Term, shape: Any, dim: int, start: int, end: int, step: int) -> Term:
    first, _ = _span(grad.zeros(tuple(shape)), dim, start, end, step)
    return spread(grad, dim % grad.ndim, first, shape[dim], step)


def _squeeze(x: Term, dim: Any = None) -> Term:
    named = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    chosen = [i % x.ndim for i in named] if x.ndim else []
    return x.reshape([n for i, n in enumerate(x.shape) if i not in chosen or n != 1])


def _split_with_sizes(x: Term, sizes: Sequence[int], dim: int) -> list[Term]:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _split(x: Term, size: int, dim: int) -> list[Term]:
    total = x.shape[dim]
    pieces = range(max(int(ceil_div(total, size or 1)), 1))
    return _split_with_sizes(x, [lesser(size, total - i * size) for i in pieces], dim)


def _cat(call: Call, parts: Sequence[Term], dim: int) -> Term:
    # PyTorch skips an empty vector, whatever the rank of the others.
    kept = [cast(x, call.result_dtype) for x in parts if x.shape != (0,)]
    return call.builder.cat(kept, dim) if kept else parts[0]


def _flip(x: Term, dims: Sequence[int]) -> Term:
    for dim in dims if x.ndim else ():
        x = x.flip(dim)
    return x


def _repeat(x: Term, counts: Sequence[int]) -> Term:
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip(counts, shape, strict=True))
    spaced = x.reshape([n for size in shape for n in (1, size)])
    return spaced.expand([n for pair in pairs for n in pair]).reshape([a * b for a, b in pairs])


def _triangle(is_lower: bool, x: Term, diagonal: int) -> Term:
    above = x.positions(-1) - x.positions(-2)
    return (above <= diagonal if is_lower else above >= diagonal).where(x, x.zeros(()))


@RULES("constant_pad_nd", takes_call=True, as_stored=True)
def _constant_pad(call: Call, x: Term, widths: Sequence[int], value: Any) -> Term:
    before, after = ([0] * (x.ndim - len(widths) // 2) + list(widths[i::2])[::-1] for i in (0, 1))
    added = {"before": [max(n, 0) for n in before], "after": [max(n, 0) for n in after]}
    if any(n > 0 for n in widths):
        x = x.apply("pad", cast(_filled(call, (), value), x.dtype), **added, steps=[1] * x.ndim)
    for dim, (first, last) in enumerate(zip(before, after, strict=True)):
        x = x.narrow(dim, max(-first, 0), x.shape[dim] + min(first, 0) + min(last, 0))
    return x


def _rearranged(op: Any, *args: Any, **kwargs: Any) -> Term:
    """Any operator that only moves data: PyTorch says where, by moving the elements' numbers."""
    given, structure = pytree.tree_flatten((args, kwargs))
    terms = [x for x in given if isinstance(x, Term)]
    firsts = itertools.accumulate((int(x.size) for x in terms), initial=1)

    def numbered(x: Any) -> Any:
        if not isinstance(x, Term):
            return int(x) if isinstance(x, int) and not isinstance(x, bool) else x
        numbers = torch.arange(int(x.size), dtype=torch.float64, device="cpu") + next(firsts)
        return numbers.reshape(list(map(int, x.shape)))

    args, kwargs = pytree.tree_unflatten(list(map(numbered, given)), structure)
    index = terms[0].builder.constant(op(*args, **kwargs).long().numpy())
    values = [terms[0].zeros((1,)), *(flat(cast(x, terms[0].dtype)) for x in terms)]
    return formulas.take(terms[0].builder.cat(values, 0), index, 0)


def _rearranged_backward(op: Any, grad: Term, x: Term, *rest: Any) -> Term:
    return pull_back(lambda x: _rearranged(op, x, *rest), grad, x)[0]


@RULES("col2im")
def _col2im(columns: Term, plane: Sequence[int], kernel: Sequence[int], *rest: Any) -> Term:
    *batch, rows, _ = columns.shape
    image = columns.zeros((*batch, rows // math.prod(kernel), *plane))
    return _rearranged_backward(aten.im2col, columns, image, kernel, *rest)


@RULES("unfold_backward")
def _unfold_backward(grad: Term, shape: Sequence[int], dim: int, size: int, step: int) -> Term:
    if not shape:
        return grad.sum()
    return overlap_add(grad, dim % len(shape), shape[dim], step, 1)


def _view(x: Term, shape: Any) -> Term:
    if isinstance(shape, torch.dtype):
        raise UnsupportedError("a graph can't read a tensor's bytes as another dtype")
    return x.reshape(shape)


@RULES("arange", takes_call=True)
def _arange(call: Call, *given: Any) -> Term:
    start, end, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    if all(isinstance(n, int) for n in (start, end, step)):
        return call.builder.arange(
            (end - start + step - (1 if step > 0 else -1)) // step, start, step
        )
    if call.dtype is INT64:
        return _arange(call, int(start), int(end), int(step))
    return call.builder.arange(math.ceil((end - start) / step)).astype(FLOAT64) * step + start


@RULES("linspace", takes_call=True)
def _linspace(call: Call, start: Any, end: Any, count: int) -> Term:
    """Each half counts from its own end, so both ends are exact."""
    steps = call.builder.arange(count).astype(FLOAT64)
    start, end = (like(steps, n) for n in (start, end))
    if not call.dtype.is_float:
        start, end = (n.astype(INT64).astype(FLOAT64) for n in (start, end))
    step = (end - start) / max(count - 1, 1)
    return (steps < max(count // 2, 1)).where(
        start + steps * step, end - (count - 1 - steps) * step
    )


@RULES("logspace", takes_call=True)
def _logspace(call: Call, start: Any, end: Any, count: int, base: float) -> Term:
    powers = _linspace(call, start, end, count)
    return like(powers, base).apply("pow", powers)


def _eye(call: Call, rows: int, columns: int | None = None) -> Term:
    blank = call.builder.full((rows, rows if columns is None else columns), 0, BOOL)
    return blank.positions(0).eq(blank.positions(1))


_PLAIN: dict[str, Callable[..., Any]] = {
    "alias clone detach lift_fresh lift_fresh_copy _conj_physical": lambda x: x,
    "_neg_view": lambda x: -x,
    "view _unsafe_view _reshape_copy": _view,
    "_reshape_alias": lambda x, shape, _: x.reshape(shape),
    "expand": lambda x, shape, implicit: x.expand(shape),
    "permute": Term.permute,
    "t": lambda x: x.apply("t"),
    "transpose": lambda x, i, j: x.transpose(i, j) if x.ndim else x,
    "squeeze": _squeeze,
    "unsqueeze": unsqueeze,
    "slice": _slice,
    "select": _select,
    "split unsafe_split": _split,
    "split_with_sizes unsafe_split_with_sizes": _split_with_sizes,
    "unbind": lambda x, dim: [_select(x, dim, i) for i in range(x.shape[dim])],
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "slice_backward": _slice_backward,
    "select_backward": lambda g, shape, *at: _select_scatter(g.zeros(tuple(shape)), g, *at),
    "flip": _flip,
    "repeat": _repeat,
    "tril": partial(_triangle, True),
    "triu": partial(_triangle, False),
}
_WITH_CALL: dict[str, Callable[..., Any]] = {
    "_to_copy": convert,
    "copy": lambda call, x, source: convert(call, source).expand(x.shape),
    "cat": _cat,
    "stack": lambda call, parts, dim: _cat(call, [unsqueeze(x, dim) for x in parts], dim),
    "zeros empty empty_strided _efficientzerotensor": lambda call, shape, *_: _filled(
        call, shape, 0
    ),
    "ones": lambda call, shape: _filled(call, shape, 1),
    "full": _filled,
    "scalar_tensor": lambda call, value: _filled(call, (), value),
    "new_zeros new_empty new_empty_strided": lambda call, x, shape, *_: _filled(call, shape, 0),
    "new_ones": lambda call, x, shape: _filled(call, shape, 1),
    "new_full": lambda call, x, shape, value: _filled(call, shape, value),
    "zeros_like empty_like zero": lambda call, x: _filled(call, x.shape, 0),
    "ones_like": lambda call, x: _filled(call, x.shape, 1),
    "full_like fill": lambda call, x, value: _filled(call, x.shape, value),
    "eye": _eye,
}
_PADS = [f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)]
_REARRANGING = [*_PADS, "diagonal", "diagonal_scatter", "diagonal_backward", "diag_embed", "unfold"]
_REARRANGING += ["roll", "rot90", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "im2col"]
_REARRANGING += ["block_diag", "narrow_copy"]

for _names, _function in _PLAIN.items():
    RULES.add(_names, _function, moves=True)
for _names, _function in _WITH_CALL.items():
    RULES.add(_names, _function, moves=True, takes_call=True)
for _names in _REARRANGING:
    RULES.add(_names, partial(_rearranged, getattr(aten, _names)), moves=True)
for _names in _PADS:
    RULES.add(f"{_names}_backward", partial(_rearranged_backward, getattr(aten, _names)))
