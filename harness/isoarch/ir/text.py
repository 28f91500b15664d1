"""Prints the text of goldens and `isoarch canon`. See docs/reference/stored-formats.md."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from zlib import crc32

from isoarch.ir.document import Document
from isoarch.ir.flow import BASIC_BLOCK
from isoarch.ir.labels import NodeOrder, value_labels
from isoarch.ir.model import Attrs, Block, Graph, Node, SSAValue

MAGIC = "isoarch graph"
VERSION = 2

# Clauses are split at ";", so no text holds one. Each place adds the characters that end it.
_ANYWHERE = r"[^ -~]|[\\;]|^ | $"
_VALUE = re.compile(_ANYWHERE)
_KEY = re.compile(rf"{_ANYWHERE}|=")
_NAME = re.compile(rf"{_ANYWHERE}|[( ]")
_TYPE = re.compile(rf"{_ANYWHERE}|%|^=|(?<= )=")
_LITERAL = re.compile(rf"{_ANYWHERE}|'")
_CALL = re.compile(r"^( ++call @)(\w++)$", re.M)
_ESCAPE = re.compile(r"\\(?:\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})?")


def document_text(document: Document, order: NodeOrder = lambda block: block.nodes) -> str:
    """The document without names or places, with each block's nodes in the given order."""
    parts = [f"{MAGIC} {VERSION} {document.dialect.name}\n"]
    for graph in document.graphs:
        parts += _graph(graph, order)
    return "\n".join([*parts, "end\n"])


def unescape(text: str) -> str:
    """Undo the printer's escapes. Raises `ValueError` on one that it doesn't write."""
    return _ESCAPE.sub(_unescaped, text) if "\\" in text else text


def _unescaped(match: re.Match[str]) -> str:
    escape = match.group()
    if escape == "\\":
        raise ValueError("a backslash starts no known escape")
    return "\\" if escape == "\\\\" else chr(int(escape[2:], 16))


def _escaped(match: re.Match[str]) -> str:
    code = ord(match.group())
    if match.group() == "\\":
        return "\\\\"
    return (
        f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}" if code < 65536 else f"\\U{code:08x}"
    )


@lru_cache(maxsize=4096)
def _escape(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(_escaped, text)


def _graph(graph: Graph, order: NodeOrder) -> list[str]:
    """The graph, then each distinct function in the order of its first call."""
    digests: dict[Block, str] = {}
    printed: dict[str, tuple[Block, str, list[str]]] = {}
    for function in graph.body.functions():
        printer = _Printer(function, order, digests)
        text = printer.text()
        digests[function] = hashlib.sha256(text.encode()).hexdigest()
        printed[digests[function]] = (function, text, printer.calls)
    _, text, calls = printed[digests[graph.body]]
    parts = ["graph" + text]
    labels: dict[str, str] = {}
    taken: Counter[str] = Counter()
    wanted = calls[::-1]
    while wanted:
        digest = wanted.pop()
        if digest not in labels:
            function, text, calls = printed[digest]
            base = _signature(function)
            labels[digest] = f"{base}.{taken[base]}" if taken[base] else base
            taken[base] += 1
            parts.append(f"function @{labels[digest]}{text}")
            wanted += calls[::-1]
    if not labels:
        return parts
    return [_CALL.sub(lambda call: call[1] + labels[call[2]], part) for part in parts]


def _signature(function: Block) -> str:
    """A label from a function's types, so that an edit inside it leaves its calls alone."""
    types = [[value.type for value in values] for values in (function.inputs, function.outputs)]
    return f"f{crc32(ascii(types).encode()) & 0xFFFF:04x}"


class _Printer:
    def __init__(self, function: Block, order: NodeOrder, digests: dict[Block, str]) -> None:
        self.calls: list[str] = []
        self._function = function
        self._order = order
        self._digests = digests
        self._labels = value_labels(function, order)

    def text(self) -> str:
        """The function, from just after its keyword."""
        return "\n".join([_header(self._function), *self._body(self._function, "  "), ""])

    def _body(self, block: Block, indent: str) -> Iterator[str]:
        for value in block.inputs:
            yield f"{indent}input {self._definition(value)}"
        for node in self._order(block):
            starts = block.branches and node.op.name == BASIC_BLOCK
            yield indent[starts:] + self._node(node)
            for inner in node.blocks:
                if inner.closed:
                    self.calls.append(self._digests[inner])
                    yield f"{indent}  call @{self._digests[inner]}"
                else:
                    yield f"{indent}  block{_header(inner)}"
                    yield from self._body(inner, indent + "    ")
        yield f"{indent}return ({', '.join(map(self._use, block.outputs))})"

    def _node(self, node: Node) -> str:
        op = node.op
        results = ", ".join(map(self._definition, node.results))
        call = f"{_escape(_NAME, op.name)}({', '.join(map(self._use, node.operands))})"
        line = f"{results} = {call}" if results else f"do {call}"
        if node.after:
            firsts = {value.node.results[0] if value.node else value for value in node.after}
            line += f"; after ({', '.join(sorted(map(self._use, firsts)))})"
        return line + ("; hidden" if op.hidden else "") + _attrs(op.attrs)

    def _definition(self, value: SSAValue) -> str:
        label = self._labels[value]
        return f"%{label} : {_escape(_TYPE, value.type)}" if value.type else f"%{label}"

    def _use(self, value: SSAValue) -> str:
        if value.literal is None:
            return f"%{self._labels[value]}"
        text = f"'{_escape(_LITERAL, value.literal)}'"
        return f"{text}:'{_escape(_LITERAL, value.type)}'" if value.type else text


def _header(block: Block) -> str:
    flags = {"unordered": not block.ordered, "branches": block.branches, "hidden": block.hidden}
    return "".join(f"; {flag}" for flag, given in flags.items() if given) + _attrs(block.attrs)


def _attrs(attrs: Attrs) -> str:
    return "".join([f"; {_escape(_KEY, key)}={_escape(_VALUE, value)}" for key, value in attrs])
