"""MLIR of any dialect, in its custom and generic forms. StableHLO and Triton's IR are MLIR."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.dialects import is_mutable
from isoarch.readers.mlir.meaning import meaning
from isoarch.readers.passes import HEADER
from isoarch.readers.scan import STRING
from isoarch.readers.source import SLASH_COMMENT, Format, Source
from isoarch.readers.xla.prose import first_graph, read_each, without_comments

# A warning in a log quotes a line of the input, with a caret below it.
_DIAGNOSTIC = re.compile(r"^\S++ (?:error|warning|note|remark): .*+\n.*+\n[ \t]*+\^$", re.M)
_COMMENT = re.compile(r'"(?>(?:[^"\\\n]++|\\.)*)"?|(//.*+)')
# Web pages put no-break spaces between words.
_NO_BREAK = re.compile(rf"({STRING})|\xa0")
_REMARKS = re.compile(SLASH_COMMENT, re.M)


def _find(text: str) -> int | None:
    return first_graph(syntax.START, text)


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.mlir.parser import Parser
    from isoarch.readers.mlir.tokens import Aliases

    # A pass that runs on one function prints it alone, without the others that it calls.
    partial = "IR Dump" in source.text and HEADER.search(source.text) is not None
    if "^\n" in source.text:
        for diagnostic in _DIAGNOSTIC.finditer(source.text):
            line = source.line_at(diagnostic.start())
            source.passed_over += range(line, line + 3)
        source.rewrite(_DIAGNOSTIC.sub("\n\n", source.text))
    if "\xa0" in source.text:
        source.rewrite(_NO_BREAK.sub(lambda match: match[1] or " ", source.text))
    without_comments(source, _COMMENT)
    aliases = Aliases()

    def read(position: int) -> tuple[Graph | None, int]:
        return Parser(source, position, aliases, partial=partial).module()

    return read_each(source, syntax.START_OR_ALIAS, syntax.STRAY, read)


FORMAT = Format(Dialect("mlir", meaning, is_mutable), _find, _read, remarks=_REMARKS)
