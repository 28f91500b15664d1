"""Bessel's functions of orders 0 and 1, in float64.

Near 0 each is its power series (DLMF 10.2, 10.8, 10.25 and 10.31). Further out, I is its asymptotic
series, and J, Y and K are their asymptotic forms (DLMF 10.17 and 10.40) with fitted polynomials.
"""

from __future__ import annotations

import math
from fractions import Fraction

from isoarch_kernels.core.builder import Term
from isoarch_kernels.primitives.functions import fused_polynomial, polynomial

_EULER = 0.5772156649015329
# Chebyshev fits for each order, with the constant term first. _K is K exp(x) sqrt(x), in 4 / x - 1.
# _P and _Q are Hankel's P and x Q, over sqrt(π), in 8 / x - 1.
# fmt: off
_K = (
    (1.2185953385133905, -0.03107146182488952, 0.0030328918102753206, -0.0004797690567662314,
     9.95605474202942e-05, -2.4735204561466917e-05, 7.002245645755642e-06, -2.1911777880154357e-06,
     7.427801232190796e-07, -2.68906624729639e-07, 1.029543175935808e-07, -4.13392305184755e-08,
     1.7047535885224825e-08, -7.286380914129414e-09, 3.808399858077694e-09,
     -1.9309444758254275e-09, 4.7575449288835174e-11, 1.7887094512370284e-10,
     8.133913188694632e-10, -5.541051352243669e-10, -3.119936122565048e-10, 2.213758059781943e-10,
     1.0926983524234685e-10, -6.910453809466001e-11),
    (1.363151890371342, 0.10334973775386523, -0.005566729880074588, 0.0007357241549081501,
     -0.00013959021956272223, 3.284386555825454e-05, -8.961207387750017e-06,
     2.7300414335697054e-06, -9.067087633372133e-07, 3.229811917721773e-07,
     -1.2203186351903394e-07, 4.846195219737445e-08, -1.981757714262184e-08, 8.409387572547563e-09,
     -4.331939983712333e-09, 2.175778190142555e-09, -8.336227431810622e-11,
     -1.7982137093178924e-10, -8.908596693199219e-10, 6.042482194522355e-10, 3.386780409258456e-10,
     -2.399376555899318e-10, -1.193166837933605e-10, 7.524795416313627e-11),
)
_P = (
    (0.5635841248143049, -0.0011840361749382577, -0.0005415732097585479, 4.4532177349789144e-05,
     4.960757789908027e-06, -2.3591758153969402e-06, 3.2305022880169837e-07, 5.678508700731663e-08,
     -4.6369105615329977e-08, 1.3360705308126416e-08, -8.581240689836259e-10,
     -1.2778327076789324e-09, 8.010257038377923e-10, -2.7280748730948835e-10,
     6.024450365291821e-11, 1.739741847137864e-11, -4.622200745485598e-11, 2.1854360998552358e-11,
     4.373268224927366e-12, -3.999462055698228e-12),
    (0.5652040547540004, 0.0019940011447859697, 0.0009311000547657095, -5.877119660028526e-05,
     -7.194415094500692e-06, 2.9305843664876388e-06, -3.5841068945714485e-07,
     -7.515186746635981e-08, 5.4194086568985366e-08, -1.4729543532154648e-08,
     6.851639239647458e-10, 1.505584207039419e-09, -8.929083326453458e-10, 2.919085283996457e-10,
     -5.909820490012681e-11, -2.1931207845463005e-11, 5.033604738293921e-11,
     -2.3143545662055786e-11, -4.919826530257648e-12, 4.326823193185814e-12),
)
_Q = (
    (-0.06990621984683322, 0.001183813629742554, 0.0004985548721529768, -7.793415965947983e-05,
     -4.200828582247734e-06, 4.9820232466438125e-06, -1.1719821613278028e-06,
     -1.4963067003578815e-08, 1.261461722278647e-07, -5.595317977607601e-08, 1.132834217787112e-08,
     2.155964926252466e-09, -3.110763568045425e-09, 1.500507232543231e-09, -4.3579117313100243e-10,
     9.630374731403373e-11, 6.774447311162033e-11, -1.4982146288272505e-10, 6.18921805951062e-11,
     2.1264700904593737e-11, -1.4339950054647879e-11),
    (0.21070180638538097, -0.0016753870521832076, -0.0007217816201938096, 9.77714923088438e-05,
     6.3267024304441464e-06, -6.055143986275419e-06, 1.3253389454278242e-06,
     3.9986289696168803e-08, -1.4773493366933733e-07, 6.23267176462294e-08,
     -1.1788357284473013e-08, -2.7479964522037247e-09, 3.499536341630168e-09,
     -1.6323965407138572e-09, 4.5428182585908794e-10, -8.854623267228259e-11,
     -7.999569990423196e-11, 1.6044401341326905e-10, -6.449993966061264e-11,
     -2.319043824210608e-11, 1.5275047711018487e-11),
)
# fmt: on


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


def modified_second(order: int, x: Term, scaled: bool = False) -> Term:
    """K(x), or that times exp(x)."""
    near = 1 / x + _logarithmic(1, x, 1) if order else -_logarithmic(0, x, 1)
    far = fused_polynomial(4 / x - 1, _K[order]) / x.sqrt()
    near, far = (near * x.exp(), far) if scaled else (near, far * (-x).exp())
    return x.eq(0).where(math.inf, (x <= 2).where(near, far))


def _hankel(order: int, x: Term) -> tuple[Term, Term]:
    """J and Y for x >= 4."""
    u = 8 / x - 1
    p, q = fused_polynomial(u, _P[order]), fused_polynomial(u, _Q[order]) / x
    sine, cosine, scale = x.apply("sin"), x.apply("cos"), x.sqrt()
    c, s = (sine - cosine, -(sine + cosine)) if order else (sine + cosine, sine - cosine)
    return (p * c - q * s) / scale, (p * s + q * c) / scale


def first_kind(order: int, x: Term) -> Term:
    near, (far, _) = _series(order, x, -1, 18), _hankel(order, abs(x))
    return (abs(x) <= 4).where(near, (x < 0).where(-far, far) if order else far)


def second_kind(order: int, x: Term) -> Term:
    near = _logarithmic(order, x, -1)
    near = (near - 1 / x if order else near) * (2 / math.pi)
    return x.eq(0).where(-math.inf, (x <= 4).where(near, _hankel(order, x)[1]))
