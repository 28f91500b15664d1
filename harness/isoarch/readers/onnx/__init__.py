"""ONNX models, binary, as protobuf text, or as `onnx_ir` prints them."""

from __future__ import annotations

import re
from importlib.util import find_spec

from isoarch.errors import InputError
from isoarch.ir import Dialect, Graph
from isoarch.readers.onnx import printed
from isoarch.readers.onnx.meaning import meaning
from isoarch.readers.onnx.sniff import is_model
from isoarch.readers.source import HASH_REMARKS, Format, Source

START = re.compile(
    r"(?<!\S)(?:ir_version\s*+:\s*+\d++(?=\s++[a-z_]++\s*+[:{<]|\s*+\Z)"
    r'|producer_name: "[^\n]{0,500}+(?=\s++[a-z_]++\s*+[:{<])'
    r"|graph\s*+:?\s*+[{<](?=\s*+node\s*+:?\s*+[{<])"
    r'|node \{(?=\s++(?:in|out)put: "))'
)


def _find(text: str) -> int | None:
    if "ir_version" not in text and "op_type" not in text and "name=" not in text:
        return None
    match = printed.START.search(text) or START.search(text)
    return match.start() if match else None


def _require_onnx(origin: str) -> None:
    if find_spec("onnx") is None:
        cause = "reading an ONNX model needs the extra isoarch[onnx]: pip install onnx"
        raise InputError(cause, origin)


def _read(source: Source) -> list[Graph]:
    if printed.START.search(source.text):
        return printed.read_printed(source)
    _require_onnx(source.origin)
    from isoarch.readers.onnx.model import read_model
    from isoarch.readers.onnx.text import parse_models

    return [read_model(model, source, lines) for model, lines in parse_models(source, START)]


def _read_binary(data: bytes, source: Source) -> list[Graph]:
    _require_onnx(source.origin)
    from isoarch.readers.onnx.model import parse_binary, read_model

    return [read_model(parse_binary(data, source.origin), source, {})]


FORMAT = Format(Dialect("onnx", meaning), _find, _read, is_model, _read_binary, HASH_REMARKS)
