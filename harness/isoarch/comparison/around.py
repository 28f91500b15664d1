"""Compares the text around the graphs. docs/reference/diff.md lists what doesn't count."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

from isoarch.comparison.diff.explanation import clipped
from isoarch.comparison.lines import MAX_CHANGES, unlike_places
from isoarch.comparison.result import Change, Comparison, Operation
from isoarch.ir import Document, TextLine
from isoarch.readers.scan import QUOTED
from isoarch.readers.source import DIRECTIVE
from isoarch.verdict import Verdict

MAX_SHOWN = 10
_SPACES = re.compile(rf"({QUOTED})|\s+")
_OPENS_BLOCK = re.compile(r"(?:def|class|if|elif|else|for|while|with|try|except|finally)\b.*:$")
# Signs that a line is code and not prose: in an IR, or in a program that embeds one.
_CODE = re.compile(
    r"""(?<![\w%])[%@^][\w"]|[;{}(\[]$|\s=\s|^[#!]\w|^"?[\w.:]++"?\(|^\w++\.[\w.]++\s*+(?:$|["<{])"""
    r"|^(?:def|class) \w++[(:]|^(?:from \S++ )?import [\w.]++(?:$|,| as )|^[{}]"
    rf"|^{DIRECTIVE}"
)
_ADVICE = "To leave the text around graphs out, use graphs_only (--graphs-only)."


def compare_around(a: Document, b: Document, *, titles: bool = True) -> Comparison:
    """`identical` or `different`."""
    if a.canonical or b.canonical:
        return Comparison(Verdict.IDENTICAL, warnings=left_out(a) + left_out(b))
    origins = a.origin, b.origin
    found = compare_text_lines(a.text, b.text, origins, titles=titles)
    if found.verdict is not Verdict.IDENTICAL or not (a.margin or b.margin):
        return found
    if a.margin and b.margin:
        margins = compare_text_lines(a.margin, b.margin, origins, titles=False)
        return replace(margins, warnings=found.warnings)
    logged = a if a.margin else b
    warning = f"only {logged.origin} has a prefix on its lines: {_quoted(logged.margin[:1])}"
    return replace(found, warnings=(*found.warnings, warning))


def left_out(document: Document) -> tuple[str, ...]:
    """A warning, if the document has text that a golden can't hold."""
    if not document.text:
        return ()
    where = f"{clipped(document.origin)}:{document.text[0].line}"
    return (f"a golden holds graphs only, so {where} is left out: {_quoted(document.text)}",)


def compare_text_lines(
    ours: Sequence[TextLine], theirs: Sequence[TextLine], origins: tuple[str, str], *, titles: bool
) -> Comparison:
    """With `titles`, prose above the first graph of only one side is just a warning."""
    warnings: tuple[str, ...] = ()
    above = [list(takewhile(lambda each: not each.graphs_above, side)) for side in (ours, theirs)]
    title = above[0] + above[1]
    if titles and title and not all(above) and all(map(_is_prose, title)):
        origin = origins[0 if above[0] else 1]
        warnings = (f"only {origin} has a title, which is not compared: {_quoted(title)}",)
        ours, theirs = ours[len(above[0]) :], theirs[len(above[1]) :]
    places = islice(unlike_places(list(_keys(ours)), list(_keys(theirs))), MAX_CHANGES)
    changes = tuple(Change(_side(ours, x), _side(theirs, y)) for x, y in places)
    if not changes:
        return Comparison(Verdict.IDENTICAL, warnings=warnings)
    lines = [line for change in changes[:MAX_SHOWN] for line in _shown(change)]
    lines += ["…"] if len(changes) > MAX_SHOWN else []
    return Comparison(Verdict.DIFFERENT, changes, warnings, tuple(lines))


def joined(graphs: Comparison, text: Comparison) -> Comparison:
    """The verdict of the graphs stands unless the text differs."""
    warnings = (*graphs.warnings, *text.warnings)
    if text.verdict is Verdict.IDENTICAL:
        return replace(graphs, warnings=warnings)
    if graphs.verdict.within(Verdict.REORDERED):
        head = f"the graphs are {graphs.verdict}, but the text around them differs"
        lines = (head, *text.explanation, _ADVICE)
        return Comparison(Verdict.DIFFERENT, text.changes, warnings, lines)
    head = f"the graphs are {graphs.verdict}, and the text around them differs"
    lines = (*graphs.explanation, head, *text.explanation)
    return Comparison(Verdict.DIFFERENT, graphs.changes + text.changes, warnings, lines)


def _is_prose(line: TextLine) -> bool:
    return not _CODE.search(line.text.strip())


def _keys(lines: Sequence[TextLine]) -> Iterator[tuple[int, int, str, str]]:
    """White space counts only in a string, and where it ends a Python block."""
    blocks: list[int] = []
    for line in lines:
        spaced = line.text.expandtabs()
        indent, text = len(spaced) - len(spaced.lstrip()), line.text.strip()
        while blocks and indent <= blocks[-1]:
            blocks.pop()
        words = _SPACES.sub(lambda match: match[1] or " ", text)
        yield line.graphs_above, len(blocks), line.severity, words
        if _OPENS_BLOCK.match(text):
            blocks.append(indent)


def _side(lines: Sequence[TextLine], index: int | None) -> Operation | None:
    return None if index is None else Operation(lines[index].line, lines[index].shown(), None)


def _shown(change: Change) -> Iterator[str]:
    sides = [(sign, side) for sign, side in (("-", change.a), ("+", change.b)) if side]
    yield f"at line {' and '.join(dict.fromkeys(str(side.line) for _, side in sides))}"
    for sign, side in sides:
        yield f"{sign} {clipped(side.text)}"


def _quoted(lines: Sequence[TextLine]) -> str:
    more = f" and {len(lines) - 3:,} more" if len(lines) > 3 else ""
    return ", ".join(f'"{clipped(line.shown())}"' for line in lines[:3]) + more
