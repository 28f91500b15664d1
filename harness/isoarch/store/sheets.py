"""A sheet holds the goldens of one source file's assertions: a row for each line of each test.

A row has a digest of what the line was handed. It also has those bytes while the project's sheets
are small, and a sketch where there is a tolerance. See docs/reference/stored-formats.md.
"""

from __future__ import annotations

import base64
import binascii
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from isoarch.comparison.values.arrays import describe
from isoarch.comparison.values.elements import spelling
from isoarch.record.assertions import DIGEST
from isoarch.store import envelope
from isoarch.store.assertions import calls_in

KIND = "assertions"
MAX_KEPT_BYTES = 1 << 18
"""Of one line's operands, before they are compressed."""
_SHOWN_NUMBERS = 4
_WORD = r"[A-Za-z0-9+/]"
_ROW = re.compile(
    rf"({_WORD}{{4}}\d{{0,9}}) ({_WORD}{{8}})(?: ~({_WORD}{{12}}))?(?: \?({_WORD}{{8}}))?"
    rf"(?: =({_WORD}+))?(?: +#(.*))? *"
)


class Row(NamedTuple):
    digest: str
    sketch: str = ""
    alias: str = ""
    """The digest with every NaN in one spelling, if that differs from `digest`."""
    kept: str = ""
    remark: str = ""
    """For a reader of the file, and never compared."""
    reason: str | None = None

    def operands(self) -> bytes | None:
        """Raises ValueError."""
        if not self.kept:
            return None
        try:
            stream = zlib.decompressobj(wbits=-15)
            return stream.decompress(decoded(self.kept), MAX_KEPT_BYTES)
        except (zlib.error, binascii.Error):
            raise ValueError from None


@dataclass
class Sheet:
    tests: dict[str, dict[str, Row]] = field(default_factory=dict)
    """Each test's rows by their slots, in the order of their lines."""
    versions: Mapping[str, str] = field(default_factory=dict)
    packed: bool = False


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def decoded(text: str) -> bytes:
    return base64.b64decode(text + "==")


def short(sha256: str) -> str:
    return encoded(bytes.fromhex(sha256[:12]))


def keeping(row: Row, operands: bytes) -> Row:
    kept = encoded(zlib.compress(operands, wbits=-15))
    return row._replace(kept=kept, remark=f" {remark(operands)}")


def remark(operands: bytes) -> str:
    return ", ".join(_first_call(operands))


def _first_call(operands: bytes) -> Iterator[str]:
    calls = calls_in(operands)
    for leaf, data in itertools.islice(next(calls, ()), 4):
        if leaf.dtype != DIGEST:
            show, size = spelling(leaf.dtype, leaf.itemsize).show, leaf.itemsize
            numeric = re.match(r"u?int|b?float|complex|bool", leaf.dtype)
            shown = range(min(leaf.count, _SHOWN_NUMBERS) if numeric else 0)
            words = [show(data[at * size : (at + 1) * size]) for at in shown]
            words += ["..."] if leaf.count > len(words) else []
            path = leaf.path.encode("unicode_escape").decode()
            yield " ".join([path, *([describe(leaf)] if leaf.shape else []), *words])
    if next(calls, None) is not None:
        yield "..."


def read(found: envelope.Envelope) -> Sheet:
    """Raises Damaged."""
    if found.kind != KIND:
        raise found.damaged(f'expected "# kind: {KIND}". Restore it, or accept it again.', 0)
    packed = found.packed is not None
    lines = (found.unpacked() if packed else found.body()).decode(errors="replace").split("\n")
    sheet = Sheet({}, found.versions, packed)
    rows: dict[str, Row] | None = None
    reason = None
    for number, line in enumerate(lines):
        try:
            if (row := _ROW.fullmatch(line)) and rows is not None and row[1] not in rows:
                slot, digest, sketch, alias, kept, told = row.groups("")
                rows[slot] = Row(digest, sketch, alias, kept, told, reason)
            elif line.startswith("@ "):
                rows, reason = sheet.tests.setdefault(envelope.unquoted(line[2:].strip()), {}), None
            elif line.startswith("! "):
                reason = envelope.unquoted(line[2:].strip()) or None
            elif line.strip():
                raise ValueError
        except ValueError:
            before = 0 if packed else sum(len(each.encode()) + 1 for each in lines[:number])
            cause = "expected a test's name, or a row of its own. Restore it, or accept it again."
            raise found.damaged(cause, found.start + before) from None
    return sheet


def write(sheet: Sheet) -> Iterable[bytes]:
    """The tests are sorted, so that moving one changes nothing."""
    lines = []
    for test, rows in sorted(sheet.tests.items()):
        lines += [f"@ {envelope.quoted(test)}\n"] if rows else []
        reason = None
        for slot, row in rows.items():
            if row.reason != reason:
                reason = row.reason
                lines.append(f"! {envelope.quoted(reason or '')}\n")
            lines.append(f"{slot} {text_of(row)}\n")
    body = "".join(lines).encode()
    return envelope.packed(body) if sheet.packed else [body, envelope.END]


def text_of(row: Row) -> str:
    marked = zip(("", " ~", " ?", " =", "  #"), row[:5], strict=True)
    return "".join(f"{mark}{text}" for mark, text in marked if text)
