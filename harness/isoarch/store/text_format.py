"""A text golden's body.

Every line has a mark in front: `|` for one that stands as it is, `~` for one with backslash
escapes. So the text survives any conversion of line ends, and can't be taken for a conflict.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from isoarch.store.envelope import END, Envelope, packed

# What an editor, a checkout or a reviewer's screen would change or hide.
_FRAGILE = re.compile(
    "[\0-\b\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]|[ \t]$", re.MULTILINE
)


def write(data: bytes) -> Iterator[bytes]:
    text = data.decode("utf-8", "surrogatepass")
    if _FRAGILE.search(text):
        yield b"\n".join(map(_line, text.split("\n")))
    else:
        yield b"|" + data.replace(b"\n", b"\n|")
    yield b"\n" + END


def write_any(data: bytes) -> Iterable[bytes]:
    """What a command gave, which may be no text."""
    try:
        is_text = "\0" not in data.decode()
    except UnicodeDecodeError:
        is_text = False
    return write(data) if is_text else packed(data)


def read_any(envelope: Envelope) -> bytes:
    return read(envelope) if envelope.packed is None else envelope.unpacked()


def _line(line: str) -> bytes:
    if not _FRAGILE.search(line):
        return b"|" + line.encode()
    return b"~" + re.sub(rb" $", rb"\\x20", line.encode("unicode_escape"))


def read(envelope: Envelope) -> bytes:
    body = envelope.body()
    if body.startswith(b"|") and body.count(b"\n|") + 1 == body.count(b"\n"):
        return body.replace(b"\n|", b"\n")[1:-1]
    lines, offset = [], envelope.start
    for line in body[:-1].split(b"\n"):
        try:
            lines.append(_unmarked(line))
        except ValueError:
            cause = 'a line of text must start with "|", or with "~" and hold valid escapes'
            raise envelope.damaged(cause, offset) from None
        offset += len(line) + 1
    return b"\n".join(lines)


def _unmarked(line: bytes) -> bytes:
    if line.startswith(b"|"):
        return line[1:]
    if line.startswith(b"~"):
        return line[1:].decode("unicode_escape").encode("utf-8", "surrogatepass")
    raise ValueError(line)
