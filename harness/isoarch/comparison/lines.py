"""Compares two files line by line, for what is no graph: PTX, assembly, generated source."""

from __future__ import annotations

import difflib
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, zip_longest

from isoarch.comparison.result import Change, Comparison, Operation
from isoarch.comparison.values.binary import compare_bytes
from isoarch.comparison.values.printed import compare_printed, differing_lines
from isoarch.comparison.values.text import CONTEXT, first_difference, shared_end
from isoarch.decoding import decode
from isoarch.record.values import Check
from isoarch.verdict import Verdict

MAX_ALIGNED = 5_000
"""difflib is quadratic. A longer stretch of changes is paired line for line."""
MAX_CHANGES = 10_000
_MAX_SPLIT, _MAX_LISTED = 1 << 22, 50 * MAX_CHANGES
_PIECE = 1 << 16
_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def compare_lines(a: bytes, b: bytes, check: Check | None = None) -> Comparison:
    """A byte order mark and the kind of line ending don't count. `check` may have a tolerance."""
    if a == b:
        return Comparison(Verdict.IDENTICAL)
    old, new, check = _decoded(a), _decoded(b), check or Check()
    if b"\0" in old or b"\0" in new:
        found = compare_bytes(a, b)
        return Comparison(Verdict.DIFFERENT, explanation=(found.summary, *found.detail))
    return compare_cut(old, new, check, marks_differ=a is not old or b is not new)


def compare_cut(old: bytes, new: bytes, check: Check, *, marks_differ: bool = False) -> Comparison:
    """Two texts in UTF-8, of which only the stretch that differs is copied."""
    above, old, new = _without_shared_ends(old, new)
    if old == new and not marks_differ:
        return Comparison(Verdict.IDENTICAL)
    old, new = old.replace(b"\r\n", b"\n"), new.replace(b"\r\n", b"\n")
    if old == new:
        return Comparison(Verdict.IDENTICAL, warnings=("the encodings or the line endings differ",))
    found = compare_printed(old, new, check, above)
    changes = () if found.passed else islice(_changes(old, new, check, above), MAX_CHANGES)
    return Comparison(found.verdict, tuple(changes), (), (found.summary, *found.detail))


def _decoded(data: bytes) -> bytes:
    return decode(data).encode("utf-8", "surrogatepass") if data.startswith(_MARKS) else data


def _without_shared_ends(old: bytes, new: bytes) -> tuple[int, bytes, bytes]:
    """How many lines were cut above, and the rest. A few are left on either side, to be shown."""
    first = first_difference(old, new)
    start, end = first + 1, len(old) - shared_end(old, new, min(len(old), len(new)) - first)
    for _ in range(CONTEXT + 1):
        start = old.rfind(b"\n", 0, max(start - 1, 0)) + 1
        end = old.find(b"\n", end) + 1 or len(old)
    above = sum(old[at : min(at + _PIECE, start)].count(b"\n") for at in range(0, start, _PIECE))
    return above, old[start:end], new[start : end + len(new) - len(old)]


def _changes(old: bytes, new: bytes, check: Check, above: int) -> Iterator[Change]:
    def side(number: int, line: bytes) -> Operation:
        return Operation(number, line.removesuffix(b"\n").decode(errors="backslashreplace"), None)

    tolerant = check.rtol or check.atol
    if (tolerant or len(old) > _MAX_SPLIT) and old.count(b"\n") == new.count(b"\n"):
        for line in differing_lines(old, new, check, above):
            if line.fault or not tolerant:
                yield Change(side(line.number, line.expected), side(line.number, line.actual))
        return
    # Of a longer stretch there would be more changes than are listed.
    ours, theirs = (text.split(b"\n", _MAX_LISTED)[:_MAX_LISTED] for text in (old, new))
    for x, y in unlike_places(ours, theirs):
        yield Change(
            None if x is None else side(above + x + 1, ours[x]),
            None if y is None else side(above + y + 1, theirs[y]),
        )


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
