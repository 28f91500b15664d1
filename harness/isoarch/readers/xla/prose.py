"""Finding the graphs in a text that also holds prose, logs and comments."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from isoarch.readers.scan import excerpt
from isoarch.readers.source import Source

_T = TypeVar("_T")
_SEPARATOR = re.compile(r"// -----\s*+$|// -----// IR Dump|// \*\*\* IR Dump")


def first_graph(start: re.Pattern[str], text: str) -> int | None:
    """Where a pattern first matches outside a `//` comment.

    It is None if a prefix stands before it and on the next line too: that is a log's, and
    detection tries again without it.
    """
    position = 0
    while match := start.search(text, position):
        prefix = text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip()
        position = text.find("\n", match.start()) + 1 or len(text)
        if "//" not in prefix:
            following = _without_numbers(text[position : position + len(prefix) + 200])
            logged = prefix and following.startswith(_without_numbers(prefix))
            return None if logged else match.start()
    return None


def _without_numbers(text: str) -> str:
    return re.sub(r"[\d \t]+", "", text)


def without_comments(source: Source, pattern: re.Pattern[str]) -> None:
    """Blank what the pattern's group matches; the rest of it matches strings. Lines stay."""
    if "//" in source.text or "/*" in source.text:
        source.rewrite(pattern.sub(_blank, source.text))


def _blank(match: re.Match[str]) -> str:
    comment = match[1]
    if comment is None:
        return match[0]
    # The line between the modules of a test file stays, as prose that ends a module.
    return "-----" if _SEPARATOR.match(comment) else "\n" * comment.count("\n") or " "


def read_each(
    source: Source,
    start: re.Pattern[str],
    stray: re.Pattern[str],
    read: Callable[[int], tuple[_T | None, int]],
    damaged: str = "an operation outside any graph. Is a header missing or damaged?",
) -> list[_T]:
    """Read a graph wherever `start` matches; `read` returns it, and the offset of its end.

    The rest is text, unless `stray` finds an operation in it: then a graph has lost its header
    or has ended early, and the file is damaged. `{}` in `damaged` quotes what it found.
    """
    graphs: list[_T] = []
    text, position = source.text, 0
    while True:
        match = start.search(text, position)
        if found := stray.search(text, position, match.start() if match else len(text)):
            raise source.error(damaged.format(excerpt(found[0])), source.line_at(found.end()))
        if match is None:
            return graphs
        graph, end = read(match.start())
        source.consume(match.start(), end)
        position = end if graph else max(end, text.find("\n", match.start()), match.end())
        graphs += [graph] if graph else []
