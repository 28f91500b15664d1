"""What all goldens share: the header, and recognising a damaged file."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from isoarch.decoding import conflict_line
from isoarch.errors import InputError, NewerFormat
from isoarch.record.values import MAX_VALUE_BYTES
from isoarch.store.names import Key

FORMAT = 3
"""The format of commands' and assertions' goldens. An older release must not prune them."""
PARENT = ".."
"""The project of a golden that names none."""
END = b"# end\n"
PACKED = b"# packed\n\0"
"""Bytes follow. The NUL tells git that the file is binary, so that it converts no line ends."""
MAX_FILE_BYTES = 2 * MAX_VALUE_BYTES

_HEADER = re.compile(
    rb"# isoarch golden (\d{1,9})[ \t]*\n((?:# (?:kind|test|name|reason|project|versions): .*\n)*)"
)
_FIRST = b"# isoarch golden "


class Damaged(InputError):
    """A golden that holds nothing worth keeping, so accepting may replace it."""


class Envelope(NamedTuple):
    origin: str
    kind: str
    key: Key
    reason: str | None
    text: bytes
    """The file up to any packed bytes, in UTF-8 with plain line ends."""
    start: int
    """Where the header ends in `text`."""
    packed: memoryview | None = None
    project: str | None = None
    """The way from the golden folder to its project's root. Format 1 does not say."""
    versions: Mapping[str, str] = {}
    """Of the numeric libraries that it was made with."""

    def damaged(self, cause: str, offset: int) -> Damaged:
        """The error for a fault at `offset` in `text`."""
        return conflict(self.text, self.origin) or Damaged(
            cause, self.origin, self.text.count(b"\n", 0, offset) + 1
        )

    def body(self) -> bytes:
        """What stands between the header and the closing line."""
        return self.text[self.start : self.end()]

    def end(self) -> int:
        """Where the closing line starts."""
        end = self.text.rfind(b"\n" + END[:-1], self.start - 1) + 1
        if not end or self.text[end + len(END) - 1 :].strip():
            cause = 'truncated: its last line is not "# end". Restore it, or accept it again.'
            raise self.damaged(cause, len(self.text.rstrip()))
        return end

    def unpacked(self) -> bytes:
        """What `packed` wrote."""
        stream = zlib.decompressobj()
        with contextlib.suppress(zlib.error):
            data = stream.decompress(self.packed or b"", MAX_VALUE_BYTES + 1)
            if stream.eof and not stream.unused_data:
                return data
        cause = "its packed bytes are truncated or corrupt. Restore it, or accept it again."
        raise self.damaged(cause, len(self.text))


def packed(data: bytes) -> list[bytes]:
    """A body that is one zlib stream."""
    return [PACKED, zlib.compress(data)]


def header(
    kind: str,
    key: Key,
    reason: str | None,
    project: str = PARENT,
    versions: Mapping[str, str] = {},
    *,
    on_a_shelf: bool = False,
) -> bytes:
    fields = {"kind": kind, "test": key.test, "name": key.name, "reason": reason}
    fields["project"] = None if project == PARENT else project
    fields["versions"] = ", ".join(f"{name} {v}" for name, v in versions.items()) or None
    lines = [f"# {name}: {quoted(text)}\n" for name, text in fields.items() if text is not None]
    # The oldest format that will do, so that an older release can still read it.
    version = FORMAT if on_a_shelf else 2 if fields["project"] or fields["versions"] else 1
    return "".join([f"# isoarch golden {version}\n", *lines]).encode()


def is_golden(data: bytes) -> bool:
    return _as_utf8(data[:64]).startswith(_FIRST)


def parse(data: bytes, origin: str) -> Envelope:
    tail = None
    if b"\0" in data and (at := data.find(b"\n" + PACKED)) >= 0:
        data, tail = data[: at + 1], memoryview(data)[at + 1 + len(PACKED) :]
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
        pairs = [line[2:].rstrip().split(": ", 1) for line in found[2].decode().split("\n")[:-1]]
        fields = {name: unquoted(text) for name, text in pairs}
        key = Key(fields["test"], fields["name"])
        project = fields.get("project", PARENT if int(found[1]) > 1 else None)
        versions = _versions(fields.get("versions", ""))
        kind, reason = fields["kind"], fields.get("reason")
        return Envelope(origin, kind, key, reason, text, found.end(), tail, project, versions)
    except (ValueError, KeyError):
        cause = "its header is truncated or garbled. Restore it, or accept it again."
        line = text.count(b"\n", 0, found.end()) + 1
        raise conflict(text, origin) or Damaged(cause, origin, line) from None


@functools.lru_cache(maxsize=64)
def _versions(text: str) -> Mapping[str, str]:
    return dict(re.findall(r"([^ ,]+) ([^,]+)", text))


def conflict(text: bytes, origin: str) -> Damaged | None:
    if line := conflict_line(text.decode("latin-1")):
        cause = "it holds merge conflict markers. Take one side, or accept it again."
        return Damaged(cause, origin, line)
    return None


def _as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def unquoted(text: str) -> str:
    return str(json.loads(text)) if text[:1] == '"' else text


def quoted(text: str) -> str:
    plain = text and text.isprintable() and text == text.strip() and text[0] != '"'
    return text if plain else json.dumps(text)


def _no_header(text: bytes, origin: str) -> InputError:
    if text.startswith(b"version https://git-lfs."):
        return InputError("a Git LFS pointer, not the golden. Run `git lfs pull`.", origin, 1)
    if _FIRST.startswith(text.strip().rstrip(b"0123456789")):
        return Damaged("empty or truncated. Restore it, or accept it again.", origin, 1)
    cause = 'not a golden: it does not start with "# isoarch golden". Restore or delete it.'
    return conflict(text, origin) or InputError(cause, origin, 1)
