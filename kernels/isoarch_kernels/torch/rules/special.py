"""Special functions and windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.primitives import bessel, gamma, quantiles
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, like, require, together
from isoarch_kernels.primitives.routines.series import GREATEST_DEGREE
from isoarch_kernels.torch.rules.base import Call, Promote, Rules

RULES = Rules()


def _polygamma(first: Any, second: Any) -> Term:
    """In place, the order comes second."""
    return gamma.polygamma(*((second, first) if isinstance(first, Term) else (first, second)))


def _multivariate_lgamma(x: Term, p: int) -> Term:
    halves = x.builder.arange(p).reshape((p, *[1] * x.ndim)).astype(FLOAT64) * 0.5
    total = gamma.lgamma(cast(x, FLOAT64) - halves).sum(0)
    return total + p * (p - 1) / 4 * gamma.LOG_PI


@RULES("frexp")
def _frexp(given: Term) -> tuple[Term, Term]:
    x = cast(given, FLOAT64)
    is_tiny, is_plain = abs(x) < 2.0**-1000, x.ne(0) & (abs(x) < math.inf)
    scaled = is_tiny.where(x * 2.0**100, x)
    unit = f.binade(abs(scaled))
    exponent = (unit.apply("bits") >> 52) - 1022
    exponent = is_tiny.where(exponent - 100, exponent)
    return is_plain.where(scaled / unit * 0.5, x), is_plain.where(exponent, 0)


def _orthogonal(family: str, slope: int, offset: int, is_shifted: bool, x: Term, n: Term) -> Term:
    """That of degree 1 is slope * x + offset."""
    problem = f"a polynomial's degree is at most {GREATEST_DEGREE}"
    n = require(f.trunc(n), n >= GREATEST_DEGREE + 1, problem)
    x, n = together(x + x - 1 if is_shifted else x, n)
    result = (x * slope + offset).apply("polynomial", x, n, family=family)
    return (n > 0).where(result, cast(n.eq(0), FLOAT64))


_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "lgamma": gamma.lgamma,
    "digamma": gamma.digamma,
    "polygamma": _polygamma,
    "mvlgamma": _multivariate_lgamma,
    "igamma": partial(gamma.incomplete_gamma, False),
    "igammac": partial(gamma.incomplete_gamma, True),
    "special_zeta": gamma.zeta,
    "special_erfcx": f.erfcx,
    "special_ndtri": quantiles.ndtri,
    "special_log_ndtr": f.log_ndtr,
    "special_spherical_bessel_j0": f.wide(
        lambda x: f.is_infinite(x).where(0, x.eq(0).where(1, x.apply("sin") / x))
    ),
}
for _n in (0, 1):
    _first, _second = partial(bessel.modified_first, _n), partial(bessel.modified_second, _n)
    _FUNCTIONS |= {
        f"{('i0', 'special_i1')[_n]} special_modified_bessel_i{_n}": f.wide(_first),
        f"special_i{_n}e": f.wide(partial(_first, scaled=True)),
        f"special_modified_bessel_k{_n}": f.wide(_second),
        f"special_scaled_modified_bessel_k{_n}": f.wide(partial(_second, scaled=True)),
        f"special_bessel_j{_n}": f.wide(partial(bessel.first_kind, _n)),
        f"special_bessel_y{_n}": f.wide(partial(bessel.second_kind, _n)),
    }
for _name, _polynomial in {
    **{
        f"{'shifted_' * is_shifted}chebyshev_polynomial_{kind}": ("chebyshev", *line, is_shifted)
        for kind, line in {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}.items()
        for is_shifted in (False, True)
    },
    "hermite_polynomial_h": ("hermite_h", 2, 0, False),
    "hermite_polynomial_he": ("hermite_he", 1, 0, False),
    "laguerre_polynomial_l": ("laguerre", -1, 1, False),
    "legendre_polynomial_p": ("legendre", 1, 0, False),
}.items():
    _FUNCTIONS[f"special_{_name}"] = f.wide(partial(_orthogonal, *_polynomial))
for _names, _function in _FUNCTIONS.items():
    RULES.add(_names, _function, promote=Promote.FLOATS)


def _cosine(share: Term, turns: int = 1) -> Term:
    return (share * (2 * math.pi * turns)).apply("cos")


def _hamming(share: Term, alpha: float = 0.54, beta: float = 0.46) -> Term:
    return alpha - beta * _cosine(share)


def _kaiser(share: Term, beta: float = 12.0) -> Term:
    height = (4 * share * (1 - share)).sqrt() * abs(beta)
    top, scaled = like(share, abs(beta)), partial(bessel.modified_first, 0, scaled=True)
    return scaled(height) / scaled(top) * (height - top).exp()


def _window(
    shape: Callable[..., Term], call: Call, length: int, is_periodic: bool = True, *settings: float
) -> Term:
    steps = call.builder.arange(length).astype(FLOAT64)
    return steps + 1 if length < 2 else shape(steps / (length - (not is_periodic)), *settings)


_WINDOWS: dict[str, Callable[..., Term]] = {
    "hann": lambda share: 0.5 - 0.5 * _cosine(share),
    "hamming": _hamming,
    "blackman": lambda share: 0.42 - 0.5 * _cosine(share) + 0.08 * _cosine(share, 2),
    "bartlett": lambda share: 2 * share.minimum(1 - share),
    "kaiser": _kaiser,
}
for _name, _function in _WINDOWS.items():
    RULES.add(f"{_name}_window", partial(_window, _function), takes_call=True)
