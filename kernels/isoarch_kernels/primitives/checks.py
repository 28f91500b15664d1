"""The checks, and the ways to write samples, that primitives share."""

from __future__ import annotations

import operator
from typing import Any

from isoarch_kernels.core.dtypes import BOOL, INT64, DType
from isoarch_kernels.core.nodes import Sample, Type
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import hint, is_size
from isoarch_kernels.errors import DTypeError, ShapeError


def sample(*shapes: Shape, **attrs: Any) -> Sample:
    return Sample(shapes, attrs)


def accumulated(dtype: DType) -> tuple[DType, DType | None]:
    """Narrow floats add up in float32, and are then rounded once. The rest add up in int64."""
    return (dtype.compute, dtype) if dtype.is_float else (INT64, None)


def carried(dtype: DType) -> tuple[DType, DType]:
    """The same, for a result that keeps the operand's dtype."""
    return accumulated(dtype)[0], dtype


def same_dtype(*types: Type) -> DType:
    if any(t.dtype != types[0].dtype for t in types):
        raise DTypeError(f"the dtypes differ: {', '.join(map(str, types))}. Convert with ik.cast.")
    return types[0].dtype


def float_dtype(*types: Type) -> DType:
    for t in types:
        if not t.dtype.is_float:
            raise DTypeError(f"takes floats, not {t.dtype}. Convert with ik.cast.")
    return same_dtype(*types)


def numeric_dtype(*types: Type) -> DType:
    if same_dtype(*types) is BOOL:
        raise DTypeError("takes floats or integers, not bool. Convert with ik.cast.")
    return types[0].dtype


def integer_dtype(*types: Type) -> DType:
    for t in types:
        if not t.dtype.is_integer:
            raise DTypeError(f"takes integers, not {t.dtype}. Convert with ik.cast.")
    return same_dtype(*types)


def integer(value: Any, what: str) -> int:
    try:
        number: int = value if is_size(value) else operator.index(value)
    except TypeError:
        raise ShapeError(f"{what} must be an integer, not {value!r}") from None
    if abs(hint(number)) >= 2**63:
        raise ShapeError(f"{what} of {number} is too large")
    return number


def natural(value: Any, what: str, least: int = 0) -> int:
    number = integer(value, what)
    if number < least:
        raise ShapeError(f"{what} must be {'positive' if least else '0 or more'}, not {number}")
    return number


def integers(values: Any, what: str) -> Shape:
    """One integer, or a sequence of them."""
    many = isinstance(values, tuple | list | range)
    return tuple(integer(value, what) for value in (values if many else [values]))


def normal_axis(axis: Any, shape: Shape) -> int:
    index = int(integer(axis, "an axis"))
    if not -len(shape) <= index < len(shape):
        raise ShapeError(f"axis {index} is out of range for the shape {shape}")
    return index % len(shape)
