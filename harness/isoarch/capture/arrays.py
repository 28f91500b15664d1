"""Capture a nest of arrays from any framework, without importing one."""

from __future__ import annotations

import dataclasses
import enum
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from isoarch.capture.elements import (
    NUMBERS,
    Part,
    from_buffer,
    from_numbers,
    from_numpy,
    from_objects,
    from_torch,
)
from isoarch.capture.frames import pandas_parts
from isoarch.record.values import MAX_VALUE_BYTES, Leaf

MAX_DEPTH = 64
_PROTOCOLS = ("__dlpack__", "__array_namespace__", "__cuda_array_interface__")
"""An object with one of these is an array and no more."""
_LABELS = ("columns", "column_names", "coords", "index", "null_count", "unit", "units")
"""What `__array__` would lose."""
_SPARSE = {
    "coo": ("_indices", "_values"),
    **dict.fromkeys(("csr", "bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("csc", "bsc"), ("ccol_indices", "row_indices", "values")),
}
_HOST = 1
"""DLPack's number for the CPU."""


def capture_array(value: Any, *, depth: int = 0, limit: float = MAX_VALUE_BYTES) -> list[Part]:
    """Every array in `value`, each under its path, such as `['w'][0]`.

    Past `limit` bytes it raises `ValueError`, before it copies them.
    """
    return _Capture(limit).parts(value, "", depth)


class _Capture:
    def __init__(self, limit: float) -> None:
        self._left = limit

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ValueError(f"the array is larger than the limit of {MAX_VALUE_BYTES >> 30} GiB")

    def parts(self, value: Any, path: str, depth: int) -> list[Part]:
        if depth > MAX_DEPTH:
            raise ValueError(f"golden.array takes values nested at most {MAX_DEPTH} deep")
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if numpy and isinstance(value, numpy.ndarray | numpy.generic):
            return self._numpy(numpy, value, path, depth)
        if torch and isinstance(value, torch.Tensor):
            return self._torch(torch, value, path, depth)
        if isinstance(value, NUMBERS):
            return list(filter(None, [from_numbers([value], (), path)]))
        if isinstance(value, Mapping):
            # A dict's order is no part of its value, and may follow the hash seed.
            keyed = sorted(((f"[{_key(k)!r}]", v) for k, v in value.items()), key=lambda e: e[0])
            return self._each(keyed, path, depth) or [Part(Leaf(path, "dict", (0,), 1), b"")]
        if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
            return self._fields(dict(zip(names, value, strict=True)), path, depth)
        if isinstance(value, list | tuple | range):
            return self._sequence(value, path, depth)
        if depth and (value is None or isinstance(value, str)):
            return [from_objects([value], (), path)]
        if (fields := pandas_parts(value)) is not None:
            return self._fields(fields, path, depth)
        return self._protocols(value, path, depth)

    def _each(self, members: Iterable[tuple[str, Any]], path: str, depth: int) -> list[Part]:
        return [p for step, item in members for p in self.parts(item, path + step, depth + 1)]

    def _fields(self, fields: Mapping[str, Any], path: str, depth: int) -> list[Part]:
        return self._each([(f".{name}", item) for name, item in fields.items()], path, depth)

    def _protocols(self, value: Any, path: str, depth: int) -> list[Part]:
        copies = hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "get")
        if not copies and not hasattr(value, "__array__"):
            view = _view(value, path)
            self._spend(view.nbytes)
            return [from_buffer(view, path)]
        beside = {} if any(hasattr(type(value), p) for p in _PROTOCOLS) else _beside(value, path)
        shape = getattr(value, "shape", ())
        if isinstance(shape, tuple) and all(isinstance(size, int) for size in shape):
            size = math.prod(shape) * getattr(getattr(value, "dtype", None), "itemsize", 1)
            self._spend(size)
            self._left += size  # The copy on the host is counted below.
        on_device = _is_on_device(value)
        parts = self.parts(value.get() if copies else value.__array__(), path, depth + 1)
        return [Part(p.leaf, p.data, on_device) for p in parts] + self._fields(beside, path, depth)

    def _sequence(self, items: Sequence[Any], path: str, depth: int) -> list[Part]:
        if isinstance(items, range):
            self._spend(8 * len(items))
        numbers = all(type(item) in NUMBERS for item in items)
        if numbers and (part := from_numbers(items, (len(items),), path)):
            return [part]
        parts = self._each([(f"[{i}]", item) for i, item in enumerate(items)], path, depth)
        first = parts[0].leaf
        rectangular = isinstance(items, list) and all(
            part.leaf == Leaf(f"{path}[{i}]", first.dtype, first.shape, first.itemsize)
            for i, part in enumerate(parts)
        )
        if not rectangular:
            return _promoted(items, path) or parts
        leaf = Leaf(path, first.dtype, (len(items), *first.shape), first.itemsize)
        return [Part(leaf, b"".join(p.data for p in parts), any(p.on_device for p in parts))]

    def _numpy(self, numpy: Any, array: Any, path: str, depth: int) -> list[Part]:
        if type(array) is not numpy.ndarray:
            if hasattr(type(array), "mask") and hasattr(array, "filled"):
                zero = numpy.zeros((), array.dtype)
                masked = {"data": array.filled(zero), "mask": numpy.ma.getmaskarray(array)}
                return self.parts(masked, path, depth + 1)
            if isinstance(array, numpy.ndarray):
                _refuse_labels(array, path)
            array = numpy.asarray(array)
        if names := array.dtype.names:
            # Field by field, so that padding is never compared.
            return self._fields({name: array[name] for name in names}, path, depth)
        self._spend(array.nbytes)
        return [from_numpy(numpy, array, path)]

    def _torch(self, torch: Any, tensor: Any, path: str, depth: int) -> list[Part]:
        if tensor.is_quantized or tensor.is_meta:
            raise TypeError(
                "golden.array can't read a meta or quantized tensor; pass its plain values"
            )
        if tensor.is_nested:
            return self._fields({"nested": tuple(tensor.unbind())}, path, depth)
        if tensor.layout == torch.strided:
            self._spend(tensor.numel() * tensor.element_size())
            return [from_torch(tensor, path)]
        layout, tensor = str(tensor.layout).removeprefix("torch."), tensor.detach()
        methods = _SPARSE.get(layout.removeprefix("sparse_"), ("to_dense",))
        stored = {name.lstrip("_"): getattr(tensor, name)() for name in methods}
        return self._fields({"layout": layout, "shape": list(tensor.shape), **stored}, path, depth)


def _key(key: Any) -> Any:
    """A key whose `repr` is all of it. numpy 2 prints its scalars otherwise than numpy 1 does."""
    if key is None or type(key) in (str, bytes, *NUMBERS) or isinstance(key, enum.Enum | type):
        return key
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(key, numpy.generic):
        return key.item()
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    if dataclasses.is_dataclass(key):
        fields = dataclasses.fields(key)
        whole = all(f.repr and [_key(getattr(key, f.name))] for f in fields)
    else:
        module = type(key).__module__.partition(".")[0]
        plain = module in ("datetime", "decimal", "fractions", "pathlib", "uuid", "pandas")
        whole = plain or type(key).__name__.endswith(("dtype", "DType", "device"))
    if not whole:
        raise TypeError(
            f"golden.array can't name an entry by a key of type {type(key).__name__}; "
            "use strings, numbers or tuples of them"
        )
    return key


def _is_on_device(array: Any) -> bool:
    if hasattr(array, "devices"):
        return any(device.platform != "cpu" for device in array.devices())
    if hasattr(array, "__dlpack_device__"):
        return bool(array.__dlpack_device__()[0] != _HOST)
    return hasattr(array, "__cuda_array_interface__")


def _refuse_labels(value: Any, path: str) -> None:
    for name in _LABELS:
        if hasattr(value, name) and (name == "null_count" or not callable(getattr(value, name))):
            raise TypeError(
                f"golden.array can't record the {type(value).__name__}{path} whole: as an array "
                f"it would lose its {name}. Pass a dict of its arrays and labels."
            )


def _beside(value: Any, path: str) -> dict[str, Any]:
    """What an unknown object with `__array__` holds, if that is more than the one array."""
    _refuse_labels(value, path)
    public = {k: v for k, v in sorted(getattr(value, "__dict__", {}).items()) if k[:1] != "_"}
    return public if len(getattr(value, "__dict__", ())) > 1 else {}


def _view(value: Any, path: str) -> memoryview:
    try:
        return memoryview(value)
    except TypeError:
        advice = "; for text, use golden.text" if isinstance(value, str) else ""
        raise TypeError(
            f"golden.array can't record the {type(value).__name__}{path}: it "
            f"takes arrays, tensors, buffers, numbers, and lists, tuples and dicts of them{advice}"
        ) from None


def _promoted(rows: Sequence[Any], path: str) -> list[Part]:
    """Nested tuples of plain numbers as one array."""
    shape, level = [len(rows)], list(rows)
    while level and all(type(row) in (list, tuple) and len(row) == len(level[0]) for row in level):
        shape.append(len(level[0]))
        level = [item for row in level for item in row]
    if not all(type(item) in NUMBERS for item in level):
        return []
    part = from_numbers(level, tuple(shape), path)
    return [part] if part and part.leaf.dtype != "object" else []
