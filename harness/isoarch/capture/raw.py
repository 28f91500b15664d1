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


def storage_address(tensor: Any) -> int:
    """The address of a tensor's storage; 0 if it has none."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return 0
    storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
    return 0 if tensor.is_meta else int(storage.data_ptr())


def tensor_bytes(tensor: Any) -> bytes:
    """The elements of a contiguous PyTorch tensor on the host."""
    # Not through numpy, which may be absent and has no bfloat16.
    import ctypes

    itemsize = tensor.element_size()
    data = ctypes.string_at(tensor.data_ptr(), tensor.numel() * itemsize) if tensor.numel() else b""
    if sys.byteorder == "big":
        return swapped(data, itemsize // 2 if tensor.is_complex() else itemsize)
    return data
