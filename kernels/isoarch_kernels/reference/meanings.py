"""What each primitive that is not elementwise computes. None of it shares code with a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.shapes import Shape, count
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.primitives.layout import chunk_spans
from isoarch_kernels.reference import exact


def out_of_range(index: int, size: int, problem: str) -> str:
    return problem or f"index {index} is out of range for an axis of size {size}"


def _maximum(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _reduce(
    combine: Callable[[Array, Array], Array], identity: float, x: Array, axis: Shape, keepdims: bool
) -> Array:
    rows = np.moveaxis(x, axis, range(-len(axis), 0))
    rows = rows.reshape((*rows.shape[: x.ndim - len(axis)], count(x.shape, axis)))
    result = exact.reduce_last_axis(rows, combine, identity)
    return np.expand_dims(result, axis) if keepdims else result


def _amax(x: Array, axis: Shape, keepdims: bool) -> Array:
    least = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _reduce(_maximum, least, x, axis, keepdims)


def _mean(x: Array, axis: Shape, keepdims: bool) -> Any:
    return _reduce(np.add, 0, x, axis, keepdims) / np.array(count(x.shape, axis), x.dtype)


def _slice(x: Array, dim: int, start: int, length: int, step: int = 1) -> Array:
    return x.take(start + step * np.arange(length), dim)


def _windows(x: Array, dim: int, size: int, step: int, dilation: int) -> Array:
    starts = np.arange(0, x.shape[dim] - (size - 1) * dilation, step)
    return np.moveaxis(x.take(starts[:, None] + dilation * np.arange(size), dim), dim + 1, -1)


def _pad(x: Array, fill: Array, before: Shape, after: Shape, steps: Shape) -> Array:
    extents = [max((n - 1) * step + 1, 0) for n, step in zip(x.shape, steps, strict=True)]
    result = np.full(list(map(sum, zip(before, extents, after, strict=True))), fill)
    axes = zip(before, extents, steps, strict=True)
    result[tuple(slice(start, start + extent, step) for start, extent, step in axes)] = x
    return result


def _check_index(index: Array, size: int, negative: bool, problem: str = "") -> Array:
    wrong = index[(index < (-size if negative else 0)) | (index >= size)]
    if wrong.size:
        raise BoundsError(out_of_range(int(wrong[0]), size, problem))
    return np.where(index < 0, index + np.int64(size), index)


def _gather(x: Array, index: Array, dim: int) -> Array:
    return np.take_along_axis(x, index.clip(0, x.shape[dim] - 1), dim)


def _scatter(accumulate: bool, x: Array, index: Array, updates: Array, dim: int) -> Array:
    result = x.copy()
    for i in range(index.shape[dim]):
        place, update = index.take([i], dim).clip(0, x.shape[dim] - 1), updates.take([i], dim)
        value = np.take_along_axis(result, place, dim) + update if accumulate else update
        np.put_along_axis(result, place, value, dim)
    return result


def _argsort(x: Array, dim: int, first: int | None = None) -> Array:
    order = np.argsort(x, dim, kind="stable").astype(np.int64)
    return order if first is None else _slice(order, dim, 0, first)


# `cumsum` and `cumprod` rely on numpy's documented `accumulate`, which is a plain loop.
MEANINGS: dict[str, Callable[..., Any]] = {
    "sum": partial(_reduce, np.add, 0),
    "mean": _mean,
    "amax": _amax,
    "argmax": lambda x, dim: np.argmax(x, dim).astype(np.int64),
    "chunk": lambda x, chunks, dim: [_slice(x, dim, *s) for s in chunk_spans(x.shape[dim], chunks)],
    "cat": lambda *parts, dim: np.concatenate(parts, dim),
    **dict.fromkeys(["view", "reshape"], lambda x, shape: x.reshape(shape)),
    **dict.fromkeys(["view_as", "reshape_as"], lambda x, other: x.reshape(other.shape)),
    "expand": np.broadcast_to,
    "expand_as": lambda x, other: np.broadcast_to(x, other.shape),
    "transpose": lambda x, dim0, dim1: x.swapaxes(dim0, dim1),
    "t": np.transpose,
    "permute": lambda x, dims: x.transpose(dims),
    **dict.fromkeys(["narrow", "slice"], _slice),
    **dict.fromkeys(["alias", "detach"], np.asarray),
    "windows": _windows,
    "pad": _pad,
    "arange": lambda start, step, length: start + step * np.arange(length, dtype=np.int64),
    "size": lambda value: np.array(value, np.int64),
    "check_index": _check_index,
    "gather": _gather,
    "scatter_add": partial(_scatter, True),
    "scatter": partial(_scatter, False),
    "cumsum": lambda x, dim: np.add.accumulate(x, dim),
    "cumprod": lambda x, dim: np.multiply.accumulate(x, dim),
    "argsort": _argsort,
}
