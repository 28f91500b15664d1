"""The processor's floating-point modes, which another library may have changed."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

# FE_DFL_ENV, in glibc and in musl.
_DEFAULT = ctypes.c_void_p(-1)
_libm = ctypes.CDLL(None)


@contextlib.contextmanager
def ieee_modes() -> Iterator[None]:
    """Round to nearest and keep subnormals, in Python's and numpy's arithmetic too."""
    saved = (ctypes.c_uint64 * 32)()
    _libm.fegetenv(saved)
    _libm.fesetenv(_DEFAULT)
    try:
        yield
    finally:
        _libm.fesetenv(saved)
