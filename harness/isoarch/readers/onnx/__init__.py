"""ONNX models, binary or as protobuf text. Detection and meanings need no `onnx` package."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.util import find_spec

from isoarch.errors import InputError
from isoarch.ir import Dialect, Graph
from isoarch.readers.onnx.meaning import meaning
from isoarch.readers.source import Format, Source

# The numbers of ModelProto's fields, each with its wire type: 0 a number, 2 a length and bytes.
_FIELDS = {1: 0, 2: 2, 3: 2, 4: 2, 5: 0, 6: 2, 7: 2, 8: 2, 14: 2, 20: 2, 25: 2, 26: 2}
_GRAPH = 7
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")

START = re.compile(
    r"(?<!\S)(?:ir_version\s*+:\s*+\d++(?=\s++[a-z_]++\s*+[:{<]|\s*+\Z)"
    r'|producer_name: "[^\n]{0,500}+(?=\s++[a-z_]++\s*+[:{<])'
    r"|graph\s*+:?\s*+[{<](?=\s*+node\s*+:?\s*+[{<])"
    r'|node \{(?=\s++(?:in|out)put: "))'
)


def _find(text: str) -> int | None:
    if "ir_version" not in text and "op_type" not in text:
        return None
    match = START.search(text)
    return match.start() if match else None


def _varint(data: bytes, position: int) -> tuple[int, int]:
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
        tag, position = _varint(data, position)
        if _FIELDS.get(tag >> 3) != tag & 7:
            return
        yield tag >> 3
        size, position = _varint(data, position)
        position += size if tag & 7 else 0


def _sniff(data: bytes) -> bool:
    """True of a model that is cut short too, so that the error can say so."""
    fields = list(_fields(data))
    if fields[:1] == [1] and len(fields) > 1:
        return True
    return _GRAPH in fields and _CONTROL.search(data, 0, 2**16) is not None


def _require_onnx(origin: str) -> None:
    if find_spec("onnx") is None:
        cause = 'reading an ONNX model needs the onnx package: pip install "isoarch[onnx]"'
        raise InputError(cause, origin)


def _read(source: Source) -> list[Graph]:
    _require_onnx(source.origin)
    from isoarch.readers.onnx.model import read_model
    from isoarch.readers.onnx.text import parse_models

    models = list(parse_models(source, START))
    return [read_model(model, source.origin, lines) for model, lines in models]


def _read_binary(data: bytes, origin: str) -> list[Graph]:
    _require_onnx(origin)
    from isoarch.readers.onnx.model import parse_binary, read_model

    return [read_model(parse_binary(data, origin), origin, {})]


FORMAT = Format(Dialect("onnx", meaning), _find, _read, _sniff, _read_binary)
