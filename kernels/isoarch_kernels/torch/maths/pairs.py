"""Arithmetic on the unrounded sum of two float64s, which has about 100 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from isoarch_kernels.core.scalar import Lane, fma, select
from isoarch_kernels.primitives.mathlib import horner
from isoarch_kernels.primitives.special import exact_product, exact_sum

Number: TypeAlias = "Pair | Lane | Fraction | float"


@dataclass(frozen=True)
class Pair:
    """`high` is the sum, rounded. All values must be finite."""

    high: Lane
    low: Lane

    @classmethod
    def of(cls, x: Lane) -> Pair:
        return cls(x, x.like(0))

    def like(self, x: Number) -> Pair:
        if isinstance(x, Pair):
            return x
        if isinstance(x, Lane):
            return Pair.of(x)
        return Pair(self.high.like(float(x)), self.high.like(float(x - Fraction(float(x)))))

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, x: Number) -> Pair:
        other = self.like(x)
        high, error = exact_sum(self.high, other.high)
        return _normal(high, error + (self.low + other.low))

    def __sub__(self, x: Number) -> Pair:
        return self + -self.like(x)

    def __mul__(self, x: Number) -> Pair:
        other = self.like(x)
        high, error = exact_product(self.high, other.high)
        return _normal(high, fma(self.high, other.low, fma(self.low, other.high, error)))

    def __truediv__(self, x: Number) -> Pair:
        other = self.like(x)
        high = self.high / other.high
        rest = fma(-high, other.low, fma(-high, other.high, self.high) + self.low)
        return _normal(high, rest / other.high)

    def scaled(self, power_of_two: Lane | float) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def sqrt(self) -> Pair:
        root = self.high.apply("sqrt")
        rest = (fma(-root, root, self.high) + self.low) / (root + root)
        return _normal(root, select(root.eq(0), 0, rest))

    def series(self, coefficients: Sequence[Fraction], long: int) -> Pair:
        """A polynomial, with the constant term first. Only the first `long` terms need pairs."""
        total = Pair.of(horner(self.high, [float(c) for c in coefficients[long:]]))
        for coefficient in reversed(coefficients[:long]):
            total = total * self + coefficient
        return total


def _normal(large: Lane, small: Lane) -> Pair:
    high = large + small
    return Pair(high, small - (high - large))


def choose(condition: Lane, yes: Number, no: Pair) -> Pair:
    yes = no.like(yes)
    return Pair(select(condition, yes.high, no.high), select(condition, yes.low, no.low))
