"""Inline groups, and remove the work that can't change a bit of the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from isoarch_kernels.core.dtypes import to_compute
from isoarch_kernels.core.graph import Graph, leaves, prune
from isoarch_kernels.core.nodes import Kind, Node, Type, Value
from isoarch_kernels.core.shapes import broadcast
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.contraction import PRODUCTS
from isoarch_kernels.primitives.layout import TRANSPOSE

# Larger constants are the same only if they are one array, which may change between calls.
MAX_COMPARED_BYTES = 4096


def legalize(graph: Graph, table: dispatch.Table, device: str) -> Graph:
    """Use the composite formula of each operation that has no kernel on the device."""

    def opened(nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            op = node.primitive
            suits = op.suits(*(value.type for value in node.inputs), **node.attrs)
            if node.is_constant or op.routine or (suits and table.has_kernel(op.name, device)):
                yield node
            else:
                yield from opened(dispatch.expand(node, table.composite(node.primitive.name)))

    return graph.with_nodes(opened(leaves(graph.nodes)))


def simplify(graph: Graph) -> Graph:
    return _transpose_products(_rewrite(graph, _Folder().fold))


def _rewrite(graph: Graph, rule: Callable[[Node], Node | tuple[Value, ...]]) -> Graph:
    """The rule gives a node to keep, or the values that stand for its outputs."""
    same: dict[Value, Value] = {}
    nodes = []
    for node in leaves(graph.nodes):
        if any(value in same for value in node.inputs):
            node = replace(node, inputs=tuple(same.get(value, value) for value in node.inputs))
        result = rule(node)
        if isinstance(result, Node):
            nodes.append(result)
        else:
            same.update(zip(node.outputs, result, strict=True))
    outputs = tuple(same.get(value, value) for value in graph.outputs)
    return replace(graph, nodes=tuple(prune(nodes, outputs)), outputs=outputs)


class _Folder:
    def __init__(self) -> None:
        self.seen: dict[Hashable, Node] = {}
        # For a scalar constant and every view of one: that constant.
        self.uniform: dict[Value, Node] = {}

    def fold(self, node: Node) -> Node | tuple[Value, ...]:
        kind = node.primitive.kind
        if kind is Kind.ELEMENTWISE:
            node = self._with_scalars(node)
        if (operand := self._unchanged_operand(node)) is not None:
            return (operand,)
        first = self.seen.setdefault(_key(node), node)
        if first is not node:
            return first.outputs
        if node.is_scalar_constant:
            self.uniform[node.outputs[0]] = node
        elif kind is Kind.VIEW and node.inputs[0] in self.uniform:
            self.uniform[node.outputs[0]] = self.uniform[node.inputs[0]]
        return node

    def _with_scalars(self, node: Node) -> Node:
        """Read an expanded constant as a scalar, if the other operands give the shape."""
        if not any(value in self.uniform and value.type.shape for value in node.inputs):
            return node
        inputs = tuple(self.uniform[v].outputs[0] if v in self.uniform else v for v in node.inputs)
        if broadcast(*(value.type.shape for value in inputs)) != node.outputs[0].type.shape:
            return node
        return replace(node, inputs=inputs)

    def _unchanged_operand(self, node: Node) -> Value | None:
        op, kind = node.primitive, node.outputs[0].type
        if op.neutral is not None:
            for x, other in (node.inputs, node.inputs[::-1]):
                if self._is_uniformly(other, op.neutral) and x.type == kind:
                    return x
        return node.inputs[0] if op.keeps_order and node.inputs[0].type == kind else None

    def _is_uniformly(self, value: Value, number: float) -> bool:
        if value not in self.uniform:
            return False
        return bool(to_compute(self.uniform[value].attrs["value"], value.type.dtype) == number)


def _key(node: Node) -> Hashable:
    if not node.is_constant:
        return node.primitive, node.inputs, tuple(node.attrs.items())
    kind, array = node.outputs[0].type, node.attrs["value"]
    is_small = isinstance(array, np.ndarray) and kind.nbytes <= MAX_COMPARED_BYTES
    return kind, array.tobytes() if is_small else id(array)


def _swaps_last_axes(node: Node) -> bool:
    rank, axes = len(node.outputs[0].type.shape), node.primitive.axes
    swapped = (*range(rank - 2), rank - 1, rank - 2)
    return axes is not None and rank > 1 and axes(rank, **node.attrs) == swapped


def _transposed(value: Value, like: Node) -> Node:
    *batch, rows, columns = value.type.shape
    result = Value(Type(value.type.dtype, (*batch, columns, rows)))
    attrs = {"dim0": len(batch), "dim1": len(batch) + 1}
    return Node(TRANSPOSE, (value,), (result,), attrs, like.source)


def _transpose_products(graph: Graph) -> Graph:
    """Write (a @ b).T as b.T @ a.T, which has the same bits and needs no copy.

    The gradient of every `x @ weight.T` has this form.
    """
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    made_by = {node.outputs[0]: node for node in graph.nodes}
    nodes: list[Node] = []

    def flipped(value: Value, like: Node) -> Value:
        if value in made_by and _swaps_last_axes(made_by[value]):
            return made_by[value].inputs[0]
        nodes.append(_transposed(value, like))
        return nodes[-1].outputs[0]

    for node in graph.nodes:
        product = made_by.get(node.inputs[0]) if _swaps_last_axes(node) else None
        if (
            product is not None
            and product.primitive in PRODUCTS
            and uses[node.inputs[0]] == 1
            and all(len(value.type.shape) > 1 for value in product.inputs)
        ):
            inputs = tuple(flipped(value, node) for value in product.inputs[::-1])
            node = made_by[node.outputs[0]] = replace(product, inputs=inputs, outputs=node.outputs)
        nodes.append(node)
    return graph.with_nodes(prune(nodes, graph.outputs))
