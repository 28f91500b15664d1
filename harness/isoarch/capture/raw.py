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


def host_order(data: bytes, itemsize: int, is_complex: bool) -> bytes:
    """Little-endian elements in this machine's order, or the other way round."""
    return swapped(data, itemsize // (1 + is_complex)) if sys.byteorder == "big" else data


def tensor_bytes(tensor: Any) -> bytes:
    """The elements of a contiguous PyTorch tensor on the host."""
    # Not through numpy, which may be absent and has no bfloat16.
    import ctypes

    size = tensor.numel() * tensor.element_size()
    data = ctypes.string_at(tensor.data_ptr(), size) if size else b""
    return host_order(data, tensor.element_size(), tensor.is_complex())
