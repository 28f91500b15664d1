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


def compare_text(expected: bytes, actual: bytes, lines_above: int = 0) -> Finding:
    """`lines_above` were cut from the start of both."""
    if expected == actual:
        return IDENTICAL
    import difflib

    first = first_difference(expected, actual)
    line = expected.count(b"\n", 0, first) + 1
    start = expected.rfind(b"\n", 0, first) + 1
    column, above = first - start, min(CONTEXT, line - 1)
    line += lines_above
    for _ in range(above):
        start = expected.rfind(b"\n", 0, start - 1) + 1
    # Long lines are shown from just before the column where the texts part.
    skip = column - 40 if column > MAX_COLUMNS - 40 else 0
    old, new = (window(text, start, skip) for text in (expected, actual))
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
    return shared_from(a, 0, b, 0)


def shared_from(a: Sequence[object], i: int, b: Sequence[object], j: int) -> int:
    """The length of what `a[i:]` and `b[j:]` start with. The time that it takes follows that."""
    same, step, end = 0, 16, min(len(a) - i, len(b) - j)
    while step and same < end:
        step = min(step, end - same)
        if a[i + same : i + same + step] == b[j + same : j + same + step]:
            same, step = same + step, min(2 * step, _STEP)
        else:
            end, step = same + step, step // 2
    return same


def shared_end(a: bytes, b: bytes, most: int) -> int:
    """The length of the end that they share, up to `most`."""
    same = 0
    while step := min(_STEP, most - same):
        x, y = (text[len(text) - same - step : len(text) - same] for text in (a, b))
        if x != y:
            return same + first_difference(x[::-1], y[::-1])
        same += step
    return same


def window(text: bytes, start: int = 0, skip: int = 0) -> tuple[str, ...]:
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
