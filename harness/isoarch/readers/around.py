"""The text around the graphs: all of a file that its reader did not consume."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from isoarch.ir import Graph, TextLine
from isoarch.readers import paste
from isoarch.readers.passes import BANNER
from isoarch.readers.source import LINE_END, Position, Source


@dataclass(frozen=True)
class Passage:
    """A run of lines. The first and the last may be what a graph left of theirs."""

    line: int
    text: str
    after_graph: bool = False
    """Whether it starts on a line where something that was consumed ends."""


def passages(source: Source, text: str, graphs: Sequence[Graph]) -> list[Passage]:
    """`text` is what the reader was given; it may since have taken the comments out of its own."""
    given = text.split("\n")
    seen = given if source.text is text else source.text.split("\n")
    spans = sorted(source.consumed or map(_extent, graphs))
    found, inside = [], set(source.passed_over)
    for (first, left), (last, right) in _between(spans, len(given)):
        inside.difference_update(range(first + (left > 0), last) if inside else ())
        if first == last:
            parts = [seen[first - 1][left:right]]
        else:
            head = seen[first - 1][left:] if left else given[first - 1]
            parts = [head, *given[first : last - 1], seen[last - 1][:right]]
        if any(map(str.strip, parts)):
            found.append(Passage(first, "\n".join(parts), left > 0))
    return found + [Passage(line, given[line - 1]) for line in inside]


def _between(
    spans: Iterable[tuple[Position, Position]], lines: int
) -> Iterator[tuple[Position, Position]]:
    reached = (1, 0)
    for start, end in [*spans, ((lines, LINE_END), (lines, LINE_END))]:
        # Most definitions start on the line below the last one.
        if start > reached and (reached[1], start) != (LINE_END, (reached[0] + 1, 0)):
            yield reached, start
        reached = max(reached, end)


def _extent(graph: Graph) -> tuple[Position, Position]:
    functions = graph.body.functions()
    first = min([function.line for function in functions if function.line], default=1)
    return (first, 0), (max(first, *(function.end_line for function in functions)), LINE_END)


def text_lines(
    found: Sequence[Passage], graphs: Sequence[Graph], remarks: re.Pattern[str] | None, raw: str
) -> tuple[TextLine, ...]:
    """The lines that count. `raw` is the file's text with its log prefixes."""
    kept = []
    for passage in sorted(found, key=lambda passage: passage.line):
        text = BANNER.sub("", passage.text)
        if remarks:
            text = remarks.sub(lambda match: "\n" * match[0].count("\n"), text)
        for index, line in enumerate(text.split("\n")):
            if line.strip():
                kept.append((passage.line + index, passage.after_graph and not index, line))
    if not kept:
        return ()
    starts, logged = sorted(_extent(graph)[0][0] for graph in graphs), raw.split("\n")
    return tuple(
        TextLine(n, bisect_left(starts, n + after), line, paste.severity(logged[n - 1]))
        for n, after, line in kept
    )


def without_graphs(data: bytes) -> tuple[TextLine, ...]:
    """The lines that count of a part of a log that holds no graph."""
    raw = paste.as_text(data)
    return text_lines([Passage(1, paste.unpaste(raw))], (), None, raw)
