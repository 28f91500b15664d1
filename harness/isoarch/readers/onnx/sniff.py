"""Telling a binary ONNX model from other bytes, without the `onnx` package."""

from __future__ import annotations

import re
from collections.abc import Iterator

# The numbers of ModelProto's fields, each with its wire type: 0 a number, 2 a length and bytes.
_FIELDS = {1: 0, 2: 2, 3: 2, 4: 2, 5: 0, 6: 2, 7: 2, 8: 2, 14: 2, 20: 2, 25: 2, 26: 2}
_GRAPH = 7
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")


def varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The number here, and the offset after it; -1 if it is cut short."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    return -1, len(data) + 1


def _fields(data: bytes) -> Iterator[int]:
    """The numbers of the first few fields, for as long as they are a model's."""
    position = 0
    for _ in range(64):
        tag, position = varint(data, position)
        if _FIELDS.get(tag >> 3) != tag & 7:
            return
        yield tag >> 3
        size, position = varint(data, position)
        position += size if tag & 7 else 0


def is_model(data: bytes) -> bool:
    """True of a model that is cut short too, so that the error can say so."""
    fields = list(_fields(data))
    if fields[:1] == [1] and len(fields) > 1:
        return True
    return _GRAPH in fields and _CONTROL.search(data, 0, 2**16) is not None
