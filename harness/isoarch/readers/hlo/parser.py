"""Reads one HLO module.

XLA's own parser wants each operand defined above its use, and the order of the text is the
schedule of a scheduled module. So computations are ordered blocks. A parameter is a node, as in
XLA: it may stand anywhere, and may have attributes and control dependencies.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from isoarch.capture.bits import CALLBACKS, UNKNOWN_OBJECT
from isoarch.ir import Attrs, Block, Graph, Hidden, Node, Op, SSAValue
from isoarch.readers.builder import Builder
from isoarch.readers.hlo import syntax
from isoarch.readers.scan import ScanError, Scanner, excerpt, split, tighten
from isoarch.readers.source import Source
from isoarch.readers.vocabulary import words
from isoarch.readers.xla import calls, constants

_CALLING = words("""
    to_apply calls condition body select scatter true_computation false_computation
    branch_computations called_computations
""")
_WITH_LITERAL = ("constant", "parameter")
_NAME = re.compile(r"[A-Za-z_][\w.-]*+")
_OPERAND = re.compile(rf"(?:(.*[\s\])}}]))?%?({_NAME.pattern})", re.S)
_PARAMETER_NAME = re.compile(r"(?<=[(,])\s*+%?([\w.-]++)\s*+:")
_TOUCHING = re.compile(r"[\w.]\s++[\w.]")


class _Form(NamedTuple):
    """All of an instruction but its name, operands and metadata."""

    op: Op
    callees: tuple[Block, ...]


@dataclass(slots=True)
class _Attributes:
    pairs: dict[str, str] = field(default_factory=dict)
    callees: dict[str, list[Block]] = field(default_factory=dict)
    inline: bool = False


class Parser(Scanner):
    def __init__(self, source: Source, position: int) -> None:
        super().__init__(source, position)
        self._builder = Builder(source.origin)
        self._names: list[str] = []
        self._tables: dict[str, dict[str, str]] = {}
        self._forms: dict[tuple[str, ...], _Form] = {}
        self._sources: dict[str, str | None] = {}
        self._called: set[Block] = set()
        self._end = position
        self._callbacks = False
        """Whether capture has described the Python functions that the module calls."""

    def module(self) -> tuple[Graph, int]:
        """The graph, and the offset of its end."""
        header = self.match(syntax.HEADER)
        settings = self._attributes().pairs if header else {}
        self._names.append(header[1] if header else "")
        self._callbacks = CALLBACKS in settings.get("constants", "")
        self._read_tables()
        computations: list[Block] = []
        entry = None
        while not computations or syntax.COMPUTATION.match(self.text, self.skip()):
            is_entry = self.match(syntax.ENTRY) is not None
            if is_entry and entry:
                raise self.error("the module has a second ENTRY")
            computations.append(self._computation(is_entry=is_entry))
            entry = computations[-1] if is_entry else entry
            if entry and not header:
                break
        body = entry or computations[-1]
        body.hidden = UNKNOWN_OBJECT in settings.get("constants", "")
        body.attrs += _settings(settings, body)
        graph = self._builder.finish(body, self._names)
        if body in self._called:
            raise self.source.error(f"the entry computation {body.name} is called", body.line)
        calls.keep_unused(
            body, (c for c in computations if c is not body and c not in self._called)
        )
        return graph, self._end

    def _read_tables(self) -> None:
        while table := self.match(syntax.TABLE):
            rows = self._tables.setdefault(table[1], {})
            while row := self.match(syntax.ROW):
                rows[row[1]] = row[2]

    def _computation(self, *, is_entry: bool) -> Block:
        line, start = self.line(), self.position
        named = self.match(syntax.NAME) if is_entry else self.require(syntax.NAME, "a computation")
        signature = None
        if self.peek("("):
            parameters = self.bracketed()
            self.expect("->")
            signature = parameters, self._shape()
        text = " ".join(self.text[start : self.position].split())
        text = f"ENTRY {text}" if is_entry else text
        block = self._builder.open_function(named[1] if named else "", line=line, text=text)
        self._body()
        block.attrs = tuple(sorted(self._attributes().pairs.items()))
        self._end = self.position
        if signature:
            self._printed_signature(block, *signature)
        return block

    def _printed_signature(self, block: Block, parameters: str, result: str) -> None:
        """It repeats the instructions, and is content only if it contradicts them."""
        printed, implied = f"{_PARAMETER_NAME.sub('', parameters)}->{result}", _signature(block)
        if syntax.dimensions(printed) != syntax.dimensions(implied):
            block.attrs += (("signature", syntax.dimensions(printed)),)
        # XLA ignores its names and layouts. Where they are its own, they count as names.
        names = _PARAMETER_NAME.findall(parameters)
        if names != [value.name for value in _parameters(block)]:
            self._names += names
        if "{" in printed and syntax.shape(printed) != implied:
            self._names.append(syntax.shape(printed))

    def _body(self) -> None:
        """Read `{ instructions }` into the open block, and close it."""
        self.expect("{")
        roots: list[Node] = []
        last = None
        while last is None or not self.take("}"):
            last = self._quick(roots) or self._instruction(roots)
        if len(roots) > 1:
            raise self.source.error("the computation has a second ROOT", roots[1].line)
        root = roots[0] if roots else last
        self._builder.close(root.results, line=root.line, text=root.text)

    def _quick(self, roots: list[Node]) -> Node | None:
        """Read the following instructions of forms that were seen before, and return the last."""
        text = self.text
        add, forms, match_at = self._builder.add, self._forms, syntax.QUICK.match
        position, line, node = self.position, self.source.line_at(self.position), None
        while match := match_at(text, position):
            shown, root, name, head, arguments, before, metadata, after = match.groups()
            literal = head.endswith(_WITH_LITERAL)
            form = forms.get((head, arguments if literal else "", before, after))
            if form is None:
                break
            line += text.count("\n", position, match.start(1))
            operands = () if literal else self._operands(arguments, line)
            source = metadata and self._place(metadata)
            node = add(form.op, (name,), operands, line, shown + after, source, form.callees)
            if root:
                roots.append(node)
            position = match.end()
        self.position = position
        return node

    def _instruction(self, roots: list[Node]) -> Node:
        line, start = self.line(), self.position
        result = self.require(syntax.RESULT, 'an instruction or "}"')
        # XLA infers a shape that is left out.
        inferred = not self.peek("b(") and syntax.OPCODE.match(self.text, self.position)
        shape = "" if inferred else self._shape()
        opcode = self.require(syntax.OPCODE, "an opcode and its operands")[0]
        arguments = self.bracketed()[1:-1]
        found = self._attributes()
        pairs = found.pairs
        metadata = pairs.pop("metadata", "")
        origin = pairs.pop("origin", None)
        self._names += [origin] if origin else []
        controls = pairs.pop("control-predecessors", "")
        after = self._operands(controls.removeprefix("{").removesuffix("}"), line)
        operands = [] if opcode in _WITH_LITERAL else self._operands(arguments, line)
        if opcode in _WITH_LITERAL:
            pairs[""] = self._literal(opcode, arguments, shape, line)
        hidden: Hidden | bool = any("..." in pairs.get(key, "") for key in ("", "literal"))
        if calls.CALLBACK.search(pairs.get("custom_call_target", "")) and not self._callbacks:
            hidden = Hidden.CODE
        key = "value" if opcode == "constant" else "number"
        attrs = tuple(sorted((name or key, value) for name, value in pairs.items()))
        callees = tuple(block for name in sorted(found.callees) for block in found.callees[name])
        form = _Form(Op(opcode, attrs, (shape,), hidden), callees)
        if not (controls or origin or found.inline):
            self._remember(form, start, arguments, metadata)
        text = self.text[start : self.position]
        text = text.partition("\n")[0] if found.inline else text
        text = " ".join(text.replace(f", metadata={metadata}", "").split())
        source = self._place(metadata)
        node = self._builder.add(form.op, [result[2]], operands, line, text, source, callees, after)
        roots += [node] if result[1] else []
        return node

    def _remember(self, form: _Form, start: int, arguments: str, metadata: str) -> None:
        """Let `_quick` read the like of an instruction, if it takes this one apart the same way."""
        match = syntax.QUICK.match(self.text, start)
        if match and (match.end(), match[5], match[7] or "") == (
            self.position,
            arguments,
            metadata,
        ):
            literal = form.op.name in _WITH_LITERAL
            if literal == match[4].endswith(_WITH_LITERAL):
                self._forms[match[4], arguments if literal else "", match[6], match[8]] = form

    def _shape(self) -> str:
        start = self.skip()
        if self.peek("(") or (self.peek("b(") and self.take("b")):
            self.bracketed()
        else:
            self.require(syntax.ARRAY, "a shape")
        shape = syntax.shape(self.text[start : self.position])
        if not syntax.is_shape(shape):
            self.position = start
            raise self.expected("a shape")
        return shape

    def _literal(self, opcode: str, text: str, shape: str, line: int) -> str:
        elements = "".join(text.split())
        if opcode == "parameter":
            if not elements.isdecimal() or elements != text.strip():
                raise self.source.error(f"{excerpt(text)} is no parameter number", line)
            return elements
        if shape.startswith("(") or _TOUCHING.search(text):
            return tighten(text)
        return "{...}" if "..." in text else constants.spell(elements, shape.partition("[")[0])

    def _operands(self, text: str, line: int) -> list[str]:
        if syntax.NAMES.fullmatch(text):
            return _NAME.findall(text)
        try:
            parts = split(text)
        except ScanError as error:
            raise self.source.error(str(error), line) from None
        return [self._shaped_operand(part, line) for part in parts]

    def _shaped_operand(self, text: str, line: int) -> str:
        match = _OPERAND.fullmatch(text)
        if match is None:
            raise self.source.error(f"expected an operand, found {excerpt(text)}", line)
        shape, name = match.groups()
        value = self._builder.lookup(name)
        known = value.type if value else ""
        if shape and known and syntax.dimensions(shape) != syntax.dimensions(known):
            raise self.source.error(f'"{name}" is {known}, not {excerpt(shape)}', line)
        if shape and syntax.shape(shape) != known and ("{" in shape or not known):
            # XLA goes by the layout of the definition.
            self._names.append(syntax.shape(shape))
        return name

    def _attributes(self) -> _Attributes:
        found = _Attributes()
        end = self.position
        while match := self.match(syntax.KEY):
            key = match[1]
            if key in found.pairs:
                raise self.error(f'the attribute "{key}" is given twice')
            if key in _CALLING:
                callees = found.callees[key] = self._callees(found)
                found.pairs[key] = " ".join("_" * len(callees))
            else:
                text = self._value()
                found.pairs[key] = text if key == "metadata" else _spelled(text)
            end = self.position
        self.position = end
        return found

    def _value(self) -> str:
        """Words and brackets that touch, such as `[2,4]<=[8]`."""
        text, start = self.text, self.skip()
        while True:
            if word := syntax.WORD.match(text, self.position):
                self.position = word.end()
            if syntax.BRACKET.match(text, self.position):
                self.bracketed()
            elif self.position == start:
                raise self.expected("a value")
            elif not self._literal_follows(start):
                return text[start : self.position]

    def _literal_follows(self, start: int) -> bool:
        """Move past the space in a scalar such as `literal=s32[] 1`."""
        if self.text.endswith("literal=", 0, start) and self.text.startswith(
            "] ", self.position - 1
        ):
            self.position += 1
            return True
        return False

    def _callees(self, found: _Attributes) -> list[Block]:
        if self.match(syntax.INLINE) or not self.take("{"):
            return [self._callee(found)]
        callees: list[Block] = []
        while not self.take("}"):
            if callees:
                self.expect(",")
            callees.append(self._callee(found))
        return callees

    def _callee(self, found: _Attributes) -> Block:
        line = self.line()
        if not self.peek("{"):
            name = self.require(syntax.NAME, "the name of a computation")[1]
            callee = self._builder.function(name, line=line)
            self._called.add(callee)
            return callee
        found.inline = True
        block = self._builder.open(closed=True, line=line)
        self._body()
        return block

    def _place(self, metadata: str) -> str | None:
        """The `file:line` that an instruction's metadata gives."""
        if metadata not in self._sources:
            fields = _fields(metadata)
            file, line = fields.get("source_file"), fields.get("source_line")
            if file is None:
                frame = _fields(self._row("StackFrames", fields.get("stack_frame_id")))
                place = _fields(self._row("FileLocations", frame.get("file_location_id")))
                file, line = self._row("FileNames", place.get("file_name_id")), place.get("line")
            self._sources[metadata] = f"{file[1:-1]}:{line}" if file and line else None
        return self._sources[metadata]

    def _row(self, table: str, key: str | None) -> str:
        return self._tables.get(table, {}).get(key or "", "")


def _spelled(text: str) -> str:
    """An attribute's value. XLA prints the keys of one JSON object in more than one order."""
    if text.startswith('{"'):
        with suppress(ValueError):
            return json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"))
    return tighten(text)


def _fields(text: str) -> dict[str, str]:
    return dict(syntax.FIELD.findall(text))


def _parameters(block: Block) -> list[SSAValue]:
    numbers = {n: n.op.attr("number") or "" for n in block.nodes if n.op.name == "parameter"}
    return [n.results[0] for n in sorted(numbers, key=lambda n: (len(numbers[n]), numbers[n]))]


def _signature(block: Block) -> str:
    """The shapes of a computation's parameters and result."""
    return f"({','.join(value.type for value in _parameters(block))})->{block.outputs[0].type}"


def _settings(settings: dict[str, str], entry: Block) -> Attrs:
    layout = syntax.shape(settings.pop("entry_computation_layout", ""))
    if layout and layout != f"{{{_signature(entry)}}}":
        settings["entry_computation_layout"] = layout
    return tuple(sorted(settings.items()))
