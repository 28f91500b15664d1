"""Pairs the definitions of two modules by name, before their operations are paired."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping

from isoarch.ir import Block, Node
from isoarch.readers.symbols import bare, demangled, is_rust

Keys = dict[Node, str]
"""What lies in a definition is only paired with what lies in one of the same key."""


def is_module(block: Block) -> bool:
    if block.outputs or block.branches or block.closed:
        return False
    return not block.ordered or any(node.op.attr("sym_name") for node in block.nodes)


def definitions(body: Block) -> list[Node]:
    """Those of a module and of the modules inside it, outermost first."""
    found = list(body.nodes) if is_module(body) else []
    for node in found:
        found += [n for inner in node.blocks if is_module(inner) for n in inner.nodes]
    return found


def public_name(definition: Node) -> str:
    return definition.op.attr("sym_name") or definition.op.attr("name") or ""


def is_function(definition: Node) -> bool:
    """Whether it has a body of operations."""
    return any(not is_module(block) for block in definition.blocks)


def function_name(definition: Node) -> str:
    """Empty if it is no function, or a private one of a golden."""
    if is_function(definition):
        return bare(public_name(definition) or definition.blocks[0].name)
    return bare(public_name(definition)) if definition.op.name == "declare" else ""


def definition_keys(
    bodies: tuple[Block, Block], marks: Mapping[Node, int], copied: Container[int]
) -> tuple[Keys, Keys]:
    """`marks` are fingerprints, and `copied` those that both sides have equally often."""
    free = [definitions(body) for body in bodies]
    keys: tuple[Keys, Keys] = {}, {}

    def pair(name: Callable[[Node], Hashable]) -> None:
        groups: defaultdict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for side, nodes in enumerate(free):
            for node in nodes:
                if node not in keys[side] and (found := name(node)):
                    groups[found][side].append(node)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs):
                for old, new in zip(ours, theirs, strict=True):
                    keys[0][old] = keys[1][new] = f"pair {len(keys[0])}"

    def copy(node: Node) -> Hashable:
        """A private function may be renamed, so an equal body pairs before an equal name."""
        private = is_function(node) and not public_name(node)
        return private and marks.get(node) in copied and marks[node]

    def symbol(node: Node) -> str:
        name = public_name(node)
        return "" if name.startswith("!") else name

    pair(symbol)
    pair(lambda node: copy(node) and (copy(node), function_name(node)))
    pair(copy)
    pair(function_name)
    # Rust's symbols end with a hash that follows the compiler's version and flags.
    pair(lambda node: is_rust(name := function_name(node)) and demangled(name))
    for side, nodes in enumerate(free):
        for index, node in enumerate(nodes):
            name = function_name(node)
            if node not in keys[side] and (symbol(node) or demangled(name) != name):
                keys[side][node] = f"alone {side} {index}"
            elif node not in keys[side] and is_function(node):
                keys[side][node] = ""
    return keys
