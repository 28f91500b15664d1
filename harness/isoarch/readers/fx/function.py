"""One FX graph while it is read: its names, its nodes, and how arguments become operands.

A node's operands are the leaves of its arguments, and the attribute `args` gives their nesting,
with `%` for each: `%, [%, %], dim=%`. An argument that holds no value is one literal, spelled
the same whichever printed form it came from. `args` is left out if each operand is one argument.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from isoarch.errors import InputError
from isoarch.ir import Block, Hidden, Node, Op, SSAValue, literal
from isoarch.readers.fx.unseen import runs_unseen_code
from isoarch.readers.limits import MAX_NODES
from isoarch.readers.source import Source

HOLE = "%"
METHOD = "method."
GET_ATTR = "get_attr"
CALL_MODULE = "call_module"

_DIGITS = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_REAL = rf"(?:{_DIGITS}|inf|nan)"
NUMBER = rf"(?:[+-]?{_REAL}j?|\([+-]?{_REAL}[+-]{_REAL}j\))(?![\w.])"
CONSTANTS = frozenset({"None", "True", "False", "Ellipsis", "NotImplemented", "NoneType"})

_FLOAT = re.compile(rf"[+-]?(?=.*[.eE]){_DIGITS}")
_COMMA = re.compile(r", ?")
_LOOSE_SPACE = re.compile(r"(?<!\w) | (?!\w)")


class Argument(NamedTuple):
    """One argument, flattened."""

    shape: str
    operands: tuple[SSAValue, ...]
    key: str = ""
    hidden: bool = False


def leaf(value: SSAValue) -> Argument:
    return Argument(HOLE, (value,))


@lru_cache(maxsize=4096)
def constant(text: str, *, hidden: bool = False) -> Argument:
    return Argument(HOLE, (literal(text),), "", hidden)


def number(text: str) -> Argument:
    return constant(repr(float(text)) if _FLOAT.fullmatch(text) else text)


def container(opener: str, items: Sequence[Argument]) -> Argument:
    """A list, tuple or dict (keys and values in turn), or a constructor such as `slice(`."""
    plain = all(item.shape == HOLE and item.operands[0].literal is not None for item in items)
    parts = [item.operands[0].name if plain else item.shape for item in items]
    parts = [f"{i.key}={part}" if i.key else part for i, part in zip(items, parts, strict=True)]
    if opener == "{":
        parts = [f"{key}: {value}" for key, value in zip(parts[::2], parts[1::2], strict=True)]
    comma = "," if opener == "(" and len(parts) == 1 else ""
    text = opener + ", ".join(parts) + comma + {"[": "]", "{": "}"}.get(opener, ")")
    hidden = any(item.hidden for item in items)
    if plain:
        return constant(text, hidden=hidden)
    return Argument(text, tuple(v for item in items for v in item.operands), "", hidden)


@lru_cache(maxsize=4096)
def normal_type(text: str) -> str:
    """An annotation without its quotes, and with one space after each comma."""
    text = " ".join(text.strip().strip("\"'").split())
    return _COMMA.sub(", ", _LOOSE_SPACE.sub("", text))


class Reading:
    """A file's lines, and what all its graphs share."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = source.text.split("\n")
        self.operations = 0


