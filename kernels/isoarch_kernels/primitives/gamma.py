"""The gamma function and its kin, for both front ends. Each is computed in float64."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.primitives.formulas import cast, like, squeeze, together
from isoarch_kernels.primitives.functions import copysign, erfc, log1p, polynomial, wide

LOG_PI, LOG_ROOT_TWO_PI = 1.1447298858494002, 0.9189385332046728
# From here on, the asymptotic series serve.
_FAR, _VAST = 10, 1e8
# fmt: off
# lgamma(2 + t) / t: first 1 less Euler's constant, and then (-1)^k (zeta(k) - 1) / k.
_NEAR_TWO = (
    0.42278433509846713, 0.3224670334241132, -0.0673523010531981, 0.020580808427784546,
    -0.007385551028673986, 0.0028905103307415234, -0.001192753911703261, 0.0005096695247430425,
    -0.00022315475845357939, 9.945751278180853e-05, -4.492623673813314e-05,
    2.050721277567069e-05, -9.439488275268397e-06, 4.374866789907488e-06,
    -2.039215753801366e-06, 9.55141213040742e-07, -4.492469198764566e-07,
    2.1207184805554665e-07, -1.0043224823968099e-07, 4.7698101693639804e-08,
    -2.2711094608943164e-08, 1.0838659214896955e-08, -5.183475041970047e-09,
    2.4836745438024785e-09, -1.1921401405860912e-09, 5.731367241678862e-10,
    -2.7595228851242334e-10,
)
# Bernoulli's numbers, by their even index.
_BERNOULLI = {
    2 * i: Fraction(text)
    for i, text in enumerate(
        ["1/6", "-1/30", "1/42", "-1/30", "5/66", "-691/2730", "7/6", "-3617/510", "43867/798",
         "-174611/330"], 1)
}
# fmt: on


def _bernoulli_series(x: Term, divisor: Callable[[int], int]) -> Term:
    """The sum of B(n) / (divisor(n) x^(n - 2)), over n = 2, 4 ..."""
    return polynomial(1 / (x * x), [float(b / divisor(n)) for n, b in _BERNOULLI.items()])


def _sin_pi(t: Term) -> Term:
    """For |t| <= 1/2."""
    angle = t * math.pi
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(12)]
    return angle * polynomial(angle * angle, series)


def _stirling_rest(x: Term) -> Term:
    return _bernoulli_series(x, lambda n: n * (n - 1)) / x


@wide
def lgamma(x: Term) -> Term:
    """The logarithm of |Γ(x)|. A branch that is not taken gets a harmless x, for its gradient."""
    a = (x < 0).where(-x, x)
    near, far = (a < _FAR).where(a, 1), (a < _FAR).where(_FAR, a)
    whole = near.apply("round")
    t = near - whole
    factor = whole.eq(0).where(near * (near + 1), whole.eq(1).where(near, 1))
    for j in range(2, _FAR):
        factor = (whole > j).where(factor * (t + j), factor)
    shifted = t * polynomial(t, _NEAR_TWO) + (whole < 2).where(-factor.log(), factor.log())
    stirling = (far - 0.5) * (far.log() - 1) + (_stirling_rest(far) + (LOG_ROOT_TWO_PI - 0.5))
    positive = (a < _FAR).where(shifted, stirling)
    below = (x < 0).where(a, 0.5)
    sine = abs(_sin_pi(below - below.apply("round")))
    reflected = LOG_PI - sine.log() - below.log() - positive
    return a.eq(math.inf).where(math.inf, (x < 0).where(reflected, positive))


@wide
def digamma(x: Term) -> Term:
    a = (x < 0).where(1 - x, x)
    far = a + _FAR
    total = far.log() - (0.5 + _bernoulli_series(far, lambda n: n) / far) / far
    for j in reversed(range(_FAR)):
        total = total - 1 / (a + j)
    t = (x < 0).where(x - x.apply("round"), 0.25)
    reflected = t.eq(0).where(math.nan, total - math.pi * _sin_pi(0.5 - abs(t)) / _sin_pi(t))
    return x.eq(0).where(copysign(like(x, math.inf), -x), (x < 0).where(reflected, total))


@wide
def _trigamma(x: Term) -> Term:
    a = (x < 0).where(1 - x, x)
    far = a + _FAR
    total = (1 + (0.5 + _bernoulli_series(far, lambda n: 1) / far) / far) / far
    for j in reversed(range(_FAR)):
        total = total + 1 / ((a + j) * (a + j))
    pole = math.pi / _sin_pi((x < 0).where(x - x.apply("round"), 0.25))
    return (x < 0).where(pole * pole - total, total)


def _positive_zeta(s: Term, q: Term) -> Term:
    """Ten terms, and then Euler and Maclaurin's formula for the rest."""
    steps = q.builder.arange(_FAR + 1).reshape((_FAR + 1, *[1] * q.ndim))
    powers = (q + steps.astype(FLOAT64)).apply("pow", -s)
    last, far = squeeze(powers.narrow(0, _FAR, 1), 0), q + _FAR
    rest, rising = far / (s - 1) + 0.5, s / far
    for n, b in _BERNOULLI.items():
        rest = rest + rising * float(b / math.factorial(n))
        rising = rising * ((s + (n - 1)) * (s + n) / (far * far))
    return powers.narrow(0, 0, _FAR).sum(0) + last.eq(0).where(0, last * rest)


