"""The graph: typed values, and nodes in the order they run.

Values hash by identity, so they go in dicts, which keep their order. A set of them is only ever
asked about membership.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from numpy import ndarray

Array: TypeAlias = "ndarray[Any, Any]"
Shape: TypeAlias = tuple[int, ...]

FLOATS = ("float32", "float64")
ITEMSIZE = {"float32": 4, "float64": 8, "int32": 4, "int64": 8, "bool": 1}

CONSTANT = "Constant"
FUSION_GROUP = "FusionGroup"
DIFFERENTIABLE_GRAPH = "DifferentiableGraph"
GRAD_OF = "GradOf"


class Type(NamedTuple):
    dtype: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEMSIZE[self.dtype]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Source(NamedTuple):
    """The user's line, or the derivative rule, that made a node."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    type: Type


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One operation, or a group of them.

    A group's body uses the very values of the graph around it, so making a group and inlining
    it rename nothing.
    """

    op: str
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    source: Source | None = None
    body: tuple[Node, ...] = ()

    @property
    def is_scalar_constant(self) -> bool:
        return self.op == CONSTANT and not self.outputs[0].type.shape


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        return replace(self, nodes=tuple(nodes))

    def __str__(self) -> str:
        from isoarch_kernels.printer import print_graph

        return print_graph(self)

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


def group(op: str, body: Sequence[Node], **attrs: Any) -> Node:
    """A group that offers every value it computes; `trim_groups` keeps those that are used."""
    outputs = tuple(v for node in body if node.op != CONSTANT for v in node.outputs)
    return Node(op, free_values(body), outputs, attrs, body=tuple(body))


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
        assert defined.issuperset(node.inputs), f"{node.op} reads a value before it is made"
        assert defined.isdisjoint(node.outputs), f"{node.op} makes a value again"
        if node.body:
            verify(Graph(node.inputs, node.body, node.outputs))
        defined.update(node.outputs)
    assert defined.issuperset(graph.outputs), "nothing makes an output"
    return graph
