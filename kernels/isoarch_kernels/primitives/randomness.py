"""Random numbers from a key. Element i is a function of the key and i."""

from __future__ import annotations

import math
from collections.abc import Sequence

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType

DIGITS = {FLOAT16: 11, BFLOAT16: 8, FLOAT32: 24, FLOAT64: 53}
# SplitMix64's constants, as int64s.
_GAMMA, _FIRST, _SECOND = (
    n - (1 << 64) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def high(x: Term, bits: int) -> Term:
    return (x >> (64 - bits)) & ((1 << bits) - 1)


def word(key: Term, number: Term) -> Term:
    """That output, counted from 1, of SplitMix64 (Steele, Lea and Flood, 2014) from this seed."""
    z = number * _GAMMA + key
    z = (z ^ high(z, 34)) * _FIRST
    z = (z ^ high(z, 37)) * _SECOND
    return z ^ high(z, 33)


def skipping(key: Term, count: Term) -> Term:
    """The key whose words are this one's, after so many."""
    return key + count * _GAMMA


def words(key: Term, shape: Sequence[int], first: int = 0, step: int = 1) -> Term:
    return word(key, key.builder.arange(math.prod(shape), first + 1, step).reshape(shape))


def unit(key: Term, shape: Sequence[int], dtype: DType = FLOAT64) -> Term:
    """In [0, 1), and exact in the dtype."""
    digits = DIGITS[dtype]
    return high(words(key, shape), digits).astype(dtype.compute) * math.ldexp(1, -digits)


def inside_unit(key: Term, shape: Sequence[int], *stream: int) -> Term:
    """In (0, 1)."""
    return (high(words(key, shape, *stream), 53) | 1).astype(FLOAT64) * math.ldexp(1, -53)


def exponential(key: Term, shape: Sequence[int], *stream: int) -> Term:
    """Never 0, and never infinite."""
    return -inside_unit(key, shape, *stream).log()


def normal(key: Term, shape: Sequence[int]) -> Term:
    """Box and Muller's method, in float64. The angle is below π/2, so its series is short."""
    radius = (exponential(key, shape, 0, 2) * 2).sqrt()
    drawn = words(key, shape, 1, 2)
    angle = high(drawn, 53).astype(FLOAT64) * math.ldexp(math.pi / 2, -53)
    square, series = angle * angle, key.builder.number(0)
    for n in range(10, -1, -1):
        series = series.fma(square, (-1) ** n / math.factorial(2 * n + 1))
    magnitude = radius * (series * angle)
    return (drawn & 1).eq(0).where(magnitude, -magnitude)
