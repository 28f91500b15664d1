"""The bytes of an array or a tensor, in little-endian order on any machine."""

from __future__ import annotations

import sys
from typing import Any


def swapped(data: bytes, unit: int) -> bytes:
    if unit <= 1:
        return data
    swapped = bytearray(len(data))
    for byte in range(unit):
        swapped[byte::unit] = data[unit - 1 - byte :: unit]
    return bytes(swapped)


def tensor_bytes(tensor: Any) -> bytes:
    """The elements of a contiguous PyTorch tensor on the host."""
    # Not through numpy, which may be absent and has no bfloat16.
    import ctypes

    itemsize = tensor.element_size()
    data = ctypes.string_at(tensor.data_ptr(), tensor.numel() * itemsize) if tensor.numel() else b""
    if sys.byteorder == "big":
        return swapped(data, itemsize // 2 if tensor.is_complex() else itemsize)
    return data
