"""Parses protobuf's text format into ONNX messages.

protobuf's own parser keeps no line numbers, stops at the prose below a dump, and is several times
slower. The message descriptors still say which fields exist, and of what type.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import onnx
from google.protobuf import text_encoding

from isoarch.readers.limits import MAX_NESTING
from isoarch.readers.scan import CLOSER, QUOTED, Scanner, excerpt
from isoarch.readers.source import Source
from isoarch.readers.xla.prose import read_each

Lines = dict[int, tuple[int, Any]]
"""The line of a message, by its `id`; and the message, which keeps that `id` its own."""

_GAP = r"\s*+(?>(?:#[^\n]*+\s*+)*)"
_SCALAR = rf"{QUOTED}(?>(?:{_GAP}{QUOTED})*)|[\w.+-]++"
_ITEM = re.compile(
    rf"{_GAP}(?:(\w++){_GAP}"
    rf"""(?::[ ]"([^"\\\n]*+)"(?=\n\s*+[\w}}])|:?{_GAP}([{{<\[])|:{_GAP}({_SCALAR})[ \t]*+[,;]?)"""
    r"|([}>])[ \t]*+[,;]?)"
)
# What nearly every node starts with, in one step.
_NODE_START = re.compile(
    r'((?>(?:\s++input: "[^"\\\n]*+")*))((?>(?:\s++output: "[^"\\\n]*+")*))'
    r'(?:\s++name: "([^"\\\n]*+)")?\s++op_type: "(\w++)"(?=\n\s*+[\w}])'
)
_ELEMENT = re.compile(rf"{_GAP}(?:({_SCALAR}){_GAP}([,\]])|([{{<])|\])[ \t]*+;?")
_LIST_END = re.compile(r"[ \t]*+,")
_SPACE = re.compile(_GAP)
_KEY = re.compile(rf"{_GAP}(\w++)[^\S\n]*+[:{{]")
_PIECE = re.compile(rf"({QUOTED})|#[^\n]*+")
_FIELD_LIKE = re.compile(r"^[ \t]*+(?:[a-z_]++ \{[ \t]*+$|(?:op_type|ir_version):.*+)", re.M)
_OCTAL = re.compile(r"-?0[0-7]+")
_PLACED = frozenset({"NodeProto", "ValueInfoProto", "TensorProto", "GraphProto", "FunctionProto"})
_MAX_DEPTH = 3 * MAX_NESTING


class _Field(NamedTuple):
    repeated: bool
    convert: Callable[[str], object] | None
    """None for a message."""
    is_text: bool
    is_placed: bool


def _bytes(text: str) -> bytes:
    if text[0] not in "\"'":
        raise ValueError("it has no quotes")
    pieces = (piece[1:-1] for piece in _PIECE.findall(text) if piece)
    return b"".join(text_encoding.CUnescape(p) if "\\" in p else p.encode() for p in pieces)


def _integer(names: dict[str, int]) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if text in names:
            return names[text]
        if "_" in text:
            raise ValueError("it is no number")
        return int(text, 8 if _OCTAL.fullmatch(text) else 0)

    return convert


def _float(text: str) -> float:
    return float(text if text.lower().endswith("inf") else text.rstrip("fF"))


@cache
def _fields(descriptor: Any) -> dict[str, _Field]:
    return {field.name: _field(field) for field in descriptor.fields}


def _field(field: Any) -> _Field:
    repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == 3
    if field.message_type is not None:
        return _Field(repeated, None, False, field.message_type.name in _PLACED)
    convert: Callable[[str], object]
    if field.type == field.TYPE_STRING:
        return _Field(repeated, lambda text: _bytes(text).decode(), True, False)
    if field.type == field.TYPE_BYTES:
        convert = _bytes
    elif field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        convert = _float
    elif field.enum_type is not None:
        convert = _integer({value.name: value.number for value in field.enum_type.values})
    else:
        # Element types were enums before ONNX 1.4, and were printed by name.
        named = field.name in ("elem_type", "data_type", "key_type")
        convert = _integer(dict(onnx.TensorProto.DataType.items()) if named else {})
    return _Field(repeated, convert, False, False)


