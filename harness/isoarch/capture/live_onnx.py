"""Captures an ONNX model as its binary form, with a token in place of each large weight."""

from __future__ import annotations

import sys
from typing import Any

from isoarch.capture.bits import bits_token

CAPTURED_KEY = "isoarch.bits"
"""The entry of a tensor's `external_data` that holds its token."""
SHOWN_ELEMENTS = 16
"""The reader spells a tensor of up to this many elements in full, so it needs their data."""

_WIDEST_ELEMENT = 16


def element_name(onnx: Any, data_type: int) -> str:
    """`float`, `int64`: ONNX's own name for a type of element."""
    try:
        return str(onnx.TensorProto.DataType.Name(data_type)).lower()
    except ValueError:
        return f"type{data_type}"


def capture(obj: object) -> bytes | None:
    """A `ModelProto`, a `GraphProto`, or what `torch.onnx.export` returns."""
    onnx: Any = sys.modules["onnx"]
    if type(obj).__name__ == "ONNXProgram":
        obj = getattr(obj, "model_proto", None)
    model = onnx.ModelProto()
    if isinstance(obj, onnx.ModelProto):
        model.CopyFrom(obj)
    elif isinstance(obj, onnx.GraphProto):
        model.graph.CopyFrom(obj)
    else:
        return None
    # Written even if it is zero, since detection looks for it first.
    model.ir_version = model.ir_version
    # Protobuf can't serialise 2 GB, and a recording needn't carry the weights.
    for tensor in model.graph.initializer:
        _abridge(onnx, tensor)
    return bytes(model.SerializeToString())


def _abridge(onnx: Any, tensor: Any) -> None:
    data = tensor.raw_data
    inline = tensor.data_location == onnx.TensorProto.DEFAULT and not tensor.HasField("segment")
    if inline and len(data) > SHOWN_ELEMENTS * _WIDEST_ELEMENT:
        token = bits_token(element_name(onnx, tensor.data_type), tensor.dims, data)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key=CAPTURED_KEY, value=token)
