"""Element types. Each has the type that it is stored as, and the type that it is computed in."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from isoarch_kernels.errors import DTypeError

Array: TypeAlias = "np.ndarray[Any, Any]"


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str
    kind: str  # numpy's letter: f, i, u, b or c
    itemsize: int
    torch_name: str = ""  # TorchScript's name and PyTorch's ScalarType number, for a graph's text
    torch_number: int = -1
    stored_as: DType | None = None
    computed_as: DType | None = None

    @property
    def storage(self) -> DType:
        return self.stored_as or self

    @property
    def compute(self) -> DType:
        return self.computed_as or self

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_complex(self) -> bool:
        return self.kind == "c"

    @property
    def part(self) -> DType:
        """That of a complex number's real part."""
        return self if not self.is_complex else FLOAT32 if self.itemsize == 8 else FLOAT64

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def width(self) -> int:
        return 8 * self.itemsize

    @property
    def limits(self) -> tuple[int, int]:
        """An integer type's least and greatest values."""
        least = -(1 << (self.width - 1)) if self.kind == "i" else 0
        return least, least + (1 << self.width) - 1

    @functools.cached_property
    def host(self) -> np.dtype[Any]:
        """The dtype of the numpy arrays that hold it. numpy has no bfloat16."""
        return np.dtype(self.storage.name if self is BFLOAT16 else self.name)

    def __repr__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> DType:
        return self


FLOAT32 = DType("float32", "f", 4, "Float", 6)
FLOAT64 = DType("float64", "f", 8, "Double", 7)
INT32 = DType("int32", "i", 4, "Int", 3)
INT64 = DType("int64", "i", 8, "Long", 4)
BOOL = DType("bool", "b", 1, "Bool", 11)
# Only scalar programs have these three, for the bits of floats.
UINT16, UINT32, UINT64 = (DType(f"uint{8 * size}", "u", size) for size in (2, 4, 8))
FLOAT16 = DType("float16", "f", 2, "Half", 5, UINT16, FLOAT32)
BFLOAT16 = DType("bfloat16", "f", 2, "BFloat16", 15, UINT16, FLOAT32)
INT16 = DType("int16", "i", 2, "Short", 2, computed_as=INT32)
INT8 = DType("int8", "i", 1, "Char", 1, computed_as=INT32)
UINT8 = DType("uint8", "u", 1, "Byte", 0, computed_as=INT32)
# Only the PyTorch front end has these two. It builds its graphs from their parts.
COMPLEX64, COMPLEX128 = DType("complex64", "c", 8), DType("complex128", "c", 16)

DTYPES = {
    dtype.name: dtype
    for dtype in (FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, INT32, INT64, UINT8, BOOL)
}
UNSIGNED = {2: UINT16, 4: UINT32, 8: UINT64}
SIGNED = {4: INT32, 8: INT64}
CANONICAL_NAN = {
    FLOAT16: 0x7E00,
    BFLOAT16: 0x7FC0,
    FLOAT32: 0x7FC0_0000,
    FLOAT64: 0x7FF8_0000_0000_0000,
}


def named(given: Any) -> DType:
    """The dtype that a name, or anything that numpy takes for a dtype, stands for."""
    if isinstance(given, DType):
        return given
    try:
        name = given if isinstance(given, str) and given in DTYPES else np.dtype(given).name
    except (TypeError, ValueError, SyntaxError):
        name = repr(given)
    if name not in DTYPES:
        raise DTypeError(f"can't cast to {name}. The dtypes are {', '.join(DTYPES)}.")
    return DTYPES[name]


def to_compute(x: Array, dtype: DType) -> Array:
    """The same values, in the compute type."""
    if dtype is BFLOAT16:
        return np.asarray(x.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return x.astype(dtype.compute.host, copy=False)


def canonical(x: Array, dtype: DType) -> Array:
    """A contiguous copy in which every NaN has the same bits."""
    result = np.array(x, order="C")
    if dtype.is_float:
        bits = result.view(UNSIGNED[dtype.itemsize].host)
        bits[np.isnan(to_compute(result, dtype))] = CANONICAL_NAN[dtype]
    return result


def from_number(x: float, dtype: DType) -> Array:
    """An array of no axes. A float is rounded once, and an integer is exact."""
    if not dtype.is_float:
        return np.array(x, dtype.host)
    is_whole = isinstance(x, int) and abs(x) < 2**63
    exact = np.array(x, np.int64) if is_whole else np.array(float(x))
    with np.errstate(over="ignore"):
        if dtype is not BFLOAT16:
            return exact.astype(dtype.host)
        if x and abs(x) < 2.0**128:
            unit = 2.0 ** (max(math.frexp(x)[1], -125) - 8)
            exact = np.array(math.copysign(round(x / unit) * unit, x))
        return np.asarray(exact.astype(np.float32).view(np.uint32) // 0x10000, np.uint16)
