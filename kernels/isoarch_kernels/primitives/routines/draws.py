"""Samplers that repeat until each element has its number. Each turn takes new keys from the key."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.primitives import randomness
from isoarch_kernels.primitives.functions import log1p
from isoarch_kernels.primitives.gamma import log_poisson
from isoarch_kernels.primitives.randomness import exponential, inside_unit
from isoarch_kernels.primitives.routines.base import Run, expect, row, until_done

# The chance that an element needs more is below 10⁻¹⁰⁰.
_MOST_TURNS = 1000
# With a lower mean, events are counted one by one.
_FEW = 10


class _Keys(NamedTuple):
    """Of one turn, for the elements that were at these places before others were left out."""

    key: Term
    turn: Term
    places: Term

    def __call__(self, n: int, words: int = 1) -> Term:
        """The nth, moved along its stream for each element, which takes so many words."""
        skipped = (self.places - self.places.positions(0)) * words
        return randomness.skipping(randomness.word(self.key, self.turn * 3 + (n + 1)), skipped)


def _gamma(keys: _Keys, given: Term) -> tuple[Term, Term]:
    """Marsaglia and Tsang's method (2000). A NaN is accepted at once."""
    d = (given < 1).where(given + 1, given) - 1 / 3
    x = randomness.normal(keys(0, words=2), given.shape)
    root = 1 + x / (9 * d).sqrt()
    v = root * root * root
    is_beyond = -exponential(keys(1), given.shape) >= 0.5 * x * x + d * (1 - v + v.log())
    shrunk = (given < 1).where((-exponential(keys(2), given.shape) / given).exp(), 1)
    return d * v * shrunk, ~((v <= 0) | is_beyond)


def _transformed(keys: _Keys, a: Term, b: Term, centre: Term) -> tuple[Term, Term]:
    """Hörmann's transformed rejection (1993): a candidate, and a height under the hat there."""
    u = inside_unit(keys(0), a.shape) - 0.5
    gap = 0.5 - abs(u)
    k = ((2 * a / gap + b) * u + centre).floor()
    return k, inside_unit(keys(1), a.shape) / (a / (gap * gap) + b)


def _poisson(keys: _Keys, rate: Term) -> tuple[Term, Term]:
    b = 0.931 + 2.53 * rate.sqrt()
    k, height = _transformed(keys, -0.059 + 0.02483 * b, b, rate + 0.43)
    is_beyond = (height * (1.1239 + 1.1328 / (b - 3.4))).log() > log_poisson(k, rate)
    return rate.eq(math.inf).where(rate, k), ~((k < 0) | is_beyond)


def _binomial(keys: _Keys, count: Term, p: Term) -> tuple[Term, Term]:
    mean = count * p
    spread = (mean * (1 - p)).sqrt()
    b = 1.15 + 2.53 * spread
    k, height = _transformed(keys, -0.0873 + 0.0248 * b + 0.01 * p, b, mean + 0.5)
    # A binomial's mass is in proportion to a product of two Poisson masses.
    mode = ((count + 1) * p).floor()
    parts = k.builder.cat([k, count - k, mode, count - mode], 0)
    masses = log_poisson(parts, k.builder.cat([mean, count - mean] * 2, 0))
    here, rest, top, top_rest = (masses.narrow(0, i * k.size, k.size) for i in range(4))
    is_beyond = (height * ((2.83 + 5.1 / b) * spread)).log() > (here + rest) - (top + top_rest)
    return k, ~((k < 0) | (k > count) | is_beyond)


def _try(
    method: Callable[..., Any],
    turn: Term,
    result: Term,
    is_done: Term,
    key: Term,
    places: Term,
    *given: Term,
) -> tuple[Term, Term]:
    candidate, is_accepted = method(_Keys(key, turn, places), *given)
    return is_done.where(result, candidate), is_done | is_accepted


def _count(
    turn: Term, result: Term, spent: Term, is_done: Term, key: Term, places: Term, *given: Term
) -> Any:
    """One more event, if its wait still fits. With a probability, a wait is a number of trials."""
    limit, *p = given
    wait = exponential(_Keys(key, turn, places)(2), limit.shape)
    spent = spent + ((wait / -log1p(-p[0])).floor() + 1 if p else wait)
    return is_done.where(result, turn.astype(FLOAT64)), spent, is_done | ~(spent <= limit)


_TRY_GAMMA, _TRY_POISSON, _TRY_BINOMIAL = (partial(_try, x) for x in (_gamma, _poisson, _binomial))


def _places(x: Array) -> Array:
    return np.arange(x.size, dtype=np.int64)


def _draw_gamma(run: Run, key: Array, given: Array) -> Array:
    state = np.zeros(given.size), np.zeros(given.size, bool)
    result = until_done(run, _TRY_GAMMA, state, [key, _places(given), given.ravel()], _MOST_TURNS)[
        0
    ]
    return result.reshape(given.shape)


def _has_few(limit: Term, *p: Term) -> Term:
    return (limit * p[0] if p else limit) < _FEW


def _draw_count(attempt: Callable[..., Any], run: Run, key: Array, *given: Array) -> Array:
    flat = [x.ravel() for x in given]
    zeros, has_few = np.zeros(given[0].size), run(_has_few, *flat)
    counted = until_done(
        run, _count, (zeros, zeros, ~has_few), [key, _places(zeros), *flat], _MOST_TURNS
    )[0]
    result = until_done(
        run, attempt, (counted, has_few), [key, _places(zeros), *flat], _MOST_TURNS
    )[0]
    return result.reshape(given[0].shape)


def _check_one(key: Type, given: Type) -> Checked:
    expect(key, (), INT64)
    expect(given, given.shape)
    return [given], {}


def _check_two(key: Type, count: Type, p: Type) -> Checked:
    expect(p, count.shape)
    return _check_one(key, count)


ROUTINES = (
    row("draw_gamma", _draw_gamma, _check_one),
    row("draw_poisson", partial(_draw_count, _TRY_POISSON), _check_one),
    # For a probability of at most one half.
    row("draw_binomial", partial(_draw_count, _TRY_BINOMIAL), _check_two),
)
