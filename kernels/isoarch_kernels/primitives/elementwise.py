"""Elementwise operations. Each body is the kernel on every device, and the reference too.

A body takes and gives lanes of the compute type. Its result is then rounded to the result's dtype.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from isoarch_kernels.core import dtypes
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, SIGNED, DType
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Sample, Type
from isoarch_kernels.core.scalar import Lane, fma, select
from isoarch_kernels.core.shapes import broadcast
from isoarch_kernels.errors import DTypeError
from isoarch_kernels.primitives import integers, mathlib, special
from isoarch_kernels.primitives.checks import (
    float_dtype,
    integer_dtype,
    numeric_dtype,
    same_dtype,
    sample,
)

UNARY = (sample(()), sample((19,)), sample((3, 5)))
BINARY = (sample((), ()), sample((19,), ()), sample((3, 5), (5,)), sample((2, 1, 4), (3, 1)))
TERNARY = (sample((), (), ()), sample((19,), (19,), ()), sample((3, 1), (3, 5), (5,)))
POSITIVE = tuple(replace(s, positive=True) for s in UNARY)
WHOLE = tuple(replace(s, integers={0: range(-99, 99), 1: range(1, 9)}) for s in BINARY)
TWO_OVER_ROOT_PI = 1.1283791670955126


def _result(dtype: DType, *types: Type) -> list[Type]:
    return [Type(dtype, broadcast(*(t.shape for t in types)))]


def _checking(rule: Callable[..., DType]) -> Callable[..., Checked]:
    return lambda *types: (_result(rule(*types), *types), {})


check_floats, _NUMBERS, _INTEGERS = map(_checking, (float_dtype, numeric_dtype, integer_dtype))


def _check_comparison(*types: Type) -> Checked:
    same_dtype(*types)
    return _result(BOOL, *types), {}


def _check_logical(*types: Type) -> Checked:
    if same_dtype(*types) is not BOOL:
        raise DTypeError(f"takes bool, not {types[0].dtype}")
    return _result(BOOL, *types), {}


def _check_where(condition: Type, yes: Type, no: Type) -> Checked:
    if condition.dtype is not BOOL:
        raise DTypeError(f"the condition must be bool, not {condition.dtype}")
    return _result(same_dtype(yes, no), condition, yes, no), {}


def _check_cast(x: Type, *, dtype: Any) -> Checked:
    named = dtypes.named(dtype)
    return [Type(named, x.shape)], {"dtype": named}


def _check_bits(x: Type) -> Checked:
    return [Type(SIGNED[float_dtype(x).compute.itemsize], x.shape)], {}


def _check_from_bits(x: Type) -> Checked:
    return [Type(FLOAT32 if integer_dtype(x).compute is INT32 else FLOAT64, x.shape)], {}


def _row(
    name: str,
    samples: tuple[Sample, ...],
    body: Callable[..., Lane],
    check: Callable[..., Checked] = check_floats,
    promotes: int | None = 0,
    **rules: Any,
) -> Primitive:
    return Primitive(name, Kind.ELEMENTWISE, check, samples, body, promotes=promotes, **rules)


def _comparison(name: str, compare: Callable[[Lane, Lane], Lane]) -> Primitive:
    def body(*operands: Lane) -> Lane:
        return compare(*(mathlib.cast(x, INT32) if x.dtype is BOOL else x for x in operands))

    return _row(name, BINARY, body, _check_comparison)


def _logical(name: str, samples: tuple[Sample, ...], body: Callable[..., Lane]) -> Primitive:
    return _row(name, _masks(samples, 2), body, _check_logical, promotes=None)


def _masks(samples: tuple[Sample, ...], count: int) -> tuple[Sample, ...]:
    return tuple(replace(s, masks=count) for s in samples)


def _whole(samples: tuple[Sample, ...], values: range) -> tuple[Sample, ...]:
    return tuple(replace(s, integers={0: values}) for s in samples)


def _silu_backward_body(grad: Lane, x: Lane) -> Lane:
    s = mathlib.sigmoid(x)
    return grad * s * (x * (1 - s) + 1)


def _silu_backward_composite(grad: Term, x: Term) -> Term:
    if x.dtype.computed_as:
        return _silu_backward_composite(grad.astype(FLOAT32), x.astype(FLOAT32)).astype(x.dtype)
    s = x.sigmoid()
    return grad * s * (1 + x * (1 - s))


def _extremum_vjp(grad: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """The gradients of maximum(a, b). A tie is shared."""
    share = a.eq(b).where(grad * 0.5, grad)
    return (a < b).where(0, share), (a > b).where(0, share)


def _pow_vjp(grad: Term, out: Term, x: Term, y: Term) -> tuple[Term, Term]:
    by_base = y.eq(0).where(0, grad * (y * x.apply("pow", y - 1)))
    return by_base, (x.eq(0) & (y >= 0)).where(0, grad * (out * x.log()))


def _bits(x: Lane) -> Lane:
    return select(x.ne(x), x.like(math.nan).bits(), x.bits()).convert(SIGNED[x.dtype.itemsize])


def _from_bits(x: Lane) -> Lane:
    return x.bits().bitcast(FLOAT32 if x.dtype is INT32 else FLOAT64)


def _flat(grad: Term, out: Term, x: Term) -> tuple[None]:
    return (None,)


_ALPHA: dict[str, Any] = {"arguments": lambda: [1]}
_OURS: dict[str, Any] = {"namespace": "isoarch"}

# fmt: off
PRIMITIVES = (
    _row("add", BINARY, operator.add, _NUMBERS, vjp=lambda g, out, a, b: (g, g), **_ALPHA),
    _row("sub", BINARY, operator.sub, _NUMBERS, vjp=lambda g, out, a, b: (g, -g), **_ALPHA),
    _row("mul", BINARY, operator.mul, _NUMBERS, vjp=lambda g, out, a, b: (g * b, g * a), neutral=1),
    _row("div", BINARY, operator.truediv, vjp=lambda g, out, a, b: (g / b, -(g / b) * out)),
    _row("neg", UNARY, operator.neg, _NUMBERS, vjp=lambda g, out, x: (-g,)),
    _row("abs", UNARY, abs, _NUMBERS,
         vjp=lambda g, out, x: ((x > 0).where(g, (x < 0).where(-g, 0)),)),
    _row("fma", TERNARY, fma, vjp=lambda g, out, a, b, c: (g * b, g * a, g), **_OURS),
    _row("maximum", BINARY, mathlib.maximum, _NUMBERS,
         vjp=lambda g, out, a, b: _extremum_vjp(g, a, b)),
    _row("minimum", BINARY, mathlib.minimum, _NUMBERS,
         vjp=lambda g, out, a, b: _extremum_vjp(g, b, a)),
    _row("sqrt", POSITIVE, lambda x: x.apply("sqrt"), vjp=lambda g, out, x: (g / (out + out),)),
    _row("exp", UNARY, mathlib.exp, vjp=lambda g, out, x: (g * out,)),
    _row("log", POSITIVE, mathlib.log, vjp=lambda g, out, x: (g / x,)),
    _row("tanh", UNARY, mathlib.tanh, vjp=lambda g, out, x: (g * (1 - out * out),)),
    _row("sigmoid", UNARY, mathlib.sigmoid, vjp=lambda g, out, x: ((1 - out) * out * g,)),
    _row("silu", UNARY, mathlib.silu, vjp=lambda g, out, x: (g.apply("silu_backward", x),)),
    _row("silu_backward", BINARY, _silu_backward_body, composite=_silu_backward_composite),
    _row("relu", UNARY, lambda x: select(x <= 0, 0, x), _NUMBERS,
         vjp=lambda g, out, x: ((x <= 0).where(0, g),)),
    _row("erf", UNARY, special.erf,
         vjp=lambda g, out, x: (g * ((-(x * x)).exp() * TWO_OVER_ROOT_PI),)),
    _row("sin", UNARY, special.sin, vjp=lambda g, out, x: (g * x.apply("cos"),)),
    _row("cos", UNARY, special.cos, vjp=lambda g, out, x: (-(g * x.apply("sin")),)),
    _row("pow", tuple(replace(s, positive=True) for s in BINARY), special.power, vjp=_pow_vjp),
    _row("floor", UNARY, mathlib.floor, vjp=_flat),
    _row("round", UNARY, mathlib.nearest, vjp=_flat),
    _row("where", _masks(TERNARY, 1), select, _check_where, promotes=1,
         vjp=lambda g, out, mask, a, b: (None, mask.where(g, 0), mask.where(0, g))),
    _comparison("lt", operator.lt),
    _comparison("le", operator.le),
    _comparison("gt", operator.gt),
    _comparison("ge", operator.ge),
    _comparison("eq", Lane.eq),
    _comparison("ne", Lane.ne),
    _logical("logical_and", BINARY, operator.and_),
    _logical("logical_or", BINARY, operator.or_),
    _logical("logical_xor", BINARY, operator.xor),
    _logical("logical_not", UNARY, lambda x: x ^ 1),
    _row("floor_divide", WHOLE, integers.floor_divide, _INTEGERS),
    _row("remainder", WHOLE, integers.remainder, _INTEGERS),
    _row("bitwise_and", WHOLE, operator.and_, _INTEGERS),
    _row("bitwise_or", WHOLE, operator.or_, _INTEGERS),
    _row("bitwise_xor", WHOLE, operator.xor, _INTEGERS),
    _row("bitwise_not", _whole(UNARY, range(-99, 99)), lambda x: x ^ -1, _INTEGERS),
    _row("bitwise_left_shift", WHOLE, integers.shift_left, _INTEGERS),
    _row("bitwise_right_shift", WHOLE, integers.shift_right, _INTEGERS),
    _row("bits", UNARY, _bits, _check_bits, promotes=None, **_OURS),
    _row("from_bits", _whole(UNARY, range(1 << 61, 1 << 62)), _from_bits, _check_from_bits,
         promotes=None, **_OURS),
    _row("to", (sample((), dtype="float64"), sample((19,), dtype="float32"),
                sample((3, 5), dtype="int32")),
         mathlib.cast, _check_cast, promotes=None, keeps_order=True,
         vjp=lambda g, out, x, dtype: (g.astype(x.dtype),),
         arguments=lambda dtype: [dtype.torch_number, False, False, None]),
)
# fmt: on
