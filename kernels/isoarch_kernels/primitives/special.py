"""erf, sin, cos and pow, built from exactly rounded instructions.

Like those of mathlib, these definitions are part of the contract. A pair (high, low) stands for
the exact sum of two float64s.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64
from isoarch_kernels.core.scalar import Lane, Operand, fma, select
from isoarch_kernels.primitives.mathlib import (
    FORMATS,
    LN2,
    exp,
    floor,
    horner,
    log,
    nearest,
    split_log,
)

Pair: TypeAlias = tuple[Lane, Lane]

# fmt: off
# Where erf rounds to 1; erf(x) / x - 1 in x², below 1; and above, erfc(x) exp(x²) in
# 1 / (x + 2) - 1 / 4. The polynomials are Chebyshev fits, with the constant term first.
_ERF = {
    FLOAT32: (
        4.0,
        (0.12837917, -0.37612626, 0.11283594, -0.026854211, 0.0051890872, -0.00080168643,
         7.875875e-05),
        (0.25539565, 1.7087436, 3.8666244, 5.054205, 0.9197237, -7.0014634),
    ),
    FLOAT64: (
        6.0,
        (0.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792,
         0.0052239776248180145, -0.000854832698083379, 0.0001205533111164271,
         -1.4925595266831182e-05, 1.6461000484121368e-06, -1.6350312701054695e-07,
         1.4659775274047436e-08, -1.1372848856791674e-09, 5.957176147748911e-11),
        (0.25539567631050575, 1.7087433896558315, 3.866531107879518, 5.054629185014562,
         0.9556204552940134, -7.165400829699659, -3.4698985393194697, 16.088716424201866,
         2.8543682119405336, -45.70925559433623, 28.881063180413665, 115.96120381135542,
         -236.01403460406522, -122.14774219921223, 1051.4775993545124),
    ),
}
# fmt: on
_HALF_PI = 1.5707963267948966, 6.123233995736766e-17
_TWO_THIRDS = 0.6666666666666666, 3.700743415417188e-17
# Taylor series, from the terms in x³, x⁴ and x⁵. Python rounds a ratio of integers correctly.
_SIN = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)]
_COS = [(-1) ** n / math.factorial(2 * n) for n in range(2, 10)]
_ATANH = [2 / n for n in range(5, 29, 2)]
_PIECE_BITS, _PIECES = 52, 24
QUICK_ERROR, QUICK_LIMIT = 2.0**-35, 2.0**24


def erf(x: Lane) -> Lane:
    limit, near_zero, tail = _ERF[x.dtype]
    a = abs(x).at_most(limit)
    square = a * a
    small = fma(horner(square, near_zero), a, a)
    large = fma(-exp(-square), horner(1 / (a + 2) - 0.25, tail), 1)
    return abs(select(a < 1, small, large)).with_sign_of(x)


def exact_sum(a: Lane, b: Lane) -> Pair:
    total = a + b
    moved = total - a
    return total, (a - (total - moved)) + (b - moved)


def exact_product(a: Lane, b: Operand) -> Pair:
    high = a * b
    return high, fma(a, b, -high)


@functools.cache
def _two_over_pi() -> list[int]:
    """Its binary digits after the point, in pieces, from Machin's formula."""
    bits = _PIECE_BITS * _PIECES
    one = 1 << (bits + 64)

    def arccot(x: int) -> int:
        return sum((-1 if n % 4 == 3 else 1) * (one // (n * x**n)) for n in range(1, bits // 2, 2))

    digits = (one << (bits + 1)) // (16 * arccot(5) - 4 * arccot(239))
    return [digits >> at & ((1 << _PIECE_BITS) - 1) for at in range(0, bits, _PIECE_BITS)][::-1]


def reduce_angle(a: Lane, max_exponent: int, products: int) -> tuple[Lane, Pair]:
    """Return q and r with a = q π/2 + r and |r| <= π/4, where only q modulo 4 is right.

    This is Payne and Hanek's method. The leading pieces of 2/π that give only whole turns are
    skipped, and each product with a later one is exact.
    """
    pieces = _two_over_pi()

    def factors(skipped: int) -> list[float]:
        chosen = pieces[skipped : skipped + products]
        scaled = [math.ldexp(n, -_PIECE_BITS * i) for i, n in enumerate(chosen, 1)]
        return [math.ldexp(1, -_PIECE_BITS * skipped), *scaled]

    chosen = [a.like(factor) for factor in factors(0)]
    for skipped in range(1, (max_exponent - 54) // _PIECE_BITS + 1):
        is_large = a >= math.ldexp(1, 54 + _PIECE_BITS * skipped)
        chosen = [select(is_large, *pair) for pair in zip(factors(skipped), chosen, strict=True)]
    scaled, shifter = a * chosen[0], FORMATS[FLOAT64].shifter
    turns = high = low = a.like(0)
    for i, piece in enumerate(chosen[1:]):
        for term in exact_product(scaled, piece):
            high, error = exact_sum(high, fma(nearest(term * 0.25), -4, term) if i < 2 else term)
            whole = (high + shifter) - shifter
            turns = turns + whole
            high, low = exact_sum(high - whole, low + error)
    r, rest = exact_product(high, _HALF_PI[0])
    rest = fma(low, _HALF_PI[0], fma(high, _HALF_PI[1], rest))
    is_small = a < 0.78
    return turns, (select(is_small, a, r), select(is_small, 0, rest))


def _sine(x: Lane, quarter_turns: int) -> Lane:
    """sin(|x| + quarter_turns π/2). A float32 is computed in float64, and rounded once."""
    narrow = x.dtype is FLOAT32
    turns, (r, rest) = reduce_angle(abs(x).convert(FLOAT64), *((127, 4) if narrow else (1023, 5)))
    square, terms = r * r, 5 if narrow else 8
    sine = r + fma(horner(square, _SIN[:terms]), square * r, fma(square * -0.5, rest, rest))
    nearly = 1 - square * 0.5
    lost = fma(r * -0.5, r, 1 - nearly)
    cosine = nearly + fma(horner(square, _COS[:terms]), square * square, fma(-r, rest, lost))
    quadrant = (turns + (FORMATS[FLOAT64].shifter + quarter_turns)).bits()
    result = select((quadrant & 1).eq(0), sine, cosine)
    return select((quadrant & 2).eq(0), result, -result).convert(x.dtype)


def _quick_sine(x: Lane, quarter_turns: int) -> Lane:
    """The bits of `_sine`, which a back end then computes for about one float32 in a thousand.

    A short formula comes within QUICK_ERROR of its float64. So if both ends of that range round
    alike, it does too. A slow test compares the two on every float32 that it serves.
    """
    exact = _sine(x, quarter_turns)
    if x.dtype is not FLOAT32:
        return exact
    a, shifter = abs(x).convert(FLOAT64), FORMATS[FLOAT64].shifter
    # a + quarter_turns π/2 = half_turns π + r
    halves = fma(a, 1 / math.pi, 0.5) + shifter if quarter_turns else fma(a, 1 / math.pi, shifter)
    quarters = fma(halves - shifter, -2, quarter_turns)
    r = fma(quarters, _HALF_PI[1], fma(quarters, _HALF_PI[0], a))
    r = (r.bits() ^ (halves.bits() << 63)).bitcast(FLOAT64)
    square = r * r
    near = fma(horner(square, _SIN), square * r, r)
    low, high = ((near * (1 + side * QUICK_ERROR)).convert(FLOAT32) for side in (-1, 1))
    return select(low.eq(high) & (a < QUICK_LIMIT), low, exact)


def sin(x: Lane) -> Lane:
    return (_quick_sine(x, 0).bits() ^ x.like(0).with_sign_of(x).bits()).bitcast(x.dtype)


def cos(x: Lane) -> Lane:
    return _quick_sine(x, 1)


def long_log(x: Lane) -> Pair:
    """log(x) to about 65 bits: n ln 2 + 2 atanh(s), with the two leading terms as pairs."""
    m, n = split_log(x)
    f = m - 1
    below, below_low = exact_sum(f, f.like(2))
    s = f / below
    s_low = fma(-s, below_low, fma(-s, below, f)) / below
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    cube_low = fma(square * 3, s_low, fma(square_low, s, cube_low))
    third, low = exact_product(cube, _TWO_THIRDS[0])
    low = fma(cube, _TWO_THIRDS[1], fma(cube_low, _TWO_THIRDS[0], low))
    low = fma(horner(square, _ATANH) * square, cube + cube_low, fma(s_low, 2, low))
    series, series_low = exact_sum(s * 2, third)
    whole, whole_low = exact_product(n, LN2)
    high, error = exact_sum(whole, series)
    return exact_sum(
        high, (fma(n, FORMATS[FLOAT64].ln2_rest, whole_low) + error) + (series_low + low)
    )


def _positive_power(a: Lane, y: Lane) -> Lane:
    if a.dtype is FLOAT32:
        return exp(log(a.convert(FLOAT64)) * y.convert(FLOAT64)).convert(FLOAT32)
    high, low = long_log(a)
    high = select(a.eq(0), -math.inf, select(a < math.inf, high, a))
    product, error = exact_product(high, y)
    return exp(product, select(abs(product) < 800, fma(low, y, error), a.like(0)))


def power(x: Lane, y: Lane, positive: Callable[[Lane, Lane], Lane] = _positive_power) -> Lane:
    """With the special cases of C's pow."""
    a = abs(x)
    magnitude = select(a.eq(1) & y.eq(y), 1, positive(a, y))
    is_whole, half = floor(y).eq(y), y * 0.5
    signed = select(is_whole & floor(half).ne(half), abs(magnitude).with_sign_of(x), magnitude)
    is_complex = (x < 0) & (x > -math.inf) & (is_whole ^ 1)
    return select(y.eq(0) | x.eq(1), 1, select(is_complex, math.nan, signed))
