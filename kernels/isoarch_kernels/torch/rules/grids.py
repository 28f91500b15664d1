"""Sampling on a grid, and antialiased resizing."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64, UINT8, Array
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import linalg
from isoarch_kernels.primitives.formulas import cast, like, take, together, unsqueeze
from isoarch_kernels.torch.rules.base import Rules, pull_back
from isoarch_kernels.torch.rules.windows import cubic, resample_backward

RULES = Rules()
# PyTorch's numbers for the ways to interpolate, and to pad.
_LINEAR, _NEAREST, _CUBIC = _ZEROS, _BORDER, _REFLECTION = range(3)


def _brought_inside(at: Term, size: int, padding: int, corners: bool) -> Term:
    if padding == _REFLECTION and size > 1:
        low, span = (0, size - 1) if corners else (-0.5, size)
        away = abs(at - low)
        flips = (away / span).floor()
        rest = away - flips * span
        at = (flips * 0.5).floor().eq(flips * 0.5).where(rest, span - rest) + low
    return at if padding == _ZEROS else (at > 0).where((at < size - 1).where(at, size - 1), 0)


def _taps(at: Term, size: int, mode: int, padding: int, corners: bool) -> list[tuple[Term, Term]]:
    """Along one axis, the positions that are read, and their weights."""
    at = (at + 1) / 2 * (size - 1) if corners else ((at + 1) * size - 1) / 2
    inside = partial(_brought_inside, size=size, padding=padding, corners=corners)
    at = at if mode == _CUBIC else inside(at)
    if mode == _NEAREST:
        return [(at.apply("round"), like(at, 1))]
    whole = at.floor()
    if mode == _LINEAR:
        return [(whole, (whole + 1) - at), (whole + 1, at - whole)]
    return [(inside(whole + i), weight) for i, weight in enumerate(cubic(at - whole), -1)]


@RULES("grid_sampler_2d grid_sampler_3d")
def _sample(x: Term, grid: Term, *settings: Any) -> Term:
    """The taps are added in row-major order. The grid names the last axis first."""
    (batch, channels, *sizes), points = x.shape, math.prod(grid.shape[1:-1])
    planes, terms = x.reshape((batch, channels, math.prod(sizes))), []
    axes = [
        _taps(grid.narrow(-1, len(sizes) - 1 - i, 1).reshape((batch, 1, points)), size, *settings)
        for i, size in enumerate(sizes)
    ]
    for taps in itertools.product(*axes):
        place, fits = x.builder.full((), 0, INT64), []
        for (at, _), size in zip(taps, sizes, strict=True):
            place = place * size + at.astype(INT64)
            fits.append((at >= 0) & (at < size))
        values = planes.apply("gather", place.expand((batch, channels, points)), dim=2)
        weight = functools.reduce(operator.mul, (weight for _, weight in taps))
        terms.append(functools.reduce(operator.and_, fits).where(values * weight, 0))
    return sum(terms[1:], terms[0]).reshape((batch, channels, *grid.shape[1:-1]))


@RULES("grid_sampler_2d_backward grid_sampler_3d_backward")
def _sample_backward(grad: Term, x: Term, grid: Term, *settings: Any) -> list[Term]:
    return pull_back(lambda *given: _sample(*given, *settings[:3]), grad, x, grid)


@RULES("affine_grid_generator")
def _affine_grid(theta: Term, shape: Sequence[int], corners: bool) -> Term:
    blank = theta.zeros(tuple(shape[2:]))
    lines = [
        cast(cast(blank.positions(i) * 2 - (n - 1), FLOAT64) / max(n - corners, 1), theta.dtype)
        for i, n in enumerate(blank.shape)
    ]
    columns = [unsqueeze(x, -1) for x in together(*lines[::-1], like(theta, 1))]
    points = theta.builder.cat(columns, -1).reshape((blank.size, len(columns)))
    return linalg.product(points, theta.mT).reshape((shape[0], *blank.shape, blank.ndim))


def _keys(x: Array) -> Array:
    """Keys' cubic, with a = -1/2 as in Pillow."""
    far = (((x - 5) * x + 8) * x - 4) * -0.5
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, far, 0))


def _filter(
    shape: Callable[[Array], Array], reach: int, size: int, count: int, scale: float
) -> tuple[Array, Array]:
    """For each result, the positions that it reads and their weights, which add up to 1."""
    stretch, centres = max(scale, 1.0), scale * (np.arange(count)[:, None] + 0.5)
    first = np.maximum((centres - reach * stretch + 0.5).astype(np.int64), 0)
    end = np.minimum((centres + reach * stretch + 0.5).astype(np.int64), size)
    index = first + np.arange(max((end - first).max(), 1))
    weights = np.where(index < end, shape(abs((index - centres + 0.5) * (1 / stretch))), 0)
    total = np.add.accumulate(weights, 1)[:, -1:]
    return np.minimum(index, end - 1), weights / np.where(total == 0, 1, total)


def _antialiased(
    shape: Any, reach: int, x: Term, counts: Sequence[int], corners: bool, *factors: Any
) -> Term:
    """The width and then the height. Bytes take weights of 15 bits, as in PyTorch."""
    is_bytes = x.dtype is UINT8
    if not (is_bytes or x.dtype.is_float):
        raise UnsupportedError(f"it has no rule for {x.dtype}")
    for dim in (3, 2):
        size, count, factor = int(x.shape[dim]), int(counts[dim - 2]), factors[dim - 2]
        if count == size:
            continue
        scale = 1 / factor if factor else size / count
        scale = (size - 1) / (count - 1) if corners and count > 1 else 0 if corners else scale
        index, weights = _filter(shape, reach, size, count, scale)
        taps = take(x, x.builder.constant(index), dim)
        weights = weights.reshape(weights.shape + (1,) * (3 - dim))
        if is_bytes:
            bits = next((n for n in range(22) if weights.max() * (2 << n) + 0.5 >= 1 << 15), 22)
            whole = (weights * (1 << bits) + np.copysign(0.5, weights)).astype(np.int64)
            total = (cast(taps, INT64) * x.builder.constant(whole)).sum(dim + 1)
            x = ((total + (1 << (bits - 1))) >> bits).maximum(0).minimum(255)
        else:
            x = (taps * cast(x.builder.constant(weights), x.dtype)).sum(dim + 1)
    return x


for _name, _rule in {
    "_upsample_bilinear2d_aa": partial(_antialiased, lambda x: np.maximum(1 - x, 0), 1),
    "_upsample_bicubic2d_aa": partial(_antialiased, _keys, 2),
}.items():
    RULES.add(_name, _rule)
    RULES.add(f"{_name}_backward", partial(resample_backward, _rule))
