"""Turning a user's file into text, and recognising an unresolved merge in it."""

from __future__ import annotations

import codecs
import json
import re

_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.M)


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("isoarch.latin-1", _as_latin_1)


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32. A byte that is none of them is Latin-1."""
    return data.decode(json.detect_encoding(data), "isoarch.latin-1")


def is_text(data: bytes) -> bool:
    """Whether it is UTF-8 with no NUL. Decoding it whole could take four times its size."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for at in () if data.isascii() else range(0, len(data), 1 << 20):
            decoder.decode(data[at : at + (1 << 20)])
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def conflict_line(text: str) -> int | None:
    """The line of the first marker of a merge conflict, if there is one."""
    found = _CONFLICT.search(text) if "<<<<<<<" in text or ">>>>>>>" in text else None
    return text.count("\n", 0, found.start()) + 1 if found else None
