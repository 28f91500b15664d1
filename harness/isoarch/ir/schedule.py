"""Puts a block's nodes in an order in which each comes after all that it needs."""

from __future__ import annotations

from isoarch.ir.model import Block, Node
from isoarch.ir.traversal import postorder


def looks_ahead(block: Block) -> bool:
    """Whether a value is used above its definition, as an unordered block allows."""
    if block.ordered:
        return False
    below: set[Node | None] = set(block.nodes)
    for node in block.nodes:
        for value in node.uses() if node.blocks or node.after else node.operands:
            if value.node in below:
                return True
        below.remove(node)
    return False


def schedule(block: Block) -> list[Node]:
    """`block.nodes` itself, unless some must move up."""
    return definitions_first(block) if looks_ahead(block) else block.nodes


def definitions_first(block: Block) -> list[Node]:
    """The order written, but with each definition moved above its first use."""
    needs = dependencies(block)
    return postorder(block.nodes, needs.__getitem__)


def dependencies(block: Block) -> dict[Node, list[Node]]:
    """For each of a block's nodes, those of the same block whose results it uses."""
    own = set(block.nodes)
    return {node: [v.node for v in node.uses() if v.node and v.node in own] for node in block.nodes}
