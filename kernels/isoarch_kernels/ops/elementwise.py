"""Elementwise operations. Each body is the kernel on every device, and the reference too."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels import exact, mathlib
from isoarch_kernels.errors import DTypeError
from isoarch_kernels.functional import cast, sigmoid, silu_backward, where
from isoarch_kernels.graph import ITEMSIZE, Array, Type
from isoarch_kernels.ops.base import (
    Checked,
    Kind,
    Op,
    Sample,
    float_dtype,
    same_dtype,
    sample,
)
from isoarch_kernels.scalar import Builder, Lane, fma, select
from isoarch_kernels.shapes import broadcast
from isoarch_kernels.tensor import Tensor

UNARY = (sample(()), sample((19,)), sample((3, 5)))
BINARY = (sample((), ()), sample((19,), ()), sample((3, 5), (5,)), sample((2, 1, 4), (3, 1)))
TERNARY = (sample((), (), ()), sample((19,), (19,), ()), sample((3, 1), (3, 5), (5,)))
POSITIVE = tuple(replace(s, positive=True) for s in UNARY)

# PyTorch's ScalarType numbers.
_SCALAR_TYPES = {"int32": 3, "int64": 4, "float32": 6, "float64": 7, "bool": 11}


def _result(dtype: str, *types: Type) -> list[Type]:
    return [Type(dtype, broadcast(*(t.shape for t in types)))]


def _check_arithmetic(*types: Type) -> Checked:
    return _result(float_dtype(*types), *types), {}


def _check_comparison(*types: Type) -> Checked:
    float_dtype(*types)
    return _result("bool", *types), {}


def _check_logical(*types: Type) -> Checked:
    if same_dtype(*types) != "bool":
        raise DTypeError(f"takes bool, not {types[0].dtype}")
    return _result("bool", *types), {}


def _check_where(condition: Type, yes: Type, no: Type) -> Checked:
    if condition.dtype != "bool":
        raise DTypeError(f"the condition must be bool, not {condition.dtype}")
    return _result(same_dtype(yes, no), condition, yes, no), {}


def _check_cast(x: Type, *, dtype: Any) -> Checked:
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = repr(dtype)
    if name not in ITEMSIZE:
        raise DTypeError(f"can't cast to {name}. The dtypes are {', '.join(ITEMSIZE)}.")
    return [Type(name, x.shape)], {"dtype": name}


def evaluate_body(body: Callable[..., Lane], *arrays: Array, **attrs: Any) -> Array:
    builder = Builder()
    lanes = [builder.load(i, array.dtype.name) for i, array in enumerate(arrays)]
    return exact.evaluate(builder.finish(body(*lanes, **attrs)), arrays)[0]


def _op(
    name: str,
    samples: tuple[Sample, ...],
    body: Callable[..., Lane],
    check: Callable[..., Checked] = _check_arithmetic,
    promotes: int | None = 0,
    **rules: Any,
) -> Op:
    reference = partial(evaluate_body, body)
    return Op(name, Kind.ELEMENTWISE, check, reference, samples, body, promotes=promotes, **rules)


def _masks(samples: tuple[Sample, ...], count: int) -> tuple[Sample, ...]:
    return tuple(replace(s, masks=count) for s in samples)


def _silu_backward_body(grad: Lane, x: Lane) -> Lane:
    s = mathlib.sigmoid(x)
    return grad * s * (x * (1 - s) + 1)


def _silu_backward_composite(grad: Tensor, x: Tensor) -> Tensor:
    s: Tensor = sigmoid(x)
    return grad * s * (1 + x * (1 - s))


def _extremum_vjp(grad: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of maximum(a, b). A tie is shared."""
    share = where(a == b, grad * 0.5, grad)
    return where(a < b, 0, share), where(a > b, 0, share)


OPS = (
    _op("add", BINARY, operator.add, vjp=lambda g, out, a, b: (g, g), arguments=lambda: [1]),
    _op("sub", BINARY, operator.sub, vjp=lambda g, out, a, b: (g, -g), arguments=lambda: [1]),
    _op("mul", BINARY, operator.mul, vjp=lambda g, out, a, b: (g * b, g * a)),
    _op("div", BINARY, operator.truediv, vjp=lambda g, out, a, b: (g / b, -(g / b) * out)),
    _op("neg", UNARY, operator.neg, vjp=lambda g, out, x: (-g,)),
    _op("abs", UNARY, abs, vjp=lambda g, out, x: (where(x > 0, g, where(x < 0, -g, 0)),)),
    _op("fma", TERNARY, fma, vjp=lambda g, out, a, b, c: (g * b, g * a, g), namespace="isoarch"),
    _op("maximum", BINARY, mathlib.maximum, vjp=lambda g, out, a, b: _extremum_vjp(g, a, b)),
    _op("minimum", BINARY, mathlib.minimum, vjp=lambda g, out, a, b: _extremum_vjp(g, b, a)),
    _op("sqrt", POSITIVE, lambda x: x.apply("sqrt"), vjp=lambda g, out, x: (g / (out + out),)),
    _op("exp", UNARY, mathlib.exp, vjp=lambda g, out, x: (g * out,)),
    _op("log", POSITIVE, mathlib.log, vjp=lambda g, out, x: (g / x,)),
    _op("tanh", UNARY, mathlib.tanh, vjp=lambda g, out, x: (g * (1 - out * out),)),
    _op("sigmoid", UNARY, mathlib.sigmoid, vjp=lambda g, out, x: ((1 - out) * out * g,)),
    _op("silu", UNARY, mathlib.silu, vjp=lambda g, out, x: (silu_backward(g, x),)),
    _op("silu_backward", BINARY, _silu_backward_body, composite=_silu_backward_composite),
    _op(
        "relu", UNARY, lambda x: select(x <= 0, 0, x), vjp=lambda g, out, x: (where(x <= 0, 0, g),)
    ),
    _op(
        "where",
        _masks(TERNARY, 1),
        select,
        _check_where,
        promotes=1,
        vjp=lambda g, out, mask, a, b: (None, where(mask, g, 0), where(mask, 0, g)),
    ),
    _op("lt", BINARY, operator.lt, _check_comparison),
    _op("le", BINARY, operator.le, _check_comparison),
    _op("gt", BINARY, operator.gt, _check_comparison),
    _op("ge", BINARY, operator.ge, _check_comparison),
    _op("eq", BINARY, Lane.eq, _check_comparison),
    _op("ne", BINARY, Lane.ne, _check_comparison),
    _op("logical_and", _masks(BINARY, 2), operator.and_, _check_logical, promotes=None),
    _op("logical_or", _masks(BINARY, 2), operator.or_, _check_logical, promotes=None),
    _op("logical_not", _masks(UNARY, 1), lambda x: x ^ 1, _check_logical, promotes=None),
    _op(
        "to",
        (
            sample((), dtype="float64"),
            sample((19,), dtype="float32"),
            sample((3, 5), dtype="int32"),
        ),
        mathlib.cast,
        _check_cast,
        promotes=None,
        vjp=lambda g, out, x, dtype: (cast(g, x.dtype),),
        arguments=lambda dtype: [_SCALAR_TYPES[dtype], False, False, None],
    ),
)
