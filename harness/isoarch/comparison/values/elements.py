"""One array element as a word of text, and back to the same bits."""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from isoarch.comparison.values.floats import FORMATS, FloatFormat, real_type
from isoarch.decimals import shortest

_INTEGERS = {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
STRUCT_CODES = {
    "float16": "e",
    "float32": "f",
    "float64": "d",
    **_INTEGERS,
    **{f"u{name}": code.upper() for name, code in _INTEGERS.items()},
}


@dataclass(frozen=True)
class Spelling:
    """`parse` raises ValueError, OverflowError, KeyError or struct.error on a wrong word."""

    show: Callable[[bytes], str]
    parse: Callable[[str], bytes]


@functools.cache
def spelling(dtype: str, size: int) -> Spelling:
    if (real := real_type(dtype)) != dtype:
        return _pair(spelling(real, size // 2), size // 2)
    if (form := FORMATS.get(dtype)) and size == -(-form.sign.bit_length() // 8):
        return _float(form, STRUCT_CODES.get(dtype), size)
    if dtype == "bool" and size == 1:
        words = {"false": b"\0", "true": b"\1"}
        return Spelling(lambda data: "true" if data[0] else "false", words.__getitem__)
    if re.fullmatch(r"u?int(8|16|32|64)|(datetime|timedelta)64.*", dtype):
        signed = not dtype.startswith("u")
        return Spelling(
            lambda data: str(int.from_bytes(data, "little", signed=signed)),
            lambda word: int(word).to_bytes(size, "little", signed=signed),
        )
    if dtype in ("str", "bytes", "object"):
        return _string("utf-32-le" if dtype == "str" else "latin-1", size)
    return _bits(size)


def _bits(size: int) -> Spelling:
    return Spelling(
        lambda data: "0x" + (data[::-1].hex() or "0"),
        lambda word: int(word, 16).to_bytes(size, "little"),
    )


def _pair(half: Spelling, size: int) -> Spelling:
    def parse(word: str) -> bytes:
        real, imaginary = word.split(",")
        return half.parse(real) + half.parse(imaginary)

    return Spelling(lambda data: f"{half.show(data[:size])},{half.show(data[size:])}", parse)


def _float(form: FloatFormat, code: str | None, size: int) -> Spelling:
    raw = _bits(size)

    def parse(word: str) -> bytes:
        if "0x" in word:
            return raw.parse(word.removeprefix("nan:"))
        if code:
            return struct.pack(f"<{code}", float(word))
        return _numbers(form)[float(word).hex()].to_bytes(size, "little")

    def show(data: bytes) -> str:
        bits = int.from_bytes(data, "little")
        if bits >= 2 * form.sign:
            return raw.show(data)
        value = struct.unpack(f"<{code}", data)[0] if code else float(form.value(bits))
        if math.isnan(value):
            return f"nan:{raw.show(data)}"
        return shortest(value, code) if code in ("e", "f") else repr(value)

    return Spelling(show, parse)


@functools.cache
def _numbers(form: FloatFormat) -> dict[str, int]:
    return {float(form.value(bits)).hex(): bits for bits in range(2 * form.sign)}


def _string(encoding: str, size: int) -> Spelling:
    def show(data: bytes) -> str:
        try:
            text = data.decode(encoding, "surrogatepass").rstrip("\0")
        except UnicodeDecodeError:
            return _bits(size).show(data)
        return '"' + text.encode("unicode_escape").decode().replace(" ", r"\x20") + '"'

    def parse(word: str) -> bytes:
        if not (len(word) > 1 and word[0] == word[-1] == '"'):
            return _bits(size).parse(word)
        data = word[1:-1].encode("ascii").decode("unicode_escape").encode(encoding, "surrogatepass")
        if len(data) > size:
            raise ValueError(word)
        return data.ljust(size, b"\0")

    return Spelling(show, parse)
