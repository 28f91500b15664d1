"""Rust source as trees, with the code inside its macros."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

_RUST = Language(tree_sitter_rust.language())
_TAKE_EXPRESSIONS = re.compile(
    rb"e?print(ln)?|write(ln)?|format|vec|panic|(debug_)?assert(_eq|_ne)?"
)
_REPEATS = re.compile(rb"[,;]?[*+?]")


@dataclass
class Source:
    """The trees are of a copy, of the same length, in which macros look like plain code."""

    text: bytes
    trees: list[Node] = field(default_factory=list)
    """The file's, and then each body of its macro_rules as a function."""
    calls: set[int] = field(default_factory=set)
    """Where the arguments of each macro start, which now look like a function's."""
    repeats: list[int] = field(default_factory=list)
    """The ends of each `$(...)*`. No probe may reach across one."""

    def of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte].decode(errors="replace")

    def line(self, offset: int) -> int:
        return self.text.count(b"\n", 0, offset) + 1


def parsed(text: bytes) -> Source:
    source, parser, plain = Source(text), Parser(_RUST), bytearray(text)
    bodies = []
    for node in descendants(parser.parse(text).root_node):
        if node.type == "macro_rule" and (body := node.child_by_field_name("right")):
            bodies.append((body.start_byte, body.end_byte))
        elif node.type == "token_repetition":
            tail = _REPEATS.match(text, end := _closing(node))
            for start, stop in ((node.start_byte, node.start_byte + 2), (end - 1, end)):
                plain[start:stop] = b" " * (stop - start)
            plain[end : tail.end() if tail else end] = tail[0][:-1] + b" " if tail else b""
            source.repeats += [node.start_byte, end - 1]
        elif node.type == "metavariable":
            plain[node.start_byte] = ord("_")
        elif node.type == "token_tree" and (name := _macro_of(node, text)):
            start, end = node.start_byte, node.end_byte
            if _TAKE_EXPRESSIONS.fullmatch(name) and text[start] in b"([":
                plain[start - 1 : start + 1], plain[end - 1] = b" (", ord(")")
                for child in (child for child in node.children if child.type == ";"):
                    plain[child.start_byte] = ord(",")
                source.calls.add(start)
    whole = bytearray(plain)
    for start, end in bodies:
        whole[start + 1 : end - 1] = b" " * (end - start - 2)
    wrapped = (b"fn m()".ljust(a) + b"{%s}" % plain[a + 1 : b - 1] for a, b in bodies)
    source.trees = [parser.parse(bytes(each)).root_node for each in (whole, *wrapped)]
    return source


def _closing(repetition: Node) -> int:
    return [child for child in repetition.children if child.type == ")"][-1].end_byte


def _macro_of(arguments: Node, text: bytes) -> bytes:
    before = text[max(arguments.start_byte - 24, 0) : arguments.start_byte]
    return found[1] if (found := re.search(rb"(\w+)!\Z", before)) else b""


def descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra]


def part(node: Node, name: str) -> Node:
    found = node.child_by_field_name(name)
    assert found
    return found
