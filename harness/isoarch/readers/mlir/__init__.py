"""MLIR of any dialect, in its custom and generic forms. StableHLO and Triton's IR are MLIR."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.dialects import is_mutable
from isoarch.readers.mlir.meaning import meaning
from isoarch.readers.passes import HEADER
from isoarch.readers.source import Format, Source
from isoarch.readers.xla.prose import first_graph, read_each, without_comments

# A warning in a log quotes a line of the input, with a caret below it.
_DIAGNOSTIC = re.compile(r"^\S++ (?:error|warning|note|remark): .*+\n.*+\n[ \t]*+\^$", re.M)
_COMMENT = re.compile(r'"(?>(?:[^"\\\n]++|\\.)*)"?|(//.*+)')


def _find(text: str) -> int | None:
    return first_graph(syntax.START, text)


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.mlir.parser import Parser
    from isoarch.readers.mlir.tokens import Aliases

    # A pass that runs on one function prints it alone, without the others that it calls.
    partial = "IR Dump" in source.text and HEADER.search(source.text) is not None
    if "^\n" in source.text:
        text = _DIAGNOSTIC.sub("\n\n", source.text)
        source = Source(text, source.origin, source.unread)
    source = without_comments(source, _COMMENT)
    aliases = Aliases()

    def read(position: int) -> tuple[Graph | None, int]:
        return Parser(source, position, aliases, partial=partial).module()

    return read_each(source, syntax.START_OR_ALIAS, syntax.STRAY, read)


FORMAT = Format(Dialect("mlir", meaning, is_mutable), _find, _read)
