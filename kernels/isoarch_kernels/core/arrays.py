"""Between the caller's arrays and those that the engine reads."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import BFLOAT16, DTYPES, Array, DType
from isoarch_kernels.errors import DTypeError

_NATIVE = {dtype.host.char: dtype for dtype in DTYPES.values() if dtype is not BFLOAT16}
_frozen: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def freeze(array: Array) -> None:
    """For the engine's own copy. A user's read-only array may still change, through a view."""
    array.flags.writeable = False
    _frozen[id(array)] = array


def is_frozen(x: Any) -> bool:
    if not isinstance(x, np.ndarray):
        return isinstance(x, bytes)
    return id(x) in _frozen or is_frozen(x.base)


def stored(x: Any) -> tuple[Array, DType]:
    """`x` as an aligned array in the machine's byte order, copied only if it must be."""
    # Asking numpy for `ma` would import it, which is slow.
    if "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
        raise DTypeError("a masked array would lose its mask. Pass x.filled(...).")
    try:
        array = np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DTypeError(f"can't read a {type(x).__name__} as an array: {error}") from None
    if array.dtype.char in _NATIVE and array.dtype.byteorder in "=|" and array.flags.aligned:
        return array, _NATIVE[array.dtype.char]
    name = array.dtype.name
    if name not in DTYPES:
        what = f"this {type(x).__name__}" if name == "object" else f"an array of {name}"
        raise DTypeError(f"can't take {what}. The dtypes are {', '.join(DTYPES)}.")
    native = np.require(array, array.dtype.newbyteorder("="), "A")
    return native.view(DTYPES[name].host), DTYPES[name]


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype is not BFLOAT16:
        return dtype.host
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    except ImportError:
        cause = "a numpy array of bfloat16 needs the package ml_dtypes"
        raise DTypeError(f"{cause}. Install it, or cast the result to float32.") from None


def public(x: Any, dtype: DType) -> Any:
    """A result, as the caller gets it."""
    return x.view(numpy_dtype(dtype)) if dtype is BFLOAT16 and isinstance(x, np.ndarray) else x
