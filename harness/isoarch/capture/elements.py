"""One array's elements as little-endian bytes: from numbers, numpy, PyTorch or a buffer."""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from isoarch.capture.raw import swapped, tensor_bytes
from isoarch.record.values import Leaf

NUMBERS = (bool, int, float, complex)
_BOOLEAN = bytes([0] + [1] * 255)
_X87_BYTES = 16
_LONG_DOUBLE = {52: "float64", 63: "float80", 105: "float64x2", 106: "float64x2", 112: "float128"}


@dataclass(frozen=True)
class Part:
    """One array inside the captured value."""

    leaf: Leaf
    data: bytes
    on_device: bool = False


def from_numbers(numbers: Sequence[Any], shape: tuple[int, ...], path: str) -> Part | None:
    """None if integers stand among other numbers: as floats, a tolerance would cover them."""
    count = len(numbers)
    kinds = {next(k for k in NUMBERS if issubclass(kind, k)) for kind in set(map(type, numbers))}
    if kinds == {bool}:
        return Part(Leaf(path, "bool", shape, 1), bytes(numbers))
    if kinds and kinds <= {bool, int}:
        if not all(-(2**63) <= number < 2**63 for number in numbers):
            return from_objects(numbers, shape, path)
        return Part(Leaf(path, "int64", shape, 8), struct.pack(f"<{count}q", *numbers))
    if not kinds <= {float, complex}:
        return None
    if complex in kinds:
        halves = [half for number in numbers for half in (number.real, number.imag)]
        return Part(Leaf(path, "complex128", shape, 16), struct.pack(f"<{2 * count}d", *halves))
    return Part(Leaf(path, "float64", shape, 8), struct.pack(f"<{count}d", *numbers))


def from_objects(items: Sequence[Any], shape: tuple[int, ...], path: str) -> Part:
    for item in items:
        if not (item is None or type(item) in (*NUMBERS, str, bytes)):
            raise TypeError(
                f"golden.array can't store the {type(item).__name__} in an array of objects; "
                "it takes numbers, strings, bytes and None"
            )
    texts = [ascii(item).encode() for item in items]
    width = max(map(len, texts), default=1)
    return Part(Leaf(path, "object", shape, width), b"".join(t.ljust(width, b"\0") for t in texts))


def from_numpy(numpy: Any, array: Any, path: str) -> Part:
    """A plain array, with no fields and no mask."""
    dtype = array.dtype
    if dtype.kind in "OT":
        return from_objects(array.ravel().tolist(), array.shape, path)
    name = {"S": "bytes", "U": "str"}.get(dtype.kind) or _numpy_name(numpy, dtype)
    unit = {"c": dtype.itemsize // 2, "U": 4, "S": 1}.get(dtype.kind, dtype.itemsize)
    data = array.tobytes()
    if not name.startswith("void") and dtype.isnative == (sys.byteorder == "big"):
        data = swapped(data, unit)
    if name.endswith("float80"):
        leaf = Leaf(path, name, array.shape, dtype.itemsize // unit * _X87_BYTES)
        return _part(leaf, _with_x87_padding(data, unit))
    return _part(Leaf(path, name, array.shape, dtype.itemsize), data)


_NAMES: dict[Any, str] = {}


def _numpy_name(numpy: Any, dtype: Any) -> str:
    # `dtype.name` is computed in Python, and is most of the cost of capturing a small array.
    if dtype not in _NAMES:
        name = dtype.name
        if dtype.char in "gG" and dtype.kind in "fc":
            # numpy calls three different formats float128.
            real = _LONG_DOUBLE[numpy.finfo(numpy.longdouble).nmant]
            if real != "float64":
                name = real if dtype.kind == "f" else f"complex_{real}"
        _NAMES[dtype] = name
    return _NAMES[dtype]


def _with_x87_padding(data: bytes, unit: int) -> bytes:
    """An x87 long double has ten bytes, and then padding: two on i686, and six on x86_64."""
    padded = bytearray(len(data) // unit * _X87_BYTES)
    for place in range(10):
        padded[place::_X87_BYTES] = data[place::unit]
    return bytes(padded)


def from_torch(tensor: Any, path: str) -> Part:
    """A dense tensor."""
    host = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    leaf = Leaf(
        path, str(host.dtype).removeprefix("torch."), tuple(host.shape), host.element_size()
    )
    if leaf.size and not host.data_ptr():
        raise TypeError(f"golden.array can't read a {type(tensor).__name__}: it holds no data")
    return _part(leaf, tensor_bytes(host), tensor.device.type != "cpu")


def from_buffer(view: memoryview, path: str) -> Part:
    code = view.format.lstrip("@=<>!")
    kinds = {"int": "bhilqn", "uint": "BHILQNc", "float": "efd", "bool": "?"}
    kind = next((kind for kind, codes in kinds.items() if code in tuple(codes)), None)
    if kind is None:
        raise TypeError(f"golden.array can't read a buffer of format {view.format!r}; use numpy")
    name = kind if kind == "bool" else f"{kind}{8 * view.itemsize}"
    big = view.format[0] in ">!" or (view.format[0] != "<" and sys.byteorder == "big")
    data = swapped(view.tobytes(), view.itemsize) if big else view.tobytes()
    return _part(Leaf(path, name, view.shape or (), view.itemsize), data)


def _part(leaf: Leaf, data: bytes, on_device: bool = False) -> Part:
    return Part(leaf, data.translate(_BOOLEAN) if leaf.dtype == "bool" else data, on_device)
