"""A piece of an ELF file as rows: instructions, strings, or else bytes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from isoarch.readers.binaries.elf import Elf, Piece, Role
from isoarch.readers.binaries.instructions import Disassembly, Row, can_disassemble

_ROW = 8
_STRING = re.compile(rb"[^\0]++\0*+")
_TEXT = re.compile(rb"(?>(?:[\t\n\r -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){4,})\0*+")
_PADDING = re.compile(r"(?:c\.)?nop|int3|bcr 0,|ori r2, r2, 0|mov r8, r8|(?>(?:00 ?)+)$")
# An offset into a section, or a local label, moves when anything above it grows.
_MOVES = re.compile(r"\.L\S*+|(?<= )(\.(?:(?!\.L)\S)+?)[+-]0x\w++")


def rows(elf: Elf, piece: Piece, *, between_symbols: bool) -> list[Row]:
    if len(piece.data) < piece.size:
        return [Row(0, text := f"{piece.size:,} bytes of zeros", text)]
    is_code = piece.role is Role.CODE and can_disassemble(elf)
    found = list(Disassembly(elf, piece) if is_code else _data(piece))
    starts = [row.offset for row in found]
    for offset, text, _ in piece.relocations if found else ():
        row = found[index := max(bisect_right(starts, offset) - 1, 0)]
        key = row.key + _MOVES.sub(r"\1", f" {text}")
        found[index] = row._replace(text=f"{row.text}  <{text}>", key=key)
    return [
        row._replace(offset=row.offset + piece.offset)
        for row in found
        if not (between_symbols and _PADDING.match(row.text))
    ]


def _data(piece: Piece) -> Iterator[Row]:
    data, reached = piece.data, 0
    strings = (_STRING if piece.strings else _TEXT).finditer(data)
    for match in [*(() if piece.role is Role.CODE else strings), None]:
        start = match.start() if match else len(data)
        for at in range(reached, start, _ROW):
            text = data[at : min(at + _ROW, start)].hex(" ")
            yield Row(at, text, text)
        if match:
            text = '"' + match[0].rstrip(b"\0").decode(errors="backslashreplace") + '"'
            yield Row(start, text, text)
            reached = match.end()
