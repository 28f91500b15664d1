"""Special functions, with scipy's and PyTorch's names. Each is computed in float64."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from isoarch_kernels.api.functional import named, of_terms
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.primitives import bessel, functions, gamma, quantiles
from isoarch_kernels.primitives.checks import float_dtype, natural
from isoarch_kernels.primitives.formulas import cast

__all__ = ["digamma", "erfcx", "i0", "i0e", "i1", "i1e", "lgamma", "log_ndtr", "ndtri", "polygamma"]


def _in_float64(function: Callable[..., Term], x: Term, **settings: Any) -> Term:
    return cast(function(cast(x, FLOAT64), **settings), float_dtype(x.value.type))


def _unary(name: str, function: Callable[[Term], Term], doc: str) -> Callable[..., Any]:
    return named(lambda x: of_terms(name, partial(_in_float64, function), x), name, doc)


_I0, _I1 = (partial(bessel.modified_first, order) for order in (0, 1))

lgamma = _unary("lgamma", gamma.lgamma, "The logarithm of the gamma function's magnitude.")
digamma = _unary("digamma", gamma.digamma, "The derivative of lgamma.")
erfcx = _unary("erfcx", functions.erfcx, "exp(x²) (1 - erf(x)), without overflow.")
log_ndtr = _unary("log_ndtr", functions.log_ndtr, "The log of the normal distribution function.")
ndtri = _unary("ndtri", quantiles.ndtri, "The normal distribution's quantile.")
i0 = _unary("i0", _I0, "The modified Bessel function of the first kind and order 0.")
i1 = _unary("i1", _I1, "The modified Bessel function of the first kind and order 1.")
i0e = _unary("i0e", partial(_I0, scaled=True), "i0(x) exp(-|x|).")
i1e = _unary("i1e", partial(_I1, scaled=True), "i1(x) exp(-|x|).")


def _polygamma(x: Term, n: int) -> Term:
    return gamma.polygamma(natural(n, "the order"), x)


def polygamma(n: int, x: Any) -> Any:
    """The nth derivative of digamma."""
    return of_terms("polygamma", partial(_in_float64, _polygamma), x, n=n)
