"""Compare two texts. Only a window at the first difference is diffed, however long they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from isoarch.comparison.values.finding import IDENTICAL, Evidence, Finding
from isoarch.verdict import Verdict

CONTEXT = 2
WINDOW_LINES = 400
MAX_SHOWN = 30
MAX_COLUMNS = 160
_STEP = 1 << 16


@dataclass(frozen=True)
class TextDifference(Evidence):
    line: int
    """The number of the window's first line."""
    expected: tuple[str, ...]
    actual: tuple[str, ...]


def compare_text(expected: bytes, actual: bytes) -> Finding:
    if expected == actual:
        return IDENTICAL
    import difflib

    first = first_difference(expected, actual)
    line = expected.count(b"\n", 0, first) + 1
    start = expected.rfind(b"\n", 0, first) + 1
    column, above = first - start, min(CONTEXT, line - 1)
    for _ in range(above):
        start = expected.rfind(b"\n", 0, start - 1) + 1
    # Long lines are shown from just before the column where the texts part.
    skip = column - 40 if column > MAX_COLUMNS - 40 else 0
    old, new = (_window(text, start, skip) for text in (expected, actual))
    lines = []
    for group in difflib.SequenceMatcher(None, old, new, False).get_grouped_opcodes(CONTEXT):
        lines.append(f"at line {line - above + group[0][1]}")
        for tag, i, i_end, j, j_end in group:
            lines += [f"{' ' if tag == 'equal' else '-'} {text}" for text in old[i:i_end]]
            lines += [f"+ {text}" for text in new[j:j_end] if tag != "equal"]
    if len(lines) > MAX_SHOWN:
        lines[MAX_SHOWN:] = ["…"]
    evidence = TextDifference(line - above, old, new)
    summary = f"the text differs from line {line:,}, column {column + 1:,}"
    return Finding(Verdict.DIFFERENT, False, summary, tuple(lines), evidence=evidence)


def first_difference(a: Sequence[object], b: Sequence[object]) -> int:
    """The length of the start that they share."""
    start, end = 0, min(len(a), len(b))
    for step in (_STEP, 1):
        while start < end and a[start : start + step] == b[start : start + step]:
            start += step
    return min(start, end)


def _window(text: bytes, start: int, skip: int) -> tuple[str, ...]:
    lines: list[str] = []
    while start < len(text) and len(lines) < WINDOW_LINES:
        newline = text.find(b"\n", start)
        end = len(text) if newline < 0 else newline
        left = start + skip if start + skip < end else start
        right = min(end, left + MAX_COLUMNS)
        shown = text[left:right].decode(errors="backslashreplace").replace("\r", r"\r")
        if right == end and shown.endswith((" ", "\t")):
            shown += "⏎"
        if left > start:
            shown = f"…{shown}"
        if right < end:
            shown += "…"
        lines.append(f"{shown} (no newline at the end)" if newline < 0 else shown)
        start = end + 1
    return tuple(lines)
