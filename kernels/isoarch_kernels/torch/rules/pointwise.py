"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.estimates import ESTIMATES
from isoarch_kernels.primitives.formulas import cast, like, require
from isoarch_kernels.torch.rules.base import Call, Promote, Rules

RULES = Rules()
NUMBERS: dict[str, Any] = {"promote": Promote.NUMBERS}
FLOATS: dict[str, Any] = {"promote": Promote.FLOATS}
_GELU_SCALE, _GELU_CUBIC = 0.7978845608028654, 0.044715
_GREATEST = {
    FLOAT16: 65504.0,
    BFLOAT16: 3.3895313892515355e38,
    FLOAT32: 3.4028234663852886e38,
    FLOAT64: 1.7976931348623157e308,
}


def _primitive(name: str) -> Callable[..., Term]:
    return lambda x, *others: x.apply(name, *others)


def _whole(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda x: function(x) if x.dtype.is_float else x


def _divisor(b: Term) -> Term:
    return b if b.dtype.is_float else require(b, b.eq(0), "integer division by zero")


def _fmod(a: Term, b: Term) -> Term:
    if a.dtype.is_float:
        return f.fmod(a, b)
    rest = a % _divisor(b)
    return (rest.ne(0) & (a < 0).ne(b < 0)).where(rest - b, rest)


def _remainder(a: Term, b: Term) -> Term:
    rest = _fmod(a, b)
    return (rest.ne(0) & (rest < 0).ne(b < 0)).where(rest + b, rest)


def _floor_divide(a: Term, b: Term) -> Term:
    if not a.dtype.is_float:
        return a // _divisor(b)
    rest = f.fmod(a, b)
    quotient = ((a - rest) / b - (rest.ne(0) & (rest < 0).ne(b < 0))).apply("round")
    return b.eq(0).where(a / b, quotient.eq(0).where(f.copysign(quotient, a / b), quotient))


@RULES("div true_divide", **NUMBERS, takes_call=True)
def _div(call: Call, a: Term, b: Term, rounding_mode: str | None = None) -> Term:
    if rounding_mode is None:
        return a / b if a.dtype.is_float else cast(a, call.dtype) / cast(b, call.dtype)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    return f.trunc(a / b) if a.dtype.is_float else (a - _fmod(a, b)) // b


@RULES("pow", **NUMBERS, fixed=("exponent",))
def _pow(x: Term, exponent: Any) -> Term:
    if isinstance(exponent, Term):
        return _power(x, cast(exponent, x.dtype))
    if exponent in (1, 2, 3):
        return x if exponent == 1 else x * x if exponent == 2 else x * x * x
    if x.dtype.is_float and exponent in (0.5, -0.5, -1, -2):
        return x.sqrt() if exponent == 0.5 else 1 / _pow(x, -exponent)
    return _power(x, like(x, exponent))


def _power(x: Term, y: Term) -> Term:
    if x.dtype.is_float:
        return x.apply("pow", y)
    result, square = like(x, 1), x
    for bit in range(x.dtype.width - 1):
        result, square = ((y >> bit) & 1).eq(1).where(result * square, result), square * square
    return ((y < 0) & abs(x).ne(1)).where(0, result)


@RULES("clamp", **NUMBERS)
def _clamp(x: Term, low: Term | None = None, high: Term | None = None) -> Term:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@RULES("lerp", **FLOATS)
def _lerp(a: Term, b: Term, weight: Term) -> Term:
    return (abs(weight) < 0.5).where(a + weight * (b - a), b - (b - a) * (1 - weight))


@RULES("round", **NUMBERS)
def _round(x: Term, decimals: int = 0) -> Term:
    scale = float(10 ** abs(decimals))
    if not x.dtype.is_float:
        return x
    return (
        (x / scale).apply("round") * scale if decimals < 0 else (x * scale).apply("round") / scale
    )


@RULES("nan_to_num", **NUMBERS, takes_call=True)
def _nan_to_num(call: Call, x: Term, nan: Any, above: Any, below: Any) -> Term:
    if not x.dtype.is_float:
        return x
    most = _GREATEST[call.result_dtype]
    x = x.ne(x).where(nan or 0, x)
    low = x.eq(-math.inf).where(-most if below is None else below, x)
    return x.eq(math.inf).where(most if above is None else above, low)


@RULES("nextafter", **FLOATS, takes_call=True)
def _nextafter(call: Call, x: Term, y: Term) -> Term:
    if call.result_dtype.computed_as:
        raise UnsupportedError(f"it has no rule for {call.result_dtype}")
    bits = abs(x).apply("bits")
    moved = (x.eq(0) | (x < y).eq(x > 0)).where(bits + 1, bits - 1).apply("from_bits")
    result = x.eq(y).where(y, f.copysign(moved, x.eq(0).where(y, x)))
    return (x.ne(x) | y.ne(y)).where(math.nan, result)


@RULES("logit", **FLOATS)
def _logit(x: Term, eps: float | None = None) -> Term:
    x = x if eps is None else (x < eps).where(eps, x.minimum(1 - like(x, eps)))
    return (x / (1 - x)).log()


@RULES("logit_backward", **FLOATS)
def _logit_backward(grad: Term, x: Term, eps: float | None = None) -> Term:
    outside = (x < (eps or 0)) | (x > 1 - like(x, eps or 0))
    return outside.where(math.nan if eps is None else 0, grad / (x * (1 - x)))


@RULES("gelu", **FLOATS)
def _gelu(x: Term, approximate: str = "none") -> Term:
    if approximate == "tanh":
        return 0.5 * x * (1 + (_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x))).tanh())
    return 0.5 * x * (1 + (x * f.ROOT_HALF).apply("erf"))


