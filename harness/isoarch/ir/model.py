"""The graph model that every format is read into.

Each field is one of three kinds:

- **Content** decides the verdict and is kept in goldens: `Op`, operands, literals, types,
  blocks, `after`, `ordered` and every `attrs`. It is made of strings, compared exactly, so a
  reader normalises white space and gives each constant one spelling that keeps all its bits.
  No name that a renaming may change belongs in it.
- **Names** only tell `identical` from `renamed`: `SSAValue.name`, `Block.name`, `Graph.names`.
- **Places** are only for reports: `line`, `text` and `source`.

What an operation means is not stored. A `Dialect` derives it from content, whenever a graph is
compared, so a golden written today gets tomorrow's corrections.

Readers make these objects with `isoarch.readers.builder.Builder`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from isoarch.ir.traversal import postorder

Attrs = tuple[tuple[str, str], ...]
"""(key, value) pairs of any text. Order counts, so sort them if the format ignores it."""


class Hidden(IntEnum):
    """What a dump can't show of an operation or a block. `False` and `True` are the first two.

    This is the only way for a reader to say so, and `comparison/hidden.py` is the only policy:
    graphs that agree in all that is visible are `undecided`. Which member it is only chooses
    the advice. A mark is no part of what is compared.
    """

    NOTHING = 0
    DATA = 1
    """A constant is left out or rounded: `<Tensor>`, `constant({...})`."""
    CODE = 2
    """It runs code of which the dump gives at most a name."""
    TEXT = 3
    """The file holds what looks like a further graph, which was not read. It counts as text."""
    OUTDATED = 4
    """An earlier release stored it, without something that is now compared."""


class Op(NamedTuple):
    """What a node does, apart from its operands and blocks. Nodes may share one."""

    name: str
    attrs: Attrs = ()
    types: tuple[str, ...] = ()
    """One for each result; "" where the dump prints none."""
    hidden: Hidden | bool = Hidden.NOTHING

    def attr(self, key: str) -> str | None:
        """The value of one attribute."""
        for name, value in self.attrs:
            if name == key:
                return value
        return None


@dataclass(slots=True, eq=False, repr=False)
class SSAValue:
    """A node's result, a block's input (`node` is None), or an inline literal."""

    name: str
    """As the user writes it in an expression, without a sigil such as `%`."""
    type: str
    node: Node | None = None
    index: int = 0
    """Its position among the node's results or the block's inputs."""
    literal: str | None = None
    """An inline literal's text. Literals with equal text and type are the same value."""


def literal(text: str, type: str = "") -> SSAValue:
    """An operand written in place, such as the `2.0` of `mul a 2.0`. It is never written to."""
    return SSAValue(text, type, None, 0, text)


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One operation.

    Operands are a flat list. A format with nested or named arguments flattens them and records
    their shape in an attribute, such as `("args", "_, [_, _], dim=_")`.
    """

    op: Op
    operands: list[SSAValue]
    results: list[SSAValue]
    blocks: Sequence[Block]
    """Its regions and its callees, by position."""
    after: Sequence[SSAValue]
    """Control dependencies: a result of each node that must run first. Their order is ignored."""
    line: int
    """Counted from 1 in the user's file; 0 in a binary file."""
    text: str
    """The operation in the user's notation, on one line."""
    source: str | None
    """The `file:line` that the dump gives."""

    def uses(self) -> list[SSAValue]:
        """Every value that it or its regions name, with repeats."""
        used = [*self.operands, *self.after]
        for region in self.blocks:
            for block in () if region.closed else region.walk():
                used += block.outputs
                for node in block.nodes:
                    used += node.operands
                    used += node.after
        return used


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """A graph's body, a region, or a function. Inputs and outputs are positional.

    A region belongs to one node, and may use the values of the blocks around it. A function
    (`closed`) uses none, may be shared by many nodes, and is identified by its content alone.
    """

    name: str = ""
    """For reports: "in prim::FusionGroup_0"."""
    closed: bool = False
    ordered: bool = True
    """Whether nodes run in the order written. If not (HLO, ONNX), a value may be used above its
    definition, effects order nothing, and only operands and `after` do."""
    attrs: Attrs = ()
    branches: bool = field(default=False, kw_only=True)
    """Whether its nodes are basic blocks that branch to one another: see `isoarch.ir.flow`."""
    hidden: Hidden | bool = Hidden.NOTHING
    """Of its inputs or settings, such as a jaxpr's constants."""
    inputs: list[SSAValue] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    """In the order written."""
    outputs: list[SSAValue] = field(default_factory=list)
    line: int = 0
    text: str = ""
    """The header, in the user's notation."""
    input_lines: list[int] = field(default_factory=list)
    hidden_at: tuple[int, str] | None = None
    """The line and text of what is hidden, if that is not the header."""
    end_line: int = 0
    end_text: str = ""
    """The line that names the outputs."""

    def add_input(self, name: str, type: str, line: int) -> SSAValue:
        self.inputs.append(SSAValue(name, type, None, len(self.inputs)))
        self.input_lines.append(line)
        return self.inputs[-1]

    def add(
        self, op: Op, names: Sequence[str], operands: list[SSAValue], line: int, text: str
    ) -> Node:
        """Append a node, with a result for each name."""
        node = Node(op, operands, [], (), (), line, text, None)
        node.results += [SSAValue(name, op.types[i], node, i) for i, name in enumerate(names)]
        self.nodes.append(node)
        return node

    def walk(self) -> Iterator[Block]:
        """This block and every region inside it, outermost first. Callees are left out."""
        blocks = [self]
        for block in blocks:
            yield block
            blocks += [b for n in block.nodes if n.blocks for b in n.blocks if not b.closed]

    def functions(self) -> list[Block]:
        """Every function that this block reaches, once each, callees first; then the block."""
        return postorder([self], Block.callees)

    def callees(self) -> Iterator[Block]:
        """The functions that this block and its regions name directly, with repeats."""
        return iter(
            [c for b in self.walk() for n in b.nodes if n.blocks for c in n.blocks if c.closed]
        )


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Graph:
    """One whole program. Its settings, such as a module's attributes, are `body.attrs`.

    A module with several entry points, or with functions that nothing calls, is a body with
    `ordered=False` and no outputs, which holds a pure node for each: a public name goes in that
    node's attributes, and the function in its blocks. Their order in the file then doesn't count.
    """

    body: Block
    names: tuple[str, ...] = ()
    """Names that no value or block carries, and that may change in a renaming."""
