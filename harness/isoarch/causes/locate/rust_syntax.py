"""Rust source as trees, with the code inside its macros, and what it declares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

_RUST = Language(tree_sitter_rust.language())
_TAKE_EXPRESSIONS = re.compile(
    rb"e?print(ln)?|write(ln)?|format|vec|panic|(debug_)?assert(_eq|_ne)?"
)
WORD_SIZED = re.compile(
    r"\b([ui]size|c_u?long|c_char)::(MAX|MIN|BITS)\b|\b(size|align)_of::|\bcfg!|feature_detected!"
)
_NATIVE = re.compile(r"\b(to|from)_(ne_bytes|le|be)\b|\btransmute\b|!0_?usize|usize = !0")
_FOR_A_TARGET = re.compile(r"cfg\b.*\btarget_", re.DOTALL)
_OPERATORS = {"+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"}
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


def bare(node: Node) -> Node:
    return bare(parts(node)[0]) if node.type == "parenthesized_expression" else node


def is_fixed(node: Node, text: str) -> bool:
    """A literal, a function or a variant. What a macro is given could be anything."""
    return node.type.endswith(("identifier", "_literal")) and "$" not in text


def is_a_method(node: Node) -> bool:
    return node.type == "call_expression" and part(node, "function").type == "field_expression"


def operands_of(node: Node) -> list[Node]:
    if node.type == "parenthesized_expression":
        return parts(node) if operands_of(parts(node)[0]) else []
    if node.type == "type_cast_expression":
        return [part(node, "value")]
    if node.type == "unary_expression":
        return parts(node) if node.children[0].type != "*" else []
    is_binary = node.type == "binary_expression" and part(node, "operator").type in _OPERATORS
    return parts(node) if is_binary else []


def compared(node: Node) -> list[Node]:
    is_binary = node.type == "binary_expression"
    return (
        parts(node) if is_binary and part(node, "operator").type in ("<", ">", "<=", ">=") else []
    )


@dataclass
class Names:
    """What the whole project declares."""

    constants: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Those that follow the target, with the file and offset at which that starts."""
    per_target: set[str] = field(default_factory=set)


def declared(sources: Mapping[str, Source]) -> Names:
    names, constants = Names(), []
    for file, source in sources.items():
        for node in descendants(source.trees[0]):
            if node.type in ("const_item", "function_item") and not node.has_error:
                name, before = source.of(part(node, "name")), node.prev_named_sibling
                chosen = False
                while before and before.type == "attribute_item":
                    chosen |= bool(_FOR_A_TARGET.search(source.of(before)))
                    before = before.prev_named_sibling
                if node.type == "function_item":
                    names.per_target |= {name} if chosen else set()
                elif chosen or any(p.search(source.of(node)) for p in (WORD_SIZED, _NATIVE)):
                    names.constants.setdefault(name, (file, node.start_byte))
                else:
                    constants.append((name, re.findall(r"\w+", source.of(node).partition("=")[2])))
    for name, words in constants * 3:
        if known := [names.constants[word] for word in words if word in names.constants]:
            names.constants.setdefault(name, known[0])
    return names
