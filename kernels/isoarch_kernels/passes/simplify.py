"""Inline groups, and remove the work that can't change a bit of the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from isoarch_kernels import dispatch
from isoarch_kernels.graph import CONSTANT, Graph, Node, Type, Value, leaves, prune
from isoarch_kernels.ops.base import Kind
from isoarch_kernels.shapes import broadcast
from isoarch_kernels.tracing import expand_composite


def legalize(graph: Graph, table: dispatch.Table, device: str) -> Graph:
    """Use the composite formula of each operation that has no kernel on the device."""

    def opened(nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            if node.op == CONSTANT or table.has_kernel(node.op, device):
                yield node
            else:
                yield from opened(expand_composite(node, table.composite(node.op)))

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
    return Graph(graph.inputs, tuple(prune(nodes, outputs)), outputs)


class _Folder:
    def __init__(self) -> None:
        self.seen: dict[Hashable, Node] = {}
        # For a scalar constant and every view of one: that constant.
        self.uniform: dict[Value, Node] = {}

    def fold(self, node: Node) -> Node | tuple[Value, ...]:
        kind = None if node.op == CONSTANT else dispatch.operations()[node.op].kind
        if kind is Kind.ELEMENTWISE:
            node = self._with_scalars(node)
        if (operand := self._unchanged_operand(node, kind)) is not None:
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

    def _unchanged_operand(self, node: Node, kind: Kind | None) -> Value | None:
        def is_like_result(value: Value) -> bool:
            return value.type == node.outputs[0].type

        if node.op == "mul":
            for x, factor in (node.inputs, node.inputs[::-1]):
                if self._is_one(factor) and is_like_result(x):
                    return x
        # A transposed square keeps its type, but not its order.
        keeps_order = kind is Kind.VIEW and node.op not in ("t", "transpose")
        if (keeps_order or node.op == "to") and is_like_result(node.inputs[0]):
            return node.inputs[0]
        return None

    def _is_one(self, value: Value) -> bool:
        return value in self.uniform and bool(self.uniform[value].attrs["value"] == 1)


def _key(node: Node) -> Hashable:
    if node.op == CONSTANT:
        return node.outputs[0].type, node.attrs["value"].tobytes()
    return node.op, node.inputs, tuple(node.attrs.items())


def _swaps_last_axes(node: Node) -> bool:
    rank = len(node.outputs[0].type.shape)
    if node.op == "t":
        return rank == 2
    return node.op == "transpose" and tuple(node.attrs.values()) == (rank - 2, rank - 1)


def _transposed(value: Value, like: Node) -> Node:
    *batch, rows, columns = value.type.shape
    result = Value(Type(value.type.dtype, (*batch, columns, rows)))
    attrs = {"dim0": len(batch), "dim1": len(batch) + 1}
    return Node("transpose", (value,), (result,), attrs, like.source)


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
            and product.op == "matmul"
            and uses[node.inputs[0]] == 1
            and all(len(value.type.shape) > 1 for value in product.inputs)
        ):
            inputs = tuple(flipped(value, node) for value in product.inputs[::-1])
            node = made_by[node.outputs[0]] = replace(product, inputs=inputs, outputs=node.outputs)
        nodes.append(node)
    return graph.with_nodes(prune(nodes, graph.outputs))
