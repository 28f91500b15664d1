"""XLA's HLO text, optimised or not."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.hlo import syntax
from isoarch.readers.hlo.meaning import meaning
from isoarch.readers.source import SLASH_COMMENT, Format, Source
from isoarch.readers.xla.prose import first_graph, read_each, without_comments

_COMMENT = re.compile(
    r'"(?>(?:[^"\\\n]++|\\.)*)"?|(//.*+|/\*(?>(?:[^*/\n]++|\*(?!/)|/(?!\*)|\n(?!HloModule))*)\*/)'
)
_REMARKS = re.compile(rf"{SLASH_COMMENT}|^[ \t]*+/\*(?>(?:[^*/]++|\*(?!/)|/(?!\*))*)\*/", re.M)


def _find(text: str) -> int | None:
    return first_graph(syntax.START, text)


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.hlo.parser import Parser

    without_comments(source, _COMMENT)
    return read_each(
        source, syntax.START, syntax.STRAY, lambda position: Parser(source, position).module()
    )


FORMAT = Format(Dialect("hlo", meaning), _find, _read, remarks=_REMARKS)
