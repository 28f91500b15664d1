"""The graphs of one file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from isoarch.ir.meaning import Dialect
from isoarch.ir.model import Block, Graph, Node


class TextLine(NamedTuple):
    """A line, or a part of one, that belongs to no graph and is no comment or banner."""

    line: int
    graphs_above: int
    text: str
    severity: str = ""
    """What its log prefix said, if that was a warning or worse."""

    def shown(self) -> str:
        return f"{self.severity}: {self.text.strip()}" if self.severity else self.text.strip()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Document:
    """What one file holds. Two files are compared graph by graph, by position."""

    origin: str
    dialect: Dialect
    graphs: tuple[Graph, ...]
    canonical: bool = False
    """Whether it was read from a golden or canonical text, which has no names of the user's."""
    older: bool = False
    """Whether an earlier release wrote that text."""
    text: tuple[TextLine, ...] = ()
    """What stands around the graphs. It is no part of a golden or a hash."""
    margin: tuple[TextLine, ...] = ()
    """A prefix of no known form that stood on its lines, each time that it changed."""

    def blocks(self) -> Iterator[Block]:
        """Every block. A function that many nodes call comes once."""
        for graph in self.graphs:
            for function in graph.body.functions():
                yield from function.walk()

    def nodes(self) -> Iterator[Node]:
        """Every node of every block."""
        for block in self.blocks():
            yield from block.nodes
