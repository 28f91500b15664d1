"""Puts into a model what it keeps in other files, so that it can be compared without them."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from isoarch.capture.live_onnx import CAPTURED_KEY
from isoarch.readers.onnx.values import external_entries, spell_external


def with_external_data(data: bytes, beside: Callable[[str], bytes | None]) -> bytes:
    """`beside` gives a file by its path from the model's folder. What it lacks stays hidden."""
    try:
        model = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return data
    changed = False
    for tensor in _external_tensors(model):
        file = beside(posixpath.normpath(external_entries(tensor).get("location", "")))
        if file is not None and (text := spell_external(tensor, file)):
            tensor.external_data.add(key=CAPTURED_KEY, value=text)
            changed = True
    return bytes(model.SerializeToString()) if changed else data


def _external_tensors(message: Any) -> Iterator[Any]:
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(inner)
