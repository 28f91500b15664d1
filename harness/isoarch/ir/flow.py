"""Branches and back edges: the basic blocks of a `Block` whose `branches` is set.

Each basic block starts with a node named `BASIC_BLOCK`. That node's first result is the block's
label, and any others are its arguments. The first basic block is the entry. The last node of each
is its terminator, and goes to the labels among its operands. A node named `PHI` has a value and a
label for each predecessor, in any order. A value may be used above its definition.
"""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.ir.model import Block, Node, Op, SSAValue
from isoarch.ir.traversal import postorder

BASIC_BLOCK = "^block"
PHI = "phi"
LABEL = "label"

BasicBlock = list[Node]


def start_of(label: SSAValue, line: int, text: str, arguments: Sequence[SSAValue] = ()) -> Node:
    """The node that starts a basic block. Branches may hold its label already."""
    results = [label, *arguments]
    label.type = LABEL
    op = Op(BASIC_BLOCK, (), tuple([value.type for value in results]))
    node = Node(op, [], results, (), (), line, text, None)
    for index, value in enumerate(results):
        value.node, value.index = node, index
    return node


def basic_blocks(block: Block) -> list[BasicBlock]:
    """In the order written."""
    nodes = block.nodes
    starts = [index for index, node in enumerate(nodes) if node.op.name == BASIC_BLOCK]
    return [nodes[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def flow_order(blocks: list[BasicBlock]) -> tuple[list[int], list[int]]:
    """The positions of the blocks that can run, in reverse postorder; and those of the others.

    The first order follows from the branches alone, and has each definition above its uses.
    """
    position = {nodes[0].results[0]: index for index, nodes in enumerate(blocks)}

    def successors(index: int) -> list[int]:
        return [position[v] for v in reversed(blocks[index][-1].operands) if v in position]

    reached = postorder([0], successors)[::-1] if blocks else []
    return reached, sorted(set(position.values()).difference(reached))


def is_phi(node: Node) -> bool:
    return node.op.name == PHI and len(node.results) == 1 and not len(node.operands) % 2


def incoming(phi: Node, rank: dict[SSAValue, int]) -> list[tuple[int, SSAValue, SSAValue]]:
    """A phi's pairs as (position written, value, label), sorted by their labels' ranks."""
    pairs = zip(range(len(phi.operands)), phi.operands[::2], phi.operands[1::2], strict=False)
    return sorted(pairs, key=lambda pair: rank.get(pair[2], len(rank)))