@wide
def zeta(s: Term, q: Term) -> Term:
    """Hurwitz's. Below 0, the terms up to 0 are the difference of two more of its values."""
    s, q = together(s, q)
    part = q - q.floor()
    starts = (q > 0).where(q, part), (q > 0).where(1, 1 - part), (q > 0).where(1, 1 - q)
    above, inner, outer = (_positive_zeta(s, start) for start in starts)
    is_even = (s * 0.5).floor().eq(s * 0.5)
    below = s.floor().eq(s).where(above + is_even.where(inner - outer, outer - inner), math.nan)
    result = (q > 0).where(above, part.eq(0).where(math.inf, below))
    return s.eq(1).where(math.inf, (s < 1).where(math.nan, result))


def polygamma(n: int, x: Term) -> Term:
    if n < 2:
        return _trigamma(x) if n else digamma(x)
    a, scale = cast(x, FLOAT64), float(math.factorial(n)) if n <= 170 else math.inf
    return cast(zeta(like(a, n + 1), a) * (scale if n % 2 else -scale), x.dtype)


def log_poisson(k: Term, rate: Term) -> Term:
    """log(rate^k exp(-rate) / k!). For a large k, the terms that would cancel are joined."""
    gap = (rate - k) / k
    ratio = (abs(gap) < 0.5).where(log1p(gap), (rate / k).log())
    far = k * (ratio - gap) - (0.5 * k.log() + LOG_ROOT_TWO_PI + _stirling_rest(k))
    return (k < _FAR).where(k * rate.log() - rate - lgamma(k + 1), far)


def _gamma_tail(a: Term, x: Term, is_upper: Term) -> Term:
    """One tail of the gamma distribution, divided by x times the density."""
    # Outside the domain the fraction might never settle, and with a NaN it ends at once.
    a = ((a > 0) & (x >= 0)).where(a, math.nan)
    return 1 / is_upper.where(x - a + 1, a).apply("gamma_fraction", a, x, is_upper)


def _vast_gamma_tail(a: Term, x: Term, is_upper: Term) -> Term:
    """Temme's expansion (DLMF 8.12). More than a hundredth away from a, the lesser tail is 0."""
    gap = ((x - a) / a).maximum(-0.01).minimum(0.01)
    eta = gap * polynomial(-gap, [2 / n for n in range(2, 11)]).sqrt()
    series = polynomial(eta, [-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835])
    series = series - (1 / 540 + eta / 288) / a
    rest = (-0.5 * a * eta * eta - LOG_ROOT_TWO_PI).exp() / a.sqrt() * series
    z = eta * (a * 0.5).sqrt()
    return 0.5 * erfc(is_upper.where(z, -z)) + is_upper.where(rest, -rest)


def incomplete_gamma(wants_upper: bool, given: Term, at: Term) -> Term:
    """Regularised. The lesser tail is computed, and the other is what is left of 1."""
    a, x = together(cast(given, FLOAT64), cast(at, FLOAT64))
    is_all, is_none = a.eq(0) | x.eq(math.inf), x.eq(0) | a.eq(math.inf)
    is_upper = is_all | (~is_none & (x >= a + 1))
    # Near a vast a, the fraction would take too many terms.
    is_vast = a >= _VAST
    tail = _gamma_tail(is_vast.where(math.nan, a), x, is_upper) * a * log_poisson(a, x).exp()
    tail = (is_all | is_none).where(0, is_vast.where(_vast_gamma_tail(a, x, is_upper), tail))
    result = is_upper.eq(wants_upper).where(tail, 1 - tail)
    is_defined = (a >= 0) & (x >= 0) & ~(is_all & is_none)
    return cast(is_defined.where(result, math.nan), given.dtype)


def _slope_of_draw(
    tail: Callable[[Term], Term], a: Term, x: Term, score: Term, is_upper: Term
) -> Term:
    """How a draw x moves with a, at a fixed quantile (Figurnov, Mohamed and Mnih, 2018).

    `score` is the log density's derivative by a. That of the smooth `tail` is a central difference.
    """
    step = a.minimum(a.sqrt()) * 2.0**-17
    high, low = a + step, a - step
    above, below = tail(high), tail(low)
    slope = x * ((above + below) * 0.5 * score + (above - below) / (high - low))
    return x.eq(0).where(0, is_upper.where(slope, -slope))


@wide
def gamma_slope(a: Term, x: Term) -> Term:
    a, x = together(a, x)
    is_upper = x >= a + 1
    score = x.log() - digamma(a)
    return _slope_of_draw(lambda a: _gamma_tail(a, x, is_upper), a, x, score, is_upper)


@wide
def dirichlet_slope(x: Term, a: Term, total: Term) -> Term:
    """That of a beta draw, divided by 1 - x."""
    x, a, b = together(x, a, total - a)
    is_upper = x >= (a + 1) / (total + 2)

    def tail(a: Term) -> Term:
        p, q, y = is_upper.where(b, a), is_upper.where(a, b), is_upper.where(1 - x, x)
        y = ((p > 0) & (q > 0) & (y >= 0)).where(y, math.nan)
        return 1 / (p * like(x, 1).expand(x.shape).apply("beta_fraction", p, q, y))

    return _slope_of_draw(tail, a, x, x.log() - digamma(a) + digamma(total), is_upper)
