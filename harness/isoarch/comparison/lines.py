"""Compares two files line by line, for what is no graph: PTX, assembly, generated source."""

from __future__ import annotations

import difflib
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, zip_longest

from isoarch.comparison.result import Change, Comparison, Operation
from isoarch.comparison.values.text import compare_text, first_difference
from isoarch.decoding import decode
from isoarch.verdict import Verdict

MAX_ALIGNED = 5_000
"""difflib is quadratic. A longer stretch of changes is paired line for line."""
MAX_CHANGES = 10_000
_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def compare_lines(a: bytes, b: bytes) -> Comparison:
    """`identical` or `different`. A byte order mark and the kind of line ending don't count."""
    old, new = _plain(a), _plain(b)
    if old == new:
        warnings = () if a == b else ("the encodings or the line endings differ",)
        return Comparison(Verdict.IDENTICAL, warnings=warnings)
    if b"\0" in old or b"\0" in new:
        line = f"the bytes differ from offset {first_difference(a, b):,}"
        return Comparison(Verdict.DIFFERENT, explanation=(line,))
    found = compare_text(old, new)
    changes = tuple(islice(_changes(old.split(b"\n"), new.split(b"\n")), MAX_CHANGES))
    return Comparison(Verdict.DIFFERENT, changes, (), (found.summary, *found.detail))


def _plain(data: bytes) -> bytes:
    text = data
    if data.startswith(_MARKS):
        text = decode(data).encode("utf-8", "surrogatepass")
    return data if b"\0" in text else text.replace(b"\r\n", b"\n")


def _changes(old: list[bytes], new: list[bytes]) -> Iterator[Change]:
    def side(lines: list[bytes], index: int | None) -> Operation | None:
        if index is None:
            return None
        return Operation(index + 1, lines[index].decode(errors="backslashreplace"), None)

    return (Change(side(old, x), side(new, y)) for x, y in unlike_places(old, new))


def unlike_places(
    old: Sequence[Hashable], new: Sequence[Hashable]
) -> Iterator[tuple[int | None, int | None]]:
    """The two indices of each change. One is None where an item was added or removed."""
    start = first_difference(old, new)
    end = first_difference(old[start:][::-1], new[start:][::-1])
    ours, theirs = old[start : len(old) - end], new[start : len(new) - end]
    spans = [("replace", 0, len(ours), 0, len(theirs))]
    if max(len(ours), len(theirs)) <= MAX_ALIGNED:
        spans = list(difflib.SequenceMatcher(None, ours, theirs).get_opcodes())
    for tag, i, i_end, j, j_end in spans:
        places = range(start + i, start + i_end), range(start + j, start + j_end)
        for x, y in zip_longest(*places) if tag != "equal" else ():
            if x is None or y is None or old[x] != new[y]:
                yield x, y
