"""The graph model, what operations mean, and the canonical text."""

from isoarch.ir.document import Document, TextLine
from isoarch.ir.meaning import (
    ALL,
    BARRIER,
    CONSTANT,
    IO,
    PURE,
    RANDOM,
    Dialect,
    Effect,
    Meaning,
    Parts,
)
from isoarch.ir.model import Attrs, Block, Graph, Hidden, Node, Op, SSAValue, literal

__all__ = [
    "ALL",
    "BARRIER",
    "CONSTANT",
    "IO",
    "PURE",
    "RANDOM",
    "Attrs",
    "Block",
    "Dialect",
    "Document",
    "Effect",
    "Graph",
    "Hidden",
    "Meaning",
    "Node",
    "Op",
    "Parts",
    "SSAValue",
    "TextLine",
    "literal",
]
