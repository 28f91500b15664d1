"""Operations that combine many elements in a fixed order: reductions and matmul."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT64
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Type
from isoarch_kernels.core.plan import PRODUCT_BLOCK, Combine
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import Shape, broadcast, count
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives.checks import (
    accumulated,
    carried,
    float_dtype,
    integers,
    normal_axis,
    sample,
)

REDUCTIONS = (
    sample((), axis=None, keepdims=False),
    sample((37,), axis=0, keepdims=False),
    sample((3, 5), axis=-1, keepdims=True),
    sample((35, 3), axis=0, keepdims=False),
    sample((2, 3, 4), axis=(0, 2), keepdims=False),
)


def _kept(shape: Shape, axis: Shape, keepdims: bool = True) -> Shape:
    return tuple(1 if i in axis else n for i, n in enumerate(shape) if keepdims or i not in axis)


def _check_reduction(x: Type, *, axis: Any, keepdims: bool) -> Checked:
    asked = range(len(x.shape)) if axis is None else integers(axis, "an axis")
    axes = tuple(sorted(normal_axis(i, x.shape) for i in asked))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"{axis} repeats an axis")
    result = Type(x.dtype, _kept(x.shape, axes, keepdims))
    return [result], {"axis": axes, "keepdims": bool(keepdims)}


def _check_max(x: Type, **attrs: Any) -> Checked:
    types, attrs = _check_reduction(x, **attrs)
    if count(x.shape, attrs["axis"]) == 0:
        raise ShapeError(f"an empty axis of the shape {x.shape} has no maximum")
    return types, attrs


def _check_mean(x: Type, **attrs: Any) -> Checked:
    float_dtype(x)
    return _check_reduction(x, **attrs)


def _check_argmax(x: Type, *, dim: int) -> Checked:
    (result,), attrs = _check_max(x, axis=normal_axis(dim, x.shape), keepdims=False)
    return [Type(INT64, result.shape)], {"dim": attrs["axis"][0]}


def _argmax(x: Term, dim: int) -> Term:
    last = x.shape[dim] - 1
    winners = x.eq(x.max(dim, keepdims=True)) | x.ne(x)
    return last - winners.where(last - x.positions(dim), 0).max(dim)


def _reduce_kernel(
    combine: Combine, planner: Planner, x: View, axis: Shape, keepdims: bool
) -> View:
    return planner.reshape(planner.reduce(combine, x, axis), _kept(x.shape, axis, keepdims))


def _sum_vjp(grad: Term, out: Term, x: Term, axis: Shape, keepdims: bool) -> list[Term]:
    return [grad.reshape(_kept(x.shape, axis)).expand(x.shape)]


def _mean_vjp(grad: Term, out: Term, x: Term, axis: Shape, keepdims: bool) -> list[Term]:
    return _sum_vjp(grad / count(x.shape, axis), out, x, axis, keepdims)


def _max_vjp(grad: Term, out: Term, x: Term, axis: Shape, keepdims: bool) -> list[Term]:
    kept = _kept(x.shape, axis)
    winners = x.eq(out.reshape(kept))
    ties = winners.astype(x.dtype).sum(axis, keepdims=True)
    return [winners.where(grad.reshape(kept) / ties, 0)]


def as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """A vector on the left is a row, and on the right a column."""
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def _product_shape(a: Shape, b: Shape) -> Shape:
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _check_matmul(a: Type, b: Type) -> Checked:
    dtype = float_dtype(a, b)
    if not a.shape or not b.shape:
        raise ShapeError(f"can't multiply the shapes {a.shape} and {b.shape}. For a scalar, use *.")
    left, right = as_matrices(a.shape, b.shape)
    if left[-1] != right[-2]:
        raise ShapeError(
            f"can't multiply the shapes {a.shape} and {b.shape}: {left[-1]} is not {right[-2]}"
        )
    return [Type(dtype, _product_shape(a.shape, b.shape))], {}


def _matmul_kernel(block: int, planner: Planner, a: View, b: View) -> View:
    left, right = as_matrices(a.shape, b.shape)
    product = planner.matmul(planner.reshape(a, left), planner.reshape(b, right), block)
    return planner.reshape(product, _product_shape(a.shape, b.shape))


def _matmul_vjp(name: str, grad: Term, out: Term, a: Term, b: Term) -> list[Term]:
    left, right = as_matrices(a.shape, b.shape)
    if len(right) == 2:
        # One product over all the rows, rather than a product for each batch and then a sum.
        left = (math.prod(left[:-1]), left[-1])
    grad = grad.reshape(_product_shape(left, right))
    da = grad.apply(name, b.reshape(right).mT)
    db = a.reshape(left).mT.apply(name, grad)
    return [da.sum_to_size(left).reshape(a.shape), db.sum_to_size(right).reshape(b.shape)]


MATMUL = Primitive(
    "matmul",
    Kind.CONTRACTION,
    _check_matmul,
    (
        sample((5,), (5,)),
        sample((3, 5), (5,)),
        sample((5,), (2, 5, 3)),
        sample((7, 5), (5, 17)),
        sample((2, 3, 4), (4, 2)),
        sample((2, 1, 3, 4), (3, 4, 2)),
    ),
    kernel=partial(_matmul_kernel, 0),
    vjp=partial(_matmul_vjp, "matmul"),
    widens=carried,
)
BLOCKED_MATMUL = replace(
    MATMUL,
    name="blocked_matmul",
    samples=(sample((5,), (2, 5, 3)), sample((2, 256), (256,)), sample((2, 530), (530, 3))),
    kernel=partial(_matmul_kernel, PRODUCT_BLOCK),
    vjp=partial(_matmul_vjp, "blocked_matmul"),
    namespace="isoarch",
)
PRODUCTS = (MATMUL, BLOCKED_MATMUL)
PRIMITIVES = (
    Primitive(
        "sum",
        Kind.CONTRACTION,
        _check_reduction,
        REDUCTIONS,
        kernel=partial(_reduce_kernel, Combine.ADD),
        widens=accumulated,
        vjp=_sum_vjp,
        arguments=lambda axis, keepdims: [axis, keepdims, None],
    ),
    Primitive(
        "mean",
        Kind.CONTRACTION,
        _check_mean,
        REDUCTIONS,
        composite=lambda x, axis, keepdims: x.sum(axis, keepdims) / count(x.shape, axis),
        vjp=_mean_vjp,
        widens=carried,
        arguments=lambda axis, keepdims: [axis, keepdims, None],
    ),
    Primitive(
        "amax",
        Kind.CONTRACTION,
        _check_max,
        REDUCTIONS,
        kernel=partial(_reduce_kernel, Combine.MAX),
        widens=carried,
        vjp=_max_vjp,
    ),
    Primitive(
        "argmax",
        Kind.CONTRACTION,
        _check_argmax,
        (sample((37,), dim=0), sample((3, 5), dim=0), sample((2, 3, 4), dim=-1)),
        composite=_argmax,
        arguments=lambda dim: [dim, False],
    ),
    *PRODUCTS,
)
