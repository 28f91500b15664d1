"""What earlier releases left out of the graph text. A golden that lacks any of it never passes."""

from __future__ import annotations

import re
from collections.abc import Callable

from isoarch.ir import Attrs, Document, Hidden, Node
from isoarch.ir.flow import BASIC_BLOCK
from isoarch.readers.fx.unseen import runs_unseen_code
from isoarch.readers.gained import GAINED
from isoarch.readers.mlir.tables import YIELDS
from isoarch.readers.torchscript.line import is_rounded

# The bits of a tensor without its layout, and a function or a layer's class by its name alone.
_BY_BITS_OR_NAME = re.compile(r"bits:\w++:|\bfunction\(|class=(?!torch\.)")
_CALLBACK = re.compile(r"python_\w*callback")
# Parameters whose `repr` is not all of them, and slices of a ref without their strides.
_BY_REPR = re.compile(
    r"(?:callback|grid_mapping|attributes|policy)=(?!None|\(\))|index=.*\w:|frozenset\(\{.*,"
)


def predates(stored: Document, document: Document) -> bool:
    """Whether a graph may differ from a stored one only since more of it is now recorded."""
    return stored.canonical and bool(_gained(document) - _gained(stored))


def _gained(document: Document) -> set[str]:
    every = {block.attrs for block in document.blocks()} | {n.op.attrs for n in document.nodes()}
    text = "\n".join(map(_joined, every))
    return {key for key in GAINED if key in text}


def mark_outdated(document: Document) -> None:
    """Mark what a text of version 1 didn't record whole."""
    name = document.dialect.name
    for graph in document.graphs:
        inputs = graph.body.inputs
        # ONNX's inputs and outputs had no names. An exported program's weights are in its types.
        if name == "onnx" or (name == "fx" and any("data=bits:" in v.type for v in inputs)):
            graph.body.hidden = Hidden.OUTDATED
    if lacks := _LACKS.get(name):
        for node in filter(lacks, document.nodes()):
            node.op = node.op._replace(hidden=Hidden.OUTDATED)
        for block in document.blocks():
            if name == "fx" and _BY_BITS_OR_NAME.search(_joined(block.attrs)):
                block.hidden = Hidden.OUTDATED


def _joined(attrs: Attrs) -> str:
    return "\n".join([f"{key}={value}" for key, value in attrs])


def _torchscript(node: Node) -> bool:
    op = node.op
    rounded = not op.hidden and any(is_rounded(value, op.types) for _, value in op.attrs)
    return rounded or "bits:" in _joined(op.attrs) or (op.name.startswith("^") and not op.hidden)


def _fx(node: Node) -> bool:
    text = " ".join([_joined(node.op.attrs), *(value.literal or "" for value in node.operands)])
    unseen = runs_unseen_code(node.op.name) and not node.op.hidden
    return unseen or _BY_BITS_OR_NAME.search(text) is not None


def _xla(node: Node) -> bool:
    return _CALLBACK.search(_joined(node.op.attrs)) is not None


def _mlir(node: Node) -> bool:
    """Basic blocks, terminators and Triton's functions were then ordinary operations."""
    return _xla(node) or node.op.name in (BASIC_BLOCK, "tt.func", *YIELDS)


_LACKS: dict[str, Callable[[Node], bool]] = {
    "torchscript": _torchscript,
    "fx": _fx,
    "jaxpr": lambda node: _BY_REPR.search(_joined(node.op.attrs)) is not None,
    "mlir": _mlir,
    "hlo": _xla,
}
