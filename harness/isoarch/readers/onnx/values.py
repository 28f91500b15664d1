"""One exact spelling for each ONNX type, tensor and attribute."""

from __future__ import annotations

import hashlib
import math
import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from isoarch.capture.bits import bits_token
from isoarch.capture.live_onnx import CAPTURED_KEY, SHOWN_ELEMENTS, element_name
from isoarch.decimals import shortest
from isoarch.readers.vocabulary import words

# How `raw_data` holds one entry of a typed field, where numpy can show it.
_SHOWN = {
    "float": "<f4",
    "double": "<f8",
    "float16": "<f2",
    "bool": "u1",
    **{f"int{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_STORED = {**_SHOWN, "float16": "<u2", "bfloat16": "<u2"}
_BYTEWISE = ("float8", "float4", "int4", "uint4", "int2", "uint2")
_DATA_FIELDS = words(
    "float_data double_data int32_data int64_data uint64_data string_data raw_data"
)
_LISTS = ("floats", "ints", "strings", "tensors", "sparse_tensors", "type_protos")


_KINDS = {"f": "FLOAT", "i": "INT", "s": "STRING", "t": "TENSOR", "g": "GRAPH", "tp": "TYPE_PROTO"}


class Spelled(NamedTuple):
    text: str
    hidden: bool = False


def digest(*messages: Any) -> str:
    """Stands for messages that have no spelling of their own."""
    parts = [message.SerializeToString(deterministic=True) for message in messages]
    data = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    return hashlib.sha256(data).hexdigest()[:32]


def type_text(type: Any) -> str:
    """`float[2, N]`, `sequence(int64)`; "" if it is not given."""
    kind = type.WhichOneof("value")
    inner = getattr(type, kind) if kind else None
    if inner is None:
        text = ""
    elif kind in ("tensor_type", "sparse_tensor_type"):
        text = element_name(onnx, inner.elem_type)
        if inner.HasField("shape"):
            text += f"[{', '.join(map(_dimension, inner.shape.dim))}]"
        text = text if kind == "tensor_type" else f"sparse({text})"
    elif kind in ("sequence_type", "optional_type"):
        text = f"{kind.removesuffix('_type')}({type_text(inner.elem_type)})"
    elif kind == "map_type":
        text = f"map({element_name(onnx, inner.key_type)}, {type_text(inner.value_type)})"
    else:
        text = f"{kind}({digest(inner)})"
    return f"{text} as {type.denotation!a}" if type.denotation else text


def _dimension(dim: Any) -> str:
    if dim.HasField("dim_value"):
        text = str(dim.dim_value)
    else:
        name = str(dim.dim_param)
        text = "?" if not name else name if name.isascii() and name.isidentifier() else ascii(name)
    return f"{text} as {dim.denotation!a}" if dim.denotation else text


def tensor_type(tensor: Any) -> str:
    return f"{element_name(onnx, tensor.data_type)}[{', '.join(map(str, tensor.dims))}]"


def _number(value: float) -> str:
    """The shortest text that gives back these float32 bits."""
    if math.isnan(value):
        return f"nan({struct.pack('>f', value).hex()})"
    return shortest(value)


class Speller:
    """Spells the constants of one model. `folder` is where its external data may be."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def attribute(self, attribute: Any) -> Spelled:
        """Every value that it holds but graphs: a valid one holds one, of its stated type."""
        if attribute.ref_attr_name:
            return Spelled(f"@{attribute.ref_attr_name} {attribute.type}")
        stated = onnx.AttributeProto.AttributeType.Name(attribute.type)
        parts, kinds = [], []
        for field, value in attribute.ListFields():
            if field.name in ("name", "type", "doc_string", "ref_attr_name"):
                continue
            kinds.append(_KINDS.get(field.name, field.name.upper()))
            if field.name in _LISTS:
                items = [self._item(item) for item in value]
                text = f"[{', '.join(item.text for item in items)}]"
                parts.append(Spelled(text, any(item.hidden for item in items)))
            elif field.name == "graphs":
                parts.append(Spelled(f"{len(value)} graphs"))
            else:
                parts.append(Spelled("graph") if field.name == "g" else self._item(value))
        if not parts:
            # Writers that use proto3 leave out a zero.
            return Spelled({"INT": "0", "FLOAT": "0.0", "STRING": "''"}.get(stated, f"no {stated}"))
        if stated != "UNDEFINED" and kinds != [stated]:
            parts.append(Spelled(f"stated as {stated}"))
        return Spelled(" ".join(part.text for part in parts), any(part.hidden for part in parts))

    def _item(self, value: Any) -> Spelled:
        if isinstance(value, float):
            return Spelled(_number(value))
        if isinstance(value, int | bytes):
            return Spelled(repr(value).removeprefix("b"))
        if isinstance(value, onnx.TensorProto):
            return self.tensor(value)
        if isinstance(value, onnx.SparseTensorProto):
            return self.sparse(value)
        return Spelled(type_text(value) if isinstance(value, onnx.TypeProto) else digest(value))

    def sparse(self, sparse: Any) -> Spelled:
        values, indices = self.tensor(sparse.values), self.tensor(sparse.indices)
        text = f"sparse({list(sparse.dims)}, {values.text}, {indices.text})"
        return Spelled(text, values.hidden or indices.hidden)

    def tensor(self, tensor: Any) -> Spelled:
        """The same text whether the data is raw, in a typed field, or in a file of its own."""
        element, dims = element_name(onnx, tensor.data_type), list(tensor.dims)
        stored = [(f.name, value) for f, value in tensor.ListFields() if f.name in _DATA_FIELDS]
        external = tensor.data_location == onnx.TensorProto.EXTERNAL
        if tensor.HasField("segment") or len(stored) + external > 1:
            return Spelled(f"{tensor_type(tensor)} {_irregular(tensor)}", external)
        if external:
            text = self._external(tensor)
        elif not stored or not stored[0][1]:
            text = _spell(element, dims, b"") if 0 in dims else None
        elif (data := _raw(element, *stored[0])) is not None:
            text = _spell(element, dims, data)
        else:
            text = f"{tensor_type(tensor)} {_irregular(tensor)}"
        return Spelled(text) if text else Spelled(f"{tensor_type(tensor)} without its data", True)

    def _external(self, tensor: Any) -> str | None:
        entries = external_entries(tensor)
        if CAPTURED_KEY in entries:
            return entries[CAPTURED_KEY]
        if self._folder is None:
            return None
        try:
            path = (self._folder / entries.get("location", "")).resolve()
            # A model from elsewhere must not make us read whichever file it names.
            if not (path.is_relative_to(self._folder) and path.is_file()):
                return None
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                return spell_external(tensor, data)
        except (OSError, ValueError, RuntimeError):
            return None


def external_entries(tensor: Any) -> dict[str, str]:
    return {str(entry.key): str(entry.value) for entry in tensor.external_data}


def spell_external(tensor: Any, file: bytes | mmap.mmap) -> str | None:
    """A tensor whose data is a part of this file. None if it doesn't lie inside."""
    entries = external_entries(tensor)
    element, dims = element_name(onnx, tensor.data_type), list(tensor.dims)
    try:
        start, length = int(entries.get("offset", "0")), int(entries.get("length", "0"))
    except ValueError:
        return None
    # Runtimes take a length of 0 for none.
    end = start + length if length or 0 in dims else len(file)
    width = np.dtype(_STORED[element]).itemsize if element in _STORED else 0
    if not 0 <= start <= end <= len(file) or end - start < width * math.prod(dims):
        return None
    with memoryview(file) as whole, whole[start:end] as part:
        return _spell(element, dims, part)


def _irregular(tensor: Any) -> str:
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    for name in ("name", "doc_string", "metadata_props"):
        copy.ClearField(name)
    return digest(copy)


def _raw(element: str, field: str, values: Any) -> bytes | None:
    """What `raw_data` would hold; None if the field doesn't suit the type."""
    if field == "raw_data":
        return bytes(values)
    expected = {
        "float_data": ("float", "complex64"),
        "double_data": ("double", "complex128"),
    }.get(field)
    if expected is not None:
        if element not in expected:
            return None
        # Through Python's floats a signalling NaN would change. On the wire these bits are raw.
        copy = onnx.TensorProto()
        getattr(copy, field).MergeFrom(values)
        size = len(values) * (4 if field == "float_data" else 8)
        return bytes(copy.SerializeToString()[-size:])
    stored = "u1" if element.startswith(_BYTEWISE) else _STORED.get(element, "")
    if field == "string_data" or not stored or "f" in stored:
        return None
    limits = np.iinfo(np.dtype(stored))
    if min(values) < limits.min or max(values) > limits.max:
        return None
    return np.array(values, dtype=stored).tobytes()


def _spell(element: str, dims: list[int], data: Any) -> str:
    """A few elements in full, so that a diff shows them; otherwise a token of the bits."""
    shown = np.dtype(_SHOWN[element]) if element in _SHOWN else None
    if shown is not None and len(data) <= SHOWN_ELEMENTS * shown.itemsize:
        values = np.frombuffer(bytes(data), shown, len(data) // shown.itemsize)
        if values.nbytes == len(data) and not np.isnan(values).any():
            spell = _number if element == "float" else repr
            return f"{element}{dims} {{{', '.join(map(spell, values.tolist()))}}}"
    return bits_token(element, dims, data)
