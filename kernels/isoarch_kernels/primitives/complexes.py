"""Complex numbers, as two real terms. No graph holds a complex dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.nodes import Kind, Node, Value
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, like, squeeze, together, unsqueeze


@dataclass(frozen=True, eq=False)
class Complex:
    re: Term
    im: Term

    @classmethod
    def of(cls, x: Term | Complex) -> Complex:
        return x if isinstance(x, Complex) else cls(x, x.zeros())

    @classmethod
    def from_pairs(cls, x: Term) -> Complex:
        """From a last axis of two, as complex numbers lie in memory."""
        return cls(*(squeeze(x.narrow(-1, i, 1), -1) for i in range(2)))

    def pairs(self) -> Term:
        made_by = {node.outputs[0]: node for node in self.re.builder.nodes}
        if (whole := _unsplit(self.re.builder, made_by, self.re.value, self.im.value)) is not None:
            return whole
        return self.re.builder.cat([unsqueeze(x, -1) for x in together(self.re, self.im)], -1)

    @property
    def shape(self) -> Shape:
        return self.re.shape

    @property
    def ndim(self) -> int:
        return self.re.ndim

    @property
    def size(self) -> int:
        return self.re.size

    def each(self, function: Callable[[Term], Term]) -> Complex:
        return Complex(function(self.re), function(self.im))

    def permute(self, axes: Sequence[int]) -> Complex:
        return self.each(lambda x: x.permute(axes))

    def astype(self, dtype: DType) -> Complex:
        """With parts of this dtype."""
        return self.each(lambda x: cast(x, dtype))

    def number(self, value: complex) -> Complex:
        return Complex(like(self.re, value.real), like(self.re, value.imag))

    def conj(self) -> Complex:
        return Complex(self.re, -self.im)

    def scaled(self, factor: Term | float) -> Complex:
        return self.each(lambda x: x * factor)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def times(self, other: Complex, product: Callable[[Term, Term], Term]) -> Complex:
        a, b, c, d = self.re, self.im, other.re, other.im
        return Complex(product(a, c) - product(b, d), product(a, d) + product(b, c))

    def __mul__(self, other: Complex) -> Complex:
        return self.times(other, Term.__mul__)

    def __truediv__(self, other: Complex) -> Complex:
        """Smith's method, which never squares the divisor."""
        is_wide = abs(other.re) >= abs(other.im)
        # Otherwise both are multiplied by -i.
        (a, b), (c, d) = (
            (is_wide.where(z.re, z.im), is_wide.where(z.im, -z.re)) for z in (self, other)
        )
        ratio = c.eq(0).where(0, d / c)
        return Complex(a + b * ratio, b - a * ratio).each(lambda x: x / (c + d * ratio))

    def __abs__(self) -> Term:
        return f.hypot(self.re, self.im)

    def angle(self) -> Term:
        return f.atan2(self.im, self.re)

    def is_zero(self) -> Term:
        return self.re.eq(0) & self.im.eq(0)


def _unsplit(builder: Builder, made_by: Mapping[Value, Node], re: Value, im: Value) -> Term | None:
    """The pairs that these parts are views of, if they are. Joining them would take a copy."""
    a, b = made_by.get(re), made_by.get(im)
    if not a or not b or a.primitive is not b.primitive or a.primitive.kind is not Kind.VIEW:
        return None
    name, given, rank = a.primitive.name, a.inputs[0], len(re.type.shape)
    if name == "narrow":
        places = [(x.attrs["dim"] % rank, x.attrs["start"], x.attrs["length"]) for x in (a, b)]
        is_split = places == [(rank - 1, 0, 1), (rank - 1, 1, 1)] and given.type.shape[-1] == 2
        is_split = is_split and given is b.inputs[0]
        return unsqueeze(Term(builder, given), -2) if is_split else None
    whole = _unsplit(builder, made_by, given, b.inputs[0]) if a.attrs == b.attrs else None
    if whole is not None and a.primitive.axes:
        return whole.permute([*a.primitive.axes(rank, **a.attrs), rank])
    if whole is not None and name in ("reshape", "expand"):
        return whole.apply(name, shape=(*re.type.shape, 2))
    return None


def where(condition: Term, yes: Complex, no: Complex) -> Complex:
    return Complex(condition.where(yes.re, no.re), condition.where(yes.im, no.im))


def polar(length: Term, angle: Term) -> Complex:
    return Complex(length * angle.apply("cos"), length * angle.apply("sin"))


def exp(z: Complex) -> Complex:
    result = polar(z.re.exp(), z.im)
    return Complex(result.re, z.im.eq(0).where(z.im, result.im))


def log(z: Complex) -> Complex:
    """Near the unit circle, |z|² - 1 is found without first rounding |z|."""
    large, small = abs(z.re).maximum(abs(z.im)), abs(z.re).minimum(abs(z.im))
    near = 0.5 * f.log1p((large - 1) * (large + 1) + small * small)
    return Complex(((large > 0.5) & (large < 2)).where(near, abs(z).log()), z.angle())


def sqrt(z: Complex) -> Complex:
    large = (abs(z.re) * 0.5 + abs(z) * 0.5).sqrt()
    small = large.eq(0).where(0, abs(z.im) / (large + large))
    small = f.is_infinite(z.im).where(math.inf, small)
    is_left = z.re < 0
    return Complex(is_left.where(small, large), f.copysign(is_left.where(large, small), z.im))


def power(z: Complex, exponent: Complex) -> Complex:
    result = where(z.is_zero() & (exponent.re > 0), z.number(0), exp(exponent * log(z)))
    return where(exponent.is_zero(), z.number(1), result)


def sinh(z: Complex) -> Complex:
    return Complex(f.sinh(z.re) * z.im.apply("cos"), f.cosh(z.re) * z.im.apply("sin"))


def cosh(z: Complex) -> Complex:
    return Complex(f.cosh(z.re) * z.im.apply("cos"), f.sinh(z.re) * z.im.apply("sin"))


def tanh(z: Complex) -> Complex:
    # Beyond this the result is ±1, and the parts of the quotient might overflow.
    near = Complex(z.re.maximum(-350).minimum(350), z.im)
    sine, cosine, s = near.im.apply("sin"), near.im.apply("cos"), f.sinh(near.re)
    return Complex(s * f.cosh(near.re), sine * cosine).each(lambda x: x / (s * s + cosine * cosine))


def turned(z: Complex, quarters: int) -> Complex:
    """Times i, or -i."""
    return Complex(-z.im, z.re) if quarters > 0 else Complex(z.im, -z.re)
