"""Starting processes without address space randomisation."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

_QUERY, _NO_RANDOMIZE = 0xFFFFFFFF, 0x40000


@contextlib.contextmanager
def fixed_addresses() -> Iterator[None]:
    """It holds for what this thread starts meanwhile. A container may forbid it."""
    personality = getattr(ctypes.CDLL(None), "personality", lambda flags: -1)
    before = personality(ctypes.c_ulong(_QUERY))
    if before == -1:
        yield
        return
    personality(ctypes.c_ulong(before | _NO_RANDOMIZE))
    try:
        yield
    finally:
        personality(ctypes.c_ulong(before))
