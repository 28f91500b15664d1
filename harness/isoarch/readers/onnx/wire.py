"""Takes the large weights out of a binary model before protobuf parses it, and so copies them."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from isoarch.capture.bits import bits_token
from isoarch.capture.live_onnx import CAPTURED_KEY, element_name
from isoarch.readers.onnx.sniff import varint

_LARGE = 2**16
_FIXED_SIZES = {1: 8, 5: 4}
# For each message that can lead to a tensor: the numbers of the fields that do, and their messages.
_INSIDE = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_RAW = 9
_PACKED = {4: ("float", "complex64"), 10: ("double", "complex128")}
"""The typed fields whose bytes are those of `raw_data`, for these elements."""
_PLAIN = frozenset({"dims", "data_type", "name", "doc_string", "metadata_props", "data_location"})


def without_weights(data: bytes) -> bytes:
    """The model with a token for each large tensor, as a live model has. Damage stays."""
    try:
        return bytes(_abridged(memoryview(data), "model")) if len(data) > _LARGE else data
    except ValueError:
        return data


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, all its bytes, and its contents if it is large."""
    position = 0
    while position < len(data):
        start = position
        tag, position = varint(data, position)
        size = _FIXED_SIZES.get(tag & 7, 0)
        if tag & 7 in (0, 2):
            number, position = varint(data, position)
            size = number if tag & 7 else 0
        elif not size:
            raise ValueError
        position += size
        if size < 0 or position > len(data):
            raise ValueError
        contents = data[position - size : position] if size > _LARGE else None
        yield tag >> 3, data[start:position], contents


def _abridged(data: memoryview, message: str) -> bytes | memoryview:
    if message == "tensor":
        return _tensor(data)
    parts: list[bytes | memoryview] = []
    for number, whole, contents in _fields(data):
        if contents is None or number not in _INSIDE[message]:
            parts.append(whole)
        else:
            inner = _abridged(contents, _INSIDE[message][number])
            parts += [_encoded(number << 3 | 2), _encoded(len(inner)), inner]
    return b"".join(parts)


def _tensor(data: memoryview) -> bytes | memoryview:
    small, large = [], []
    for number, whole, contents in _fields(data):
        if contents is None:
            small.append(whole)
        else:
            large.append((number, contents))
    if len(large) != 1:
        return data
    (number, contents), tensor = large[0], onnx.TensorProto.FromString(b"".join(small))
    element = element_name(onnx, tensor.data_type)
    plain = all(field.name in _PLAIN for field, _ in tensor.ListFields())
    if (
        not plain
        or tensor.data_location
        or not (number == _RAW or element in _PACKED.get(number, ()))
    ):
        return data
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key=CAPTURED_KEY, value=bits_token(element, tensor.dims, contents))
    return bytes(tensor.SerializeToString())


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
