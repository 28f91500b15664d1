"""C's maths functions for float64, with its special cases.

They have the engine's reductions, but carry some 65 bits and round once. A program relies on
`196 ** 0.5 == 14` and `math.log10(1000) == 3`, where a tensor's 2 ULP would be wrong. Like the
engine's own, these definitions are part of the contract.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.core.scalar import Lane, fma, select
from isoarch_kernels.primitives import mathlib, special
from isoarch_kernels.torch.maths.pairs import Pair, choose

_DIGITS = Context(prec=40)
_LN2, _LN10 = (Fraction(_DIGITS.ln(n)) for n in (2, 10))
_PI = Fraction("3.141592653589793238462643383279502884197")
_FORM = mathlib.FORMATS[FLOAT64]
_EXPM1 = [Fraction(1, math.factorial(n)) for n in range(1, 17)]
_SIN = [Fraction((-1) ** n, math.factorial(2 * n + 1)) for n in range(10)]
_COS = [Fraction((-1) ** n, math.factorial(2 * n)) for n in range(11)]
_ATAN = [Fraction((-1) ** n, 2 * n + 1) for n in range(15)]
# Below this, a function that starts as x + c x³ rounds to x.
_TINY = math.ldexp(1, -28)
_HUGE = math.ldexp(1, 500)


def _is_negative(x: Lane) -> Lane:
    return (x.bits() >> 63).ne(0)


def _odd(x: Lane, of_magnitude: Lane) -> Lane:
    return select(abs(x) >= _TINY, select(x < 0, -of_magnitude, of_magnitude), x)


def _two_to(n: Lane) -> Lane:
    """For a whole n, within the normal exponents."""
    return ((n + (_FORM.shifter + _FORM.bias)).bits() << _FORM.fraction_bits).bitcast(FLOAT64)


def _split_exp(x: Pair) -> tuple[Pair, Lane]:
    """Return e and n with exp(x) = (1 + e) * 2**n."""
    n = mathlib.nearest(x.high * mathlib.LOG2_E)
    r = x - x.like(_LN2) * n
    return r.series(_EXPM1, 4) * r, n


def _exp(x: Pair, estimate: Lane) -> Lane:
    """The estimate of x is good also where the pair has overflowed."""
    e, n = _split_exp(x)
    half = mathlib.nearest(n * 0.5)
    result = (e + 1).high * _two_to(half) * _two_to(n - half)
    return select(estimate > 800, math.inf, select(estimate < -800, 0, result))


def _expm1(x: Lane) -> Pair:
    """For x up to 700."""
    e, n = _split_exp(Pair.of(x.at_least(-50)))
    return e.scaled(_two_to(n)) + (Pair.of(_two_to(n)) - 1)


def _log(x: Pair) -> Pair:
    ratio = Pair.of(x.low) / x.high
    return Pair(*special.long_log(x.high)) + (ratio - ratio.high * ratio.high * 0.5)


def _logarithm(x: Lane, result: Pair) -> Lane:
    edge = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result.high, edge)


def _log_to(base: Fraction) -> Callable[[Lane], Lane]:
    return lambda x: _logarithm(x, Pair(*special.long_log(x)) * (1 / base))


def expm1(x: Lane) -> Lane:
    result = select(x > 100, _exp(Pair.of(x), x), _expm1(x).high)
    return select(abs(x) < _TINY * _TINY, x, result)


def log1p(x: Lane) -> Lane:
    return select(abs(x) < _TINY * _TINY, x, _logarithm(x + 1, _log(Pair.of(x) + 1)))


def power(x: Lane, y: Lane) -> Lane:
    def positive(a: Lane, y: Lane) -> Lane:
        log = Pair(*special.long_log(a))
        estimate = select(a.eq(0), -math.inf, select(a < math.inf, log.high, a)) * y
        return select(estimate.ne(estimate), estimate, _exp(log * y, estimate))

    result = special.power(x, y, positive)
    # numpy takes these ways itself, for some operands.
    result = select(y.eq(2), x * x, select(y.eq(-1), 1 / x, result))
    return select(y.eq(0.5) & (x > 0), x.apply("sqrt"), result)


def cbrt(x: Lane) -> Lane:
    a = abs(x)
    third = Pair(*special.long_log(a)) * Fraction(1, 3)
    return select((a > 0) & (a < math.inf), _exp(third, third.high).with_sign_of(x), x)


def _in_range(x: Lane, y: Lane) -> tuple[Pair, Pair, Lane]:
    """The magnitudes times a power of two, such that the larger's square is normal."""
    large = mathlib.maximum(abs(x), abs(y))
    step = math.ldexp(1, 700)
    factor = select(large > _HUGE, 1 / step, select(large < 1e-120, step, x.like(1)))
    return Pair.of(abs(x) * factor), Pair.of(abs(y) * factor), factor


def hypot(x: Lane, y: Lane) -> Lane:
    a, b, factor = _in_range(x, y)
    is_infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)
    return select(is_infinite, math.inf, (a * a + b * b).sqrt().high / factor)


