"""A text golden's body.

Every line has a mark in front: `|` for one that stands as it is, `~` for one with backslash
escapes. So the text survives any conversion of line ends, and can't be taken for a conflict.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator

from isoarch.decoding import is_text
from isoarch.store.envelope import END, Envelope, packed

_PIECE = 1 << 18
# What an editor, a checkout or a reviewer's screen would change or hide.
_FRAGILE = re.compile(
    "[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]|[ \t]$", re.MULTILINE
)


def write(data: bytes) -> Iterator[bytes]:
    for _, piece in _pieces(data, 0, len(data)):
        text = piece.decode("utf-8", "surrogatepass")
        if _FRAGILE.search(text):
            yield b"\n".join(map(_line, text.split("\n"))) + b"\n"
        else:
            yield b"|" + piece.replace(b"\n", b"\n|") + b"\n"
    yield END


def _pieces(data: bytes, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Whole lines, each run with its offset and without its last line end, to bound the memory."""
    while (stop := data.find(b"\n", start + _PIECE, end)) >= 0:
        yield start, data[start:stop]
        start = stop + 1
    yield start, data[start:end]


def write_any(data: bytes) -> Iterable[bytes]:
    """What a command gave, which may be no text."""
    return write(data) if is_text(data) else packed(data)


def read_any(envelope: Envelope) -> bytes:
    return read(envelope) if envelope.packed is None else envelope.unpacked()


def _line(line: str) -> bytes:
    if not _FRAGILE.search(line):
        return b"|" + line.encode()
    return b"~" + re.sub(rb" $", rb"\\x20", line.encode("unicode_escape"))


def read(envelope: Envelope) -> bytes:
    found = io.BytesIO()
    for offset, piece in _pieces(envelope.text, envelope.start, envelope.end() - 1):
        found.write(b"\n" if offset > envelope.start else b"")
        plain = piece.replace(b"\n|", b"\n")
        if piece.startswith(b"|") and len(piece) - len(plain) == plain.count(b"\n"):
            found.write(memoryview(plain)[1:])
        else:
            found.write(b"\n".join(_lines(envelope, offset, piece)))
    return found.getvalue()


def _lines(envelope: Envelope, offset: int, piece: bytes) -> Iterator[bytes]:
    for line in piece.split(b"\n"):
        try:
            yield _unmarked(line)
        except ValueError:
            cause = 'a line of text must start with "|", or with "~" and hold valid escapes'
            raise envelope.damaged(cause, offset) from None
        offset += len(line) + 1


def _unmarked(line: bytes) -> bytes:
    if line.startswith(b"|"):
        return line[1:]
    if line.startswith(b"~"):
        return line[1:].decode("unicode_escape").encode("utf-8", "surrogatepass")
    raise ValueError(line)
