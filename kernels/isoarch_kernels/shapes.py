"""Arithmetic on shapes and sizes."""

from __future__ import annotations

import math

from isoarch_kernels.errors import ShapeError
from isoarch_kernels.graph import Shape


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
