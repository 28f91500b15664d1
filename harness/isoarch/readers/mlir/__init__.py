"""StableHLO in its pretty and generic forms, and MLIR of any dialect in the generic form."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.meaning import meaning
from isoarch.readers.source import Format, Source
from isoarch.readers.xla.prose import first_graph, read_each, without_comments

_COMMENT = re.compile(r'"(?>(?:[^"\\\n]++|\\.)*)"?|(//.*+)')


def _find(text: str) -> int | None:
    return first_graph(syntax.START, text)


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.mlir.parser import Parser
    from isoarch.readers.mlir.tokens import Aliases

    source = without_comments(source, _COMMENT)
    aliases = Aliases()

    def read(position: int) -> tuple[Graph | None, int]:
        return Parser(source, position, aliases).module()

    return read_each(source, syntax.START_OR_ALIAS, syntax.STRAY, read)


FORMAT = Format(Dialect("mlir", meaning), _find, _read)