class Function:
    """A graph in the making. `line`, `text` and `source` describe the statement being read."""

    def __init__(self, reading: Reading, index: int, name: str = "", path: str = "") -> None:
        self.reading = reading
        self.path = path
        """The way from the root module to this one, with a dot at its end."""
        self.line = index + 1
        self.text = reading.lines[index].strip()
        self.source: str | None = None
        self.block = Block(name, closed=bool(path), line=self.line, text=self.text)
        self.values: dict[str, SSAValue] = {}
        self.names: list[str] = []
        """Names that no value carries."""
        self.references: list[tuple[str, Node]] = []
        """Each node that names an attribute or a submodule, with that name."""
        self.targets: set[str] = set()
        self._attrs: list[tuple[str, str]] = []
        self._calls: dict[tuple[str, str, int, str, str], tuple[Op, list[SSAValue]]] = {}

    def error(self, cause: str) -> InputError:
        return self.reading.source.error(cause, self.line)

    def undefined(self, name: str) -> InputError:
        """The error for a use of a name that has no value yet."""
        name = name.removeprefix("%")
        definition = re.compile(rf"\s*+%?{re.escape(name)} *+[:=]")
        lines = self.reading.lines
        for index in range(self.line - 1, len(lines)):
            if definition.match(lines[index]):
                cause = f'"{name}" is used before its definition on line {index + 1}'
                return self.error(f"{cause}: a cycle, or lines out of order")
            if lines[index].lstrip().startswith("return "):
                break
        return self.error(f'the value "{name}" is not defined')

    def set(self, key: str, value: str) -> None:
        """Add to the graph's own attributes."""
        self._attrs.append((key, value))
        if self.block.end_line:
            self.block.attrs = tuple(self._attrs)

    def input(self, name: str, type: str = "") -> SSAValue:
        return self.block.add_input(name, normal_type(type), self.line)

    def default(self, value: SSAValue, default: Argument) -> None:
        if default.shape != HOLE or default.operands[0].literal is None:
            raise self.error(f'the default of "{value.name}" is not a constant')
        self.set(f"default {value.index}", default.operands[0].name)
        self.block.hidden = self.block.hidden or (default.hidden)

    def call(
        self,
        name: str,
        type: str,
        target: str,
        args: str,
        kwargs: str,
        parse: Callable[[Function, str, str], list[Argument]],
    ) -> SSAValue:
        """Add a call from the text of its arguments.

        Most calls list values and then constants, so `parse` sees only what follows the leading
        values, and only once.
        """
        values = self.values
        operands: list[SSAValue] = []
        rest = args
        while rest:
            piece, comma, after = rest.partition(", ")
            value = values.get(piece)
            if value is None or (comma and not after) or len(operands) == 16:
                break
            operands.append(value)
            rest = after
        key = (target, type, len(operands), rest, kwargs)
        known = self._calls.get(key)
        if known is None:
            others = parse(self, rest, kwargs)
            op, flat = self.operation(target, [type], [*map(leaf, operands), *others])
            known = op, flat[len(operands) :]
            if all(value.literal is not None for value in known[1]):
                self._calls[key] = known
        op = known[0]
        operands += known[1]
        node = Node(op, operands, [], (), (), self.line, self.text, self.source)
        result = SSAValue(name, op.types[0], node)
        node.results.append(result)
        self.block.nodes.append(node)
        return result

    def operation(
        self, target: str, types: Sequence[str], arguments: Sequence[Argument]
    ) -> tuple[Op, list[SSAValue]]:
        self.targets.add(target)
        if named := [argument for argument in arguments if argument.key]:
            if len({argument.key for argument in named}) < len(named):
                raise self.error("a keyword argument is repeated")
            # Only a function of the user's own can tell in which order its keywords came.
            if target.startswith(("torch.", METHOD)) and ".higher_order." not in target:
                named.sort(key=lambda argument: argument.key)
            arguments = [argument for argument in arguments if not argument.key] + named
        shape = ", ".join([f"{a.key}={a.shape}" if a.key else a.shape for a in arguments])
        attrs = (("args", shape),) if shape.strip(f"{HOLE}, ") else ()
        hidden: Hidden | bool = any(argument.hidden for argument in arguments)
        if not hidden and runs_unseen_code(target):
            hidden = Hidden.CODE
        op = Op(target, attrs, tuple(map(normal_type, types)), hidden)
        return op, [value for argument in arguments for value in argument.operands]

    def add(
        self, names: Sequence[str], type: str, target: str, arguments: Sequence[Argument]
    ) -> Node:
        op, operands = self.operation(target, [type] * len(names), arguments)
        node = self.block.add(op, names, operands, self.line, self.text)
        node.source = self.source
        return node

    def refer(
        self, names: Sequence[str], type: str, kind: str, target: str, arguments: Sequence[Argument]
    ) -> Node:
        """Add a `get_attr` or a `call_module`."""
        node = self.add(names, type, kind, arguments)
        self.point(node, target)
        return node

    def point(self, node: Node, target: str) -> None:
        """Say what a node fetches or calls, which is hidden unless the dump goes on to show it."""
        name, attrs, types, hidden = node.op
        if hidden:
            # This stays when the target is shown.
            attrs += (("hidden", "an argument"),)
        self.references.append((target, node))
        node.op = Op(name, (("target", self.path + target), *attrs), types, True)

    def close(self, result: Argument) -> None:
        block = self.block
        block.outputs, block.end_line, block.end_text = list(result.operands), self.line, self.text
        block.hidden = block.hidden or (result.hidden)
        block.attrs = tuple(self._attrs)
        if result.shape != HOLE:
            self.set("returns", result.shape)
        self.reading.operations += len(block.nodes)
        self.check_size(0)

    def check_size(self, unfinished: int) -> None:
        if self.reading.operations + unfinished > MAX_NODES:
            raise self.error(f"the graph has more than {MAX_NODES:,} operations")

    def cut_short(self) -> InputError:
        return self.error(
            f'the graph that starts on line {self.block.line} has no "return". Is it cut short?'
        )
