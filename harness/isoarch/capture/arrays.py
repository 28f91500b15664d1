"""Capture arrays from any framework as little-endian bytes, without importing one."""

from __future__ import annotations

import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from isoarch.capture.raw import swapped, tensor_bytes
from isoarch.record.values import Leaf

MAX_DEPTH = 64
_BOOLEAN = bytes([0] + [1] * 255)
_LONG_DOUBLE = {52: "float64", 63: "float80", 105: "float64x2", 106: "float64x2", 112: "float128"}
_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True)
class Part:
    """One array inside the captured value."""

    leaf: Leaf
    data: bytes
    on_device: bool = False


def capture_array(value: Any, path: str = "", depth: int = 0) -> list[Part]:
    """Every array in `value`, each under its path, such as `['w'][0]`."""
    if depth > MAX_DEPTH:
        raise ValueError(f"golden.array takes values nested at most {MAX_DEPTH} deep")
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(numpy, value, path, depth)
    if torch and isinstance(value, torch.Tensor):
        return [_from_torch(torch, value, path)]
    if isinstance(value, _NUMBERS):
        return [_from_numbers([value], (), path) or _from_objects([value], (), path)]
    if isinstance(value, Mapping):
        # A dict's order is no part of its value, and may follow the hash seed.
        entries = sorted(
            ((repr(_plain(key)), item) for key, item in value.items()), key=lambda e: e[0]
        )
        parts = [
            p for key, item in entries for p in capture_array(item, f"{path}[{key}]", depth + 1)
        ]
        return parts or [Part(Leaf(path, "dict", (0,), 1), b"")]
    if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
        fields = zip(names, value, strict=True)
        return [
            p for name, item in fields for p in capture_array(item, f"{path}.{name}", depth + 1)
        ]
    if isinstance(value, list | tuple | range):
        return _from_sequence(value, path, depth)
    if depth and (value is None or isinstance(value, str)):
        return [_from_objects([value], (), path)]
    return _from_protocols(value, path, depth)


def _plain(key: Any) -> Any:
    """numpy 2 prints its scalars otherwise than numpy 1 does."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(key, numpy.generic):
        return key.item()
    return tuple(map(_plain, key)) if isinstance(key, tuple) else key


def _from_protocols(value: Any, path: str, depth: int) -> list[Part]:
    if hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get"):
        host, on_device = value.get(), True
    elif hasattr(value, "__array__"):
        devices = value.devices() if hasattr(value, "devices") else ()
        host, on_device = value.__array__(), any(d.platform != "cpu" for d in devices)
    else:
        return [_from_buffer(value, path)]
    return [Part(p.leaf, p.data, on_device) for p in capture_array(host, path, depth + 1)]


def _from_sequence(items: Sequence[Any], path: str, depth: int) -> list[Part]:
    if all(type(item) in _NUMBERS for item in items):
        shape = (len(items),)
        return [_from_numbers(items, shape, path) or _from_objects(items, shape, path)]
    children = [capture_array(item, f"{path}[{i}]", depth + 1) for i, item in enumerate(items)]
    parts = [part for child in children for part in child]
    first = parts[0].leaf
    rectangular = isinstance(items, list) and all(
        part.leaf == Leaf(f"{path}[{i}]", first.dtype, first.shape, first.itemsize)
        for i, part in enumerate(parts)
    )
    if not rectangular:
        return _promoted(items, path) or parts
    leaf = Leaf(path, first.dtype, (len(items), *first.shape), first.itemsize)
    return [Part(leaf, b"".join(p.data for p in parts), any(p.on_device for p in parts))]


def _promoted(rows: Sequence[Any], path: str) -> list[Part]:
    """Nested lists of plain numbers as one array, such as `[[1, 2], [0.5, 3]]`."""
    shape, level = [len(rows)], list(rows)
    while level and all(type(row) in (list, tuple) and len(row) == len(level[0]) for row in level):
        shape.append(len(level[0]))
        level = [item for row in level for item in row]
    if not all(type(item) in _NUMBERS for item in level):
        return []
    part = _from_numbers(level, tuple(shape), path)
    return [part] if part else []


def _from_numbers(numbers: Sequence[Any], shape: tuple[int, ...], path: str) -> Part | None:
    """The narrowest of Python's own types that holds every number exactly, if there is one."""
    count = len(numbers)
    integers = [number for number in numbers if isinstance(number, int)]
    if count and all(isinstance(number, bool) for number in numbers):
        return Part(Leaf(path, "bool", shape, 1), bytes(numbers))
    if count and len(integers) == count:
        if not all(-(2**63) <= number < 2**63 for number in integers):
            return None
        return Part(Leaf(path, "int64", shape, 8), struct.pack(f"<{count}q", *numbers))
    if any(abs(number) > 2**53 for number in integers):
        return None
    if any(isinstance(number, complex) for number in numbers):
        halves = [half for number in numbers for half in (number.real, number.imag)]
        return Part(Leaf(path, "complex128", shape, 16), struct.pack(f"<{2 * count}d", *halves))
    return Part(Leaf(path, "float64", shape, 8), struct.pack(f"<{count}d", *numbers))


