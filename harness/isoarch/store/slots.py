"""Which row of a sheet belongs to which line. A slot never depends on where its line stands.

It is a short hash of the statement's text, and a number if the test has that text more than once.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from isoarch.store.sheets import encoded

UNKNOWN = "AAAA"
"""The anchor of a line whose source is not at hand."""
_MAX_STATEMENT_LINES = 200
_NAME = re.compile(r"(.*?):(\d+)(?: for .*)?", re.DOTALL)
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_COMMENT = re.compile(rf"({_STRING})|#.*")
_STRINGS = re.compile(_STRING)
_LAYOUT = bytes.maketrans(b"'", b'"'), b" \t\f\\(),"
"""What a formatter may change. It does no harm if two statements get one anchor."""


class Line(NamedTuple):
    name: str
    anchor: str
    digest: str = ""
    """Empty for a line that ran but was left out."""


def place_of(name: str) -> tuple[str, int]:
    found = _NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 0)


class Anchors:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, list[str]] = {}
        self.at = functools.cache(self._at)

    def _at(self, file: str, number: int) -> str:
        lines, text, depth = self._lines(file), "", 0
        for line in lines[max(number - 1, 0) : number + _MAX_STATEMENT_LINES]:
            line = (_COMMENT.sub(r"\1", line) if "#" in line else line).rstrip()
            code = _STRINGS.sub("", line) if "'" in line or '"' in line else line
            depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            text += line
            if depth <= 0 and not line.endswith("\\"):
                break
        digest = hashlib.sha256(text.encode().translate(*_LAYOUT)).digest()
        return encoded(digest[:3]) if text else UNKNOWN

    def _lines(self, file: str) -> list[str]:
        if file not in self._files:
            path = self._root / file
            try:
                data = path.read_bytes() if path.is_file() else b""
            except (OSError, ValueError):
                data = b""
            self._files[file] = [line.decode("utf-8-sig", "replace") for line in data.splitlines()]
        return self._files[file]


def assign(lines: Sequence[Line], stored: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each line's slot. `stored` has each slot's digests; both are in the order of the source.

    A line that was edited has a new anchor. It keeps its row if its value is the same, or if as
    many rows as lines are left over. A line that has no row gets a new slot.
    """
    if len(lines) == len(stored) and all(
        slot.startswith(line.anchor) for line, slot in zip(lines, stored, strict=True)
    ):
        return {line.name: slot for line, slot in zip(lines, stored, strict=True)}
    slots: dict[str, str] = {}
    free = dict.fromkeys(stored)

    def pair(these: Sequence[Line], rows: Iterable[str], *, by_digest: bool = False) -> None:
        waiting: dict[str, list[str]] = {}
        for slot in reversed([slot for slot in rows if slot in free]):
            for digest in stored[slot] if by_digest else [""]:
                waiting.setdefault(digest, []).append(slot)
        for line in these:
            fitting = waiting.get(line.digest if by_digest else "", [])
            while fitting and line.name not in slots:
                if (slot := fitting.pop()) in free:
                    slots[line.name] = slot
                    del free[slot]

    groups: dict[str, tuple[list[Line], list[str]]] = {}
    for line in lines:
        groups.setdefault(line.anchor, ([], []))[0].append(line)
    for slot in stored:
        groups.setdefault(slot[: len(UNKNOWN)], ([], []))[1].append(slot)
    for alike, rows in groups.values():
        if len(alike) != len(rows):
            pair(alike, rows, by_digest=True)
        pair(sorted(alike, key=lambda line: len(alike) != len(rows) and not line.digest), rows)
    # With no source to go by, only their order shows that two lines have swapped their values.
    blind = [line for line in lines if line.name not in slots]
    if len(blind) != len(free) or UNKNOWN not in groups:
        pair(blind, stored, by_digest=True)
    if len(left := [line for line in lines if line.digest and line.name not in slots]) == len(free):
        pair(left, stored)
    taken = {*stored}
    counters = {anchor: itertools.chain([""], map(str, itertools.count(2))) for anchor in groups}
    for line in (line for line in lines if line.name not in slots):
        fresh = (line.anchor + number for number in counters[line.anchor])
        slots[line.name] = next(slot for slot in fresh if slot not in taken)
    return {line.name: slots[line.name] for line in lines}
