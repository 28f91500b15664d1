"""Merge differentiable operations into prim::DifferentiableGraph nodes."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch_kernels.core.graph import group
from isoarch_kernels.core.nodes import DIFFERENTIABLE_GRAPH, Node
from isoarch_kernels.passes.partition import partition, schedule


def _belongs(node: Node) -> bool:
    return node.primitive.in_subgraph


def slice_differentiable(nodes: Sequence[Node]) -> list[Node]:
    """Constants and views stay outside."""
    leader = partition(nodes, lambda producer, _, user: _belongs(producer) and _belongs(user))
    return [
        group(DIFFERENTIABLE_GRAPH, part) if _belongs(part[0]) else part[0]
        for part in schedule(leader)
    ]
