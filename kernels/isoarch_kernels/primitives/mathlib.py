"""exp, log, tanh, sigmoid, silu and casts, built from exactly rounded primitives.

These definitions are part of the contract: changing a coefficient or the order of two steps
changes users' bits. The polynomials are minimax fits of the relative error, with the constant
term first. benchmarks/engine_accuracy.py measures them on every float32.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from isoarch_kernels.core.dtypes import BOOL, FLOAT32, FLOAT64, DType
from isoarch_kernels.core.scalar import Lane, bits_of, fma, select

LN2 = 0.6931471805599453
LOG2_E = 1.4426950408889634
SQRT_HALF = 0.7071067811865476
TANH_SPLIT = 0.75


@dataclass(frozen=True)
class Format:
    fraction_bits: int
    bias: int
    ln2_rest: float  # what is left of ln 2 after rounding it to this format
    underflow: float  # exp(-underflow) rounds to zero
    saturation: float  # 1 + exp(-saturation) rounds to one
    exp: Sequence[float]  # (exp(r) - 1) / r, for |r| <= ln 2 / 2
    short_exp: Sequence[float]  # the same, where a later division hides a larger error
    tanh: Sequence[float]  # (tanh(x) / x - 1) / x², in x², for |x| <= TANH_SPLIT
    log: Sequence[float]  # (2 atanh(s) / s - 2) / s², in s², for |s| <= 0.1717

    @property
    def shifter(self) -> float:
        """Adding this rounds to an integer, and leaves it in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


# fmt: off
_EXP64 = (
    1.0, 0.5000000000000011, 0.1666666666666646, 0.04166666666652852, 0.00833333333347278,
    0.0013888888943812587, 0.00019841269542065257, 2.4801493029881893e-05, 2.755756130775589e-06,
    2.763025150980723e-07, 2.5006548851722295e-08,
)
FORMATS = {
    FLOAT32: Format(
        fraction_bits=23, bias=127, ln2_rest=-1.9046542e-09, underflow=104.0, saturation=18.0,
        exp=(1.0, 0.49999994, 0.16666521, 0.041668262, 0.008368673, 0.0013820995),
        short_exp=(0.9999997, 0.49999148, 0.1666765, 0.041898157, 0.008289483),
        tanh=(-0.3333307, 0.13326532, -0.053390767, 0.019665916, -0.0047701825),
        log=(0.66666776, 0.39977553, 0.29872137),
    ),
    FLOAT64: Format(
        fraction_bits=52, bias=1023, ln2_rest=2.3190468138462996e-17, underflow=746.0,
        saturation=39.0, exp=_EXP64, short_exp=_EXP64,
        tanh=(
            -0.3333333333333224, 0.13333333333200037, -0.053968253911531046, 0.021869487321877185,
            -0.008863220239047584, 0.003592004834250812, -0.0014551677930069048,
            0.0005875406217334992, -0.00023266492737450086, 8.524552783472374e-05,
            -2.4879325965310482e-05, 4.073496368432133e-06,
        ),
        log=(
            0.6666666666666735, 0.39999999999408614, 0.28571428743961297, 0.22222198392029244,
            0.18183574652803858, 0.1531376497897385, 0.14799006209231738,
        ),
    ),
}
# fmt: on

# Scaling by 2**-_HEADROOM keeps exp(-x) finite for every x whose sigmoid or silu is not zero.
_HEADROOM = 64


def horner(x: Lane, coefficients: Sequence[float]) -> Lane:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _split_exp(
    x: Lane,
    factor: int,
    offset: int,
    series: Sequence[float],
    *,
    rest: bool = True,
    low: Lane | None = None,
) -> tuple[Lane, Lane]:
    """Return p and k with exp(factor * x) = p * 2**n, where the low bits of k hold n + offset.

    The factor is plus or minus a power of two, so folding it into the constants is exact.
    """
    form = FORMATS[x.dtype]
    shifted = fma(x, factor * LOG2_E, form.shifter + offset)
    n = shifted - (form.shifter + offset)
    r = fma(n, -LN2 / factor, x)
    if rest:
        r = fma(n, -form.ln2_rest / factor, r)
    if low is not None:
        r = r + low
    scaled = [c * factor**power for power, c in enumerate((1.0, *series))]
    return horner(r, scaled), shifted.bits()


def _power_of_two(biased_exponent: Lane, dtype: DType) -> Lane:
    return (biased_exponent << FORMATS[dtype].fraction_bits).bitcast(dtype)


def exp(x: Lane, low: Lane | None = None) -> Lane:
    """With `low`, of x + low, where that is far less than 1."""
    form = FORMATS[x.dtype]
    clamped = x.at_least(-form.underflow).at_most(form.underflow)
    p, k = _split_exp(clamped, 1, 2 * form.bias, form.exp, low=low)
    # In two halves, so that only the last product can overflow or be subnormal.
    half = k >> 1
    return p * _power_of_two(half, x.dtype) * _power_of_two(k - half, x.dtype)