@RULES("gelu_backward", **FLOATS)
def _gelu_backward(grad: Term, x: Term, approximate: str = "none") -> Term:
    if approximate == "tanh":
        t = (_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x))).tanh()
        slope = _GELU_SCALE * (1 + (3 * _GELU_CUBIC) * (x * x))
        return grad * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * slope)
    density = (x * x * -0.5).exp() * (_GELU_SCALE / 2)
    return grad * (0.5 * (1 + (x * f.ROOT_HALF).apply("erf")) + x * density)


@RULES("elu_backward", **FLOATS)
def _elu_backward(
    grad: Term, alpha: Term, scale: Term, rate: Term, is_result: bool, x: Term
) -> Term:
    below = x + alpha * scale if is_result else alpha * scale * (x * rate).exp()
    return grad * (x <= 0).where(rate * below, scale)


@RULES("mish_backward", **FLOATS)
def _mish_backward(grad: Term, x: Term) -> Term:
    t = f.softplus(x).tanh()
    return grad * (t + x * x.sigmoid() * (1 - t * t))


def _hardsigmoid(x: Term) -> Term:
    return (x + 3).maximum(0).minimum(6) / 6


def _logical(combine: Callable[..., Term]) -> Callable[..., Term]:
    return lambda *operands: combine(*(cast(x, BOOL) for x in operands))


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha: a + b * alpha,
    "sub": lambda a, b, alpha: a - b * alpha,
    "rsub": lambda a, b, alpha: b - a * alpha,
    "mul": operator.mul,
    "neg": operator.neg,
    "conj_physical": lambda x: x,
    "abs": abs,
    "floor_divide": _floor_divide,
    "fmod": _fmod,
    "remainder": _remainder,
    "addcmul": lambda x, a, b, value: x + value * a * b,
    "maximum clamp_min": Term.maximum,
    "minimum clamp_max": Term.minimum,
    "hardtanh": _clamp,
    "fmax": lambda a, b: a.ne(a).where(b, b.ne(b).where(a, a.maximum(b))),
    "fmin": lambda a, b: a.ne(a).where(b, b.ne(b).where(a, a.minimum(b))),
    "sign sgn": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "signbit": f.signbit,
    "heaviside": lambda x, at_zero: x.eq(0).where(at_zero, cast(x > 0, x.dtype)),
    "floor": _whole(Term.floor),
    "ceil": _whole(lambda x: -(-x).floor()),
    "trunc": _whole(f.trunc),
    "isnan": lambda x: x.ne(x),
    "isinf": f.is_infinite,
    "isposinf": lambda x: f.is_infinite(x) & (x > 0),
    "isneginf": lambda x: f.is_infinite(x) & (x < 0),
    "relu": _primitive("relu"),
    "threshold": lambda x, limit, value: (x <= limit).where(value, x),
    "threshold_backward": lambda grad, x, limit: (x <= limit).where(0, grad),
    "bitwise_left_shift __lshift__": operator.lshift,
    "bitwise_right_shift __rshift__": operator.rshift,
}
_ON_BITS: dict[str, Callable[..., Any]] = {
    **{name: _primitive(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
}
_OWN = ("exp", "log", "sqrt", "tanh", "sigmoid", "silu", "silu_backward", "erf", "sin", "cos")
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: _primitive(name) for name in (*_OWN, *ESTIMATES)},
    **{name: getattr(f, name) for name in ("log1p", "cosh", "asinh", "acosh", "atanh", "hypot")},
    **{name: getattr(f, name) for name in ("copysign", "logaddexp", "xlogy")},
    "addcdiv": lambda x, a, b, value: x + value * a / b,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "frac": lambda x: x - f.trunc(x),
    "angle": lambda x: x.ne(x).where(x, (x < 0).where(like(x, math.pi), 0)),
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "log2": f.wide(lambda x: _exact_if_whole(x, 2, x.log() / f.LN2)),
    "log10": f.wide(lambda x: _exact_if_whole(x, 10, x.log() / f.LN10)),
    "logaddexp2": f.wide(lambda a, b: f.logaddexp(a * f.LN2, b * f.LN2) / f.LN2),
    "sinc": f.wide(lambda x: x.eq(0).where(1, (x * math.pi).apply("sin") / (x * math.pi))),
    "atan": lambda x: x.apply("atan2", like(x, 1)),
    "special_xlog1py": lambda x, y: f.xlogy(x, y, f.log1p),
    "special_entr": lambda x: (x < 0).where(-math.inf, x.eq(0).where(0, -x * x.log())),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "elu": lambda x, alpha, scale, rate: (
        (x <= 0).where((x * rate).apply("expm1") * alpha, x) * scale
    ),
    "celu": lambda x, alpha: (x <= 0).where((x / alpha).apply("expm1") * alpha, x),
    "leaky_relu _prelu_kernel": lambda x, slope: (x > 0).where(x, x * slope),
    "leaky_relu_backward": lambda grad, x, slope, _: (x > 0).where(grad, grad * slope),
    "_prelu_kernel_backward": lambda grad, x, slope: (
        (x > 0).where(grad, grad * slope),
        (x > 0).where(0, grad * x),
    ),
    "hardtanh_backward": lambda grad, x, low, high: ((x <= low) | (x >= high)).where(0, grad),
    "hardsigmoid": _hardsigmoid,
    "hardsigmoid_backward": lambda grad, x: (abs(x) < 3).where(grad / 6, 0),
    "hardswish": lambda x: x * _hardsigmoid(x),
    "hardswish_backward": lambda grad, x: (x <= -3).where(
        0, (x < 3).where(grad * (x / 3 + 0.5), grad)
    ),
    "hardshrink": lambda x, limit: (abs(x) <= limit).where(0, x),
    "softshrink": lambda x, limit: (abs(x) <= limit).where(0, x - f.copysign(limit, x)),
    "hardshrink_backward softshrink_backward": lambda grad, x, limit: (abs(x) <= limit).where(
        0, grad
    ),
    "softplus": lambda x, beta, limit: (x * beta > limit).where(x, f.softplus(x * beta) / beta),
    "softplus_backward": lambda grad, x, beta, limit: (x * beta > limit).where(
        grad, grad * (x * beta).sigmoid()
    ),
    "mish": lambda x: x * f.softplus(x).tanh(),
    "native_dropout_backward": lambda grad, mask, scale: grad * mask * scale,
}


def _exact_if_whole(x: Term, base: int, logarithm: Term) -> Term:
    whole = logarithm.apply("round")
    exact = like(x, base).apply("pow", whole).eq(x).where(whole, logarithm)
    # Only a subnormal can equal a power that is not near. For the rest, a back end skips it.
    return ((abs(logarithm - whole) > 1e-9) & (x > 1e-300)).where(logarithm, exact)


for _table, _promote in zip((_ON_NUMBERS, _ON_FLOATS, _ON_BITS), Promote, strict=True):
    for _names, _function in _table.items():
        RULES.add(_names, _function, promote=_promote)
RULES.add("where", Term.where, promote=Promote.BITS, fixed=("condition",))
RULES.add(
    "masked_fill",
    lambda x, mask, value: mask.where(value, x),
    promote=Promote.BITS,
    fixed=("mask",),
)
# PyTorch keeps exp(-|x|) for the backward pass.
RULES.add("log_sigmoid_forward", lambda x: (-f.softplus(-x), (-abs(x)).exp()))
RULES.add("log_sigmoid_backward", lambda grad, x, _: grad * (-x).sigmoid())
