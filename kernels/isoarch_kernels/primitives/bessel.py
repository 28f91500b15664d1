"""Bessel's functions of orders 0 and 1, in float64.

Near 0 each is its power series (DLMF 10.2, 10.8, 10.25 and 10.31). Further out, I is its asymptotic
series, and J, Y and K are Hankel's integrals (DLMF 10.32.8) by the trapezoidal rule.
"""

from __future__ import annotations

import math
from fractions import Fraction

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.primitives.formulas import unsqueeze
from isoarch_kernels.primitives.functions import polynomial

_EULER = 0.5772156649015329
_NODES, _SPACING = 27, 0.25


def _series(order: int, x: Term, sign: int, terms: int, harmonic: bool = False) -> Term:
    """I for a sign of 1, and J for -1. `harmonic` weights each term as K and Y need."""

    def coefficient(k: int) -> float:
        weight = sum(Fraction(1, j) for n in (k, k + order) for j in range(1, n + 1))
        divisor = math.factorial(k) * math.factorial(k + order)
        return float((Fraction(weight, 2) if harmonic else Fraction(1)) * sign**k / divisor)

    total = polynomial(x * x * 0.25, list(map(coefficient, range(terms))))
    return total * (x * 0.5) if order else total


def _logarithmic(order: int, x: Term, sign: int) -> Term:
    return ((x * 0.5).log() + _EULER) * _series(order, x, sign, 18) - _series(
        order, x, sign, 18, harmonic=True
    )


def modified_first(order: int, x: Term, scaled: bool = False) -> Term:
    """I(x), or that times exp(-|x|)."""
    a = abs(x)
    near, far = _series(order, (a <= 20).where(x, 0), 1, 38), (a <= 20).where(20, a)
    factors = [Fraction((2 * k - 1) ** 2 - 4 * order, 8 * k) for k in range(1, 30)]
    total = polynomial(1 / far, [float(math.prod(factors[:k])) for k in range(30)])
    total = ((x < 0).where(-total, total) if order else total) / (far * (2 * math.pi)).sqrt()
    if scaled:
        return (a <= 20).where(near * (-a).exp(), total)
    root = (far * 0.5).exp()
    return (a <= 20).where(near, total * root * root)


def _nodes(x: Term) -> tuple[Term, Term]:
    """u², and the weights, for the integral of exp(-u²) f(u²) over the whole line."""
    u = x.builder.arange(_NODES).astype(FLOAT64) * _SPACING
    weights = (-(u * u)).exp() * _SPACING
    return u * u, u.eq(0).where(weights, weights + weights)


def modified_second(order: int, x: Term, scaled: bool = False) -> Term:
    """K(x), or that times exp(x)."""
    near = 1 / x + _logarithmic(1, x, 1) if order else -_logarithmic(0, x, 1)
    (square, weights), each = _nodes(x), unsqueeze(x, -1)
    weights = weights * (1 + square / each) if order else weights
    far = (weights / (each + each + square).sqrt()).sum(-1)
    near, far = (near * x.exp(), far) if scaled else (near, far * (-x).exp())
    return x.eq(0).where(math.inf, (x <= 2).where(near, far))


def _hankel(order: int, x: Term) -> tuple[Term, Term]:
    """J and Y for x >= 4, from the integral of (1 + i u² / 2x) to the power of order - 1/2."""
    square, weights = _nodes(x)
    t = square / unsqueeze(x + x, -1)
    modulus = (1 + t * t).sqrt()
    real = ((modulus + 1) * 0.5).sqrt()
    imaginary = t / (real + real)
    weights = weights * (square + square) if order else weights / modulus
    p, q = (weights * real).sum(-1), (weights * (imaginary if order else -imaginary)).sum(-1)
    sine, cosine, scale = x.apply("sin"), x.apply("cos"), math.pi * x.sqrt()
    c, s = (sine - cosine, -(sine + cosine)) if order else (sine + cosine, sine - cosine)
    return (p * c - q * s) / scale, (p * s + q * c) / scale


def first_kind(order: int, x: Term) -> Term:
    far, _ = _hankel(order, abs(x))
    return (abs(x) <= 4).where(
        _series(order, x, -1, 18), (x < 0).where(-far, far) if order else far
    )


def second_kind(order: int, x: Term) -> Term:
    near = _logarithmic(order, x, -1)
    near = (near - 1 / x if order else near) * (2 / math.pi)
    return x.eq(0).where(-math.inf, (x <= 4).where(near, _hankel(order, x)[1]))
