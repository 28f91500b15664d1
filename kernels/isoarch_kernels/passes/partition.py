"""Gather connected nodes into groups without making a cycle.

Each node gets a level. An edge that may not lie inside a group climbs at least one level, and no
edge descends. A group is connected within one level, so no path can leave it and come back.
"""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Callable, Mapping, Sequence

from isoarch_kernels.core.nodes import Node, Primitive, Value

# Whether a value's edge, from its producer to a consumer, may lie inside a group.
Joins = Callable[[Node, Value, Node], bool]


def producers(nodes: Sequence[Node]) -> dict[Value, Node]:
    """Constants are left out: they are there from the start, like inputs."""
    return {value: node for node in nodes if not node.is_constant for value in node.outputs}


def partition(
    nodes: Sequence[Node], joins: Joins, once: Callable[[Node], bool] = lambda node: False
) -> dict[Node, Node]:
    """Map each node to its group's leader. An operation marked `once` can't follow itself."""
    made_by = producers(nodes)
    level: dict[Node, int] = {}
    # The `once` operations on the way to each node, within its group.
    upstream: dict[Node, set[Primitive]] = {}
    leader = {node: node for node in nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    def lowest_level(node: Node, value: Value) -> int:
        producer = made_by[value]
        if joins(producer, value, node) and node.primitive not in upstream[producer]:
            return level[producer]
        return level[producer] + 1

    for node in nodes:
        made = [value for value in node.inputs if value in made_by]
        level[node] = max((lowest_level(node, value) for value in made), default=0)
        upstream[node] = {node.primitive} if once(node) else set()
        for producer in (made_by[value] for value in made):
            if level[producer] == level[node]:
                upstream[node] |= upstream[producer]
                leader[find(node)] = find(producer)
    return {node: find(node) for node in nodes}


def members(leader: Mapping[Node, Node]) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {}
    for node, head in leader.items():
        found.setdefault(head, []).append(node)
    return found


def schedule(leader: Mapping[Node, Node]) -> list[list[Node]]:
    """The groups in an order that can run, as near to the nodes' own order as it can be."""
    groups = list(members(leader).values())
    made_in = {v: i for i, group in enumerate(groups) for node in group for v in node.outputs}
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for i, group in enumerate(groups):
        sources = {made_in[v] for node in group for v in node.inputs if v in made_in}
        sorter.add(i, *(sources - {i}))
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for i in sorter.get_ready():
            heapq.heappush(ready, i)
        earliest = heapq.heappop(ready)
        ordered.append(groups[earliest])
        sorter.done(earliest)
    return ordered
