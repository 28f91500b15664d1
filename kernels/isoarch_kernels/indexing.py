"""What `x[key]` selects."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from isoarch_kernels.errors import ShapeError, TraceError
from isoarch_kernels.graph import Shape

_UNSUPPORTED = "an index must be a fixed integer, a slice with step 1, None or ..."


def select(key: Any, shape: Shape) -> tuple[list[tuple[int, int]], Shape]:
    """The start and the length on each axis, and the shape of the result."""
    spans: list[tuple[int, int]] = []
    result = []
    for item in _expand_ellipsis(key if isinstance(key, tuple) else (key,), shape):
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            span = _sliced(item, shape[len(spans)])
            spans.append((span.start, len(span)))
            result.append(len(span))
        else:
            spans.append((_position(item, shape[len(spans)]), 1))
    return spans, tuple(result)


def _expand_ellipsis(key: tuple[Any, ...], shape: Shape) -> list[Any]:
    missing = len(shape) - sum(item is not None and item is not ... for item in key)
    dots = [i for i, item in enumerate(key) if item is ...]
    if missing < 0 or len(dots) > 1:
        raise ShapeError(f"too many indices for the shape {shape}")
    at = dots[0] if dots else len(key)
    return [*key[:at], *[slice(None)] * missing, *key[at + 1 :]]


def _sliced(item: slice, size: int) -> range:
    try:
        if item.step is None or operator.index(item.step) == 1:
            return range(size)[item]
    except TypeError:
        raise TraceError("a slice's bounds and step must be fixed integers") from None
    raise TraceError(_UNSUPPORTED)


def _position(item: Any, size: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise TraceError(_UNSUPPORTED)
    if not -size <= item < size:
        raise ShapeError(f"index {item} is out of range for an axis of size {size}")
    return int(item) % size
