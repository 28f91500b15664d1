"""Takes apart one line of a TorchScript graph. Bad syntax raises `ValueError`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from isoarch.ir import Attrs
from isoarch.readers.scan import STRING, closing, excerpt, split, squeeze

NAME = r"[^\s%,:()#]++(?>(?::[^\s%,:()#]++)*)"
MANGLE = re.compile(r"___torch_mangle_\d+\.")

_USE = re.compile(rf"%({NAME})")
_ASSIGNMENT = re.compile(r"(?:^|\s)=\s++|=\s*+(?=\^|\w++::)")
_KIND = re.compile(r"\^[^\s(\[]++|[\w:.]++")
_KEY = re.compile(r"(\w+)\s*=(.*)", re.S)
_TAIL = re.compile(r"\s*+(?:, scope: [^#]*+|, uses = [^#]*+|;\s*+)?(?:#(.*))?")
_SOURCE = re.compile(r"\s*+(\S.*?:\d++)(?::\d++)?\s*+")
_AROUND_PUNCTUATION = re.compile(rf"({STRING})| ?([,=]) ?|(?<=[(\[{{]) | (?=[()\]}}])")
_STRING = re.compile(STRING)
_FLOAT = re.compile(r"-?(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?")
_ELIDED = re.compile(r"<[A-Za-z_]|\bobject\(")
_PRINTED_TENSOR = re.compile(r"\[ ?[\w.\[\]]{1,60}+\{[\d, ]*+\}")
_WHOLE_NUMBERS = re.compile(r"[-\d ]*+\[ ?[\w.\[\]]++\{[\d, ]*+\} ?\]")
_SCALAR = re.compile(r"\{\(?-?(?:[\d.]++|nan)[^{}:]*+\}")
_DIGITS = re.compile(r"\{-?\d++\}")
_FLOAT_TYPE = re.compile(r"Float|Double|Half|BFloat|Complex|Tensor\b")
_INTEGER_TYPE = re.compile(r"Long|Int|Short|Char|Byte|Bool")


class Call(NamedTuple):
    names: list[str]
    types: tuple[str, ...]
    kind: str
    attrs: str
    operands: list[str]
    tail: str


def parse_call(text: str) -> Call:
    """`%a : T, %b : T = kind[attrs](%x, %y) tail`"""
    assignment = _ASSIGNMENT.search(text)
    kind = assignment and _KIND.match(text, assignment.end())
    if not assignment or not kind or not text.startswith(("%", "=")):
        raise ValueError(f"expected an operation, found {excerpt(text)}")
    names, types = definitions(text[: assignment.start()])
    attrs, rest = _bracketed(text[kind.end() :], "[")
    if kind.group().startswith("^"):
        scalars, rest = _bracketed(rest, "(")
        attrs = ", ".join(filter(None, [attrs, f"arguments=({scalars})"]))
    if not rest.lstrip().startswith("("):
        raise ValueError(f"expected the operands of {kind.group()}, found {excerpt(rest)}")
    operands, tail = _bracketed(rest, "(")
    return Call(names, types, kind.group(), attrs, uses(operands), tail)


def _bracketed(text: str, bracket: str) -> tuple[str, str]:
    text = text.lstrip()
    if not text.startswith(bracket):
        return "", text
    end = closing(text, 0)
    return text[1 : end - 1], text[end:]


def definitions(text: str) -> tuple[list[str], tuple[str, ...]]:
    """The names and types in `%a : T, %b : T`. The commas are optional."""
    first, *parts = text.split("%")
    names, types = [], []
    for part in parts:
        name, colon, type = part.partition(" : " if " : " in part else ":")
        name, type = (name.strip(), type.strip()) if colon else (name.strip(" ,"), "")
        type = type.removesuffix(",").strip()
        if not _USE.fullmatch(f"%{name}") or (colon and len(split(type)) != 1):
            raise ValueError(f"expected %name : type, found {excerpt('%' + part)}")
        names.append(name)
        types.append(type)
    if first.strip():
        raise ValueError(f"expected %name : type, found {excerpt(first)}")
    return names, tuple(types)


def uses(text: str) -> list[str]:
    """The names in `%x, %y`. A comma may end the list."""
    parts = [part.strip() for part in text.split(",")]
    if not parts[-1]:
        parts.pop()
    for part in parts:
        if not _USE.fullmatch(part):
            raise ValueError(f"expected a value such as %x, found {excerpt(part)}")
    return [part[1:] for part in parts]


def source_in(tail: str) -> str | None:
    """The `file:line` in what follows an operation."""
    match = _TAIL.fullmatch(tail)
    if match is None:
        raise ValueError(f"unexpected {excerpt(tail)} after an operation")
    source = _SOURCE.fullmatch(match[1] or "")
    return source[1] if source else None


@lru_cache(maxsize=1024)
def tidy(text: str) -> str:
    """Space a type or a value as PyTorch does, and drop the numbers that it gives to classes."""

    def spaced(match: re.Match[str]) -> str:
        return match[1] or {",": ", ", "=": "="}.get(match[2], "")

    text = _AROUND_PUNCTUATION.sub(spaced, squeeze(text))
    return text if text.startswith('"') else MANGLE.sub("", text)


def parse_attrs(text: str, types: tuple[str, ...]) -> Attrs:
    attrs = []
    for part in split(text):
        keyed = _KEY.fullmatch(part)
        key, value = (keyed[1], tidy(keyed[2])) if keyed else ("", tidy(part))
        if keyed and not value:
            raise ValueError(f"the attribute {key} has no value")
        if key == "value" and types == ("float",) and _FLOAT.fullmatch(value):
            value = repr(float(value))
        attrs.append((key, value))
    return tuple(sorted(attrs, key=lambda pair: pair[0]))


def is_elided(value: str) -> bool:
    """Whether a value stands for data that isn't printed, as `<Tensor>` does."""
    return _ELIDED.search(_STRING.sub("", value)) is not None


def is_rounded(value: str, types: tuple[str, ...]) -> bool:
    """Whether a tensor's text may have lost digits: 0.5 and 0.5000001 print alike."""
    value = _STRING.sub("", value)
    if found := _PRINTED_TENSOR.search(value):
        whole = _INTEGER_TYPE.search(found[0]) and _WHOLE_NUMBERS.fullmatch(value)
        return not whole
    if _SCALAR.fullmatch(value) is None:
        return False
    if types and _FLOAT_TYPE.match(types[0]):
        return True
    # Integers are printed in full. Without an element type, only the digits can show a float.
    return not _DIGITS.fullmatch(value)
