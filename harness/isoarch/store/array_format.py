"""An array golden's body: a line for each array's type, then its elements as text or packed."""

from __future__ import annotations

import functools
import json
import re
import struct
import zlib
from collections.abc import Iterator

from isoarch.comparison.values.arrays import Arrays, describe, implied_size
from isoarch.comparison.values.elements import STRUCT_CODES, spelling
from isoarch.record.values import MAX_VALUE_BYTES, Leaf
from isoarch.store.envelope import END, PACKED, Envelope

MAX_TEXT_ELEMENTS = 4096
MAX_TEXT_BYTES = 1 << 16
PER_LINE = 8
BLOCK_ELEMENTS = 1 << 18
_TYPE = re.compile(r"([^\s/]+)(?:/(\d{1,10}))? \[((?:\d{1,19}(?:, \d{1,19})*)?)\](?: (.+))?")
_BAD_WORD = (ValueError, OverflowError, KeyError, struct.error)


def write(arrays: Arrays) -> Iterator[bytes]:
    count = sum(leaf.count for leaf in arrays.leaves)
    if count <= MAX_TEXT_ELEMENTS and len(arrays.data) <= MAX_TEXT_BYTES:
        for leaf, data in arrays:
            yield _type_line(leaf) + "".join(_element_lines(leaf, bytes(data))).encode()
        yield END
    else:
        yield b"".join(map(_type_line, arrays.leaves)) + PACKED
        for leaf, data in arrays:
            yield from _packed(leaf, data)


def read(envelope: Envelope) -> Arrays:
    body = envelope.body() if envelope.packed is None else envelope.text[envelope.start :]
    leaves, parts, offset = [], [], envelope.start
    for section in (b"\n" + body).decode("latin-1").split("\n@ ")[1:] if body[:2] == b"@ " else ():
        line, _, words = section.partition("\n")
        leaf = _leaf(line)
        if leaf is None:
            raise envelope.damaged('expected a type such as "@ float32 [3, 20]"', offset)
        leaves.append(leaf)
        if envelope.packed is None or words.strip():
            parts.append(_elements(leaf, words, envelope, offset + len(line) + 3))
        offset += len(section) + 3
    if not leaves:
        raise envelope.damaged('expected a type such as "@ float32 [3, 20]"', offset)
    if envelope.packed is None:
        return Arrays(tuple(leaves), b"".join(parts))
    try:
        return Arrays(tuple(leaves), _unpacked(leaves, envelope.packed))
    except (ValueError, struct.error, zlib.error):
        cause = "its packed bytes are truncated or corrupt. Restore it, or accept it again."
        raise envelope.damaged(cause, len(envelope.text)) from None


def _type_line(leaf: Leaf) -> bytes:
    plain = leaf.path.isascii() and leaf.path.isprintable() and not leaf.path.endswith(" ")
    return (
        f"@ {describe(leaf)} {leaf.path if plain else json.dumps(leaf.path)}".strip().encode()
        + b"\n"
    )


@functools.lru_cache(maxsize=256)
def _leaf(line: str) -> Leaf | None:
    found = _TYPE.fullmatch(line.rstrip())
    if not found:
        return None
    dtype, width, shape, path = found.groups("")
    itemsize = int(width) if width else implied_size(dtype)
    try:
        path = json.loads(path) if path.startswith('"') else path
    except ValueError:
        return None
    if itemsize is None:
        return None
    leaf = Leaf(path, dtype, tuple(int(n) for n in shape.split(",") if n), itemsize)
    return leaf if leaf.size <= MAX_VALUE_BYTES else None


def _element_lines(leaf: Leaf, data: bytes) -> Iterator[str]:
    show, size = spelling(leaf.dtype, leaf.itemsize).show, leaf.itemsize
    words = [show(data[i * size : (i + 1) * size]) for i in range(leaf.count)]
    columns = max(leaf.shape[-1] if leaf.shape else 1, 1)
    for row in range(0, leaf.count, columns):
        for start in range(row, row + columns, PER_LINE):
            indent = "  " if start > row else ""
            yield indent + " ".join(words[start : min(start + PER_LINE, row + columns)]) + "\n"


def _elements(leaf: Leaf, text: str, envelope: Envelope, offset: int) -> bytes:
    words = text.split()
    code = STRUCT_CODES.get(leaf.dtype)
    if code and leaf.itemsize == implied_size(leaf.dtype):
        try:
            return struct.pack(f"<{leaf.count}{code}", *map(float if code in "efd" else int, words))
        except _BAD_WORD:
            pass  # A NaN with its bits, or a fault that the slow way will place.
    parse, parts = spelling(leaf.dtype, leaf.itemsize).parse, []
    for word in re.finditer(r"\S+", text):
        try:
            parts.append(parse(word[0]))
        except _BAD_WORD:
            cause = f"{word[0][:40]!r} is not a valid {leaf.dtype}"
            raise envelope.damaged(cause, offset + word.start()) from None
    if len(parts) != leaf.count:
        cause = f"{describe(leaf)} has {leaf.count} elements, but {len(parts)} follow"
        raise envelope.damaged(cause, offset - 1)
    return b"".join(parts)


def _blocks(leaf: Leaf) -> Iterator[slice]:
    step = BLOCK_ELEMENTS * leaf.itemsize
    return (slice(at, min(at + step, leaf.size)) for at in range(0, leaf.size, step or 1))


def _transposed(data: bytes | memoryview, rows: int, columns: int) -> bytes:
    import numpy as np

    return np.frombuffer(data, np.uint8).reshape(rows, columns).T.tobytes()


def _packed(leaf: Leaf, data: memoryview) -> Iterator[bytes]:
    for block in _blocks(leaf):
        # Bytes of like significance go together: signs and exponents then compress well.
        packed = zlib.compress(_transposed(data[block], -1, leaf.itemsize), 1)
        yield struct.pack("<I", len(packed)) + packed


def _unpacked(leaves: list[Leaf], packed: memoryview) -> bytearray:
    total = sum(leaf.size for leaf in leaves)
    # zlib can't shrink anything by more than about a thousand times.
    if total > min(MAX_VALUE_BYTES, 1100 * len(packed)):
        raise ValueError
    data, start, at = bytearray(total), 0, 0
    for leaf in leaves:
        for block in _blocks(leaf):
            (length,) = struct.unpack_from("<I", packed, at)
            size, stream = block.stop - block.start, zlib.decompressobj()
            planes = stream.decompress(packed[at + 4 : at + 4 + length], size + 1)
            if len(planes) != size or not stream.eof:
                raise ValueError
            data[start : start + size] = _transposed(planes, leaf.itemsize, -1)
            start, at = start + size, at + 4 + length
    if at != len(packed):
        raise ValueError
    return data
