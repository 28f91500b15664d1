"""Integer division and shifts, with a result for every pair of operands: numpy's."""

from __future__ import annotations

from isoarch_kernels.core.scalar import Lane, select


def floor_divide(a: Lane, b: Lane) -> Lane:
    # These two divisors trap on some processors.
    safe = select(b.eq(0) | b.eq(-1), 1, b)
    quotient = a.apply("idiv", safe)
    is_high = (quotient * safe).ne(a) & ((a ^ safe) < 0)
    return select(b.eq(0), 0, select(b.eq(-1), -a, select(is_high, quotient - 1, quotient)))


def remainder(a: Lane, b: Lane) -> Lane:
    return select(b.eq(0), 0, a - floor_divide(a, b) * b)


def shift_left(a: Lane, count: Lane) -> Lane:
    width = a.dtype.width
    moved = a.bits().apply("shlv", count.bits() & (width - 1)).convert(a.dtype)
    return select(count.bits() < width, moved, a.like(0))


def shift_right(a: Lane, count: Lane) -> Lane:
    last = a.dtype.width - 1
    return a.apply("shrv", select(count.bits() < last, count, a.like(last)))