def parse_models(source: Source, start: re.Pattern[str]) -> list[tuple[Any, Lines]]:
    """Each model in a text that may have prose around and between them."""

    def read(position: int) -> tuple[tuple[Any, Lines], int]:
        model, parser = onnx.ModelProto(), _Parser(source, position)
        parser.lines[id(model)] = source.line_at(position), model
        # `print(model.graph)` gives a graph's fields alone.
        parser.message(model.graph if parser.peek("node") else model, "", 0)
        if parser.position == position:
            raise parser.expected("a field of an ONNX model")
        return (model, parser.lines), parser.position

    damaged = "{} is no field of an ONNX model, or is out of place"
    return read_each(source, start, _FIELD_LIKE, read, damaged)


class _Parser(Scanner):
    def __init__(self, source: Source, position: int) -> None:
        super().__init__(source, position, _SPACE)
        self.lines: Lines = {}

    def message(self, message: Any, closer: str, depth: int) -> None:
        """Fill a message, up to its closing bracket; with "", for as long as its fields go on."""
        if depth > _MAX_DEPTH:
            raise self.error(f"messages are nested more than {_MAX_DEPTH} deep")
        fields, text, item = _fields(message.DESCRIPTOR), self.text, _ITEM.match
        while match := item(text, self.position):
            name, plain, opener, scalar, closed = match.groups()
            if closed == closer:
                self.position = match.end()
                return
            field = fields.get(name)
            if field is None:
                break
            if not field.repeated and message.HasField(name):
                if not closer and name == "ir_version":
                    return
                raise self.error(f'the field "{name}" is given twice')
            if plain is not None and field.is_text:
                if field.repeated:
                    getattr(message, name).append(plain)
                else:
                    setattr(message, name, plain)
            elif opener is None:
                self._set(message, name, field, scalar or f'"{plain}"')
            else:
                self._nested(message, name, field, match, depth)
                continue
            self.position = match.end()
        if closer or self._is_at_field(fields):
            raise self.expected(f"a field of {message.DESCRIPTOR.name}")

    def _is_at_field(self, fields: dict[str, _Field]) -> bool:
        """A damaged field of the model itself is no prose."""
        word = _KEY.match(self.text, self.position)
        return word is not None and word[1] in fields

    def _set(self, message: Any, name: str, field: _Field, text: str) -> None:
        if field.convert is None:
            raise self.error(f'expected "{{" after "{name}"')
        try:
            if field.repeated:
                getattr(message, name).append(field.convert(text))
            else:
                setattr(message, name, field.convert(text))
        except (ValueError, TypeError, OverflowError):
            raise self.error(f'{excerpt(text)} is no valid "{name}"') from None

    def _nested(
        self, message: Any, name: str, field: _Field, match: re.Match[str], depth: int
    ) -> None:
        if match[3] != "[":
            self._child(message, name, field, match, depth)
            return
        if not field.repeated:
            raise self.error(f'"{name}" takes one value, not a list')
        self.position = match.end()
        while element := _ELEMENT.match(self.text, self.position):
            if element[3]:
                self._child(message, name, field, element, depth)
                continue
            if element[1]:
                self._set(message, name, field, element[1])
            self.position = element.end()
            if element[2] != ",":
                comma = _LIST_END.match(self.text, self.position)
                self.position = comma.end() if comma else self.position
                return
        raise self.expected(f'an element of "{name}", or "]"')

    def _child(
        self, message: Any, name: str, field: _Field, match: re.Match[str], depth: int
    ) -> None:
        if field.convert is not None:
            raise self.error(f'"{name}" takes a plain value, not a message')
        if field.repeated:
            child = getattr(message, name).add()
        else:
            child = getattr(message, name)
            child.SetInParent()
        self.position = match.end()
        if field.is_placed:
            self.lines[id(child)] = self.source.line_at(match.start(3)), child
        if name == "node" and (start := _NODE_START.match(self.text, self.position)):
            child.input.extend(start[1].split('"')[1::2])
            child.output.extend(start[2].split('"')[1::2])
            if start[3] is not None:
                child.name = start[3]
            child.op_type, self.position = start[4], start.end()
        self.message(child, CLOSER[match[3]], depth + 1)
