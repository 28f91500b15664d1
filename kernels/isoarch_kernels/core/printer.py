"""Print a graph as TorchScript does."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from isoarch_kernels.core.dtypes import Array, DType, canonical, to_compute
from isoarch_kernels.core.nodes import FUSION_GROUP, GRAD_OF, Kind, Node, Type, Value

# A larger constant is printed as a digest, which still changes with any one bit.
MAX_PRINTED_ELEMENTS = 64


def print_graph(
    inputs: Sequence[Value],
    nodes: Sequence[Node],
    outputs: Sequence[Value],
    input_keys: Mapping[int, str],
    output_keys: Mapping[int, str],
) -> str:
    sections: list[str] = []
    printer = _Printer(sections, Counter(), fused=False)
    text = printer.graph(inputs, nodes, outputs, input_keys.items(), output_keys.items())
    return "\n".join([text, *sections]) + "\n"


def _type(kind: Type) -> str:
    return f"{kind.dtype.torch_name}({', '.join(map(str, kind.shape))})"


def _number(value: float) -> str:
    # Python's repr is the shortest text that reads back as the same double, on every machine.
    return repr(int(value) if isinstance(value, bool) else value)


def _constant(array: Array, dtype: DType) -> str:
    array = to_compute(canonical(array, dtype), dtype)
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
    if isinstance(value, str | DType):
        return f"str = prim::Constant[value={json.dumps(str(value))}]()"
    return f"{type(value).__name__} = prim::Constant[value={_number(value)}]()"


class _Printer:
    """Prints one graph or subgraph, which has names of its own."""

    def __init__(self, sections: list[str], counts: Counter[str], fused: bool) -> None:
        self.sections, self.counts, self.fused = sections, counts, fused
        self.names: dict[Value, str] = {}
        self.literals: dict[str, str] = {}
        self.numbers = itertools.count()
        self.lines: list[str] = []

    def graph(
        self,
        inputs: Sequence[Value],
        nodes: Sequence[Node],
        outputs: Sequence[Value],
        input_keys: Iterable[tuple[int, str]] = (),
        output_keys: Iterable[tuple[int, str]] = (),
    ) -> str:
        header = "graph(" + ",\n      ".join(self._define(inputs)) + "):"
        for i, key in input_keys:
            self.names[inputs[i]] = self._keyed("argument", key, inputs[i])
        for node in nodes:
            self._node(node, "  ")
        results = [self.names[value] for value in outputs]
        for i, key in output_keys:
            results[i] = self._keyed("result", key, outputs[i])
        literals = [f"  {name} : {text}" for text, name in self.literals.items()]
        return "\n".join([header, *literals, *self.lines, f"  return ({', '.join(results)})"])

    def _keyed(self, role: str, key: str, value: Value) -> str:
        """A line that ties a value to the key that callers know it by."""
        name = self._fresh()
        call = f"isoarch::{role}[key={json.dumps(key)}]({self.names[value]})"
        self.lines.append(f"  {name} : {_type(value.type)} = {call}")
        return name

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
        if node.primitive is GRAD_OF:
            self._block(node, indent)
            return
        call = self._subgraph(node) if node.body else self._call(node, indent)
        comment = f" # {node.source}" if node.source else ""
        self.lines.append(f"{indent}{', '.join(self._define(node.outputs))} = {call}{comment}")

    def _call(self, node: Node, indent: str) -> str:
        if node.is_constant:
            value = _constant(node.attrs["value"], node.outputs[0].type.dtype)
            return f"prim::Constant[value={value}]()"
        operands = self._uses(node.inputs)
        attrs = ", ".join(f"{key}={value}" for key, value in node.attrs.items())
        op = node.primitive
        if op.kind is Kind.SPLIT_OR_JOIN and op.gives_many:
            return f"prim::ConstantChunk[{attrs}]({operands})"
        if op.kind is Kind.SPLIT_OR_JOIN:
            if self.fused:
                return f"prim::FusedConcat[{attrs}]({operands})"
            parts, operands = operands, self._fresh()
            self.lines.append(f"{indent}{operands} : Tensor[] = prim::ListConstruct({parts})")
        given = operands + self._arguments(op.arguments(**node.attrs))
        return f"{op}({given.removeprefix(', ')})"

    def _subgraph(self, node: Node) -> str:
        kind = str(node.primitive)
        name = f"{kind}_{self.counts[kind]}"
        self.counts[kind] += 1
        printer = _Printer(self.sections, self.counts, fused=node.primitive is FUSION_GROUP)
        text = printer.graph(node.inputs, node.body, node.outputs)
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
