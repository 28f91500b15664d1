"""Turning an operand into bytes that are equal only if its contents are.

Numbers and arrays are kept as they are, so that a report can say how far apart they lie. All else
goes into one digest, since a text may be a token and nobody chose to record it.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
import sys
from typing import Any

from isoarch.record.assertions import DIGEST, OUTLINE, line_of
from isoarch.record.values import Leaf
from isoarch.session.asserts.contents import EVERYTHING, Flat, fields_of
from isoarch.session.asserts.places import PLACES
from isoarch.session.asserts.scrub import SECRETS, scrubbed

MAX_BYTES = 64 << 20
"""A larger array is kept as its digest, and so is all that follows this much from one line."""
LARGE = 1 << 14
"""From this size on, it pays to see whether an array is one that was met a moment ago."""
_MAX_NAMED = 64
_BIG = ">=" if sys.byteorder == "big" else ">"


def encoded(role: str, value: Any, depth: int) -> tuple[bytes, bool]:
    """Its arrays, each after the line that names it, and whether any was on a GPU.

    There are none if it holds nothing that counts. Raises whatever reading it does.
    """
    kind = type(value)
    if depth < EVERYTHING and (kind is bool or kind is str or value is None):
        return b"", False
    if kind.__module__ == "numpy" and (plain := _plain(role, kind, value)):
        return plain, False
    # With names, a report can say which of a model's weights differs.
    if kind is dict and 0 < len(value) <= _MAX_NAMED and all(map(_is_a_name, value)):
        named = [(f"{role}[{key!r}]", value[key]) for key in sorted(value)]
    elif dataclasses.is_dataclass(kind):
        named = [(f"{role}.{name}", item) for name, item in fields_of(value)]
    else:
        return _flattened(role, value, depth)
    parts = [_flattened(name, item, depth) for name, item in named]
    return b"".join(data for data, _ in parts), any(on_device for _, on_device in parts)


class ScalarHeads(dict[str, bytes]):
    """For each role, the line that `encoded` puts before a number of one 8-byte dtype."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype

    def __missing__(self, role: str) -> bytes:
        return self.setdefault(role, _head(role, self._dtype, (), 8))


def digest(role: str, *pieces: bytes) -> bytes:
    found = hashlib.sha256()
    for piece in pieces:
        found.update(piece)
    return _head(role, DIGEST, (), 32) + found.digest()


def _is_a_name(key: object) -> bool:
    return type(key) is str and len(key) <= 40 and _can_be_shown(key)


@functools.lru_cache(1 << 10)
def _can_be_shown(key: str) -> bool:
    plain = re.fullmatch(r"[A-Za-z_][\w.]*", key)
    return bool(plain) and SECRETS.masked(scrubbed(key, PLACES.root)) == key


def _flattened(role: str, value: Any, depth: int) -> tuple[bytes, bool]:
    flat = Flat()
    flat.add(value, depth)
    found = []
    for (dtype, size), data in flat.streams.items():
        shape = flat.shape if len(flat.outline) == 1 else (len(data) // size,)
        found.append(_array(role, _head(role, dtype, shape, size), data))
    if flat.has_text or (found and len(flat.outline) > 1):
        outline = "\0".join(flat.outline).encode(errors="surrogatepass")
        found.append(digest(OUTLINE + role, outline))
    return b"".join(found), flat.on_device


def _array(role: str, head: bytes, data: Any) -> bytes:
    return head + data if len(data) <= MAX_BYTES else digest(role, head, data)


@functools.lru_cache(1 << 12)
def _head(role: str, dtype: str, shape: tuple[int, ...], itemsize: int) -> bytes:
    return line_of(Leaf(role, dtype, shape, itemsize))


def _plain(role: str, kind: type, array: Any) -> bytes:
    numpy = sys.modules["numpy"]
    if kind is not numpy.ndarray and not issubclass(kind, numpy.number):
        return b""
    dtype = array.dtype
    if dtype.char not in "efdFDbhilqBHILQ":
        return b""
    if dtype.byteorder in _BIG:
        array = numpy.asarray(array, dtype.newbyteorder("<"))
    head = _head(role, _name_of(dtype.char), array.shape, dtype.itemsize)
    if array.nbytes < LARGE:
        return head + array.tobytes()  # type: ignore[no-any-return]
    if array.nbytes > MAX_BYTES:
        return digest(role, head, _memory(array))
    # A loop often hands over the same contents again, and comparing is far quicker than copying.
    transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    memory, last = _memory(array.T if transposed else array), last_seen(head, transposed)
    contents, data = last[0]
    if not contents.endswith(memory):
        data = head + (_memory(array) if transposed else memory)
        last[0] = bytes(memory) if transposed else data, data
    return data


def _memory(array: Any) -> Any:
    """Its bytes in row-major order, with no copy if they lie so."""
    return array.reshape(-1).view("u1").data if array.flags.c_contiguous else array.tobytes()


@functools.lru_cache(4)
def last_seen(head: bytes, transposed: bool) -> list[tuple[bytes, bytes]]:
    """A cache of one array with this head: bytes that end with its memory, and its encoding."""
    return [(b"", b"")]


@functools.cache
def _name_of(code: str) -> str:
    return str(sys.modules["numpy"].dtype(code).name)
