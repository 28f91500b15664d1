"""Random numbers. Each operator draws one key, and element i is a function of the key and i."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT16, FLOAT64, DType
from isoarch_kernels.core.shapes import broadcast, resized
from isoarch_kernels.primitives import formulas, gamma, randomness
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, require, together, unsqueeze
from isoarch_kernels.primitives.randomness import DIGITS
from isoarch_kernels.torch.rules.base import Call, Rules
from isoarch_kernels.torch.rules.reductions import search

RULES = Rules()


def _key(call: Call) -> Term:
    assert call.key is not None
    return call.key


def _words(call: Call, shape: Sequence[int]) -> Term:
    return randomness.words(_key(call), shape)


def _unit(call: Call, shape: Sequence[int], dtype: DType = FLOAT64) -> Term:
    return randomness.unit(_key(call), shape, dtype)


def _exponential(call: Call, shape: Sequence[int]) -> Term:
    return randomness.exponential(_key(call), shape)


def _normal(call: Call, shape: Sequence[int], centre: Any = 0, spread: Any = 1) -> Term:
    centre, spread = (cast(x, FLOAT64) if isinstance(x, Term) else x for x in (centre, spread))
    result: Term = randomness.normal(_key(call), shape) * spread + centre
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
        most = 1 if dtype is BOOL else 1 << DIGITS[dtype] if dtype.is_float else dtype.limits[1]
        high = most + 1
    words, span = _words(call, shape), high - low
    if span < 2**63:
        return randomness.high(words, 63) % span + low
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
        return formulas.argsort(p / _exponential(call, p.shape), -1, True, count)
    totals, size = p.apply("cumsum", dim=-1), p.shape[-1]
    drawn = _unit(call, resized(p.shape, p.ndim - 1, count)) * totals.narrow(-1, size - 1, 1)
    return search(totals, drawn, right=True).minimum(size - 1)


def _least(call: Call) -> float:
    """The least normal number, which PyTorch gives in place of a draw that underflows."""
    return math.ldexp(1, {FLOAT64: -1022, FLOAT16: -14}.get(call.result_dtype, -126))


def _gamma(call: Call, given: Term) -> Term:
    return _key(call).apply("draw_gamma", cast(given, FLOAT64))


def _dirichlet(call: Call, given: Term) -> Term:
    drawn = _gamma(call, given).maximum(math.ldexp(1, -1022))
    shares = drawn / drawn.sum(-1 if drawn.ndim else None, True)
    return shares.maximum(_least(call)).minimum(1 - math.ldexp(1, -DIGITS[call.result_dtype]))


def _poisson(call: Call, rate: Term) -> Term:
    rate = require(rate, ~(rate >= 0), "invalid Poisson rate, expected rate to be non-negative")
    return _key(call).apply("draw_poisson", cast(rate, FLOAT64))


def _binomial(call: Call, count: Term, p: Term) -> Term:
    count, p = together(cast(count, FLOAT64).maximum(0), cast(p, FLOAT64))
    rarer = _key(call).apply("draw_binomial", count, p.minimum(1 - p).maximum(0))
    return (p > 0.5).where(count - rarer, rarer)


def _cauchy(call: Call, x: Term, median: float, scale: float) -> Term:
    angle = (randomness.inside_unit(_key(call), x.shape) - 0.5) * math.pi
    return angle.apply("sin") / angle.apply("cos") * scale + median


def _rrelu(call: Call, x: Term, noise: Term, low: float, high: float, training: bool) -> Term:
    if not training:
        return (x > 0).where(x, x * ((low + high) / 2))
    slopes = (x <= 0).where(_unit(call, x.shape, x.dtype) * (high - low) + low, 1)
    call.updates.append((noise, slopes))
    return x * slopes


@RULES("rrelu_with_noise_backward")
def _rrelu_backward(grad: Term, x: Term, noise: Term, low: float, high: float, *rest: bool) -> Term:
    return grad * noise if rest[0] else (x > 0).where(grad, grad * ((low + high) / 2))


RULES.add("_standard_gamma_grad", gamma.gamma_slope)
RULES.add("_dirichlet_grad", gamma.dirichlet_slope)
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
    "_standard_gamma": lambda call, given: _gamma(call, given).maximum(_least(call)),
    "_sample_dirichlet": _dirichlet,
    "poisson": _poisson,
    "binomial": _binomial,
    "cauchy": _cauchy,
    "rrelu_with_noise": _rrelu,
    "exponential": lambda call, x, rate: _exponential(call, x.shape) / rate,
    "log_normal": lambda call, x, *moments: _normal(call, x.shape, *moments).exp(),
    "geometric": lambda call, x, p: (
        -(_exponential(call, x.shape) / f.log1p(call.builder.number(-p))).floor().minimum(-1)
    ),
}
for _names, _function in _RANDOM.items():
    RULES.add(_names, _function, takes_call=True, random=True)
