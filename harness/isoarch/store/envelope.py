"""What all goldens share: the header, and recognising a damaged file."""

from __future__ import annotations

import codecs
import json
import re
from dataclasses import dataclass

from isoarch.errors import InputError, NewerFormat
from isoarch.record.values import MAX_VALUE_BYTES
from isoarch.store.names import Key

FORMAT = 1
END = b"# end\n"
PACKED = b"# packed\n\0"
"""Bytes follow. The NUL tells git that the file is binary, so that it converts no line ends."""
MAX_FILE_BYTES = 2 * MAX_VALUE_BYTES

_HEADER = re.compile(rb"# isoarch golden (\d{1,9})[ \t]*\n((?:# (?:kind|test|name|reason): .*\n)*)")
_CONFLICT = re.compile(rb"^(<{7}|>{7})( |$)", re.MULTILINE)


class Damaged(InputError):
    """A golden that holds nothing worth keeping, so accepting may replace it."""


@dataclass(frozen=True)
class Envelope:
    origin: str
    kind: str
    key: Key
    reason: str | None
    text: bytes
    """The file up to any packed bytes, in UTF-8 with plain line ends."""
    start: int
    """Where the header ends in `text`."""
    packed: memoryview | None = None

    def damaged(self, cause: str, offset: int) -> Damaged:
        """The error for a fault at `offset` in `text`."""
        return conflict(self.text, self.origin) or Damaged(
            cause, self.origin, self.text.count(b"\n", 0, offset) + 1
        )

    def body(self) -> bytes:
        """What stands between the header and the closing line."""
        end = self.text.rfind(b"\n" + END[:-1], self.start - 1) + 1
        if not end or self.text[end + len(END) - 1 :].strip():
            cause = 'truncated: its last line is not "# end". Restore it, or accept it again.'
            raise self.damaged(cause, len(self.text.rstrip()))
        return self.text[self.start : end]


def header(kind: str, key: Key, reason: str | None) -> bytes:
    fields = {"kind": kind, "test": key.test, "name": key.name, "reason": reason}
    lines = [f"# {name}: {_quoted(text)}\n" for name, text in fields.items() if text is not None]
    return "".join([f"# isoarch golden {FORMAT}\n", *lines]).encode()


def is_golden(data: bytes) -> bool:
    return _as_utf8(data[:64]).startswith(b"# isoarch golden ")


def parse(data: bytes, origin: str) -> Envelope:
    packed = None
    if (at := data.find(b"\n" + PACKED)) >= 0:
        data, packed = data[: at + 1], memoryview(data)[at + 1 + len(PACKED) :]
    text = _as_utf8(data)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    found = _HEADER.match(text)
    if not found:
        raise _no_header(text, origin)
    if int(found[1]) > FORMAT:
        cause = f"written in format {int(found[1])}, newer than this release's {FORMAT}"
        raise NewerFormat(f"{cause}. Upgrade isoarch.", origin, 1)
    try:
        pairs = (line[2:].rstrip().split(": ", 1) for line in found[2].decode().split("\n")[:-1])
        fields = {name: json.loads(text) if text[:1] == '"' else text for name, text in pairs}
        key = Key(fields["test"], fields["name"])
        return Envelope(
            origin, fields["kind"], key, fields.get("reason"), text, found.end(), packed
        )
    except (ValueError, KeyError):
        cause = "its header is truncated or garbled. Restore it, or accept it again."
        line = text.count(b"\n", 0, found.end()) + 1
        raise conflict(text, origin) or Damaged(cause, origin, line) from None


def conflict(text: bytes, origin: str) -> Damaged | None:
    if found := _CONFLICT.search(text):
        cause = "it holds merge conflict markers. Take one side, or accept it again."
        return Damaged(cause, origin, text.count(b"\n", 0, found.start()) + 1)
    return None


def _as_utf8(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _quoted(text: str) -> str:
    plain = text and text.isprintable() and text == text.strip() and text[0] != '"'
    return text if plain else json.dumps(text)


def _no_header(text: bytes, origin: str) -> InputError:
    if text.startswith(b"version https://git-lfs."):
        return InputError("a Git LFS pointer, not the golden. Run `git lfs pull`.", origin, 1)
    if b"# isoarch golden 1".startswith(text.strip()):
        return Damaged("empty or truncated. Restore it, or accept it again.", origin, 1)
    cause = 'not a golden: its first line is not "# isoarch golden 1". Restore or delete it.'
    return conflict(text, origin) or InputError(cause, origin, 1)
