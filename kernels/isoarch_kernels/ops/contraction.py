"""Operations that combine many elements in a fixed order: sum, mean, max and matmul."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels import exact, mathlib
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.functional import cast, where
from isoarch_kernels.graph import Array, Shape, Type
from isoarch_kernels.ops.base import (
    Checked,
    Kind,
    Op,
    float_dtype,
    integers,
    normal_axis,
    sample,
)
from isoarch_kernels.ops.elementwise import evaluate_body
from isoarch_kernels.plan import Planner, View
from isoarch_kernels.shapes import broadcast
from isoarch_kernels.tensor import Tensor

REDUCTIONS = (
    sample((), axis=None, keepdims=False),
    sample((37,), axis=0, keepdims=False),
    sample((3, 5), axis=-1, keepdims=True),
    sample((35, 3), axis=0, keepdims=False),
    sample((2, 3, 4), axis=(0, 2), keepdims=False),
)


def _kept(shape: Shape, axis: Shape, keepdims: bool = True) -> Shape:
    return tuple(1 if i in axis else n for i, n in enumerate(shape) if keepdims or i not in axis)


def _count(shape: Shape, axis: Shape) -> int:
    return math.prod(shape[i] for i in axis)


def _check_reduction(x: Type, *, axis: Any, keepdims: bool) -> Checked:
    asked = range(len(x.shape)) if axis is None else integers(axis, "an axis")
    axes = tuple(sorted(normal_axis(i, x.shape) for i in asked))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"{axis} repeats an axis")
    result = Type(float_dtype(x), _kept(x.shape, axes, keepdims))
    return [result], {"axis": axes, "keepdims": bool(keepdims)}


def _check_max(x: Type, **attrs: Any) -> Checked:
    types, attrs = _check_reduction(x, **attrs)
    if _count(x.shape, attrs["axis"]) == 0:
        raise ShapeError(f"an empty axis of the shape {x.shape} has no maximum")
    return types, attrs


def _reduce(
    combine: Callable[[Array, Array], Array], identity: float, x: Array, axis: Shape, keepdims: bool
) -> Array:
    rows = np.moveaxis(x, axis, range(-len(axis), 0))
    rows = rows.reshape((*_kept(x.shape, axis, False), _count(x.shape, axis)))
    return exact.reduce_last_axis(rows, combine, identity).reshape(_kept(x.shape, axis, keepdims))


def _mean_reference(x: Array, axis: Shape, keepdims: bool) -> Any:
    return _reduce(np.add, 0.0, x, axis, keepdims) / np.array(_count(x.shape, axis), x.dtype)


def _reduce_kernel(combine: str, planner: Planner, x: View, axis: Shape, keepdims: bool) -> View:
    return planner.reshape(planner.reduce(combine, x, axis), _kept(x.shape, axis, keepdims))


def _sum_vjp(grad: Tensor, out: Tensor, x: Tensor, axis: Shape, keepdims: bool) -> list[Tensor]:
    return [grad.reshape(_kept(x.shape, axis)).expand(x.shape)]


def _mean_vjp(grad: Tensor, out: Tensor, x: Tensor, axis: Shape, keepdims: bool) -> list[Tensor]:
    return _sum_vjp(grad / _count(x.shape, axis), out, x, axis, keepdims)


def _max_vjp(grad: Tensor, out: Tensor, x: Tensor, axis: Shape, keepdims: bool) -> list[Tensor]:
    kept = _kept(x.shape, axis)
    winners = x == out.reshape(kept)
    ties = cast(winners, x.dtype).sum(axis, keepdims=True)
    return [where(winners, grad.reshape(kept) / ties, 0)]


def _as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """A vector on the left is a row, and on the right a column."""
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def _product_shape(a: Shape, b: Shape) -> Shape:
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _check_matmul(a: Type, b: Type) -> Checked:
    dtype = float_dtype(a, b)
    if not a.shape or not b.shape:
        raise ShapeError(f"can't multiply the shapes {a.shape} and {b.shape}. For a scalar, use *.")
    left, right = _as_matrices(a.shape, b.shape)
    if left[-1] != right[-2]:
        raise ShapeError(
            f"can't multiply the shapes {a.shape} and {b.shape}: {left[-1]} is not {right[-2]}"
        )
    return [Type(dtype, _product_shape(a.shape, b.shape))], {}


def _matmul_reference(a: Array, b: Array) -> Array:
    left, right = _as_matrices(a.shape, b.shape)
    return exact.matmul(a.reshape(left), b.reshape(right)).reshape(_product_shape(a.shape, b.shape))


def _matmul_kernel(planner: Planner, a: View, b: View) -> View:
    left, right = _as_matrices(a.shape, b.shape)
    product = planner.matmul(planner.reshape(a, left), planner.reshape(b, right))
    return planner.reshape(product, _product_shape(a.shape, b.shape))


def _matmul_vjp(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    left, right = _as_matrices(a.shape, b.shape)
    if len(right) == 2:
        # One product over all the rows, rather than a product for each batch and then a sum.
        left = (math.prod(left[:-1]), left[-1])
    grad = grad.reshape(_product_shape(left, right))
    da = grad @ b.reshape(right).mT
    db = a.reshape(left).mT @ grad
    return [da.sum_to_size(left).reshape(a.shape), db.sum_to_size(right).reshape(b.shape)]


OPS = (
    Op(
        "sum",
        Kind.CONTRACTION,
        _check_reduction,
        partial(_reduce, np.add, 0.0),
        REDUCTIONS,
        kernel=partial(_reduce_kernel, "sum"),
        vjp=_sum_vjp,
        arguments=lambda axis, keepdims: [axis, keepdims, None],
    ),
    Op(
        "mean",
        Kind.CONTRACTION,
        _check_reduction,
        _mean_reference,
        REDUCTIONS,
        composite=lambda x, axis, keepdims: x.sum(axis, keepdims) / _count(x.shape, axis),
        vjp=_mean_vjp,
        arguments=lambda axis, keepdims: [axis, keepdims, None],
    ),
    Op(
        "amax",
        Kind.CONTRACTION,
        _check_max,
        partial(_reduce, partial(evaluate_body, mathlib.maximum), -math.inf),
        REDUCTIONS,
        kernel=partial(_reduce_kernel, "max"),
        vjp=_max_vjp,
    ),
    Op(
        "matmul",
        Kind.CONTRACTION,
        _check_matmul,
        _matmul_reference,
        (
            sample((5,), (5,)),
            sample((3, 5), (5,)),
            sample((5,), (2, 5, 3)),
            sample((7, 5), (5, 17)),
            sample((2, 3, 4), (4, 2)),
            sample((2, 1, 3, 4), (3, 4, 2)),
        ),
        kernel=_matmul_kernel,
        vjp=_matmul_vjp,
    ),
)
