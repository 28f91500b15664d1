"""What counts as a number, and what as an array."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from isoarch_kernels.errors import DTypeError
from isoarch_kernels.graph import ITEMSIZE, Array

_NATIVE = "".join(np.dtype(name).char for name in ITEMSIZE)
_NUMBERS = (int, float, np.integer, np.floating)


def is_number(x: Any) -> bool:
    return isinstance(x, _NUMBERS) and not isinstance(x, bool)


def as_array(x: Any) -> Array:
    """`x` as an aligned array in the machine's byte order, copied only if it must be."""
    # Asking numpy for `ma` would import it, which is slow.
    if "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
        raise DTypeError("a masked array would lose its mask. Pass x.filled(...).")
    try:
        array = np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DTypeError(f"can't read a {type(x).__name__} as an array: {error}") from None
    if array.dtype.char in _NATIVE and array.dtype.byteorder in "=|" and array.flags.aligned:
        return array
    name = array.dtype.name
    if name not in ITEMSIZE:
        what = f"this {type(x).__name__}" if name == "object" else f"an array of {name}"
        raise DTypeError(f"can't take {what}. The dtypes are {', '.join(ITEMSIZE)}.")
    return array.astype(name, order="C").view(name)
