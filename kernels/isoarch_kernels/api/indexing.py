"""What `x[key]` selects, by numpy's rules."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, INT64
from isoarch_kernels.core.sizes import Operand, is_size
from isoarch_kernels.errors import ShapeError, TraceError
from isoarch_kernels.primitives.formulas import Selection, sliced

_UNSUPPORTED = "an index must be an integer, a slice, an array of integers, None or ..."
_MASK = "a mask would select a number of elements that the graph can't know. Use ik.where."


def is_array(item: Any) -> bool:
    return isinstance(item, Operand | np.ndarray | list | tuple) or hasattr(item, "memory")


def select(x: Term, key: tuple[Any, ...], lift: Callable[[Any], Term]) -> Term:
    # Beside an array, numpy treats an integer as one more array.
    has_arrays = any(map(is_array, key))
    advanced = [
        i for i, item in enumerate(key) if is_array(item) or isinstance(item, int | np.integer)
    ]
    shape: list[int] = []
    indices: dict[int, Term] = {}
    axis = 0
    for item in _expand_ellipsis(key, x):
        if item is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(item, slice):
            x = _slice(x, axis, item)
            shape.append(x.shape[axis])
        elif has_arrays:
            position = None if is_array(item) else _position(item, size)
            index = lift(item) if position is None else x.builder.number(position, INT64)
            if index.dtype is BOOL:
                raise TraceError(_MASK)
            indices[len(shape)] = index
            shape.append(size)
        else:
            start = _position(item, size)
            x = x if size == 1 else x.narrow(axis, start, 1)
        axis += 1
    x = x.reshape(shape)
    if not indices:
        return x
    return Selection(x.shape, indices, apart=advanced[-1] - advanced[0] >= len(advanced)).read(x)


def _expand_ellipsis(key: tuple[Any, ...], x: Term) -> list[Any]:
    missing = x.ndim - sum(item is not None and item is not ... for item in key)
    dots = [i for i, item in enumerate(key) if item is ...]
    if missing < 0 or len(dots) > 1:
        raise ShapeError(f"too many indices for the shape {x.shape}")
    at = dots[0] if dots else len(key)
    return [*key[:at], *[slice(None)] * missing, *key[at + 1 :]]


def _slice(x: Term, axis: int, item: slice) -> Term:
    try:
        start, stop, step = (
            n if n is None or is_size(n) else operator.index(n)
            for n in (item.start, item.stop, item.step)
        )
    except TypeError:
        raise TraceError("a slice's bounds and step must be fixed integers") from None
    if step == 0:
        raise ShapeError("a slice's step can't be 0")
    first, length = sliced(start, stop, step or 1, x.shape[axis])
    if step not in (None, 1):
        return x.apply("slice", dim=axis, start=first, length=length, step=step)
    is_whole = length is x.shape[axis] or (not is_size(length) and length == x.shape[axis])
    return x if is_whole else x.narrow(axis, first, length)


def _position(item: Any, size: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise TraceError(_UNSUPPORTED)
    index: int = item if is_size(item) else int(item)  # type: ignore[assignment]
    if not -size <= index < size:
        raise ShapeError(f"index {item} is out of range for an axis of size {size}")
    return index + size if index < 0 else index
