"""What an operation means: what it may not move across, and which rewrites keep its bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntFlag

from isoarch.ir.model import Node, Op, SSAValue


class Effect(IntFlag):
    """What an operation does besides computing its results. Combine them with `|`."""

    NONE = 0
    RANDOM = 1
    """Draws from a hidden generator: keeps its order among all that do."""
    IO = 2
    """Prints, raises, communicates or calls back: keeps its order among all that do."""
    BARRIER = 4
    """May do anything. Nothing moves across it, but a `constant`."""
    READS = 8
    """Reads any memory: keeps its order with all that write."""
    WRITES = 16
    """Writes any memory: keeps its order with all that read or write. For a format with raw
    pointers, where `Meaning.writes` can't say which storage."""
    CHECKS = 32
    """Stops the program unless something holds, on which what follows may rely. Only what is
    `total` or a `constant` moves across it."""


ALL = (-1,)
"""Every operand, for `Meaning.writes` and `Meaning.aliases`."""


@dataclass(frozen=True, slots=True)
class Meaning:
    """The default is a pure operation that reads its operands and makes fresh results.

    Describe only the node itself. What its regions and callees do is added to it, so a loop or
    a call is `PURE`. Numbers are positions in `node.operands`. Tokens need nothing: they are
    operands. Storage (`reads`, `writes`, `aliases`, `external`) concerns only values whose type
    the dialect calls mutable. Effects and storage order nothing in an unordered block.
    """

    effects: Effect = Effect.NONE
    reads: bool = True
    """False for a true view or a shape query, which may move across a write to the elements."""
    writes: tuple[int, ...] = ()
    """The operands whose storage it changes."""
    aliases: tuple[int, ...] = ()
    """These operands and all its results may share storage from then on."""
    external: bool = False
    """Its results may share storage with the graph's inputs: a module's attribute, say."""
    passes_operands: bool = field(default=True, kw_only=True)
    """Whether its regions may be given its operands, or return its results. False if they only
    see elements."""
    constant: bool = False
    """It depends on nothing, and so may cross a barrier."""
    terms: tuple[int, ...] = ()
    """The two operands that `commutes`, `associates` and `symbol` speak of; one for a prefix."""
    commutes: bool = False
    """Swapping the terms can't change a bit, NaN payloads aside. It is not so for a float `max`
    (signed zeros) or a complex product (fused multiply-add)."""
    associates: bool = False
    """It is a sum or a product. It regroups with a term that has the same name and attributes,
    associates too, and has no other use."""
    symbol: str = ""
    """How an expression shows it: "+", "*". A constant gives its value here, such as "1"."""
    confined: frozenset[str] = frozenset()
    """What sets its arithmetic apart, such as an integer type that wraps. As a term, it regroups
    only with an operation that has all of these too."""
    total: bool = field(default=False, kw_only=True)
    """It can't trap or reach out of bounds, whatever its operands are, and so may cross a check."""
    exposes: tuple[SSAValue, ...] = field(default=(), kw_only=True)
    """Values that are no operands, but that join its `aliases`: the `B` of `address_of(B[4])`."""
    keeps_place: bool = field(default=False, kw_only=True)
    """Even in an unordered block, it keeps its order among all that do: a constructor, say."""


PURE = Meaning()
CONSTANT = Meaning(constant=True)
RANDOM = Meaning(Effect.RANDOM)
IO = Meaning(Effect.IO)
BARRIER = Meaning(Effect.BARRIER, aliases=ALL, external=True)
"""The meaning of any operation that a dialect doesn't know."""


@dataclass(frozen=True, slots=True)
class Parts:
    """An operation's content, by how much it matters to the reader of a diff."""

    core: str
    """What it does, spelled alike for all versions of the format. Empty for metadata."""
    exact: str = ""
    """The same, as this version spells it."""
    attributes: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    processor: tuple[str, ...] = ()
    """The attributes that describe the processor."""
    convention: tuple[str, ...] = ()
    """Those that follow from the target's calling convention and layout, if the targets differ."""
    metadata_operands: int = 0
    """How many of its last operands belong to its metadata."""


def _immutable(type: str) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class Dialect:
    """The meanings of one format's operations. Goldens name it, so its name never changes."""

    name: str
    meaning: Callable[[Node], Meaning]
    """Must depend on content alone (`node.op`; its operands' types, literals and defining
    nodes; its blocks), never on names or places, since a golden has none. It must give the same
    answer with commuting terms swapped, and must not raise, whatever the operands and
    attributes are. It is called for every node: return shared objects, or cache."""
    mutable: Callable[[str], bool] = _immutable
    """Whether a value of this type can be written in place, or can hold one that can."""
    parts: Callable[[Op], Parts] | None = None
    """Lets a diff show instructions before attributes. No verdict rests on it."""
