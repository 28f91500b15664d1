"""The processor's floating-point modes, which another library may have changed."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

_libm = ctypes.CDLL(None)
# FE_DFL_ENV: the address of this symbol in glibc for POWER, and otherwise -1.
_DEFAULT = _libm["__fe_dfl_env"] if os.uname().machine.startswith("ppc") else ctypes.c_void_p(-1)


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
