"""The graphs of one file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from isoarch.ir.meaning import Dialect
from isoarch.ir.model import Block, Graph, Node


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

    def blocks(self) -> Iterator[Block]:
        """Every block. A function that many nodes call comes once."""
        for graph in self.graphs:
            for function in graph.body.functions():
                yield from function.walk()

    def nodes(self) -> Iterator[Node]:
        """Every node of every block."""
        for block in self.blocks():
            yield from block.nodes
