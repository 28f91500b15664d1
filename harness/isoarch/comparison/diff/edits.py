"""An edit, and the two functions that it is between."""

from __future__ import annotations

from copy import copy
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from isoarch.comparison.diff.matching import NONE, Matched
from isoarch.comparison.diff.pairing import Keys, definitions, function_name, is_module
from isoarch.comparison.proof.flat import Flat
from isoarch.comparison.proof.forms import Forms
from isoarch.ir import Block, Meaning, Node
from isoarch.readers.symbols import bare


class EditKind(Enum):
    CHANGED = auto()
    MOVED = auto()
    CROSSED = auto()
    """Moved across an operation whose effects bind it."""


class MatchedFunction(Matched):
    """One side of a pair of functions."""

    def __init__(self, forms: Forms, block: Block, flat: Flat, hashes: list[int]) -> None:
        super().__init__(flat, hashes)
        self.block = block
        self.body = forms.graph.body
        self.parts = forms.dialect.parts
        self.meanings: dict[Node, Meaning] = forms.effects.meanings
        self.whole = block if block in forms.flats else forms.graph.body
        """The function of which `block` may be only the part that changed."""
        self.waits = forms.flats[self.whole].waits

    @cached_property
    def vertex(self) -> dict[Node, int]:
        return {node: v for v, node in enumerate(self.flat.places) if type(node) is Node}

    @cached_property
    def homes(self) -> dict[object, Block]:
        """The block of each node and input that is in a region."""
        _, *regions = self.block.walk()
        return {item: block for block in regions for item in (*block.inputs, *block.nodes)}

    def as_written(self) -> list[list[int]]:
        """Each block's nodes, in the order of the dump."""
        blocks = list(self.block.walk())
        if len(blocks) == 1 and not self.flat.emitted:
            return [[v for v, place in enumerate(self.flat.places) if type(place) is Node]]
        return [[self.vertex[node] for node in block.nodes] for block in blocks]

    def home(self, vertex: int) -> Block:
        place = self.flat.places[vertex]
        return place if isinstance(place, Block) else self.homes.get(place, self.block)

    @cached_property
    def _definitions(self) -> dict[object, Node]:
        found: dict[object, Node] = {}
        for definition in definitions(self.block):
            found[definition] = definition
            for region in definition.blocks:
                for block in () if region.closed else region.walk():
                    found.update(dict.fromkeys((block, *block.inputs, *block.nodes), definition))
        return found

    def definition(self, vertex: int) -> Node | None:
        """The definition of a module that a vertex is, or lies in."""
        return self._definitions.get(self.flat.places[vertex])

    def function(self, vertex: int) -> str:
        """The symbol of the function that a vertex is, or lies in; or empty."""
        if owner := self.definition(vertex):
            return function_name(owner)
        return "" if self._definitions or is_module(self.block) else bare(self.block.name)

    def take_keys(self, keys: Keys) -> None:
        owners = map(self._definitions.get, self.flat.places if keys else ())
        self.keys = {v: keys[owner] for v, owner in enumerate(owners) if owner and owner in keys}

    def afresh(self) -> MatchedFunction:
        """The same function, with nothing paired."""
        again = copy(self)
        again.partner = [NONE] * len(self.partner)
        return again


class Edit(NamedTuple):
    """A vertex of each function; one of them may be `NONE`."""

    a: MatchedFunction
    b: MatchedFunction
    u: int
    v: int
    kind: EditKind = EditKind.CHANGED

    def function(self) -> str:
        """The name of its function on the second side, if that is there: a golden keeps few."""
        a, b = self.a, self.b
        if self.v != NONE:
            return b.function(self.v)
        if (owner := a.definition(self.u)) is None:
            return b.function(len(b.partner) - 1)
        partner = a.partner[a.vertex[owner]]
        return a.function(self.u) if partner == NONE else b.function(partner)