def _sine_and_cosine(x: Lane) -> tuple[Pair, Pair]:
    """Of |x|."""
    turns, rest = special.reduce_angle(abs(x), 1023, 5)
    r = Pair(*special.exact_sum(*rest))
    sine, cosine = (r * r).series(_SIN, 3) * r, (r * r).series(_COS, 4)
    quadrant = (turns + _FORM.shifter).bits()
    is_odd, sign = (quadrant & 1).ne(0), select((quadrant & 2).ne(0), -1, x.like(1))
    return choose(is_odd, cosine, sine).scaled(sign), choose(is_odd, -sine, cosine).scaled(sign)


def tan(x: Lane) -> Lane:
    sine, cosine = _sine_and_cosine(x)
    return _odd(x, (sine / cosine).high)


def _angle(rise: Pair, run: Pair, is_behind: Lane) -> Lane:
    """Of two magnitudes, not both zero."""
    is_steep = rise.high > run.high
    t = choose(is_steep, run, rise) / choose(is_steep, rise, run)
    # Halving the angle twice leaves less than 0.2, where Taylor's series is short.
    for _ in range(2):
        t = t / ((t * t + 1).sqrt() + 1)
    angle = ((t * t).series(_ATAN, 3) * t).scaled(4)
    angle = choose(is_steep, -angle + _PI / 2, angle)
    return abs(choose(is_behind, -angle + _PI, angle).high)


def atan2(y: Lane, x: Lane) -> Lane:
    def finite(a: Lane, other: Lane) -> Lane:
        return select(abs(a).eq(math.inf), 1, select(abs(other).eq(math.inf), 0, a))

    rise, run, _ = _in_range(finite(y, x), select(x.eq(0) & y.eq(0), 1, finite(x, y)))
    ratio = abs(y) / x
    angle = select((x > 0) & (ratio < 1e-20), ratio, _angle(rise, run, _is_negative(x)))
    return select(x.ne(x) | y.ne(y), math.nan, angle.with_sign_of(y))


def _other_side(x: Lane) -> Pair:
    return ((Pair.of(x) + 1) * (Pair.of(-x) + 1)).sqrt()


def _hyperbolic(a: Lane, moderate: Pair) -> Lane:
    return select(a > 40, _exp(Pair.of(a) - _LN2, a), moderate.high * 0.5)


def sinh(x: Lane) -> Lane:
    t = _expm1(abs(x))
    return _odd(x, _hyperbolic(abs(x), t + t / (t + 1)))


def cosh(x: Lane) -> Lane:
    u = _expm1(abs(x)) + 1
    return _hyperbolic(abs(x), u + u.like(1) / u)


def tanh(x: Lane) -> Lane:
    t = _expm1(abs(x).at_most(25) * 2)
    return _odd(x, (t / (t + 2)).high)


def _area(a: Lane, sign: int) -> Lane:
    """log(a + sqrt(a² + sign))"""
    is_large, x = a > _HUGE, Pair.of(a)
    log = _log(choose(is_large, x, x + (x * x + sign).sqrt()))
    return select(a.eq(math.inf), a, choose(is_large, log + _LN2, log).high)


def atanh(x: Lane) -> Lane:
    a = Pair.of(abs(x))
    inside = _log((a + 1) / (-a + 1)).high * 0.5
    return _odd(x, select(a.high < 1, inside, select(a.high.eq(1), math.inf, x.like(math.nan))))


def erfc(x: Lane) -> Lane:
    """Away from zero, the trapezoidal rule with a step of 1/2, and the term for its pole."""
    a = abs(x).at_most(28)
    square, total = Pair.of(a) * a, Pair.of(a.like(0))
    for k in range(13, -1, -1):
        weight = Fraction(_DIGITS.exp(Decimal(-k * k) / 4)) / (1 if k else 2)
        total = total + Pair.of(float(weight) / (square.high + k * k / 4))
    tail = _exp(_log(total * a * (1 / _PI)) - square, -square.high)
    pole = select(a < 6.25, 2 / (1 - mathlib.exp(a * float(4 * _PI))), a.like(0))
    far = select(x < 0, fma(tail + pole, -1, 2), tail + pole)
    return select(a >= 0.5, far, 1 - special.erf(x))


UNARY: dict[str, Callable[[Lane], Lane]] = {
    "exp": lambda x: _exp(Pair.of(x), x),
    "exp2": lambda x: _exp(Pair.of(x) * _LN2, x * mathlib.LN2),
    "expm1": expm1,
    "log": _log_to(Fraction(1)),
    "log2": _log_to(_LN2),
    "log10": _log_to(_LN10),
    "log1p": log1p,
    "cbrt": cbrt,
    "sin": lambda x: _odd(x, _sine_and_cosine(x)[0].high),
    "cos": lambda x: _sine_and_cosine(x)[1].high,
    "tan": tan,
    "asin": lambda x: _odd(x, _angle(Pair.of(abs(x)), _other_side(x), x.ne(x))),
    "acos": lambda x: _angle(_other_side(x), Pair.of(abs(x)), x < 0),
    "atan": lambda x: atan2(x, x.like(1)),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": lambda x: _odd(x, _area(abs(x), 1)),
    "acosh": lambda x: select(x >= 1, _area(x, -1), x.like(math.nan)),
    "atanh": atanh,
    "erf": special.erf,
    "erfc": erfc,
}
BINARY: dict[str, Callable[[Lane, Lane], Lane]] = {"pow": power, "atan2": atan2, "hypot": hypot}
