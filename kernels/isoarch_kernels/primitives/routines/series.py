"""Recurrences whose length depends on their operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT64, Array
from isoarch_kernels.core.nodes import Checked, Type
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives.routines.base import Run, expect, row, until_done
from isoarch_kernels.primitives.routines.language import each, fill, procedure
from isoarch_kernels.primitives.routines.work import Work, compiled_row, pieces

_MOST_TURNS = 1 << 17
GREATEST_DEGREE = 1 << 17
_TINY = 1e-300
# Polynomials are raised so many at a time, which stay in the cache.
_PIECE = 1024
# Of b0 + a1 / (b1 + a2 / (b2 + ...)): a and b for n = 2m + 1, and then for n = 2m + 2.
_Terms = list[tuple[Term, Any]]


def _gamma_terms(m: Term, a: Term, x: Term, is_upper: Term) -> _Terms:
    """DLMF 8.9.1 for the lower tail, and the even part of 8.9.2 for the upper."""
    return [
        (is_upper.where(n * (a - n), numerator), is_upper.where(x - a + (n + n + 1), a + n))
        for n, numerator in ((m + m + 1, -(a + m) * x), (m + m + 2, (m + 1) * x))
    ]


def _beta_terms(m: Term, a: Term, b: Term, x: Term) -> _Terms:
    """DLMF 8.17.22."""
    odd = a + (m + m + 1)
    return [
        (-(a + m) * (a + b + m) * x / ((a + (m + m)) * odd), 1),
        ((m + 1) * (b - (m + 1)) * x / (odd * (odd + 1)), 1),
    ]


def _lentz(terms: Callable[..., _Terms], turn: Term, *state: Term) -> tuple[Term, ...]:
    """Two more terms of a continued fraction, by the method of Lentz, Thompson and Barnett."""
    total, c, d, is_done, *given = state
    new, is_settled = total, total.builder.full((), 1, BOOL)
    for a, b in terms(turn.astype(FLOAT64), *given):
        c, d = (y.eq(0).where(_TINY, y) for y in (b + a / c, b + a * d))
        d = 1 / d
        new, is_settled = new * (c * d), is_settled & ~(abs(c * d - 1) > 2.0**-51)
    return is_done.where(total, new), c, d, is_done | is_settled


def _fraction(step: Callable[..., Any], run: Run, first: Array, *given: Array) -> Array:
    start = first.ravel(), first.ravel(), np.zeros(first.size), np.zeros(first.size, bool)
    total, is_done = until_done(run, step, start, [x.ravel() for x in given], _MOST_TURNS)
    return np.where(is_done, total, math.nan).reshape(first.shape)


def _check_beta(first: Type, a: Type, b: Type, x: Type) -> Checked:
    for given in (first, a, b, x):
        expect(given, first.shape)
    return [first], {}


def _check_gamma(first: Type, a: Type, x: Type, is_upper: Type) -> Checked:
    expect(is_upper, first.shape, BOOL)
    return _check_beta(first, a, a, x)


# The polynomial of degree k + 1, from k, x and those of degrees k and k - 1.
_RECURRENCES: dict[str, Callable[..., Any]] = {
    "chebyshev": lambda k, x, p, q: (x + x) * p - q,
    "hermite_h": lambda k, x, p, q: (x + x) * p - (k + k) * q,
    "hermite_he": lambda k, x, p, q: x * p - k * q,
    "laguerre": lambda k, x, p, q: ((k + k + 1 - x) * p - k * q) / (k + 1),
    "legendre": lambda k, x, p, q: ((k + k + 1) * x * p - k * q) / (k + 1),
}


@procedure
def _raise_degrees(x: Array, degrees: Array, p: Array, q: Array, family: str) -> None:
    """p holds the polynomials of degree 1. That of degree 0 is 1."""
    is_shared = True
    for i in range(len(degrees)):
        is_shared = is_shared and degrees[i] == degrees[0]
    width = len(x) if is_shared else 1
    fill(q[None], 1.0)
    for part in range(len(x) // width):
        start, k = part * width, 1.0
        while k < min(degrees[start], GREATEST_DEGREE):
            for i in each(range(start, start + width)):
                p[i], q[i] = _RECURRENCES[family](k, x[i], p[i], q[i]), p[i]
            k += 1


def _polynomial(work: Work, first: View, x: View, degree: View, family: str) -> View:
    result, given = work.flat(first, is_written=True), work.flat(x)
    is_shared = all(stride == 0 for stride in degree.strides)
    degrees = replace(degree, shape=(1,), strides=(0,)) if is_shared else work.flat(degree)
    for start, count, length in pieces(x.size, _PIECE) if x.size else ():
        work.batch = (count,)
        *reads, made = (
            View(
                v.buffer,
                (count, length if step else 1),
                (length * step, 1),
                v.offset + start * step,
            )
            for v, step in ((given, 1), (degrees, int(not is_shared)), (result, 1))
        )
        work.run(_raise_degrees, 2 * length, reads, [made], [(length,)], family=family)
    return View(result.buffer, x.shape, row_major(x.shape))


def _check_polynomial(first: Type, x: Type, degree: Type, *, family: str) -> Checked:
    if family not in _RECURRENCES:
        raise ShapeError(f"there are no polynomials called {family!r}")
    return _check_beta(first, x, x, degree)[0], {"family": family}


def _advance(stay: Term, step: Term, skip: Term, may_skip: Term, score: Term) -> Term:
    skip = may_skip.where(skip, -math.inf)
    top = stay.maximum(step).maximum(skip)
    top = top.eq(-math.inf).where(0, top)
    return ((stay - top).exp() + (step - top).exp() + (skip - top).exp()).log() + top + score


def _paths(run: Run, scores: Array, may_skip: Array) -> Array:
    """CTC's forward variables (Graves et al., 2006), as logarithms: [times, batch, states]."""
    totals = np.full((len(scores) + 1, scores.shape[1], scores.shape[2] + 2), -math.inf)
    totals[0, :, 2] = 0
    for time, score in enumerate(scores):
        before = totals[time]
        moves = before[:, 2:], before[:, 1:-1], before[:, :-2]
        totals[time + 1, :, 2:] = run(_advance, *moves, may_skip, score)
    return totals[1:, :, 2:]


def _check_paths(scores: Type, may_skip: Type) -> Checked:
    if len(scores.shape) != 3 or scores.shape[2] == 0:
        raise ShapeError(f"needs times, a batch and states, not the shape {scores.shape}")
    expect(scores, scores.shape)
    expect(may_skip, scores.shape[1:], BOOL)
    return [scores], {}


ROUTINES = (
    row("gamma_fraction", partial(_fraction, partial(_lentz, _gamma_terms)), _check_gamma),
    row("beta_fraction", partial(_fraction, partial(_lentz, _beta_terms)), _check_beta),
    compiled_row("polynomial", _polynomial, _check_polynomial),
    row("ctc_paths", _paths, _check_paths),
)
