"""Gather connected nodes into groups without making a cycle.

Each node gets a level. An edge that may not lie inside a group climbs at least one level, and no
edge descends. A group is connected within one level, so no path can leave it and come back.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence

from isoarch_kernels.graph import CONSTANT, Node, Value

# Whether a value's edge, from its producer to a consumer, may lie inside a group.
Joins = Callable[[Node, Value, Node], bool]


def producers(nodes: Sequence[Node]) -> dict[Value, Node]:
    """Constants are left out: they are there from the start, like inputs."""
    return {value: node for node in nodes if node.op != CONSTANT for value in node.outputs}


def partition(
    nodes: Sequence[Node], joins: Joins, once: Callable[[Node], bool] = lambda node: False
) -> dict[Node, Node]:
    """Map each node to its group's leader. An operation marked `once` can't follow itself."""
    made_by = producers(nodes)
    level: dict[Node, int] = {}
    upstream: dict[Node, frozenset[str]] = {}
    leader = {node: node for node in nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for node in nodes:
        edges = [(made_by[v], v) for v in node.inputs if v in made_by]
        climbs = [not joins(p, v, node) or node.op in upstream[p] for p, v in edges]
        level[node] = max(
            (level[p] + c for (p, _), c in zip(edges, climbs, strict=True)), default=0
        )
        upstream[node] = frozenset([node.op] if once(node) else [])
        for producer, _ in edges:
            if level[producer] == level[node]:
                upstream[node] |= upstream[producer]
                leader[find(node)] = find(producer)
    return {node: find(node) for node in nodes}


def members(leader: Mapping[Node, Node]) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {}
    for node, head in leader.items():
        found.setdefault(head, []).append(node)
    return found


def schedule(nodes: Sequence[Node], leader: Mapping[Node, Node]) -> list[list[Node]]:
    """The groups in an order that can run, as near to the nodes' own order as it can be."""
    groups = list(members(leader).values())
    number = {node: i for i, group in enumerate(groups) for node in group}
    made_by = {value: number[node] for node in nodes for value in node.outputs}
    waiting = [0] * len(groups)
    followers: list[list[int]] = [[] for _ in groups]
    for node in nodes:
        for value in node.inputs:
            if made_by.get(value, number[node]) != number[node]:
                followers[made_by[value]].append(number[node])
                waiting[number[node]] += 1
    ready = [i for i, count in enumerate(waiting) if count == 0]
    ordered = []
    while ready:
        current = heapq.heappop(ready)
        ordered.append(groups[current])
        for follower in followers[current]:
            waiting[follower] -= 1
            if waiting[follower] == 0:
                heapq.heappush(ready, follower)
    assert len(ordered) == len(groups), "the groups form a cycle"
    return ordered
