"""The graph: nodes in the order they run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from isoarch_kernels.core.nodes import Node, Primitive, Value
from isoarch_kernels.core.printer import print_graph


@dataclass(frozen=True, eq=False)
class Graph:
    """The keys say where callers put an input, or find a result, if that is by name."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    input_keys: Mapping[int, str] = field(default_factory=dict)
    output_keys: Mapping[int, str] = field(default_factory=dict)

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        return replace(self, nodes=tuple(nodes))

    def __str__(self) -> str:
        return print_graph(self.inputs, self.nodes, self.outputs, self.input_keys, self.output_keys)

    def __isoarch_dump__(self) -> str:
        return str(self)


def leaves(nodes: Iterable[Node]) -> Iterator[Node]:
    """The operations, with every group inlined."""
    for node in nodes:
        if node.body:
            yield from leaves(node.body)
        else:
            yield node


def free_values(nodes: Sequence[Node]) -> tuple[Value, ...]:
    """What the nodes read but do not make, in the order of first use."""
    made = {value for node in nodes for value in node.outputs}
    return tuple({v: None for node in nodes for v in node.inputs if v not in made})


def prune(nodes: Sequence[Node], needed: Iterable[Value]) -> list[Node]:
    """Drop the nodes that `needed` does not depend on."""
    live = set(needed)
    kept = []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def group(primitive: Primitive, body: Sequence[Node], **attrs: Any) -> Node:
    """A group that offers every value it computes; `trim_groups` keeps those that are used."""
    outputs = tuple(v for node in body if not node.is_constant for v in node.outputs)
    return Node(primitive, free_values(body), outputs, attrs, body=tuple(body))


def trim_groups(nodes: Sequence[Node], needed: Iterable[Value]) -> list[Node]:
    used = {*needed, *(value for node in nodes for value in node.inputs)}
    return [
        replace(node, outputs=tuple(v for v in node.outputs if v in used)) if node.body else node
        for node in nodes
    ]


def verify(graph: Graph) -> Graph:
    """Check that a pass left every value defined once, before its uses and in their scope."""
    defined = set(graph.inputs)
    for node in graph.nodes:
        assert defined.issuperset(node.inputs), f"{node.primitive} reads a value before it is made"
        assert defined.isdisjoint(node.outputs), f"{node.primitive} makes a value again"
        if node.body:
            verify(Graph(node.inputs, node.body, node.outputs))
        defined.update(node.outputs)
    assert defined.issuperset(graph.outputs), "nothing makes an output"
    return graph
