"""Between a dtype's storage type and its compute type, in scalar programs.

A narrow value is computed in 32 bits and rounded to its own dtype after every operation, whether
or not it is then stored. So fusing changes no bit.
"""

from __future__ import annotations

from isoarch_kernels.core.dtypes import (
    BFLOAT16,
    CANONICAL_NAN,
    FLOAT16,
    FLOAT32,
    UINT32,
    Array,
    DType,
    to_compute,
)
from isoarch_kernels.core.scalar import Assembler, Lane, select

# float16 is float32 with 13 fewer bits of fraction, and an exponent whose bias is 112 less.
_DROPPED, _REBIAS = 13, 112 << 23
_LEAST_NORMAL, _OVERFLOW = 2.0**-14, 65520.0
_INFINITY = 0x7F80_0000


def load(assembler: Assembler, operand: int, dtype: DType) -> Lane:
    return decode(assembler.load(operand, dtype.storage), dtype)


def constant(assembler: Assembler, array: Array, dtype: DType) -> Lane:
    return assembler.const(to_compute(array, dtype).item(), dtype.compute)


def decode(stored: Lane, dtype: DType) -> Lane:
    if dtype is BFLOAT16:
        return (stored.convert(UINT32) << 16).bitcast(FLOAT32)
    if dtype is FLOAT16:
        bits = stored.convert(UINT32)
        moved = (bits & 0x7FFF) << _DROPPED
        finite = moved.bitcast(FLOAT32) * 2.0**112
        magnitude = select(finite < 65536, finite, (moved | _INFINITY).bitcast(FLOAT32))
        return magnitude.with_sign_of((bits << 16).bitcast(FLOAT32))
    return stored.convert(dtype.compute)


def encode(x: Lane, dtype: DType) -> Lane:
    """Of a value that is already rounded to the dtype."""
    # Rounding straight to the stored bits is shorter, and a compiler then drops the other.
    unrounded = x.assembler.unrounded.get((x.number, dtype))
    if dtype is BFLOAT16:
        bits = x.bits() >> 16 if unrounded is None else _high_bits(x := unrounded, 16)
        x = select(x.ne(x), CANONICAL_NAN[dtype], bits)
    elif dtype is FLOAT16:
        a = abs(x := unrounded or x)
        # Beside 0.5, a subnormal's digits are the low bits of the sum.
        small = (a + 0.5).bits() & 0x7FF
        normal = _high_bits(a.at_most(65536), _DROPPED) - (_REBIAS >> _DROPPED)
        bits = select(a < _LEAST_NORMAL, small, normal)
        x = select(x.ne(x), CANONICAL_NAN[dtype], bits | ((x.bits() >> 16) & 0x8000))
    return x.convert(dtype.storage)


def rounded(x: Lane, dtype: DType) -> Lane:
    """The nearest value of a float dtype, ties to even, or the low bits for an integer one."""
    if dtype is BFLOAT16:
        result = select(x.ne(x), x, (_high_bits(x, 16) << 16).bitcast(FLOAT32))
    elif dtype is FLOAT16:
        a = abs(x)
        normal = (_high_bits(a, _DROPPED) << _DROPPED).bitcast(FLOAT32)
        near = select(a < _LEAST_NORMAL, (a + 0.5) - 0.5, normal)
        result = select(a < _OVERFLOW, near, a * float("inf")).with_sign_of(x)
    else:
        return x.convert(dtype).convert(dtype.compute) if dtype.computed_as else x
    x.assembler.unrounded[result.number, dtype] = x
    return result


def _high_bits(x: Lane, dropped: int) -> Lane:
    """Rounded to nearest, ties to even."""
    bits = x.bits()
    return (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped
