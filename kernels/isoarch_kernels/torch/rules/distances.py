"""Distances, histograms and weight norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64
from isoarch_kernels.primitives import formulas, linalg
from isoarch_kernels.primitives.formulas import cast, flat, like, require, unsqueeze
from isoarch_kernels.torch.rules.base import Rules
from isoarch_kernels.torch.rules.reductions import norm

RULES = Rules()


def _gaps(a: Term, b: Term) -> Term:
    return unsqueeze(a, -2) - unsqueeze(b, -3)


def _length(gaps: Term, p: float) -> Term:
    return norm(gaps, p, [-1]) if gaps.size else gaps.sum(-1)


def _slopes(grad: Term, gaps: Term, p: float, distance: Term) -> Term:
    grad, distance = unsqueeze(grad, -1), unsqueeze(distance, -1)
    signed = (gaps > 0).where(grad, (gaps < 0).where(-grad, 0))
    if p in (0, 1):
        return signed if p else signed.zeros()
    if p == math.inf:
        return abs(gaps).eq(distance).where(signed, 0)
    share = abs(gaps) / distance
    return gaps.eq(0).where(0, signed * (share if p == 2 else share.apply("pow", p - 1)))


RULES.add("_cdist_forward", lambda a, b, p, mode: _length(_gaps(a, b), p))
RULES.add("_cdist_backward", lambda grad, a, b, *rest: _slopes(grad, _gaps(a, b), *rest).sum(-2))


@RULES("_euclidean_dist")
def _euclidean(a: Term, b: Term) -> Term:
    squares = (a * a).sum(-1, True) + (b * b).sum(-1, True).mT
    return (squares - 2 * linalg.product(a, b.mT)).maximum(0).sqrt()


def _pairs(x: Term) -> tuple[Term, Term, Term]:
    """The gap between each two rows, and their numbers."""
    first, second = (x.builder.constant(i.astype(np.int64)) for i in np.triu_indices(x.shape[0], 1))
    return formulas.take(x, first, 0) - formulas.take(x, second, 0), first, second


@RULES("_pdist_backward")
def _pdist_backward(grad: Term, x: Term, p: float, distance: Term) -> Term:
    gaps, first, second = _pairs(x)
    slopes, result = _slopes(grad, gaps, p, distance), x.zeros()
    for rows, terms in ((first, slopes), (second, -slopes)):
        result = formulas.Selection(x.shape, {0: rows}).write(result, terms, True)
    return result


RULES.add("_pdist_forward", lambda x, p: _length(_pairs(x)[0], p))


@RULES("histc")
def _histc(given: Term, bins: int, least: Any, most: Any) -> Term:
    x = flat(given if given.dtype.is_float else cast(given, FLOAT64))
    low, high = (
        (-(-x).max(), x.max()) if least == most and x.size else (like(x, least), like(x, most))
    )
    low, high = low.eq(high).where(low - 1, low), low.eq(high).where(high + 1, high)
    low = require(low, ~(abs(low).maximum(abs(high)) < math.inf), "the range is not finite")
    places = ((x - low) * bins / (high - low)).astype(INT64).minimum(bins - 1)
    counts = ((x >= low) & (x <= high)).astype(INT64)
    return x.builder.full((bins,), 0, INT64).apply("scatter_add", places, counts, dim=0)


def _other_axes(v: Term, dim: int) -> Sequence[int]:
    return [i for i in range(v.ndim) if i != dim % v.ndim]


@RULES("_weight_norm_interface")
def _weight_norm(v: Term, g: Term, dim: int) -> tuple[Term, Term]:
    norms = (v * v).sum(_other_axes(v, dim), True).sqrt()
    return v * (g.reshape(norms.shape) / norms), norms.reshape(g.shape)


@RULES("_weight_norm_interface_backward")
def _weight_norm_backward(grad: Term, v: Term, g: Term, norms: Term, dim: int) -> tuple[Term, Term]:
    along = (grad * v).sum(_other_axes(v, dim), True)
    norms = norms.reshape(along.shape)
    by_v = g.reshape(along.shape) / norms * (grad - v * (along / (norms * norms)))
    return by_v, (along / norms).reshape(g.shape)
