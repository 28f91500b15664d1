"""Merge elementwise operations, chunks and concatenations into prim::FusionGroup nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from isoarch_kernels.core.graph import Graph, free_values, group, prune, trim_groups
from isoarch_kernels.core.nodes import FUSION_GROUP, Kind, Node, Value
from isoarch_kernels.passes.partition import members, partition, producers, schedule

# These bound a kernel's size, and so the time to compile it.
MAX_NODES = 96
MAX_PIECES = 8


def _cuts(node: Node) -> bool:
    return node.primitive.kind is Kind.SPLIT_OR_JOIN


def _fusible(node: Node) -> bool:
    if _cuts(node):
        return max(len(node.inputs), len(node.outputs)) <= MAX_PIECES
    return node.primitive.kind is Kind.ELEMENTWISE


def _joins(producer: Node, value: Value, user: Node) -> bool:
    # A value that is broadcast would be computed again for each copy.
    spread = not _cuts(user) and value.type.size != user.outputs[0].type.size
    return _fusible(producer) and _fusible(user) and not spread


def _sink(graph: Graph, leader: dict[Node, Node]) -> None:
    """Move a group into the one group that uses it, so that its results are never stored."""
    made_by = producers(graph.nodes)
    uses: dict[Node, list[tuple[Value, Node]]] = {node: [] for node in graph.nodes}
    for node in graph.nodes:
        for value in node.inputs:
            if value in made_by:
                uses[made_by[value]].append((value, node))
    for part in reversed(schedule(leader)):
        head = leader[part[0]]
        edges = [(n, v, user) for n in part for v, user in uses[n] if leader[user] is not head]
        targets = list(dict.fromkeys(leader[user] for _, _, user in edges))
        if len(targets) == 1 and all(_joins(*e) for e in edges) and not any(map(_cuts, part)):
            leader.update(dict.fromkeys(part, targets[0]))


def _bound_sizes(leader: dict[Node, Node]) -> dict[Node, Node]:
    """Cut large groups into runs of consecutive nodes, which can't form a cycle."""
    bounded = dict(leader)
    for part in members(leader).values():
        for i, node in enumerate(part):
            bounded[node] = part[i - i % MAX_NODES]
    return bounded


def fuse(graph: Graph) -> Graph:
    # A chunk after a chunk would multiply the work in a kernel, and so would a cat after a cat.
    leader = partition(graph.nodes, _joins, once=_cuts)
    _sink(graph, leader)
    scalars = {node.outputs[0]: node for node in graph.nodes if node.is_scalar_constant}
    defined = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
    position = {value: i for i, value in enumerate(defined)}

    def fused(part: Sequence[Node]) -> Node:
        if len(part) == 1:
            return part[0]
        constants = [scalars[value] for value in free_values(part) if value in scalars]
        node = group(FUSION_GROUP, [*constants, *part])
        # Not in the order of use, or regrouping a product would change the group's signature.
        return replace(node, inputs=tuple(sorted(node.inputs, key=position.__getitem__)))

    nodes = [fused(part) for part in schedule(_bound_sizes(leader))]
    return graph.with_nodes(prune(trim_groups(nodes, graph.outputs), graph.outputs))
