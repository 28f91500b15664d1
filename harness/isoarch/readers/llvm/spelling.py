"""One spelling for what a line refers to: globals, named types, attribute groups and metadata.

Their numbers and private names change from run to run. So each is replaced by what it stands for,
or becomes an operand where it has an identity of its own.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial

from isoarch.ir import Op, SSAValue, literal
from isoarch.readers.definitions import ModuleBuilder, on_cycles
from isoarch.readers.llvm import syntax
from isoarch.readers.llvm.syntax import LOCAL, NAME, STRING, SYNTAX
from isoarch.readers.xla.constants import digest

HOLE = "@_"
_MAX_SPELLED = 200
_REFERENCE = re.compile(
    rf"blockaddress\(@({NAME}), %({NAME})\)|@({NAME})|%({NAME})|#(\d++)"
    rf"|((?:, )?(?:![-\w$.]++ )?)!(\d++)(?![-\w$.])|{STRING}|(\s\s++|\t)"
)
_DEBUG = re.compile(r"(?:distinct )?!(?:DI|GenericDI)")
_FIELDS = {key: re.compile(rf"\b{key}: !?(\d++)") for key in ("line", "scope", "file")}
# An alias scope is known by its identity. Its last member only names it, after some value.
_SCOPE = re.compile(r'^(distinct !\{self(?:, !\d++)?), !"[^"]*+"\}$')
_NODE = re.compile(r"!(\d++)")
_PLACE = re.compile(r"\b(?:line|column|scopeLine|file|scope|unit): !?\d++")
_FILENAME = re.compile(r'filename: "([^"]*+)"')


@dataclass
class References:
    """Its methods raise `ValueError` about the text that they are given."""

    definitions: ModuleBuilder
    partial: bool
    """Whether this is a part of a module, whose other definitions are known only by name."""
    public: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)
    types: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, tuple[int, str]] = field(default_factory=dict)
    """Each node's line and text, by its number."""
    addresses: dict[tuple[str, str], SSAValue] = field(default_factory=dict)
    """The blocks whose addresses are taken, by function and label."""
    defined: set[str] = field(default_factory=set)
    """The functions that have a body."""
    scope_lists: set[str] = field(default_factory=set)
    """The numbers of the metadata nodes that list alias scopes."""
    _types: dict[str, str] = field(default_factory=dict)
    _nodes: dict[str, str | SSAValue] = field(default_factory=dict)
    _distinct: list[str] = field(default_factory=list)
    _files: dict[str, str] = field(default_factory=dict)

    def name_recursive_types(self) -> None:
        """With typed pointers a type may hold itself. Its name is then all that tells it apart."""
        types = self.types
        needs = {name: [n for n in LOCAL.findall(types[name]) if n in types] for name in types}
        for name in sorted(recursive := on_cycles(needs)):
            self._types[name] = f"recursive {name}"
        for name in sorted(recursive):
            op = Op("constant", (("type", name), (SYNTAX, self.spell(types[name])[0])))
            self.definitions.add(op, [], 0, f"%{name} = type {types[name]}")

    def spell(self, text: str) -> tuple[str, list[SSAValue]]:
        """The text with `@_` for each private thing, and their values."""
        values: list[SSAValue] = []

        def replace(match: re.Match[str]) -> str:
            function, label, name, type, group, before, node, space = match.groups()
            found: str | SSAValue = " " if space else match[0]
            if function:
                known = function in self.defined
                found = self._address(function, label) if known else match[0]
            elif name:
                found = self._global(name)
            elif type:
                found = self._type(type)
            elif group:
                found = self._defined(self.attributes.get(group), match[0], "attribute group")
            elif node and "!" in before and _DEBUG.match(self.metadata.get(node, (0, ""))[1]):
                found = self.described(node)
            elif node and not (found := self._node(node)):
                return ""
            if isinstance(found, SSAValue):
                values.append(found)
                found = HOLE
            return (before or "") + found

        return _REFERENCE.sub(replace, syntax.without_locations(text)).strip(), values

    def constant(self, text: str) -> SSAValue:
        """An operand that is no local value."""
        spelled, values = self.spell(text)
        if not values or spelled == HOLE:
            return values[0] if values else literal(spelled)
        value = self.definitions.value((spelled, *values))
        if value.node is None:
            self.definitions.add(Op("constant", ((SYNTAX, spelled),)), values, 0, text, value=value)
        return value

    def _defined(self, found: str | None, reference: str, what: str) -> str:
        if found is None and not self.partial:
            raise ValueError(f"the {what} {reference} is not defined. Is the file cut short?")
        return reference if found is None else found

    def _global(self, name: str) -> str | SSAValue:
        if name in self.private:
            return self.definitions.value(name, name)
        return self._defined(f"@{name}" if name in self.public else None, f"@{name}", "global")

    def _address(self, function: str, label: str) -> SSAValue:
        if (function, label) not in self.addresses:
            value = self.addresses[function, label] = self.definitions.value((function, label))
            op = Op("constant", ((SYNTAX, "blockaddress"),))
            self.definitions.add(op, [], 0, f"blockaddress(@{function}, %{label})", value=value)
        return self.addresses[function, label]

    def _type(self, name: str) -> str:
        if name not in self.types:
            return self._defined(None, f"type {name}", "named")
        if name not in self._types:
            self._types[name] = _short(self.spell(self.types[name])[0])
        return self._types[name]

    def described(self, number: str) -> str:
        """A digest of debug information that is content, as BPF's types are."""
        order, parts = {number: 0}, []
        queue = [number]

        def renumbered(match: re.Match[str]) -> str:
            if match[1] not in order:
                order[match[1]] = len(queue)
                queue.append(match[1])
            return f"!{order[match[1]]}"

        def without_places(code: str) -> str:
            return _NODE.sub(renumbered, _PLACE.sub("", code))

        for each in queue:
            parts.append(
                syntax.outside_strings(self.metadata.get(each, (0, ""))[1], without_places)
            )
        return digest("\n".join(parts))

    def _members(self, number: str) -> list[str]:
        return _NODE.findall(syntax.code_of(self.metadata.get(number, (0, ""))[1]))

    def _node(self, number: str) -> str | SSAValue:
        """A metadata node's text or value; "" for one that only says where things came from."""
        if number not in self._nodes:
            if number not in self.metadata:
                return self._defined(None, f"!{number}", "metadata")
            line, text = self.metadata[number]
            members = self._members(number)
            if _DEBUG.match(text) or self._is_located_loop(number, text, members):
                self._nodes[number] = ""
            elif text.startswith("distinct") or number in members:
                self._nodes[number] = self.definitions.value(f"!{number}")
                self._distinct.append(number)
            else:
                spelled, values = self.spell(text)
                self._nodes[number] = self.constant(text) if values else _short(spelled)
                if values and (node := self.constant(text).node):
                    node.line = line
        return self._nodes[number]

    def _is_located_loop(self, number: str, text: str, members: list[str]) -> bool:
        others = [self.metadata.get(each, (0, ""))[1] for each in members[1:]]
        whole = members[:1] == [number] and text.count(",") == len(others)
        return whole and bool(others) and all(map(_DEBUG.match, others))

    def define_distinct(self) -> None:
        """Define the metadata nodes that have an identity, and were used."""
        scopes = {scope for each in self.scope_lists for scope in self._members(each)}
        scopes.update([domain for scope in scopes for domain in self._members(scope)])
        for number in self._distinct:
            line, text = self.metadata[number]
            own = syntax.outside_strings(text, partial(re.sub, rf"!{number}\b", "self"))
            spelled, values = self.spell(_SCOPE.sub(r"\1}", own) if number in scopes else own)
            op, value = Op("metadata", ((SYNTAX, spelled),)), self.definitions.value(f"!{number}")
            self.definitions.add(op, values, line, f"!{number} = {text}", value=value)

    def source(self, number: str) -> str | None:
        """The `file:line` of a `!dbg`."""
        text = self.metadata.get(number, (0, ""))[1]
        line, scope = _FIELDS["line"].search(text), _FIELDS["scope"].search(text)
        if not line or not scope or line[1] == "0":
            return None
        if scope[1] not in self._files:
            file = _FIELDS["file"].search(self.metadata.get(scope[1], (0, ""))[1])
            name = file and _FILENAME.search(self.metadata.get(file[1], (0, ""))[1])
            self._files[scope[1]] = name[1] if name else ""
        return f"{self._files[scope[1]]}:{line[1]}" if self._files[scope[1]] else None


def _short(text: str) -> str:
    """Types and metadata nest, and could otherwise double in size at each step."""
    return text if len(text) <= _MAX_SPELLED else digest(text)
