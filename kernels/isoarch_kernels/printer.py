"""Print a graph as TorchScript does."""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from isoarch_kernels import dispatch
from isoarch_kernels.graph import CONSTANT, FUSION_GROUP, GRAD_OF, Array, Graph, Node, Type, Value

_DTYPES = {"float32": "Float", "float64": "Double", "int32": "Int", "int64": "Long", "bool": "Bool"}
# A larger constant is printed as a digest, which still changes with any one bit.
MAX_PRINTED_ELEMENTS = 64


def print_graph(graph: Graph) -> str:
    sections: list[str] = []
    text = _Printer(sections, Counter(), fused=False).graph(graph)
    return "\n".join([text, *sections]) + "\n"


def _type(kind: Type) -> str:
    return f"{_DTYPES[kind.dtype]}({', '.join(map(str, kind.shape))})"


def _number(value: float) -> str:
    # Python's repr is the shortest text that reads back as the same double, on every machine.
    return repr(int(value) if isinstance(value, bool) else value)


def _constant(array: Array) -> str:
    if array.ndim == 0:
        # Not TorchScript's {0.1}, which a reader must take to be rounded.
        return _number(array.item())
    if array.size <= MAX_PRINTED_ELEMENTS:
        return f"[{', '.join(map(_number, array.ravel().tolist()))}]"
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return f'"sha256:{hashlib.sha256(data).hexdigest()}"'


def _literal(value: Any) -> str:
    if value is None:
        return "NoneType = prim::Constant()"
    if isinstance(value, tuple):
        return f"int[] = prim::Constant[value={list(value)}]()"
    return f"{type(value).__name__} = prim::Constant[value={int(value)}]()"


class _Printer:
    """Prints one graph or subgraph, which has names of its own."""

    def __init__(self, sections: list[str], counts: Counter[str], fused: bool) -> None:
        self.sections, self.counts, self.fused = sections, counts, fused
        self.names: dict[Value, str] = {}
        self.literals: dict[str, str] = {}
        self.numbers = itertools.count()
        self.lines: list[str] = []

    def graph(self, graph: Graph) -> str:
        header = "graph(" + ",\n      ".join(self._define(graph.inputs)) + "):"
        for node in graph.nodes:
            self._node(node, "  ")
        literals = [f"  {name} : {text}" for text, name in self.literals.items()]
        return "\n".join(
            [header, *literals, *self.lines, f"  return ({self._uses(graph.outputs)})"]
        )

    def _fresh(self) -> str:
        return f"%{next(self.numbers)}"

    def _define(self, values: Iterable[Value]) -> list[str]:
        fresh = {value: self._fresh() for value in values}
        self.names.update(fresh)
        return [f"{name} : {_type(value.type)}" for value, name in fresh.items()]

    def _uses(self, values: Iterable[Value]) -> str:
        return ", ".join(self.names[value] for value in values)

    def _arguments(self, values: Sequence[Any]) -> str:
        for text in map(_literal, values):
            if text not in self.literals:
                self.literals[text] = self._fresh()
        return "".join(f", {self.literals[_literal(value)]}" for value in values)

    def _node(self, node: Node, indent: str) -> None:
        if node.op == GRAD_OF:
            self._block(node, indent)
            return
        call = self._subgraph(node) if node.body else self._call(node, indent)
        comment = f" # {node.source}" if node.source else ""
        self.lines.append(f"{indent}{', '.join(self._define(node.outputs))} = {call}{comment}")

    def _call(self, node: Node, indent: str) -> str:
        if node.op == CONSTANT:
            return f"prim::Constant[value={_constant(node.attrs['value'])}]()"
        operands = self._uses(node.inputs)
        attrs = ", ".join(f"{key}={value}" for key, value in node.attrs.items())
        if node.op == "chunk":
            return f"prim::ConstantChunk[{attrs}]({operands})"
        if node.op == "cat":
            if self.fused:
                return f"prim::FusedConcat[{attrs}]({operands})"
            parts, operands = operands, self._fresh()
            self.lines.append(f"{indent}{operands} : Tensor[] = prim::ListConstruct({parts})")
        op = dispatch.operations()[node.op]
        return f"{op.namespace}::{op.name}({operands}{self._arguments(op.arguments(**node.attrs))})"

    def _subgraph(self, node: Node) -> str:
        name = f"prim::{node.op}_{self.counts[node.op]}"
        self.counts[node.op] += 1
        printer = _Printer(self.sections, self.counts, fused=node.op == FUSION_GROUP)
        text = printer.graph(Graph(node.inputs, node.body, node.outputs))
        self.sections.append(f"with {name} = {text}")
        return f"{name}({self._uses(node.inputs)})"

    def _block(self, node: Node, indent: str) -> None:
        call = f'prim::GradOf[name="{node.attrs["name"]}"]({self._uses(node.inputs)})'
        outputs = ", ".join(self._define(node.outputs))
        outer = {value: self.names[value] for value in node.outputs}
        self.lines += [f"{indent}{outputs} = {call}", f"{indent}  block0():"]
        for inner in node.body:
            self._node(inner, indent + "    ")
        self.lines.append(f"{indent}    -> ({self._uses(node.outputs)})")
        self.names.update(outer)
