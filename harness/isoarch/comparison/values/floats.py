"""Floating-point formats by their bits, so that none needs a library or a machine that has it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class FloatFormat:
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: str = "ieee"
    """`ieee`, or with no infinity: `fn` (all ones is NaN), `fnuz` (-0 is NaN) or `finite`."""

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def largest(self) -> int:
        """The bits of the largest finite number."""
        reserved = {"ieee": 1 << self.fraction_bits, "fn": 1}.get(self.specials, 0)
        return self.sign - 1 - reserved

    @property
    def first_nan(self) -> int:
        """The least magnitude that is a NaN."""
        return self.largest + (2 if self.specials == "ieee" else 1)

    def value(self, bits: int) -> Fraction | float:
        """Exact, with a float for NaN, the infinities and the zeros."""
        magnitude, sign = bits & (self.sign - 1), -1 if bits & self.sign else 1
        if magnitude >= self.first_nan or (self.specials == "fnuz" and bits == self.sign):
            return math.nan
        if magnitude > self.largest or not magnitude:
            return sign * (math.inf if magnitude else 0.0)
        exponent, fraction = divmod(magnitude, 1 << self.fraction_bits)
        significand = fraction + (1 << self.fraction_bits if exponent else 0)
        return (
            sign * significand * Fraction(2) ** (max(exponent, 1) - self.bias - self.fraction_bits)
        )


FORMATS = {
    "float16": FloatFormat(5, 10, 15),
    "bfloat16": FloatFormat(8, 7, 127),
    "float32": FloatFormat(8, 23, 127),
    "float64": FloatFormat(11, 52, 1023),
    "float8_e3m4": FloatFormat(3, 4, 3),
    "float8_e4m3": FloatFormat(4, 3, 7),
    "float8_e4m3fn": FloatFormat(4, 3, 7, "fn"),
    "float8_e4m3fnuz": FloatFormat(4, 3, 8, "fnuz"),
    "float8_e4m3b11fnuz": FloatFormat(4, 3, 11, "fnuz"),
    "float8_e5m2": FloatFormat(5, 2, 15),
    "float8_e5m2fnuz": FloatFormat(5, 2, 16, "fnuz"),
    "float4_e2m1fn": FloatFormat(2, 1, 1, "finite"),
    "float6_e2m3fn": FloatFormat(2, 3, 1, "finite"),
    "float6_e3m2fn": FloatFormat(3, 2, 3, "finite"),
}
LONG_FORMATS = {
    "float80": FloatFormat(15, 63, 16383),
    "float128": FloatFormat(15, 112, 16383),
    # POWER's pair of doubles, counted in steps of its 106-bit significand.
    "float64x2": FloatFormat(11, 105, 1023),
}
_COMPLEX = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def real_type(dtype: str) -> str:
    """The type of each half of a complex `dtype`; any other is its own."""
    return _COMPLEX.get(dtype) or dtype.removeprefix("complex_")


def long_value(dtype: str, data: bytes) -> Fraction | float:
    """One element of a long double format."""
    bits = int.from_bytes(data, "little")
    if dtype == "float64x2":
        high, low = (FORMATS["float64"].value(half) for half in divmod(bits, 1 << 64)[::-1])
        return high + low if isinstance(high, Fraction) and low else high
    if dtype == "float80":
        # x87 stores the significand's leading bit, which the other formats imply.
        bits = (bits >> 64 & 0xFFFF) << 63 | bits & ((1 << 63) - 1)
    return LONG_FORMATS[dtype].value(bits)


def steps_from_zero(form: FloatFormat, value: Fraction | float) -> int:
    """How many numbers of this format lie between zero and a finite `value`, with its sign."""
    size = abs(Fraction(value))
    if not size:
        return 0
    power = size.numerator.bit_length() - size.denominator.bit_length()
    exponent = max(power + form.bias, 1)
    significand = round(size / Fraction(2) ** (exponent - form.bias - form.fraction_bits))
    steps = ((exponent - 1) << form.fraction_bits) + significand
    return steps if value > 0 else -steps