def sigmoid(x: Lane) -> Lane:
    form = FORMATS[x.dtype]
    clamped = x.at_least(-form.underflow).at_most(form.saturation)
    p, k = _split_exp(clamped, -1, form.bias - _HEADROOM, form.short_exp)
    one = 2.0**-_HEADROOM
    return one / fma(p, _power_of_two(k, x.dtype), one)


def silu(x: Lane) -> Lane:
    # x * sigmoid(x) would magnify the rounding of a subnormal sigmoid a hundredfold.
    form = FORMATS[x.dtype]
    x = x.at_least(-form.underflow - 8)
    p, k = _split_exp(x.at_most(form.saturation), -1, form.bias - _HEADROOM, form.exp)
    one = 2.0**-_HEADROOM
    scaled = fma(p, _power_of_two(k, x.dtype), one)
    far = x < -form.saturation
    return select(far, x * one, x) / select(far, scaled, scaled * (1 / one))


def tanh(x: Lane) -> Lane:
    form = FORMATS[x.dtype]
    a = abs(x).at_most(form.saturation / 2 + 1)
    p, k = _split_exp(a, 2, form.bias - 1, form.short_exp, rest=False)
    large = 1 - 1 / fma(p, _power_of_two(k, x.dtype), 0.5)
    square = a * a
    small = fma(horner(square, form.tanh), square * a, a)
    magnitude = select(a < TANH_SPLIT, small, large)
    return magnitude.with_sign_of(x)


def split_log(x: Lane) -> tuple[Lane, Lane]:
    """Return m and n with x = m * 2**n, where m is in [sqrt(1/2), sqrt(2))."""
    form = FORMATS[x.dtype]
    width = form.fraction_bits
    subnormal = x < 2.0 ** (1 - form.bias)
    low = bits_of(SQRT_HALF, x.dtype)
    moved = select(subnormal, x * 2.0**width, x).bits() + (bits_of(1.0, x.dtype) - low)
    m = ((moved & ((1 << width) - 1)) + low).bitcast(x.dtype)
    base = form.shifter + form.bias
    n = ((moved >> width) | bits_of(form.shifter, x.dtype)).bitcast(x.dtype)
    return m, n - select(subnormal, base + width, x.like(base))


def log(x: Lane) -> Lane:
    form = FORMATS[x.dtype]
    m, n = split_log(x)
    # log(1 + f) = 2 atanh(s) = f - s * (f - tail), where s = f / (2 + f).
    f = m - 1
    s = f / (f + 2)
    square = s * s
    correction = fma(s, fma(horner(square, form.log), square, -f), n * form.ln2_rest)
    result = fma(n, LN2, f + correction)
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def maximum(a: Lane, b: Lane) -> Lane:
    """NaN if either is, and +0 is greater than -0, so the operands' order never matters."""
    if not a.dtype.is_float:
        return select(a > b, a, b)
    if b.constant is not None and abs(b.constant) > 0:
        return a.at_least(b.constant)
    if b.constant == 0 and math.copysign(1, b.constant) > 0:
        return a.at_least(0) + 0
    return -minimum(-a, -b)


def minimum(a: Lane, b: Lane) -> Lane:
    if not a.dtype.is_float:
        return select(a < b, a, b)
    if b.constant is not None and abs(b.constant) > 0:
        return a.at_most(b.constant)
    # The two orders differ only if one gives a NaN or -0, and either of those survives an `or`.
    return (a.apply("least", b).bits() | b.apply("least", a).bits()).bitcast(a.dtype)


def nearest(x: Lane) -> Lane:
    """The nearest whole number, ties to even."""
    a, whole = abs(x), 2.0 ** FORMATS[x.dtype].fraction_bits
    return select(a < whole, (a + whole) - whole, a).with_sign_of(x)


def floor(x: Lane) -> Lane:
    near = nearest(x)
    return select(near > x, near - 1, near)


def cast(x: Lane, dtype: DType) -> Lane:
    """To the dtype's compute type. To an integer, a float is truncated and saturates."""
    target = dtype.compute
    if dtype is x.dtype:
        return x
    if dtype is BOOL:
        return x.ne(0)
    if x.dtype is BOOL:
        return select(x, 1, x.assembler.const(0, target))
    if dtype.is_float and target is not dtype and x.dtype is not FLOAT32:
        return _to_odd_float32(x)
    if dtype.is_float or not x.dtype.is_float:
        return x.convert(target)
    least, most = dtype.limits
    inside = select((x > least) & (x < most + 1), x, x.like(0)).convert(target)
    return select(x >= most + 1, most, select(x <= least, least, inside))


def _to_odd_float32(x: Lane) -> Lane:
    """An inexact result has an odd last bit, so that rounding it again is like rounding x."""
    if x.dtype.is_integer and x.dtype.itemsize == 8:
        sticky = ((x & 0x7FF) + 0x7FF) & 0x800
        x = select((x > 2**53) | (x < -(2**53)), (x | sticky) & -0x800, x)
    x = x.convert(FLOAT64)
    near = x.convert(FLOAT32)
    back, bits = near.convert(FLOAT64), near.bits()
    odd = select(abs(back) > abs(x), bits - 1, bits) | 1
    return select(back.eq(x), bits, odd).bitcast(FLOAT32)
