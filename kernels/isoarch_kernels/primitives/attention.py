"""Attention and its gradients, with the bits of products and a softmax, but not all the scores.

The operands are the query, key and value, then perhaps a mask, which is bool or is added. They
share all axes but their last two. The gradients take the result's gradient last.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Type
from isoarch_kernels.core.plan import PRODUCT_BLOCK, Attention
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Assembler
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import DTypeError, ShapeError
from isoarch_kernels.primitives import mathlib
from isoarch_kernels.primitives.checks import float_dtype

# With more scores than this, the formula too takes a block of rows at a time.
MOST_SCORES = 1 << 26


def _check(is_backward: bool, *types: Type, scale: float, is_causal: bool) -> Checked:
    query, key, value, *masks = types[: len(types) - is_backward]
    dtype = float_dtype(query, key, value, *types[len(types) - is_backward :])
    if dtype.computed_as or any(x.dtype not in (BOOL, dtype) for x in masks):
        raise DTypeError("takes float32 or float64, and a mask of that dtype or of bool")
    shapes = [x.shape for x in types]
    if len(masks) > 1 or any(len(x.shape) < 2 or not x.size for x in types):
        raise ShapeError(f"can't attend with the shapes {shapes}")
    (*batch, rows, depth), (keys, width) = query.shape, value.shape[-2:]
    result = (rows, width)
    ends = [(rows, depth), (keys, depth), (keys, width), *[(rows, keys)] * len(masks), result]
    if any(shape != (*batch, *end) for shape, end in zip(shapes, ends, strict=False)):
        raise ShapeError(f"can't attend with the shapes {shapes}")
    results = [query, key, value] if is_backward else [Type(dtype, (*batch, *result))]
    return results, {"scale": float(scale), "is_causal": bool(is_causal)}


def softmax(x: Term, dim: int) -> Term:
    powers = (x - x.max(dim, True)).exp()
    return powers / powers.sum(dim, True)


def safe_softmax(x: Term, dim: int) -> Term:
    """Zeros for a row that is wholly masked."""
    return x.max(dim, True).eq(-math.inf).where(0, softmax(x, dim))


def softmax_backward(grad: Term, y: Term, dim: int) -> Term:
    return y * (grad - (grad * y).sum(dim, True))


def _product(a: Term, b: Term) -> Term:
    return a.apply("blocked_matmul", b)


def _blocks(query: Term, key: Term) -> Iterator[tuple[int, int]]:
    """The first row and the number of rows of each."""
    rows = query.shape[-2]
    if math.prod(query.shape[:-1]) * key.shape[-2] <= MOST_SCORES:
        yield 0, rows
    else:
        yield from ((i, min(PRODUCT_BLOCK, int(rows) - i)) for i in range(0, rows, PRODUCT_BLOCK))


def _weights(
    query: Term,
    key: Term,
    masks: Sequence[Term],
    top: int,
    rows: int,
    scale: float,
    is_causal: bool,
) -> tuple[Term, list[Term]]:
    """Those of a block of rows, and the masks that chose its scores."""
    scores = _product(query.narrow(-2, top, rows), key.mT) * scale
    masks = [x.narrow(-2, top, rows) for x in masks]
    if is_causal:
        masks.insert(0, query.positions(-2).narrow(-2, top, rows) >= scores.positions(-1))
    for x in masks:
        scores = x.where(scores, -math.inf) if x.dtype is BOOL else scores + x
    return safe_softmax(scores, -1), [x for x in masks if x.dtype is BOOL]


def _joined(parts: Sequence[Term]) -> Term:
    return parts[0].builder.cat(parts, -2) if parts[1:] else parts[0]


def _unfused(x: Term) -> Term:
    """Through a view. One fused loop of additions would hold every block's share at once."""
    return x.apply("slice", dim=0, start=0, length=x.shape[0], step=1)


def _forward(query: Term, key: Term, value: Term, *masks: Term, **attrs: Any) -> Term:
    weights = (_weights(query, key, masks, *block, **attrs)[0] for block in _blocks(query, key))
    return _joined([_product(x, value) for x in weights])


def _backward(query: Term, key: Term, value: Term, *rest: Term, **attrs: Any) -> list[Term]:
    *masks, grad = rest
    by_query: list[Term] = []
    totals: list[Term] = []
    for block in _blocks(query, key):
        weights, chosen = _weights(query, key, masks, *block, **attrs)
        given = grad.narrow(-2, *block)
        by_scores = softmax_backward(_product(given, value.mT), weights, -1)
        for x in chosen:
            by_scores = x.where(by_scores, 0)
        by_scores *= attrs["scale"]
        by_query.append(_product(by_scores, key))
        shares = [_product(by_scores.mT, query.narrow(-2, *block)), _product(weights.mT, given)]
        totals = (
            [_unfused(x) + y for x, y in zip(totals, shares, strict=True)] if totals else shares
        )
    return [_joined(by_query), *totals]


def _laid_out_like(planner: Planner, model: View, width: int) -> View:
    """Heads that were split from one row are joined again without a copy."""
    outer = range(len(model.shape) - 1)
    order = sorted(outer, key=lambda i: -hint(model.strides[i])) if all(model.strides) else outer
    moving = iter([i for i in order if model.shape[i] != 1])
    order = [i if model.shape[i] == 1 else next(moving) for i in outer]
    result = planner.empty(Type(model.dtype, (*(model.shape[i] for i in order), width)))
    return result.permute([*map(order.index, outer), len(order)])


def _kernel(is_backward: bool, planner: Planner, *given: View, **attrs: Any) -> list[View]:
    query, key, value, *rest = given
    has_mask = len(rest) > is_backward
    if has_mask and rest[0].strides[-1] != 1 and key.shape[-2] != 1:
        own = tuple(
            n if step else 1 for n, step in zip(rest[0].shape[:-1], rest[0].strides, strict=False)
        )
        dense = planner.copy(
            View(rest[0].buffer, (*own, key.shape[-2]), rest[0].strides, rest[0].offset)
        )
        rest[0] = dense.broadcast(rest[0].shape)
    if is_backward:
        results = [_laid_out_like(planner, x, x.shape[-1]) for x in (query, key, value)]
    else:
        results = [_laid_out_like(planner, query, value.shape[-1])]
    assembler = Assembler()
    power = mathlib.exp(assembler.load(0, query.dtype))
    reads, program = (query, key, value, *rest), assembler.finish(power)
    planner.steps.append(Attention(reads, tuple(results), program, has_mask=has_mask, **attrs))
    return results


PRIMITIVES = tuple(
    Primitive(
        name,
        Kind.SHORTCUT,
        partial(_check, formula is _backward),
        kernel=partial(_kernel, formula is _backward),
        composite=formula,
        gives_many=formula is _backward,
        namespace="isoarch",
    )
    for name, formula in (("attention", _forward), ("attention_backward", _backward))
)
