"""JAX's jaxprs, as printed from 2020 on."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.jaxpr.meaning import is_ref, meaning
from isoarch.readers.source import HASH_REMARKS, Format, Source
from isoarch.readers.xla.prose import first_graph, read_each

_STRAY = re.compile(r"^[ \t]*+[a-z_]++:\w++\[[\d,]*+\] = \w", re.M)
# The mesh axes that a type varies over, and a set of axes among the parameters.
_SET = re.compile(
    r"(?:\](?=\{)|frozenset\(|_axes=|axis_names=)\{(?:[UVR]:)?\(?((?:[\w']++, ?)+[\w']++)\)?\}"
)


def _sorted(match: re.Match[str]) -> str:
    """Python prints a set in an order that follows the hash seed."""
    comma = ", " if ", " in match[1] else ","
    members = comma.join(sorted(match[1].split(comma)))
    return (
        match.string[match.start() : match.start(1)]
        + members
        + match.string[match.end(1) : match.end()]
    )


def _find(text: str) -> int | None:
    if "lambda" not in text:
        return None
    # Detection imports every reader, so each compiles its patterns only when it needs them.
    from isoarch.readers.jaxpr import syntax

    return first_graph(syntax.START, text)


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.jaxpr import syntax
    from isoarch.readers.jaxpr.parser import Parser

    # Web pages put no-break spaces between words.
    source.rewrite(_SET.sub(_sorted, source.text.replace("\xa0", " ")))
    shared = frozenset(syntax.LET.findall(source.text))
    annotated = "#" in source.text

    def read(position: int) -> tuple[Graph, int]:
        return Parser(source, position, shared, annotated=annotated).graph()

    return read_each(source, syntax.START, _STRAY, read)


FORMAT = Format(Dialect("jaxpr", meaning, is_ref), _find, _read, remarks=HASH_REMARKS)
