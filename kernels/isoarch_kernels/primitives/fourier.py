"""Discrete Fourier transforms of any length, in float64, for both front ends.

Each stage of Cooley and Tukey's method is a product with a small Fourier matrix, so a transform
needs the same few kernels whatever its length. A large prime goes by Bluestein's convolution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.shapes import resized
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.complexes import Complex

# A stage takes the length's greatest factor up to RADIX. With none, up to DIRECT is one product.
RADIX, DIRECT = 32, 128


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


def _table(rows: int, columns: int) -> Array:
    return np.outer(np.arange(rows, dtype=np.int64), np.arange(columns, dtype=np.int64))


def _columns(z: Complex | Term) -> Complex:
    """The transform of each column of a matrix."""
    length, width = int(z.shape[0]), z.shape[1]
    builder = z.builder if isinstance(z, Term) else z.re.builder
    if length == 1:
        return Complex.of(z)
    radix = max(n for n in range(1, RADIX + 1) if length % n == 0)
    if radix == 1 and length > DIRECT:
        return _bluestein(Complex.of(z))
    radix = length if radix == 1 else radix
    rest, matrix = length // radix, _roots(builder, _table(radix, radix), radix)
    if isinstance(z, Term):
        rows = z.reshape((radix, rest * width))
        y = matrix.each(lambda part: part @ rows)
    else:
        y = matrix.times(z.each(lambda x: x.reshape((radix, rest * width))), Term.__matmul__)
    if rest > 1:
        y = y.each(lambda x: x.reshape((radix, rest, width)).transpose(0, 1))
        y = y * _roots(builder, _table(rest, radix)[..., None], length)
        y = _columns(y.each(lambda x: x.reshape((rest, radix * width))))
    return y.each(lambda x: x.reshape((length, width)))


def _bluestein(z: Complex) -> Complex:
    length, builder = int(z.shape[0]), z.re.builder
    size, steps = 1 << (2 * length - 2).bit_length(), np.arange(length, dtype=np.int64)[:, None]
    chirp = _roots(builder, steps * steps, 2 * length)
    around = np.arange(size, dtype=np.int64)[:, None]
    around = np.minimum(around, size - around)
    kernel = _roots(builder, -around * around, 2 * length)
    is_inside = builder.constant(around < length)
    spectrum = _columns(kernel.each(lambda x: is_inside.where(x, 0)))
    spectrum = _columns((z * chirp).each(lambda x: fitted(x, 0, size))) * spectrum
    return _columns(spectrum.conj()).conj().each(lambda x: x.narrow(0, 0, length) / size) * chirp


def fitted(x: Term, dim: int, length: int) -> Term:
    """Cut, or filled up with zeros."""
    if length <= x.shape[dim]:
        return x.narrow(dim, 0, length)
    return x.builder.cat([x, x.zeros(resized(x.shape, dim, length - x.shape[dim]))], dim)


def transform(z: Complex | Term, dims: Sequence[int], inverse: bool = False) -> Complex:
    """Along these axes, from the last named to the first, with no scaling."""
    if not z.size:
        return Complex.of(z)
    z = z.conj() if inverse and isinstance(z, Complex) else z
    for dim in reversed(dims):
        z = _along(z, dim % z.ndim)
    return Complex.of(z).conj() if inverse else Complex.of(z)


def _along(z: Complex | Term, dim: int) -> Complex:
    order = [dim, *(i for i in range(z.ndim) if i != dim)]
    shape = [z.shape[i] for i in order]

    def as_matrix(x: Term) -> Term:
        return x.permute(order).reshape((shape[0], math.prod(shape[1:])))

    result = _columns(as_matrix(z) if isinstance(z, Term) else z.each(as_matrix))
    return result.each(lambda x: x.reshape(shape)).permute([*map(order.index, range(z.ndim))])


def from_real(x: Term, dims: Sequence[int]) -> Complex:
    """Only the first half along the last named axis, since the other is its conjugate."""
    *others, last = dims
    half = transform(x, [last]).each(lambda y: y.narrow(last, 0, x.shape[last] // 2 + 1))
    return transform(half, others)


def to_real(half: Complex, dims: Sequence[int], length: int) -> Term:
    """The inverse of `from_real`, with no scaling. The last named axis gets this length."""
    *others, last = dims
    last, half = last % half.ndim, transform(half, others, inverse=True)
    steps = half.re.builder.arange(length)
    whole = half.each(lambda x: formulas.take(x, steps.minimum(length - steps), last))
    twice = whole.im.positions(last) * 2
    im = (twice % length).eq(0).where(0, (twice < length).where(whole.im, -whole.im))
    return transform(Complex(whole.re, im), [last], inverse=True).re


def normalised(x: Term, count: int, halves: int) -> Term:
    """Divided by the count, to the power of 0, 1/2 or 1."""
    divisor = formulas.like(x, count)
    return x / (divisor.sqrt() if halves == 1 else divisor) if halves else x
