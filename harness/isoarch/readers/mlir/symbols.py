"""Ties each `@name` to its function, and each `dense_resource` to its data.

Both may be defined below their use, so this happens once the whole module is read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from isoarch.ir import Attrs, Block, Node, Op
from isoarch.readers.definitions import on_cycles
from isoarch.readers.gained import LINKED_NAME
from isoarch.readers.mlir import syntax
from isoarch.readers.mlir.dialects import is_known
from isoarch.readers.mlir.tokens import symbol_name
from isoarch.readers.scan import STRING, tighten
from isoarch.readers.source import Source
from isoarch.readers.xla import calls, constants

_REFERENCE = re.compile(rf"{STRING}|(?<!::)({syntax.SYMBOL.pattern})(?!::)")
_RESOURCE = re.compile(rf"dense_resource<([\w$.-]++|{STRING})>")
_BLOB = re.compile(rf'(?<=[\s{{,])([\w$.-]++|{STRING})\s*+:\s*+"0x([0-9A-Fa-f]*+)"')
_NO_RESOURCES = re.compile(r"(?:dialect_resources:\{(?:builtin:\{,*+\},?)?\})?")
_NESTED = re.compile(rf"::({syntax.SYMBOL.pattern})")
_WORD = re.compile(r"[\w$.]++")
_HOLDS_CODE = frozenset({"tt.elementwise_inline_asm", "tt.extern_elementwise"})
_WIRES = ("firrtl.", "chirrtl.", "hw.", "sv.", "seq.", "moore.", "llhd.", "systemc.")
_ELIDED = re.compile(r'dense_resource<(?!sha256:)|"elided_large_const"|dense<\.\.\.>')


@dataclass(slots=True)
class SymbolTable:
    """The symbols of one module."""

    body: Block
    defined: dict[str, Node] = field(default_factory=dict)
    inner: set[str] = field(default_factory=set)
    """Names defined further in, by operations whose rules of scope are unknown."""
    users: list[Node] = field(default_factory=list)


def needs_linking(attrs: Attrs) -> bool:
    return any("@" in value or _ELIDED.search(value) for _, value in attrs)


def resources(trailer: str, module: str) -> tuple[dict[str, str], str]:
    """Of the `{-# … #-}` that ends a file: a digest of each blob in use, and all the rest."""
    used, blobs = set(_RESOURCE.findall(module)), {}

    def taken(blob: re.Match[str]) -> str:
        digest = constants.digest(blob[2].upper())
        if blob[1] in used and blob[1] not in blobs:
            blobs[blob[1]] = digest
            return ""
        return f"{blob[1]}:{digest}"

    rest = tighten(_BLOB.sub(taken, trailer))
    return blobs, "" if _NO_RESOURCES.fullmatch(rest) else rest


def words_in(op: Op) -> Iterator[str]:
    """Those of its strings, whole and apart, unless it is known that they name nothing."""
    if is_known(op.name) and op.name not in _HOLDS_CODE:
        return
    for key, value in op.attrs:
        for string in syntax.QUOTED.findall(value) if key != "sym_name" else ():
            text = re.sub(r"\\(?:[0-9A-F]{2}|[nt])", " ", string[1:-1])
            yield from (text, *_WORD.findall(text), *re.findall(r"[^\W_]\w*+", text))


def reached(tables: list[SymbolTable], words: set[str]) -> set[str]:
    """The symbols that may be found by name: by a string, or from another module."""
    names = {f'"{word}"' for word in words}
    for table in tables if len(tables) > 1 else ():
        for attrs in {table.body.attrs, *(node.op.attrs for node in table.users)}:
            names |= _named_in(attrs).difference(table.defined)
            names.update(symbol_name(n) for _, value in attrs for n in _NESTED.findall(value))
    return names


def name_wires(body: Block, words: set[str]) -> None:
    """A wire's name is the one in Verilog, where verbatim text or an annotation may use it."""
    words = words - {""}
    for function in body.functions() if words else ():
        for node in [n for block in function.walk() for n in block.nodes if n.results]:
            name = node.results[0].name
            if name in words and not name.isdigit() and node.op.name.startswith(_WIRES):
                node.op = node.op._replace(attrs=((LINKED_NAME, name), *node.op.attrs))


