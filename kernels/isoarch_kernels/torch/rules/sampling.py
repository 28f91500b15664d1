"""Random numbers. Each operator draws one key, and element i is a function of the key and i."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, DType
from isoarch_kernels.core.shapes import broadcast, resized
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, require, unsqueeze
from isoarch_kernels.torch.rules.base import Call, Rules
from isoarch_kernels.torch.rules.reductions import search

RULES = Rules()
_DIGITS = {FLOAT16: 11, BFLOAT16: 8, FLOAT32: 24, FLOAT64: 53}
# SplitMix64's constants, as int64s.
_GAMMA, _FIRST, _SECOND = (
    n - (1 << 64) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _high(x: Term, bits: int) -> Term:
    return (x >> (64 - bits)) & ((1 << bits) - 1)


def _words(call: Call, shape: Sequence[int], first: int = 0, step: int = 1) -> Term:
    """Outputs of SplitMix64 (Steele, Lea and Flood, 2014), seeded with the key."""
    assert call.key is not None
    z = call.builder.arange(math.prod(shape), first + 1, step).reshape(shape) * _GAMMA + call.key
    z = (z ^ _high(z, 34)) * _FIRST
    z = (z ^ _high(z, 37)) * _SECOND
    return z ^ _high(z, 33)


def _unit(call: Call, shape: Sequence[int], dtype: DType = FLOAT64, *stream: int) -> Term:
    """In [0, 1), and exact in the dtype."""
    digits = _DIGITS[dtype]
    return _high(_words(call, shape, *stream), digits).astype(dtype.compute) * math.ldexp(
        1, -digits
    )


def _exponential(call: Call, shape: Sequence[int], *stream: int) -> Term:
    """Never 0, and never infinite."""
    odd = _high(_words(call, shape, *stream), 53) | 1
    return -(odd.astype(FLOAT64) * math.ldexp(1, -53)).log()


def _normal(call: Call, shape: Sequence[int], centre: Any = 0, spread: Any = 1) -> Term:
    """Box and Muller's method, in float64. The angle is below π/2, so its series is short."""
    radius = (_exponential(call, shape, 0, 2) * 2).sqrt()
    words = _words(call, shape, 1, 2)
    angle = _high(words, 53).astype(FLOAT64) * math.ldexp(math.pi / 2, -53)
    square, series = angle * angle, call.builder.number(0)
    for n in range(10, -1, -1):
        series = series.fma(square, (-1) ** n / math.factorial(2 * n + 1))
    magnitude = radius * (series * angle)
    centre, spread = (cast(x, FLOAT64) if isinstance(x, Term) else x for x in (centre, spread))
    result: Term = (words & 1).eq(0).where(magnitude, -magnitude) * spread + centre
    return result


def _normal_of(call: Call, centre: Any, spread: Any, *rest: Any) -> Term:
    shapes = [x.shape for x in (centre, spread) if isinstance(x, Term)]
    if isinstance(spread, Term):
        spread = require(spread, ~(spread >= 0), "normal expects all elements of std >= 0.0")
    return _normal(call, broadcast(*shapes) if shapes else rest[0], centre, spread)


@RULES("normal normal_functional", takes_call=True, random=True)
def _normal_rule(call: Call, *given: Any) -> Term:
    is_of_tensor = len(given) == 3 and isinstance(given[0], Term)
    return _normal(call, given[0].shape, *given[1:]) if is_of_tensor else _normal_of(call, *given)


def _uniform(call: Call, shape: Sequence[int], low: float = 0, high: float = 1) -> Term:
    result = (_unit(call, shape, call.result_dtype) * (high - low) + low).astype(call.result_dtype)
    return (result >= high).where(low, result)


def _integers(call: Call, shape: Sequence[int], low: int, high: int | None) -> Term:
    if high is None:
        dtype = call.result_dtype
        most = 1 if dtype is BOOL else 1 << _DIGITS[dtype] if dtype.is_float else dtype.limits[1]
        high = most + 1
    words, span = _words(call, shape), high - low
    if span < 2**63:
        return _high(words, 63) % span + low
    # Nearly every int64 is wanted. Those outside the range fold back into it.
    is_inside = (words >= low) & (words <= high - 1)
    return is_inside.where(words, words ^ -(2**63))


def _range(*bounds: Any) -> tuple[int, int | None]:
    return (0, None) if not bounds else (0, bounds[0]) if len(bounds) == 1 else bounds


def _bernoulli(call: Call, x: Term, p: Any = None) -> Term:
    p = x if p is None else p
    if isinstance(p, Term):
        p = cast(require(p, ~((p >= 0) & (p <= 1)), "a probability is outside [0, 1]"), FLOAT64)
    drawn: Term = _unit(call, x.shape) < p
    return drawn


def _dropout(call: Call, x: Term, p: float, train: bool | None) -> tuple[Term, Term]:
    p = 0.0 if train is False else p
    kept = _bernoulli(call, x, 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


def _multinomial(call: Call, p: Term, count: int, replacement: bool) -> Term:
    is_wrong = ~((p >= 0) & (p < math.inf)) | (p.max(-1, True) <= 0)
    p = cast(
        require(p, is_wrong, "the weights must be finite, not negative and not all 0"), FLOAT64
    )
    if count == 1:
        return unsqueeze((p / _exponential(call, p.shape)).apply("argmax", dim=-1), -1)
    if not replacement:
        return formulas.argsort(p / _exponential(call, p.shape), -1, True).narrow(-1, 0, count)
    totals, size = p.apply("cumsum", dim=-1), p.shape[-1]
    drawn = _unit(call, resized(p.shape, p.ndim - 1, count)) * totals.narrow(-1, size - 1, 1)
    return search(totals, drawn, right=True).minimum(size - 1)


_RANDOM: dict[str, Callable[..., Any]] = {
    "rand": _uniform,
    "rand_like uniform": lambda call, x, *bounds: _uniform(call, x.shape, *bounds),
    "randn": _normal,
    "randn_like": lambda call, x: _normal(call, x.shape),
    "randint": lambda call, *given: _integers(call, given[-1], *_range(*given[:-1])),
    "randint_like random": lambda call, x, *bounds: _integers(call, x.shape, *_range(*bounds)),
    "randperm": lambda call, n: _words(call, (n,)).apply("argsort", dim=0),
    "bernoulli": _bernoulli,
    "native_dropout": _dropout,
    "multinomial": _multinomial,
    "exponential": lambda call, x, rate: _exponential(call, x.shape) / rate,
    "log_normal": lambda call, x, *moments: _normal(call, x.shape, *moments).exp(),
    "geometric": lambda call, x, p: (
        -(_exponential(call, x.shape) / f.log1p(call.builder.number(-p))).floor().minimum(-1)
    ),
}
for _names, _function in _RANDOM.items():
    RULES.add(_names, _function, takes_call=True, random=True)
