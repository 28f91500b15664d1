"""Discrete Fourier transforms of any length, in float64, for both front ends.

A short one is routines/transforms.py's. A long one is two shorter ones, and a length with a large
prime factor goes by Bluestein's convolution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64, Array, DType
from isoarch_kernels.core.shapes import Shape, resized
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import cast

# A short transform has up to LONGEST complex terms, and no prime factor above GREATEST_RADIX.
LONGEST, GREATEST_RADIX = 1 << 15, 128


@dataclass(frozen=True)
class Ending:
    """The last division, and the one rounding."""

    divisor: float = 1.0
    dtype: DType = FLOAT64

    @classmethod
    def of(cls, lengths: Sequence[int], halves: int, dtype: DType) -> Ending:
        """By the number of terms, to the power of 0, 1/2 or 1."""
        count = math.prod(map(int, lengths))
        return cls((1.0, math.sqrt(count), float(count))[halves], dtype)

    def __call__(self, x: Term) -> Term:
        return cast(x if self.divisor == 1 else cast(x, FLOAT64) / self.divisor, self.dtype)


_PLAIN = Ending()


def radices(length: int) -> list[int]:
    """Those up to GREATEST_RADIX, in the order of the stages."""
    found = []
    for radix in (8, 4, *range(2, GREATEST_RADIX)):
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found


def is_short(length: int, real: bool) -> bool:
    """A real signal is taken as half as many complex numbers."""
    count, rest = divmod(length, 1 + real)
    return not rest and 0 < count <= LONGEST and math.prod(radices(count)) == count


def _taylor(angle: Array, first: int) -> Array:
    total = np.zeros_like(angle)
    for n in range(first + 18, -1, -2):
        total = total * (angle * angle) + (-1) ** (n // 2) / math.factorial(n)
    return total * angle if first else total


def circle(steps: Array, count: int) -> tuple[Array, Array]:
    """The cosine and sine of 2π steps / count, by integers and exactly rounded operations alone."""
    quarter, rest = np.divmod(4 * (steps % count), count)
    is_late = 2 * rest > count
    angle = np.where(is_late, count - rest, rest) / count * (math.pi / 2)
    cosine, sine = _taylor(angle, 0), _taylor(angle, 1)
    swaps = is_late ^ (quarter % 2 == 1)
    cosine, sine = np.where(swaps, sine, cosine), np.where(swaps, cosine, sine)
    return np.where(quarter % 3 == 0, cosine, 0 - cosine), np.where(quarter < 2, sine, 0 - sine)


def _roots(builder: Builder, steps: Array, count: int) -> Complex:
    """exp(-2πi steps / count)."""
    return Complex(*map(builder.constant, circle(-steps, count)))


def _short(x: Term, shape: Shape, length: int, inverse: bool, real: bool, ending: Ending) -> Term:
    """Of x in a shape that the primitive takes."""
    x = (x if x.dtype is FLOAT32 else cast(x, FLOAT64)).reshape(shape)
    dtype = FLOAT32 if ending.dtype is FLOAT32 else FLOAT64
    y = x.apply(
        "fourier", length=length, inverse=inverse, real=real, divisor=ending.divisor, dtype=dtype
    )
    return cast(y, ending.dtype)


def _along(z: Complex, dim: int, inverse: bool = False, ending: Ending = _PLAIN) -> Complex:
    length, dim = int(z.shape[dim]), dim % z.ndim
    if is_short(length, False):
        outer, inner = math.prod(z.shape[:dim]), math.prod(z.shape[dim + 1 :])
        shape = (outer, 2 * length) if inner == 1 else (outer, length, 2 * inner)
        y = _short(z.pairs(), shape, length, inverse, False, ending)
        return Complex.from_pairs(y.reshape((*z.shape, 2)))
    method = _in_two_steps if math.prod(radices(length)) == length else _bluestein
    z = _exchanged(z, dim).astype(FLOAT64)
    return _exchanged((method(z.conj()).conj() if inverse else method(z)).each(ending), dim)


def _exchanged(z: Complex, dim: int) -> Complex:
    """That axis and the last."""
    return z if dim % z.ndim == z.ndim - 1 else z.each(lambda x: x.transpose(dim, -1))


def _in_two_steps(z: Complex) -> Complex:
    *outer, length = *z.shape[:-1], int(z.shape[-1])
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    steps = np.outer(*(np.arange(n, dtype=np.int64) for n in (rows, length // rows)))
    y = _along(z.each(lambda x: x.reshape((*outer, *steps.shape))), -2)
    y = _along(y * _roots(z.re.builder, steps, length), -1)
    return y.each(lambda x: x.mT.reshape((*outer, length)))


def _bluestein(z: Complex) -> Complex:
    length, builder = int(z.shape[-1]), z.re.builder
    size = 1 << (2 * length - 2).bit_length()
    steps, around = (np.arange(n, dtype=np.int64) for n in (length, size))
    chirp, around = _roots(builder, steps * steps, 2 * length), np.minimum(around, size - around)
    kernel = _roots(builder, -around * around, 2 * length)
    is_inside = builder.constant(around < length)
    spectrum = _along(kernel.each(lambda x: is_inside.where(x, 0)), -1)
    # It is symmetric but for its rounding errors, which the mean of its two sides lessens.
    spectrum = spectrum.each(
        lambda x: (x + builder.cat([x.narrow(0, 0, 1), x.flip(0).narrow(0, 0, size - 1)], 0)) * 0.5
    )
    spectrum = _along((z * chirp).each(lambda x: fitted(x, z.ndim - 1, size)), -1) * spectrum
    return _along(spectrum, -1, True).each(lambda x: x.narrow(-1, 0, length) / size) * chirp


def fitted(x: Term, dim: int, length: int) -> Term:
    """Cut, or filled up with zeros."""
    if length <= x.shape[dim]:
        return x.narrow(dim, 0, length)
    return x.builder.cat([x, x.zeros(resized(x.shape, dim, length - x.shape[dim]))], dim)


def transform(
    given: Complex | Term, dims: Sequence[int], inverse: bool = False, ending: Ending = _PLAIN
) -> Complex:
    """Along these axes, from the last named to the first."""
    z = Complex.of(given)
    if not z.size or not dims:
        return z.each(ending)
    for dim in reversed(dims[1:]):
        z = _along(z, dim, inverse)
    return _along(z, dims[0], inverse, ending)


def from_real(x: Term, dims: Sequence[int], ending: Ending) -> Complex:
    """Only the first half along the last named axis, since the other is its conjugate."""
    *others, last = dims
    length, own = int(x.shape[last]), _PLAIN if others else ending
    if x.size and is_short(length, True):
        rows = x.transpose(last, -1)
        pairs = _short(rows, (x.size // length, length), length, False, True, own)
        half = _exchanged(
            Complex.from_pairs(pairs.reshape((*rows.shape[:-1], length // 2 + 1, 2))), last
        )
    else:
        half = transform(x, [last], False, own).each(lambda y: y.narrow(last, 0, length // 2 + 1))
    return transform(half, others, False, ending) if others else half


def to_real(half: Complex, dims: Sequence[int], length: int, ending: Ending) -> Term:
    """The inverse of `from_real`. The last named axis gets this length."""
    *others, last = dims
    last, length = last % half.ndim, int(length)
    half = transform(half, others, inverse=True) if others else half
    if half.shape[last] != length // 2 + 1:
        half = half.each(lambda x: fitted(x, last, length // 2 + 1))
    if half.size and is_short(length, True):
        rows = _exchanged(half, last)
        y = _short(
            rows.pairs(), (math.prod(rows.shape[:-1]), length + 2), length, True, True, ending
        )
        return y.reshape((*rows.shape[:-1], length)).transpose(last, -1)
    steps = half.re.builder.arange(length)
    whole = half.each(lambda x: formulas.take(x, steps.minimum(length - steps), last))
    twice = whole.im.positions(last) * 2
    im = (twice % length).eq(0).where(0, (twice < length).where(whole.im, -whole.im))
    return transform(Complex(whole.re, im), [last], True, ending).re