def link(
    table: SymbolTable, blobs: dict[str, str], reached: set[str], source: Source, *, partial: bool
) -> None:
    """Make callees blocks of their callers. A private function is then known by content alone."""
    functions = {
        name: node.blocks[0]
        for name, node in table.defined.items()
        if node.op.name in syntax.FUNCTIONS and len(node.blocks) == 1 and name not in table.inner
    }
    _unlink_recursion(table, functions)
    linked: dict[Op, tuple[Op, list[Block]]] = {}
    for node in table.users:
        if node.op not in linked:
            if not partial:
                _check_callee(node, table, source)
            linked[node.op] = _linked(node.op, functions, blobs)
        node.op, callees = linked[node.op]
        node.blocks = (*node.blocks, *callees)
    called = {callee for _, callees in linked.values() for callee in callees}
    named = {n for block in (table.body, *functions.values()) for n in _named_in(block.attrs)}
    dropped = set()
    for name, function in functions.items():
        node = table.defined[name]
        if node.op.attr("sym_visibility") != '"private"' or name in named:
            continue
        if name in reached or "llvm.emit_c_interface" in dict(function.attrs):
            node.op = node.op._replace(attrs=((LINKED_NAME, name), *node.op.attrs))
        else:
            node.op = Op(calls.UNUSED)
            dropped |= {node} if function in called else set()
    table.body.nodes = [node for node in table.body.nodes if node not in dropped]


def _unlink_recursion(table: SymbolTable, functions: dict[str, Block]) -> None:
    """A function can't be known by a content that holds itself.

    Its calls of itself name no function. Functions that call one another keep their names.
    """
    users = set(table.users)
    inside = {
        name: [node for block in body.walk() for node in block.nodes if node in users]
        for name, body in (functions.items() if users else ())
    }
    needs = {
        name: {each for node in nodes for each in _named_in(node.op.attrs) if each in functions}
        for name, nodes in inside.items()
    }
    for name in on_cycles({name: named - {name} for name, named in needs.items()}):
        del functions[name]
    for name in [name for name in functions if name in needs.get(name, ())]:

        def replace(match: re.Match[str], name: str = name) -> str:
            return "itself" if match[1] and symbol_name(match[1]) == name else match[0]

        for node in inside[name]:
            attrs = tuple((key, _REFERENCE.sub(replace, value)) for key, value in node.op.attrs)
            node.op = node.op._replace(attrs=attrs)


def finish_block(block: Block, blobs: dict[str, str]) -> None:
    """Put the data of resources into a function's or module's own attributes."""
    block.attrs, block.hidden = _with_blobs(block.attrs, blobs)


def _check_callee(node: Node, table: SymbolTable, source: Source) -> None:
    callee = node.op.attr("callee") if node.op.name in syntax.CALLS else None
    if callee and syntax.SYMBOL.fullmatch(callee):
        name = symbol_name(callee)
        if name not in table.defined and name not in table.inner:
            raise source.error(f"the function {callee} is not defined", node.line)


def _linked(op: Op, functions: dict[str, Block], blobs: dict[str, str]) -> tuple[Op, list[Block]]:
    callees = []

    def replace(match: re.Match[str]) -> str:
        function = functions.get(symbol_name(match[1])) if match[1] else None
        if function is None:
            return match[0]
        callees.append(function)
        return "_"

    attrs = tuple((key, _REFERENCE.sub(replace, value)) for key, value in op.attrs)
    attrs, hidden = _with_blobs(attrs, blobs)
    return op._replace(attrs=attrs, hidden=hidden), callees


def _with_blobs(attrs: Attrs, blobs: dict[str, str]) -> tuple[Attrs, bool]:
    """The attributes, and whether they still hide data."""

    def replace(match: re.Match[str]) -> str:
        return f"dense_resource<{blobs.get(match[1], match[1])}>"

    attrs = tuple((key, _RESOURCE.sub(replace, value)) for key, value in attrs)
    return attrs, any(_ELIDED.search(value) for _, value in attrs)


def _named_in(attrs: Attrs) -> set[str]:
    values = (value for _, value in attrs if "@" in value)
    return {symbol_name(found) for value in values for found in _REFERENCE.findall(value) if found}
