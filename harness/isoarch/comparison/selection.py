"""Narrows two dumps to one function, for `diff --function`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from isoarch.comparison.diff.pairing import definitions, function_name, is_function, is_module
from isoarch.ir import Block, Document, Graph, Node, Op
from isoarch.ir.traversal import postorder
from isoarch.readers.definitions import SYMBOL
from isoarch.readers.symbols import NoSuchFunction, bare, is_called


def only_function(a: Document, b: Document, name: str) -> tuple[Document, Document]:
    """A module that lacks it is left empty. This mutates the nodes of both documents."""
    if a.dialect.name != b.dialect.name:
        return a, b
    # A golden keeps no private names, and only in LLVM IR does a call mean the same without a body.
    by_name = a.dialect.name == "llvm" and not (a.canonical or b.canonical)
    ours, theirs = (
        tuple(found for graph in each.graphs for found in _selected(graph.body, name, by_name))
        for each in (a, b)
    )
    if not (ours or theirs):
        bodies = [graph.body for graph in (*a.graphs, *b.graphs)]
        known = [function_name(node) for body in bodies for node in definitions(body)]
        known += [bare(function.name) for body in bodies for function in body.functions()]
        raise NoSuchFunction(name, known)
    ours, theirs = ours or _emptied(a), theirs or _emptied(b)
    return replace(a, graphs=ours, text=(), margin=()), replace(
        b, graphs=theirs, text=(), margin=()
    )


def _emptied(document: Document) -> tuple[Graph, ...]:
    body = document.graphs[0].body
    return (Graph(replace(body, nodes=[], ordered=False)),) if is_module(body) else ()


def _selected(body: Block, name: str, by_name: bool) -> Iterator[Graph]:
    everything = definitions(body)
    wanted = [n for n in everything if is_function(n) and is_called(function_name(n), name)]
    if wanted:
        kept = _with_their_needs(wanted, everything, by_name)
        yield Graph(replace(body, nodes=[node for node in everything if node in kept]))
        return
    for function in body.functions():
        if not is_module(function) and is_called(bare(function.name), name):
            yield Graph(function)


def _with_their_needs(wanted: list[Node], everything: list[Node], by_name: bool) -> set[Node]:
    """Add the private data that they use. With `by_name`, callees become declarations."""
    own = set(everything)
    # A recursive private definition has its own symbol as its last operand.
    circular = {
        last.node: node
        for node in everything
        for last in node.operands[-1:]
        if last.node and last.node.op.name == SYMBOL and last.node.line == node.line
    }

    def needs(node: Node) -> list[Node]:
        if by_name and is_function(node) and node not in wanted:
            node.operands = [
                v for v in node.operands[-1:] if v.node and circular.get(v.node) is node
            ]
            node.op = Op("declare", (("name", f"@{function_name(node)}"),), node.op.types)
            node.blocks = ()
        used = [value.node for value in node.uses() if value.node and value.node in own]
        return [*used, circular[node]] if node in circular else used

    return set(postorder(wanted, needs))
