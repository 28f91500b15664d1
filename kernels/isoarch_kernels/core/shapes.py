"""Arithmetic on shapes and sizes."""

from __future__ import annotations

import math
from typing import TypeAlias

from isoarch_kernels.errors import ShapeError

Shape: TypeAlias = tuple[int, ...]


def ceil_div(a: int, b: int) -> int:
    return (a + (b - 1)) // b


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size is result[axis] or size == 1:
                continue
            if result[axis] == 1:
                result[axis] = size
            elif size != result[axis]:
                raise ShapeError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def along(axis: int, rank: int, size: int) -> Shape:
    """The shape of a vector that lies along one axis."""
    return resized((1,) * rank, axis, size)


def count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[i] for i in axes)