def _from_objects(items: Sequence[Any], shape: tuple[int, ...], path: str) -> Part:
    for item in items:
        if not (item is None or type(item) in (*_NUMBERS, str, bytes)):
            raise TypeError(
                f"golden.array can't store the {type(item).__name__} in an array of objects; "
                "it takes numbers, strings, bytes and None"
            )
    texts = [ascii(item).encode() for item in items]
    width = max(map(len, texts), default=1)
    return Part(Leaf(path, "object", shape, width), b"".join(t.ljust(width, b"\0") for t in texts))


def _from_numpy(numpy: Any, array: Any, path: str, depth: int) -> list[Part]:
    if hasattr(type(array), "mask") and hasattr(array, "filled"):
        zero = numpy.zeros((), array.dtype)
        masked = {"data": array.filled(zero), "mask": numpy.ma.getmaskarray(array)}
        return capture_array(masked, path, depth + 1)
    array = numpy.asarray(array)
    dtype = array.dtype
    if dtype.names:
        # Field by field, so that padding is never compared.
        fields = (capture_array(array[name], f"{path}.{name}", depth + 1) for name in dtype.names)
        return [part for field in fields for part in field]
    if dtype.kind in "OT":
        return [_from_objects(array.ravel().tolist(), array.shape, path)]
    name = {"S": "bytes", "U": "str"}.get(dtype.kind) or _numpy_name(numpy, dtype)
    unit = {"c": dtype.itemsize // 2, "U": 4, "S": 1}.get(dtype.kind, dtype.itemsize)
    data = array.tobytes()
    if not name.startswith("void") and dtype.isnative == (sys.byteorder == "big"):
        data = swapped(data, unit)
    if name.endswith("float80"):
        data = _without_x87_padding(data, unit)
    return [_part(Leaf(path, name, array.shape, dtype.itemsize), data)]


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


def _without_x87_padding(data: bytes, unit: int) -> bytes:
    cleared = bytearray(data)
    for padding in range(10, unit):
        cleared[padding::unit] = bytes(len(data) // unit)
    return bytes(cleared)


def _from_torch(torch: Any, tensor: Any, path: str) -> Part:
    if tensor.is_quantized or tensor.is_meta:
        raise TypeError("golden.array can't read a meta or quantized tensor; pass its plain values")
    host = tensor.detach().cpu()
    if host.layout != torch.strided:
        host = host.to_dense()
    host = host.resolve_conj().resolve_neg().contiguous()
    itemsize = host.element_size()
    leaf = Leaf(path, str(host.dtype).removeprefix("torch."), tuple(host.shape), itemsize)
    if leaf.size and not host.data_ptr():
        raise TypeError(f"golden.array can't read a {type(tensor).__name__}: it holds no data")
    return _part(leaf, tensor_bytes(host), tensor.device.type != "cpu")


def _from_buffer(value: Any, path: str) -> Part:
    try:
        view = memoryview(value)
    except TypeError:
        advice = "; for text, use golden.text" if isinstance(value, str) else ""
        raise TypeError(
            f"golden.array can't record the {type(value).__name__}{path}: it "
            f"takes arrays, tensors, buffers, numbers, and lists, tuples and dicts of them{advice}"
        ) from None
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
