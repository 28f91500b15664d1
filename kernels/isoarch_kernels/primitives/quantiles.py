"""The normal distribution's quantile, by Wichura's rational functions (AS 241, 1988)."""

from __future__ import annotations

import math
from collections.abc import Sequence

from isoarch_kernels.core.builder import Term
from isoarch_kernels.primitives.functions import fused_polynomial, wide

# A numerator and a denominator, with the constant term first.
# fmt: off
_MIDDLE = (
    (3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
     45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227),
    (1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751, 21213.794301586597,
     39307.89580009271, 28729.085735721943, 5226.495278852854),
)
_TAIL = (
    (1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
     1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414),
    (1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851, 0.14810397642748008,
     0.015198666563616457, 0.0005475938084995345, 1.0507500716444169e-09),
)
_FAR_TAIL = (
    (6.657904643501103, 5.463784911164114, 1.7848265399172913, 0.29656057182850487,
     0.026532189526576124, 0.0012426609473880784, 2.7115555687434876e-05, 2.0103343992922881e-07),
    (1.0, 0.599832206555888, 0.1369298809227358, 0.014875361290850615, 0.0007868691311456133,
     1.8463183175100548e-05, 1.421511758316446e-07, 2.0442631033899397e-15),
)
# fmt: on


def _ratio(x: Term, sides: Sequence[Sequence[float]]) -> Term:
    return fused_polynomial(x, sides[0]) / fused_polynomial(x, sides[1])


@wide
def ndtri(p: Term) -> Term:
    q, tail = p - 0.5, (p < 0.5).where(p, 1 - p)
    r = (-tail.log()).sqrt()
    y = tail.eq(0).where(math.inf, (r <= 5).where(_ratio(r - 1.6, _TAIL), _ratio(r - 5, _FAR_TAIL)))
    return (abs(q) <= 0.425).where(q * _ratio(0.180625 - q * q, _MIDDLE), (q < 0).where(-y, y))
