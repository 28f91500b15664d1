"""Move reshapes out of the way, so that more is fused and less is copied."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from isoarch_kernels.core.graph import Graph, prune
from isoarch_kernels.core.nodes import Kind, Node, Type, Value
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.primitives.contraction import PRODUCTS
from isoarch_kernels.primitives.layout import RESHAPE, RESHAPES

# A longer chain of elementwise operations is left as it is, from there back.
MAX_DEPTH = 32


def move_reshapes(graph: Graph) -> Graph:
    mover = _Mover(graph)
    for node in graph.nodes:
        if node.primitive in RESHAPES:
            mover.reshape(node.inputs[0], node.outputs[0], node, MAX_DEPTH)
        else:
            mover.add(mover.with_batches(node) if node.primitive in PRODUCTS else node)
    return graph.with_nodes(prune(mover.nodes, graph.outputs))


def _funnelled(graph: Graph) -> set[Value]:
    """Values whose uses all lead to one reshape, with only elementwise operations on the way."""
    ends: dict[Value, Node | None] = dict.fromkeys(graph.outputs)
    for node in reversed(graph.nodes):
        end = node if node.primitive in RESHAPES else None
        if node.primitive.kind is Kind.ELEMENTWISE:
            end = ends.get(node.outputs[0])
        for value in node.inputs:
            ends[value] = end if ends.get(value, end) is end else None
    return {value for value, end in ends.items() if end}


class _Mover:
    def __init__(self, graph: Graph) -> None:
        self.uses = Counter([*graph.outputs, *(v for node in graph.nodes for v in node.inputs)])
        self.funnelled = _funnelled(graph)
        self.moved: dict[tuple[Value, Node], Value] = {}
        self.nodes: list[Node] = []
        self.made_by: dict[Value, Node] = {}

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self.made_by.update(dict.fromkeys(node.outputs, node))

    def reshape(self, x: Value, result: Value, like: Node, depth: int) -> None:
        """`(a + bias).reshape(s)` is `a.reshape(s) + bias`, which fuses with what follows."""
        maker, shape = self.made_by.get(x), result.type.shape
        has_no_other_use = self.uses[x] == 1 or x in self.funnelled
        if maker and maker.primitive in RESHAPES and (has_no_other_use or not self.uses[x]):
            self.reshape(maker.inputs[0], result, like, depth)
        elif depth and maker and has_no_other_use and self._can_follow(maker, shape):
            inputs = []
            for value in maker.inputs:
                if value.type.shape == x.type.shape and (value, like) not in self.moved:
                    self.moved[value, like] = Value(Type(value.type.dtype, shape))
                    self.reshape(value, self.moved[value, like], like, depth - 1)
                inputs.append(
                    self.moved[value, like] if value.type.shape == x.type.shape else value
                )
            self.add(replace(maker, inputs=tuple(inputs), outputs=(result,)))
        else:
            self.add(Node(RESHAPE, (x,), (result,), {"shape": shape}, like.source))

    def _can_follow(self, node: Node, shape: Shape) -> bool:
        """Its whole operands must be fresh results, whose reshape is sure to copy nothing."""
        if node.primitive.kind is not Kind.ELEMENTWISE or not shape:
            return False
        old = node.outputs[0].type.shape
        whole = [value for value in node.inputs if value.type.shape == old]
        others = [value.type.shape for value in node.inputs if value not in whole]
        keeps_rows = bool(old) and old[-1] == shape[-1]
        return (
            bool(whole)
            and all(map(self._is_fresh, whole))
            and all(not other or (keeps_rows and other == old[-1:]) for other in others)
        )

    def _is_fresh(self, value: Value) -> bool:
        maker = self.made_by.get(value)
        if maker and maker.primitive in RESHAPES:
            return self._is_fresh(maker.inputs[0])
        return maker is not None and maker.primitive.kind in (Kind.ELEMENTWISE, Kind.CONTRACTION)

    def with_batches(self, node: Node) -> Node:
        """A product takes any batch axes, so merging them first would only copy its operands."""
        result = node.outputs[0].type
        sources = [self._unmerged(value) for value in node.inputs]
        batch = max((value.type.shape[:-2] for value in sources), key=len)
        merged = [value.type.shape[:-2] for value in node.inputs]
        if len(result.shape) != 3 or len(batch) < 2 or merged[0] != merged[1]:
            return node
        operands = []
        for value, source in zip(node.inputs, sources, strict=True):
            shape = (*batch, *value.type.shape[-2:])
            if source.type.shape != shape:
                source = Value(Type(value.type.dtype, shape))
                self.add(Node(RESHAPE, (value,), (source,), {"shape": shape}, node.source))
            operands.append(source)
        product = Value(Type(result.dtype, (*batch, *result.shape[-2:])))
        self.add(replace(node, inputs=tuple(operands), outputs=(product,)))
        return Node(RESHAPE, (product,), node.outputs, {"shape": result.shape}, node.source)

    def _unmerged(self, value: Value) -> Value:
        maker = self.made_by.get(value)
        if not maker or maker.primitive not in RESHAPES:
            return value
        (source,) = maker.inputs
        return source if source.type.shape[-2:] == value.type.shape[-2:] else value
