"""Turns an ONNX `ModelProto` into a graph."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from isoarch.errors import InputError
from isoarch.ir import Attrs, Block, Graph, Op, literal
from isoarch.readers.builder import Builder
from isoarch.readers.onnx.meaning import CALL, DEFAULT, INITIALIZER, UNUSED, operator_name
from isoarch.readers.onnx.order import order_effects
from isoarch.readers.onnx.text import Lines
from isoarch.readers.onnx.values import Speller, digest, tensor_type, type_text
from isoarch.readers.onnx.wire import without_weights
from isoarch.readers.source import Source

_ABSENT = literal("absent")
# A runtime may have a kernel of its own for a function in one of these domains.
_PUBLIC_DOMAINS = ("ai.onnx", "com.microsoft")
_FRAME = re.compile(r'File "([^"\n]++)", line (\d++)|^([^\n(]++)\((\d++)\): ', re.M)
_READ = {
    "ModelProto": "ir_version opset_import producer_name producer_version domain model_version "
    "graph functions",
    "GraphProto": "node name initializer sparse_initializer input output value_info",
    "FunctionProto": "name input output attribute attribute_proto node opset_import domain "
    "overload value_info",
    "NodeProto": "input output name op_type domain overload attribute",
}
"""The fields that are read one by one. Comments aside, any other is compared by its digest."""


def parse_binary(data: bytes, origin: str) -> Any:
    try:
        model = onnx.ModelProto.FromString(without_weights(data))
    except (DecodeError, UnicodeDecodeError):
        cause = "the ONNX model is damaged, cut short, or nested too deeply for protobuf"
        raise InputError(cause, origin) from None
    size = model.ByteSize()
    model.DiscardUnknownFields()
    if model.ByteSize() != size:
        cause = f"the model has fields that onnx {onnx.__version__} doesn't know"
        raise InputError(f"{cause}. It is damaged, or needs a newer onnx package", origin)
    return model


def read_model(model: Any, source: Source, lines: Lines) -> Graph:
    return _Reader(model, source, lines).read()


@cache
def _other_fields(descriptor: Any) -> list[str]:
    known = [*_READ[descriptor.name].split(), "doc_string", "metadata_props"]
    return [field.name for field in descriptor.fields if field.name not in known]


def _opsets(imports: Any) -> tuple[str, str]:
    versions = sorted({f"{entry.domain or 'ai.onnx'} {entry.version}" for entry in imports})
    return "opsets", ", ".join(versions)


def _source(node: Any) -> str | None:
    """The innermost line outside PyTorch, from the stack trace that its exporters leave."""
    traces = [entry.value for entry in node.metadata_props if entry.key.endswith("stack_trace")]
    frames = list(_FRAME.finditer(str(traces[0] if traces else node.doc_string)[: 2**16]))
    places = [f"{f[1]}:{f[2]}" for f in reversed(frames) if f[1]]
    places += [f"{f[3]}:{f[4]}" for f in frames if f[3]]
    return next((p for p in places if "/torch/" not in p), places[0] if places else None)


def _shown(attrs: Attrs) -> str:
    texts = (f"{key}={value if len(value) <= 200 else value[:200] + '…'}" for key, value in attrs)
    return f"<{', '.join(texts)}>" if attrs else ""


class _Reader:
    def __init__(self, model: Any, source: Source, lines: Lines) -> None:
        self._model = model
        self._error = source.error
        self._lines = lines
        self._builder = Builder(source.origin)
        self._speller = Speller(source.folder)
        self._names: list[str] = []
        self._functions = {self._key(f, f.name): f for f in model.functions}
        self._called: set[str] = set()
        self._has_others = False
        self._node_fields = _other_fields(onnx.NodeProto.DESCRIPTOR)
        self._spelled: dict[bytes, tuple[str, str, bool]] = {}
        self._types: dict[bytes, str] = {}
        self._ops: dict[tuple[str, Attrs, tuple[str, ...], bool], tuple[Op, str]] = {}

    def read(self) -> Graph:
        model, line = self._model, self._line(self._model)
        if not model.HasField("graph"):
            raise self._error("the ONNX model has no graph. Is it cut short?", line)
        if model.ir_version >= 3 and not model.opset_import:
            raise self._error("the ONNX model has no opset_import. Is it cut short?", line)
        for function in model.functions:
            self._function(function)
        body = self._graph(model.graph, str(model.graph.name), is_main=True)
        body.attrs += (("ir_version", str(model.ir_version)), _opsets(model.opset_import))
        # Callers feed and fetch by name.
        for key, infos in (("inputs", model.graph.input), ("outputs", model.graph.output)):
            body.attrs += ((key, ascii([str(info.name) for info in infos])),)
        body.attrs += self._others(model)
        body.text += f" -> {', '.join(str(info.name) for info in model.graph.output)}"
        body.text += f" <ir_version={model.ir_version}, opsets={_opsets(model.opset_import)[1]}>"
        body.line = line
        about = (model.producer_name, model.producer_version, model.domain, model.model_version)
        self._names += [*map(str, about), *(f"{e.key}={e.value}" for e in model.metadata_props)]
        graph = self._builder.finish(body, self._names)
        order_effects(body)
        if self._has_others:
            # Those fields refer to values and functions by name, so here names are content.
            names = repr([*_value_names(body), *self._functions]).encode(
                "ascii", "backslashreplace"
            )
            body.attrs += (("@names", hashlib.sha256(names).hexdigest()[:32]),)
        return graph

    def _line(self, message: Any) -> int:
        return self._lines.get(id(message), (0,))[0]

    def _others(self, message: Any) -> Attrs:
        """Training graphs, quantisation notes, sharding, and whatever a newer ONNX adds."""
        names = _other_fields(message.DESCRIPTOR)
        present = {f.name: value for f, value in message.ListFields() if f.name in names}
        self._has_others |= bool(present)
        return tuple((f"@{key}", digest(type(message)(**{key: v}))) for key, v in present.items())

    @staticmethod
    def _key(message: Any, name: Any) -> str:
        return operator_name(message.domain, name, message.overload)

    def _type(self, info: Any) -> str:
        key = info.type.SerializeToString()
        if key not in self._types:
            self._types[key] = type_text(info.type)
        return self._types[key]

    def _declared(self, infos: Any) -> dict[str, str]:
        types: dict[str, str] = {}
        for info in infos:
            name, type = str(info.name), self._type(info)
            if type and types.setdefault(name, type) != type:
                types[name] = " and ".join(sorted({*types[name].split(" and "), type}))
        return types

    def _graph(self, graph: Any, name: str, *, is_main: bool = False) -> Block:
        builder, line = self._builder, self._line(graph)
        inputs = [str(info.name) for info in graph.input]
        outputs = [str(info.name) for info in graph.output]
        text = f"{name}({', '.join(inputs)})"
        builder.open(name, ordered=False, attrs=self._others(graph), line=line, text=text)
        self._names.append(str(graph.name))
        types = self._declared([*graph.input, *graph.value_info, *graph.output])
        for input, info in zip(inputs, graph.input, strict=True):
            builder.input(input, types.pop(input, ""), line=self._line(info))
        self._initializers(graph, set(inputs), types)
        for node in graph.node:
            self._node(node, types)
        if is_main:
            self._keep_unused()
        end = self._line(graph.output[0]) if outputs else line
        block = builder.close(outputs, line=end, text=f"return {', '.join(outputs)}")
        # What is left describes values of an outer graph, or none at all.
        block.attrs += tuple(
            (f"output {i}", types[output]) for i, output in enumerate(outputs) if output in types
        )
        self._names += [f"{name}: {type}" for name, type in types.items()]
        return block

    def _initializers(self, graph: Any, inputs: set[str], types: dict[str, str]) -> None:
        """One that is also an input is that input's default: a node that takes the input."""
        speller = self._speller
        dense = [(t, speller.tensor(t), tensor_type(t)) for t in graph.initializer]
        sparse = [(s.values, speller.sparse(s), "") for s in graph.sparse_initializer]
        for tensor, spelled, type in dense + sparse:
            name, line = str(tensor.name), self._line(tensor)
            attrs: Attrs = (("value", spelled.text),)
            if spelled.hidden:
                # Its name is all that tells it from the other weights of its shape.
                attrs += (("name", name),)
            text = f"{name} = {spelled.text}"
            if name in inputs:
                inputs.remove(name)
                op = Op(DEFAULT, attrs, (), spelled.hidden)
                self._builder.add(op, [], [name], line, text)
                continue
            if (declared := types.pop(name, type)) != type:
                attrs += (("declared", declared),)
            self._builder.add(
                Op(INITIALIZER, attrs, (type,), spelled.hidden), [name], [], line, text
            )

    def _function(self, function: Any) -> None:
        builder, line = self._builder, self._line(function)
        inputs, outputs = list(map(str, function.input)), list(map(str, function.output))
        name = self._key(function, function.name)
        text = f"{name}({', '.join(inputs)})"
        block = builder.open_function(name, ordered=False, line=line, text=text)
        types = self._declared(function.value_info)
        for input in inputs:
            builder.input(input, types.pop(input, ""), line=line)
        defaults, graphs, block.hidden = self._attributes(function.attribute_proto, line)
        if graphs:
            builder.add(Op(UNUSED, defaults), [], [], line, text, blocks=graphs)
        parameters = ", ".join(sorted(map(str, function.attribute)))
        block.attrs = (_opsets(function.opset_import), ("parameters", parameters))
        block.attrs += (*((f"default {k}", v) for k, v in defaults), *self._others(function))
        for node in function.node:
            self._node(node, types)
        builder.close(outputs, line=line, text=f"return {', '.join(outputs)}")

    def _keep_unused(self) -> None:
        for name, function in self._functions.items():
            if name not in self._called:
                line, blocks = self._line(function), [self._builder.function(name)]
                self._builder.add(Op(UNUSED), [], [], line, f"function {name}", blocks=blocks)

    def _attributes(self, attributes: Any, line: int) -> tuple[Attrs, list[Block], bool]:
        spelled = []
        graphs: dict[str, list[Any]] = {}
        for attribute in attributes:
            if attribute.HasField("t"):
                self._names.append(str(attribute.t.name))
            if attribute.HasField("g") or attribute.graphs:
                held = [attribute.g] if attribute.HasField("g") else []
                graphs[str(attribute.name)] = [*held, *attribute.graphs]
                spelled.append((str(attribute.name), *self._speller.attribute(attribute)))
                continue
            key = attribute.SerializeToString()
            known = self._spelled.get(key)
            if known is None:
                known = (str(attribute.name), *self._speller.attribute(attribute))
                if len(key) < 256:
                    self._spelled[key] = known
            spelled.append(known)
        attrs = tuple(sorted((name, text) for name, text, _ in spelled))
        if len(dict(attrs)) < len(attrs):
            raise self._error("an attribute is given twice", line)
        blocks = [self._graph(graph, name) for name in sorted(graphs) for graph in graphs[name]]
        return attrs, blocks, any(hidden for _, _, hidden in spelled)

    def _node(self, node: Any, types: dict[str, str]) -> None:
        line = self._line(node) if self._lines else 0
        # `str`, since protobuf gives bytes for a name that is not UTF-8.
        inputs, outputs = list(map(str, node.input[:])), list(map(str, node.output[:]))
        name = operator_name(node.domain, node.op_type, node.overload)
        if name == "::":
            raise self._error(f"the node that makes {outputs} has no op_type", line)
        self._names.append(str(node.name))
        attrs: Attrs = ()
        blocks: list[Block] = []
        hidden, source = False, None
        if node.attribute:
            attrs, blocks, hidden = self._attributes(node.attribute, line)
        if node.doc_string or node.metadata_props:
            source = _source(node)
        for field in self._node_fields:
            if getattr(node, field):
                attrs += self._others(node)
                break
        if "" in outputs:
            attrs += (("@omitted", str([i for i, output in enumerate(outputs) if not output])),)
        if name in self._functions:
            self._called.add(name)
            blocks.append(self._builder.function(name))
        key = (name, attrs, tuple([types.pop(output, "") for output in outputs]), hidden)
        op, shown = self._ops.get(key) or self._ops.setdefault(key, self._op(*key))
        operands = [input or _ABSENT for input in inputs] if "" in inputs else inputs
        text = f"{', '.join(outputs)} = {shown}({', '.join(inputs)})"
        self._builder.add(op, outputs, operands, line, text, source, blocks or ())

    def _op(self, name: str, attrs: Attrs, types: tuple[str, ...], hidden: bool) -> tuple[Op, str]:
        """A node's operation, and how a report shows it."""
        private = name in self._functions and "::" in name and not name.startswith(_PUBLIC_DOMAINS)
        return Op(CALL if private else name, attrs, types, hidden), name + _shown(attrs)


def _value_names(body: Block) -> Iterator[str]:
    for function in body.functions():
        for block in function.walk():
            yield from (value.name for value in block.inputs)
            yield from (value.name for node in block.nodes for value in node.results)
