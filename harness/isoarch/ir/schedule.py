"""Puts a block's nodes in an order in which each comes after all that it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from isoarch.ir.model import Block, Node


def postorder(starts: Iterable[Node], needs: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The starts and all that they need, depth first, without recursion."""
    order = []
    seen = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(needs(start)))]
        while stack:
            for node in stack[-1][1]:
                if node not in seen:
                    seen.add(node)
                    stack.append((node, iter(needs(node))))
                    break
            else:
                order.append(stack.pop()[0])
    return order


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
    if not looks_ahead(block):
        return block.nodes
    own = set(block.nodes)
    return postorder(block.nodes, lambda n: [v.node for v in n.uses() if v.node and v.node in own])
