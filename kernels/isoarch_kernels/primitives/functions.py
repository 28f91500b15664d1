"""Functions built from the engine's own. Most are computed in float64, and rounded once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64
from isoarch_kernels.primitives.formulas import cast, like

LN2, LN10 = 0.6931471805599453, 2.302585092994046
ROOT_PI, ROOT_HALF = 1.772453850905516, 0.7071067811865476


def wide(function: Callable[..., Term]) -> Callable[..., Term]:
    @functools.wraps(function)
    def in_float64(*operands: Term) -> Term:
        return cast(function(*(cast(x, FLOAT64) for x in operands)), operands[0].dtype)

    return in_float64


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """By Horner's rule, with no fma. The constant term is first."""
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def fused_polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The same, with one fma for each term."""
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def binade(x: Term) -> Term:
    """The greatest normal power of two up to a float64 that is not negative, or else the least."""
    return (x.apply("bits") & (0x7FF << 52)).maximum(1 << 52).apply("from_bits")


def signbit(x: Term) -> Term:
    return x.apply("bits") < 0 if x.dtype.is_float else x < 0


def copysign(x: Term, other: Term) -> Term:
    return signbit(other).where(-abs(x), abs(x))


def is_infinite(x: Term) -> Term:
    return abs(x).eq(math.inf) if x.dtype.is_float else x.ne(x)


def trunc(x: Term) -> Term:
    return copysign(abs(x).floor(), x)


@wide
def log1p(x: Term) -> Term:
    u = 1 + x
    return (u.eq(1) | u.eq(math.inf)).where(x, u.log() * (x / (u - 1)))


@wide
def expm1(x: Term) -> Term:
    u = x.exp()
    return u.eq(1).where(x, (abs(x) > 1).where(u - 1, (u - 1) * (x / u.log())))


def exp2(x: Term) -> Term:
    return like(x, 2).apply("pow", x)


@wide
def sinh(x: Term) -> Term:
    a = abs(x)
    t, root = expm1(a), (a * 0.5).exp()
    return copysign((a < 20).where(0.5 * (t + t / (t + 1)), 0.5 * root * root), x)


@wide
def cosh(x: Term) -> Term:
    a = abs(x)
    u, root = a.exp(), (a * 0.5).exp()
    return (a < 20).where(0.5 * (u + 1 / u), 0.5 * root * root)


@wide
def asinh(x: Term) -> Term:
    a = abs(x)
    near = log1p(a + a * a / (1 + (1 + a * a).sqrt()))
    return copysign((a > 1e9).where(a.log() + LN2, near), x)


@wide
def acosh(x: Term) -> Term:
    t = x - 1
    near = log1p(t + (t * (x + 1)).sqrt())
    return (x < 1).where(math.nan, (x > 1e9).where(x.log() + LN2, near))


@wide
def atanh(x: Term) -> Term:
    a = abs(x)
    return copysign(0.5 * log1p((a + a) / (1 - a)), x)


@wide
def atan2(y: Term, x: Term) -> Term:
    a, b = abs(y), abs(x)
    ratio = a.eq(b).where(a.eq(0).where(0, like(a, 1)), a.minimum(b) / a.maximum(b))
    # Halving the angle twice leaves less than 0.2, where Taylor's series is short.
    t = ratio
    for _ in range(2):
        t = t / (1 + (1 + t * t).sqrt())
    total = like(t, 0)
    for n in range(23, 0, -2):
        total = total.fma(t * t, (-1 if n % 4 == 3 else 1) / n)
    angle = (ratio < 1e-9).where(ratio, 4 * t * total)
    angle = (a > b).where(math.pi / 2 - angle, angle)
    return copysign(signbit(x).where(math.pi - angle, angle), y)


@wide
def tan(x: Term) -> Term:
    return x.apply("sin") / x.apply("cos")


@wide
def asin(x: Term) -> Term:
    return atan2(x, ((1 - x) * (1 + x)).sqrt())


@wide
def acos(x: Term) -> Term:
    return atan2(((1 - x) * (1 + x)).sqrt(), x)


@wide
def hypot(x: Term, y: Term) -> Term:
    large, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    ratio = large.eq(0).where(0, small / large)
    return (is_infinite(x) | is_infinite(y)).where(math.inf, large * (1 + ratio * ratio).sqrt())


def _laplace(x: Term, terms: int) -> Term:
    """exp(-x²) / erfc(x), by Laplace's continued fraction, where 1 - erf(x) would cancel."""
    fraction = x
    for n in range(terms, 0, -1):
        fraction = x + (n / 2) / fraction
    return fraction * ROOT_PI


@wide
def erfc(x: Term) -> Term:
    return (x > 2).where((-(x * x)).exp() / _laplace(x, 44), 1 - x.apply("erf"))


@wide
def erfcx(x: Term) -> Term:
    near, far = (x > 1.5).where(0, x), (x > 1.5).where(x, 2)
    return (x > 1.5).where(1 / _laplace(far, 96), (near * near).exp() * (1 - near.apply("erf")))


@wide
def log_ndtr(x: Term) -> Term:
    scaled, half_square = erfcx((x < 0).where(-x, x) * ROOT_HALF) * 0.5, x * x * 0.5
    tail = scaled * (-half_square).exp()
    # The gradient of log1p's formula is poor near 0.
    above = (tail < 1e-5).where(
        -tail * polynomial(tail, (1, 1 / 2, 1 / 3, 1 / 4)), log1p(-tail.maximum(1e-6))
    )
    return (x < 0).where(scaled.log() - half_square, above)


def erfinv(given: Term) -> Term:
    """Winitzki's approximation, and then Halley's steps."""
    x = cast(given, FLOAT64)
    a, is_narrow = abs(x), given.dtype is FLOAT32
    w = log1p(-(a * a))
    shift = 2 / (math.pi * 0.147) + w * 0.5
    y = (a < 1e-3).where(a * (ROOT_PI / 2), ((shift * shift - w / 0.147).sqrt() - shift).sqrt())
    for _ in range(2 if is_narrow else 3):
        excess = y.apply("erf") - a
        excess = excess if is_narrow else (y > 2).where((1 - a) - erfc(y), excess)
        step = excess * (y * y).exp() * (ROOT_PI / 2)
        y = y - step / (1 + y * step)
    return cast(copysign(a.eq(1).where(math.inf, y), x), given.dtype)


def fmod(x: Term, y: Term) -> Term:
    """Exact: each stage takes 50 bits off the quotient."""
    rest, divisors = cast(abs(x), FLOAT64), [cast(abs(y), FLOAT64)]
    for _ in range(5 if x.dtype is FLOAT32 else 41):
        divisors.append(divisors[-1] * 2.0**50)

    def stage(rest: Term, divisor: Term) -> Term:
        left = (-(rest / divisor).floor()).fma(divisor, rest)
        return (rest < divisor).where(rest, (left < 0).where(left + divisor, left))

    # The early stages change only a huge quotient. Saying so lets a back end skip them.
    early = functools.reduce(stage, divisors[:0:-1], rest)
    rest = stage((rest < divisors[1]).where(rest, early), divisors[0])
    return copysign(cast(rest, x.dtype), x)


def softplus(x: Term) -> Term:
    return x.maximum(0) + log1p((-abs(x)).exp())


@wide
def logaddexp(a: Term, b: Term) -> Term:
    return (a.eq(b) & is_infinite(a)).where(a, a.maximum(b) + log1p((-abs(a - b)).exp()))


def xlogy(x: Term, y: Term, log: Callable[[Term], Term] = Term.log) -> Term:
    return (x.eq(0) & y.eq(y)).where(0, x * log(y))
