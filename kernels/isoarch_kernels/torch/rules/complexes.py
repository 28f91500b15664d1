"""Complex numbers and Fourier transforms.

A complex tensor reaches a rule as a `Complex`. An operator takes one only if it is listed here:
with a formula of its own, or as one whose ordinary rule serves for each part.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT64
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import complexes as c
from isoarch_kernels.primitives import fourier, randomness
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import cast, together, unsqueeze
from isoarch_kernels.torch.rules import movement, reductions
from isoarch_kernels.torch.rules.base import Call, Rules

# These take or give complex numbers, whatever their other operands are.
RULES = Rules()
# What other operators do instead, where an operand or a result is complex.
VARIANTS = Rules()

# For these the ordinary rule is applied to the real parts, and then to the imaginary parts.
LINEAR = {
    *(name for name, rule in movement.RULES.items() if rule.moves or name.endswith("backward")),
    *("constant_pad_nd", "col2im", "linspace", "neg", "where", "masked_fill", "sum", "mean"),
    *("cumsum", "index", "_unsafe_index", "index_put", "_index_put_impl", "_unsafe_index_put"),
    *("index_select", "index_copy", "index_fill", "index_add", "gather", "scatter", "scatter_add"),
    *("take", "put", "masked_scatter", "masked_scatter_backward"),
}
# Their arguments of these names hold the data. Any others are the same for both parts.
DATA = {
    *("self", "other", "tensors", "src", "source", "value", "values", "fill_value", "s"),
    *("grad", "grad_output", "grad_in", "start", "end"),
}
# They make real numbers, whatever the dtype.
REAL = {"ones", "new_ones", "ones_like", "eye"}


def _ending(x: Term, dims: Sequence[int], halves: int) -> fourier.Ending:
    return fourier.Ending.of([x.shape[i] for i in dims], halves, x.dtype)


@RULES("_fft_c2c")
def _fft(z: Complex, dims: Sequence[int], halves: int, forward: bool) -> Complex:
    return fourier.transform(z, dims, not forward, _ending(z.re, dims, halves))


@RULES("_fft_r2c")
def _real_fft(x: Term, dims: Sequence[int], halves: int, is_onesided: bool) -> Complex:
    method = fourier.from_real if is_onesided else fourier.transform
    return method(x, dims, ending=_ending(x, dims, halves))


@RULES("_fft_c2r")
def _inverse_real_fft(z: Complex, dims: Sequence[int], halves: int, length: int) -> Term:
    lengths = [*(z.shape[i] for i in dims[:-1]), length]
    return fourier.to_real(z, dims, length, fourier.Ending.of(lengths, halves, z.re.dtype))


def _frequencies(is_onesided: bool, call: Call, n: int, spacing: float = 1.0) -> Term:
    turns = call.builder.arange(n // 2 + 1 if is_onesided else n)
    turns = turns if is_onesided else (turns + turns < n).where(turns, turns - n)
    return turns.astype(FLOAT64) / (call.builder.full((), n, FLOAT64) * spacing)


RULES.add("fft_fftfreq", partial(_frequencies, False), takes_call=True)
RULES.add("fft_rfftfreq", partial(_frequencies, True), takes_call=True)
RULES.add("complex", lambda re, im: Complex(*together(re, im)))
RULES.add("polar", lambda *given: c.polar(*(cast(x, FLOAT64) for x in given)))
RULES.add("view_as_complex", Complex.from_pairs, moves=True)
RULES.add("view_as_real", Complex.pairs, moves=True)
RULES.add("_conj", lambda z: z.conj(), moves=True)


def _wide(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(z.astype(FLOAT64) for z in operands))


def _times(z: Complex, factor: Complex | int) -> Complex:
    """A factor of 1 is left out, since it would make NaN of an infinity."""
    return z * factor if isinstance(factor, Complex) else z


def _power(z: Complex, exponent: Complex | float) -> Complex:
    if isinstance(exponent, Complex):
        return c.power(z.astype(FLOAT64), exponent.astype(FLOAT64))
    if exponent in (1, 2, 3):
        return z if exponent == 1 else z * z if exponent == 2 else z * z * z
    z = z.astype(FLOAT64)
    return c.sqrt(z) if exponent == 0.5 else c.power(z, z.number(exponent))


def _sign(z: Complex) -> Complex:
    return z.each(lambda x: z.is_zero().where(0, x / abs(z)))


def _log1p(z: Complex) -> Complex:
    near = 0.5 * f.log1p(z.re * (2 + z.re) + z.im * z.im)
    far = c.log(Complex(z.re + 1, z.im))
    return Complex((abs(z) < 0.5).where(near, far.re), far.im)


def _expm1(z: Complex) -> Complex:
    half = (z.im * 0.5).apply("sin")
    return Complex(f.expm1(z.re) * z.im.apply("cos") - 2 * half * half, c.exp(z).im)


def _equal(a: Complex, b: Complex) -> Term:
    return a.re.eq(b.re) & a.im.eq(b.im)


# Their operands come as complex numbers of one dtype. A factor of 1 stays a Python number.
POINTWISE: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha: a + _times(b, alpha),
    "sub": lambda a, b, alpha: a - _times(b, alpha),
    "rsub": lambda a, b, alpha: b - _times(a, alpha),
    "mul": operator.mul,
    "div true_divide": lambda a, b, rounding_mode=None: a.astype(FLOAT64) / b.astype(FLOAT64),
    "addcmul": lambda x, a, b, value: x + _times(a, value) * b,
    "addcdiv": lambda x, a, b, value: x + _times(a, value) / b,
    "lerp": lambda a, b, weight: c.where(
        abs(weight) < 0.5, a + weight * (b - a), b - (b - a) * (a.number(1) - weight)
    ),
    "pow": _power,
    "abs": abs,
    "angle": Complex.angle,
    "conj_physical _conj_physical": Complex.conj,
    "eq": _equal,
    "ne": lambda a, b: ~_equal(a, b),
    "isnan": lambda z: ~_equal(z, z),
    "isinf": lambda z: f.is_infinite(z.re) | f.is_infinite(z.im),
    "tanh_backward": lambda grad, y: grad * (y.number(1) - y * y).conj(),
    "sigmoid_backward": lambda grad, y: grad * ((y.number(1) - y) * y).conj(),
    "sgn": _wide(_sign),
    "reciprocal": _wide(lambda z: z.number(1) / z),
    "sqrt": _wide(c.sqrt),
    "rsqrt": _wide(lambda z: z.number(1) / c.sqrt(z)),
    "exp": _wide(c.exp),
    "expm1": _wide(_expm1),
    "log": _wide(c.log),
    "log1p": _wide(_log1p),
    "log2": _wide(lambda z: c.log(z).each(lambda x: x / f.LN2)),
    "log10": _wide(lambda z: c.log(z).each(lambda x: x / f.LN10)),
    "sinh": _wide(c.sinh),
    "cosh": _wide(c.cosh),
    "tanh": _wide(c.tanh),
    "sin": _wide(lambda z: c.turned(c.sinh(c.turned(z, 1)), -1)),
    "cos": _wide(lambda z: c.cosh(c.turned(z, 1))),
    "tan": _wide(lambda z: c.turned(c.tanh(c.turned(z, 1)), -1)),
    "sigmoid": _wide(lambda z: z.number(1) / (z.number(1) + c.exp(-z))),
}
POINTWISE = {name: function for names, function in POINTWISE.items() for name in names.split()}


def _product(a: Complex, b: Complex) -> Complex:
    return a.times(b, lambda x, y: x.apply("blocked_matmul", y))


def _adding(product: Callable[[Complex, Complex], Complex]) -> Callable[..., Complex]:
    def rule(x: Complex, a: Complex, b: Complex, beta: complex = 1, alpha: complex = 1) -> Complex:
        result = product(a, b) if alpha == 1 else product(a, b) * a.number(alpha)
        return result if beta == 0 else result + (x if beta == 1 else x * x.number(beta))

    return rule


@VARIANTS("_to_copy", takes_call=True)
def _convert(call: Call, z: Complex | Term) -> Complex | Term:
    if isinstance(z, Term):
        return z
    if call.result_dtype is BOOL:
        return ~z.is_zero()
    return z if call.result_dtype.is_complex else movement.convert(call, z.re)


@VARIANTS("copy", takes_call=True)
def _copy(call: Call, x: Complex | Term, source: Complex | Term) -> Complex | Term:
    new = _convert(call, source)
    return new.expand(x.shape) if isinstance(new, Term) else new.each(lambda y: y.expand(x.shape))


def _moments(z: Complex, *given: Any, **options: Any) -> tuple[Term, Complex]:
    (first, re), (second, im) = (reductions.moments(x, *given, **options) for x in (z.re, z.im))
    return first + second, Complex(re, im)


def _drawn(call: Call, shape: Sequence[int], is_normal: bool, *settings: float) -> Complex:
    """The parts are the numbers of a real tensor with one more axis."""
    assert call.key is not None
    if is_normal:
        centre, spread = settings or (0, 1)
        pairs = randomness.normal(call.key, (*shape, 2)) * (spread * f.ROOT_HALF) + centre
    else:
        low, high = settings or (0, 1)
        pairs = randomness.unit(call.key, (*shape, 2), call.result_dtype.part) * (high - low) + low
    return Complex.from_pairs(pairs)


def _normal_like(call: Call, z: Any, *moments: float) -> Complex:
    if not isinstance(z, Complex | Term) or len(moments) == 1:
        raise UnsupportedError("the engine draws complex numbers only with randn and normal_")
    return _drawn(call, z.shape, True, *moments)


def _is_nonzero(name: str) -> Callable[..., Any]:
    return lambda z, *rest: reductions.RULES[name].function(~z.is_zero(), *rest)


VARIANTS.add("mm bmm mv dot", _product)
VARIANTS.add("vdot", lambda a, b: _product(a.conj(), b))
VARIANTS.add("addmm addmv baddbmm", _adding(_product))
VARIANTS.add("addr", _adding(lambda a, b: a.each(lambda x: unsqueeze(x, 1)) * b))
VARIANTS.add(
    "linalg_vector_norm norm",
    lambda call, z, *rest: reductions.norm(abs(Complex.of(z).astype(call.dtype)), *rest),
    takes_call=True,
)
VARIANTS.add("var_mean", _moments, needs_axis=True)
VARIANTS.add("var", lambda *given, **named: _moments(*given, **named)[0], needs_axis=True)
VARIANTS.add("std", lambda *given, **named: _moments(*given, **named)[0].sqrt(), needs_axis=True)
for _name in ("any", "all", "count_nonzero"):
    VARIANTS.add(_name, _is_nonzero(_name), needs_axis=True)
_RANDOM: dict[str, Callable[..., Complex]] = {
    "randn": lambda call, shape: _drawn(call, shape, True),
    "rand": lambda call, shape: _drawn(call, shape, False),
    "randn_like normal normal_functional": _normal_like,
    "rand_like uniform": lambda call, z, *bounds: _drawn(call, z.shape, False, *bounds),
}
for _names, _function in _RANDOM.items():
    VARIANTS.add(_names, _function, takes_call=True)
