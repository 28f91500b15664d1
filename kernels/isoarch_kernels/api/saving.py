"""Programs as files. docs/reference/stored-formats.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from isoarch_kernels.api.compiler import as_function, jit
from isoarch_kernels.core import tree
from isoarch_kernels.core.arrays import freeze
from isoarch_kernels.core.builder import MAX_BYTES, MAX_RANK, Builder, Term
from isoarch_kernels.core.dtypes import DTYPES, Array, DType
from isoarch_kernels.core.graph import Graph, leaves, prune
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.errors import FormatError, KernelError
from isoarch_kernels.primitives import dispatch

MAGIC, VERSION = b"\x89isoarch", 1
# The magic, the version, and the length of the description.
_HEAD = struct.Struct("<8sQQ")
_DIGEST_BYTES = 32
_ALIGNMENT = 64


class Program:
    """A graph with its weights. Call it with numpy arrays.

    It gives a tuple of arrays, or with `single` its only result.
    """

    def __init__(self, graph: Graph, device: str | None = None, single: bool | None = None) -> None:
        self.graph = graph
        self.single = len(graph.outputs) == 1 and single is not False
        structure = None if self.single else tree.of_tuple(len(graph.outputs))
        self._run = jit(as_function(graph, structure), device)

    def __call__(self, *arrays: Any) -> Any:
        return self._run(*arrays)

    def __isoarch_dump__(self) -> str:
        return str(self.graph)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file appears whole, or not at all."""
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".{target.name}.{os.urandom(8).hex()}.partial")
        digest = hashlib.sha256()
        try:
            with partial.open("wb") as file:
                for piece in _pieces(self.graph, self.single):
                    digest.update(piece)
                    file.write(piece)
                file.write(digest.digest())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a graph, with its constants, to one file."""
    Program(graph).save(path)


def _described(kind: Type) -> list[Any]:
    return [kind.dtype.name, list(kind.shape)]


def _padding(length: int) -> bytes:
    return bytes(-length % _ALIGNMENT)


def _pieces(graph: Graph, single: bool) -> Iterator[Any]:
    numbers = {value: i for i, value in enumerate(graph.inputs)}
    nodes: list[dict[str, Any]] = []
    arrays: list[Array] = []
    for node in prune(list(leaves(graph.nodes)), graph.outputs):
        if node.outputs[0] in numbers:
            continue  # Fusion groups repeat a scalar constant.
        if node.is_constant:
            kind = node.outputs[0].type
            nodes.append({"constant": _described(kind)})
            arrays.append(np.asarray(node.attrs["value"]).view(kind.dtype.host))
        else:
            attrs = {k: str(v) if isinstance(v, DType) else v for k, v in node.attrs.items()}
            inputs = [numbers[value] for value in node.inputs]
            entry = {"op": node.primitive.name, "inputs": inputs, "attrs": attrs}
            nodes.append(entry | {"source": node.source or ("?", 0)})
        numbers |= {value: i for i, value in enumerate(node.outputs, len(numbers))}
    description = {
        "inputs": [_described(value.type) for value in graph.inputs],
        "nodes": nodes,
        "outputs": [numbers[value] for value in graph.outputs],
        "single": single,
    }
    text = json.dumps(description, separators=(",", ":")).encode()
    yield _HEAD.pack(MAGIC, VERSION, len(text)) + text + _padding(_HEAD.size + len(text))
    for array in arrays:
        yield np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8)
        yield _padding(array.nbytes)


def load(path: str | os.PathLike[str], device: str = "cpu") -> Program:
    """Read a saved program. Nothing in the file is run, and each operation is checked again."""
    data = Path(path).read_bytes()
    try:
        with ieee_modes():
            graph, single = parse(data)
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None
    return Program(graph, device, single)


def parse(data: bytes) -> tuple[Graph, bool]:
    if not data.startswith(MAGIC):
        raise FormatError("this is not a saved isoarch program")
    if len(data) < _HEAD.size + _DIGEST_BYTES:
        raise FormatError("the file is truncated")
    _, version, length = _HEAD.unpack_from(data)
    if version != VERSION:
        raise FormatError(f"its format is version {version}, and this isoarch reads {VERSION}")
    if hashlib.sha256(memoryview(data)[:-_DIGEST_BYTES]).digest() != data[-_DIGEST_BYTES:]:
        raise FormatError("the file is truncated or altered: its checksum does not match")
    try:
        description = json.loads(data[_HEAD.size : _HEAD.size + length])
        return _Reader(data, _HEAD.size + length).program(description)
    except FormatError:
        raise
    except (KernelError, ValueError, TypeError, LookupError, RecursionError) as error:
        cause = getattr(error, "cause", None) or repr(error)
        raise FormatError(f"its graph is not valid: {cause}") from None


def _is(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _type(described: Any) -> Type:
    name, shape = described
    kind = Type(DTYPES[name], tuple(_is(n, int) for n in _is(shape, list)))
    sizes = Type(kind.dtype, tuple(n or 1 for n in kind.shape))
    if len(shape) > MAX_RANK or any(n < 0 for n in shape) or sizes.nbytes > MAX_BYTES:
        raise FormatError(f"no array has the shape {shape}")
    return kind


class _Reader:
    def __init__(self, data: bytes, offset: int) -> None:
        self.data, self.offset = data, offset + len(_padding(offset))
        self.builder: Builder = dispatch.builder(Source("?", 0))
        self.terms: list[Term] = []

    def program(self, description: Any) -> tuple[Graph, bool]:
        inputs = [self.builder.input(_type(x)) for x in _is(description["inputs"], list)]
        self.terms += inputs
        for node in _is(description["nodes"], list):
            self.terms += (
                self._constant(node) if "constant" in _is(node, dict) else self._apply(node)
            )
        if self.offset != len(self.data) - _DIGEST_BYTES:
            raise FormatError("its weights are not as long as its graph says")
        outputs = self._operands(description["outputs"])
        return self.builder.finish(inputs, outputs), _is(description["single"], bool)

    def _operands(self, numbers: Any) -> list[Term]:
        if not all(0 <= _is(n, int) < len(self.terms) for n in _is(numbers, list)):
            raise FormatError("its graph uses a value that nothing has made")
        return [self.terms[n] for n in numbers]

    def _constant(self, node: Any) -> list[Term]:
        kind = _type(node["constant"])
        if self.offset + kind.nbytes > len(self.data) - _DIGEST_BYTES:
            raise FormatError("its weights are not as long as its graph says")
        array = np.frombuffer(self.data, kind.dtype.host.newbyteorder("<"), kind.size, self.offset)
        self.offset += kind.nbytes + len(_padding(kind.nbytes))
        native = np.require(array, kind.dtype.host, "A").view(kind.dtype.host)
        freeze(weight := native.reshape(kind.shape))
        return [self.builder.bound(weight, kind.dtype)]

    def _apply(self, node: Any) -> list[Term]:
        if node["op"] not in self.builder.primitives:
            raise FormatError(f"it has the operation {node['op']!r}, which this isoarch lacks")
        file, line = node["source"]
        printable = "".join(filter(str.isprintable, _is(file, str)))
        self.builder.fixed_source = Source(printable, _is(line, int))
        operands, attrs = self._operands(node["inputs"]), _is(node["attrs"], dict)
        if attrs.get("dtype", "bool") not in DTYPES:
            raise FormatError(f"it has the dtype {attrs['dtype']!r}, which this isoarch lacks")
        result = self.builder.apply(node["op"], *operands, **attrs)
        return list(result) if isinstance(result, tuple) else [result]
