"""Reads one MLIR module: its operations, regions and functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from isoarch.capture.bits import CALLBACKS, UNKNOWN_OBJECT
from isoarch.ir import Block, Graph, Hidden, Node, Op, SSAValue
from isoarch.ir.flow import start_of
from isoarch.readers.builder import Builder, Operand
from isoarch.readers.gained import UNKNOWN_LINES
from isoarch.readers.mlir import clauses, forms, symbols, syntax
from isoarch.readers.mlir.clauses import Argument, ParsedOp
from isoarch.readers.mlir.content import content
from isoarch.readers.mlir.custom import custom
from isoarch.readers.mlir.dialects import is_known
from isoarch.readers.mlir.tables import YIELDS
from isoarch.readers.mlir.tokens import Aliases, Tokens
from isoarch.readers.source import Source
from isoarch.readers.xla import calls

_FULL_NAMES = {
    "module": "builtin.module",
    "func": "func.func",
    "call": "func.call",
    "return": "func.return",
}
_RETURNS = frozenset({"func.return", "stablehlo.return", "mhlo.return", "sdy.return"}) | YIELDS
_END = re.compile(r"([^\n]*?)(?: loc\(#\w++\))?(?=\n\s*+\})")
_MAX_TEXT = 2000


class _Form(NamedTuple):
    """All of a one-line operation with no successor, but its values."""

    op: Op
    operand_types: list[str]
    needs_linking: bool


@dataclass(slots=True)
class _Region:
    """A region while it is read."""

    block: Block
    labels: dict[str, tuple[SSAValue, int]] = field(default_factory=dict)
    """Each basic block's label, with the line that first names it."""
    assumed: dict[str, int] = field(default_factory=dict)
    """Names taken for the arguments of regions inside it, with their lines."""


class Parser(Tokens):
    def __init__(self, source: Source, position: int, aliases: Aliases, *, partial: bool) -> None:
        super().__init__(source, position, aliases)
        self._partial = partial
        self._builder = Builder(source.origin)
        self._forms: dict[tuple[str, ...], _Form] = {}
        self._ends: dict[tuple[str, ...], ParsedOp] = {}
        self._located: list[tuple[Node, str]] = []
        self._tables: list[symbols.SymbolTable] = []
        self._open_tables: list[symbols.SymbolTable] = []
        self._regions: list[_Region] = []
        self._own_aliases: set[str] = set()
        self._callbacks: list[Node] = []
        self._words: set[str] = set()
        """Those in the strings of operations that may find something by its name."""
        self._start = self._end = position

    def module(self) -> tuple[Graph | None, int]:
        """The graph, and the offset of its end. Operations outside a module make one too."""
        self._aliases()
        body = self._builder.open(line=self.line())
        self._enter(body, is_module=True)
        explicit = syntax.MODULE.match(self.text, self.position)
        while (explicit and not body.nodes) or (
            not explicit and syntax.OPERATION.match(self.text, self.skip())
        ):
            self._operation(may_return=False)
            self._end = self.position
            self._aliases()
        if not explicit and body.nodes and self.peek("}"):
            raise self.error('"}" closes nothing. Is a header missing or damaged?')
        self._leave(self._builder.close([], line=self.source.line_at(self._end)))
        if not body.nodes:
            return None, self._end
        names = []
        if explicit and len(body.nodes[0].blocks) == 1:
            attrs = dict(body.nodes[0].op.attrs)
            names.append(attrs.pop("sym_name", ""))
            body = body.nodes[0].blocks[0]
            body.attrs += tuple(attrs.items())
            self._tables.pop(0)
        self._link(body)
        captured = dict(body.attrs).get("isoarch.constants", "")
        body.hidden = body.hidden or (UNKNOWN_OBJECT in captured)
        if CALLBACKS not in captured:
            for node in self._callbacks:
                node.op = node.op._replace(hidden=Hidden.CODE)
        return self._builder.finish(body, names), self._end

    def _aliases(self) -> None:
        """Read definitions of aliases, up to one that repeats: it is the next module's."""
        while (alias := syntax.ALIAS.match(self.text, self.skip())) and (
            alias[1] not in self._own_aliases
        ):
            self._own_aliases.add(alias[1])
            self.position = alias.end()
            self.define_alias(alias[1])
            self._end = self.position

    def _link(self, body: Block) -> None:
        blobs: dict[str, str] = {}
        if self.peek("{-#"):
            self._end = self.text.find("#-}", self.position) + 3
            if self._end < self.position:
                raise self.error('"{-#" is never closed')
            trailer = self.text[self.position + 3 : self._end - 3]
            blobs, rest = symbols.resources(trailer, self.text[self._start : self.position])
            body.attrs += ((UNKNOWN_LINES, rest),) if rest else ()
        functions = [b for t in self._tables for node in t.defined.values() for b in node.blocks]
        for block in (body, *functions):
            symbols.finish_block(block, blobs)
        reached = symbols.reached(self._tables, self._words)
        for table in self._tables:
            symbols.link(table, blobs, reached, self.source, partial=self._partial)
        symbols.name_wires(body, self._words)
        places = {text: self.aliases.place(text) for text in {t for _, t in self._located}}
        for node, location in self._located:
            node.source = places[location]

    def _enter(self, block: Block, *, is_module: bool) -> None:
        self._regions.append(_Region(block))
        if is_module:
            self._tables.append(symbols.SymbolTable(block))
            self._open_tables.append(self._tables[-1])

    def _leave(self, block: Block) -> None:
        for name, (label, line) in self._regions.pop().labels.items():
            if label.node is None:
                raise self.source.error(f"the block ^{name} is not defined", line)
        if self._open_tables[-1].body is block:
            # Definitions may stand in any order, but not among operations that run.
            block.ordered = len(self._open_tables.pop().defined) < len(block.nodes)

    def region(self, op: ParsedOp, arguments: Sequence[Argument] = ()) -> None:
        builder = self._builder
        line = self.line()
        self.expect("{")
        if op.name in syntax.FUNCTIONS:
            block = builder.open_function(op.name, line=op.line, scope=self.position)
        else:
            block = builder.open(line=line)
        self._enter(block, is_module=op.name == "builtin.module")
        if label := self.match(syntax.LABEL):
            self._regions[-1].labels[label[1]] = SSAValue(label[1], ""), line
            line, arguments = self.line(), [*arguments, *self._label_arguments()]
        for name, type in arguments:
            builder.input(name, type, line=line)
        self._region_body(block, op)
        self._leave(block)
        op.blocks.append(block)

    def _region_body(self, block: Block, owner: ParsedOp) -> None:
        """Read up to the closing brace, and close the block."""
        region = self._regions[-1]
        entry = region.labels.popitem()[1][0] if region.labels else SSAValue("", "")
        end = None
        while not end and not self.take("}"):
            if self.peek("^"):
                self._start_branching(block, entry)
                self._basic_block()
            elif self._quick():
                continue
            elif end := self._quick_end(block) or self._operation(may_return=not block.branches):
                self.expect("}")
        # In a graph region, such as a circuit's, a value may be used above its definition.
        if (
            not is_known(owner.name)
            and not forms.form_of(owner.name)
            and self._builder.looks_ahead()
        ):
            self._start_branching(block, entry)
        for name, line in region.assumed.items() if block.branches else ():
            if self._builder.lookup(name):
                cause = f"can't tell whether %{name} is an operand or a region's argument"
                raise self.source.error(f"{cause}. Print it with --mlir-print-op-generic.", line)
        if end:
            self._close(block, owner, *end)
            return
        # A custom form may leave out a terminator that says nothing.
        silent = owner.name == "builtin.module" or is_known(owner.name)
        block.attrs = () if silent and owner.name not in syntax.FUNCTIONS else (("return", "none"),)
        self._builder.close([], line=self.source.line_at(self.position), text="}")

    def _close(self, block: Block, owner: ParsedOp, end: ParsedOp, text: str) -> None:
        self._builder.close(end.operands, line=end.line, text=text)
        self._check_types(block.outputs, end.operand_types, end.line)
        attrs = {key: value for key, value in end.attrs.items() if value}
        if end.name not in (f"{owner.dialect}.return", f"{owner.dialect}.yield") or attrs:
            block.attrs = (("return", end.name + clauses.braced(attrs)),)

    def _label_arguments(self) -> list[Argument]:
        arguments = clauses.arguments(self) if self.peek("(") else []
        self.expect(":")
        return arguments

    def _start_branching(self, block: Block, entry: SSAValue) -> None:
        if not block.branches:
            block.branches = True
            block.nodes.insert(0, start_of(entry, block.line, "the entry block"))

    def _basic_block(self) -> None:
        line, start = self.line(), self.position
        label = self.successor()
        if label.node is not None:
            raise self.problem(f"the block ^{label.name} is defined twice")
        arguments = [SSAValue(name, type) for name, type in self._label_arguments()]
        for value in arguments:
            self._builder.bind(value.name, value, line=line)
        shown = self._text(start, self.position)
        self._regions[-1].block.nodes.append(start_of(label, line, shown, arguments))

    def successor(self) -> SSAValue:
        labels = self._regions[-1].labels
        name = self.require(syntax.LABEL, "a block's label")[1]
        if name not in labels:
            labels[name] = SSAValue(name, ""), self.source.line_at(self.position)
        return labels[name][0]

    def is_defined(self, name: str) -> bool:
        return self._builder.lookup(name) is not None

    def assume(self, name: str) -> bool:
        """Take a new name for a region's argument. It is an error if that turns out wrong."""
        for region in self._regions:
            region.assumed.setdefault(name, self.source.line_at(self.position))
        return True

    def at_top(self) -> bool:
        """Whether prose may follow the operation."""
        return len(self._regions) == 1

    def reducer(self, op: ParsedOp, name: str, type: str) -> None:
        """Give `op` a region that applies one operation to its two arguments."""
        builder = self._builder
        builder.open(line=op.line)
        operands = [builder.input(side, type, line=op.line) for side in ("lhs", "rhs")]
        text = f"applies {name}"
        node = builder.add(Op(name, (), (type,)), [""], operands, op.line, text)
        op.blocks.append(builder.close(node.results, line=op.line, text=text))

    def _quick(self) -> bool:
        """Read the following operations of forms that were seen before. False if there are none."""
        text = self.text
        add, known, pieces = self._builder.add, self._forms, syntax.VALUE.split
        first = position = self.position
        line = self.source.line_at(position)
        while match := syntax.LINE.match(text, position):
            shown, located, location = match[1].partition(" loc(")
            parts = pieces(shown)
            form = known.get(tuple(parts[::2]))
            if form is None or (located and not syntax.SIMPLE_LOCATION.fullmatch("(" + location)):
                break
            line += text.count("\n", position, match.start(1))
            first_operand = 1 + 2 * len(form.op.types)
            node = add(form.op, parts[1:first_operand:2], parts[first_operand::2], line, shown)
            if form.operand_types and [v.type for v in node.operands] != form.operand_types:
                self._check_types(node.operands, form.operand_types, line)
            if located:
                self._located.append((node, location))
            if form.needs_linking:
                self._open_tables[-1].users.append(node)
            position = match.end()
        self.position = position
        return position > first

    def _quick_end(self, block: Block) -> tuple[ParsedOp, str] | None:
        """Read the terminator that ends a region, if its form was seen before."""
        match = None if block.branches else _END.match(self.text, self.position)
        parts = syntax.VALUE.split(match[1]) if match else []
        if not match or (known := self._ends.get(tuple(parts[::2]))) is None:
            return None
        op = ParsedOp(known.name, self.line(), parts[1::2], known.attrs, known.operand_types)
        self.position = match.end()
        return op, match[1]

    def _operation(self, *, may_return: bool) -> tuple[ParsedOp, str] | None:
        """Read an operation. If it is the return that ends its region, give it and its text."""
        line, start = self.line(), self.position
        left = self.match(syntax.RESULTS)
        if quoted := self.match(syntax.QUOTED):
            op = ParsedOp(quoted[0][1:-1], line)
            forms.generic(self, op)
        else:
            name = self.require(syntax.NAME, 'an operation or "}"')[0]
            op = ParsedOp(_FULL_NAMES.get(name, name), line, has_results=bool(left))
            if form := forms.form_of(op.name):
                form(self, op)
            else:
                custom(self, op, start - self.text.rfind("\n", 0, start) - 1)
        end = self.back()
        location = self.location() or op.location
        if op.location and (found := self.text.find(" loc(", start, end)) > 0 and not op.blocks:
            end = found
        text = self._text(start, end, first_line=bool(op.blocks))
        if not op.is_custom and len(op.operands) != len(op.operand_types):
            cause = f"{len(op.operands)} operands have {len(op.operand_types)} types"
            raise self.source.error(cause, line)
        ends = (
            may_return
            and op.name in _RETURNS
            and not (left or op.result_types or op.blocks or op.successors)
        )
        if ends and self.peek("}"):
            parts = syntax.VALUE.split(self.text[start:end])
            if parts[1::2] == op.operands:
                self._ends[tuple(parts[::2])] = op
            return op, text
        node = self._add(op, op.result_names(left[0] if left else "", self.source), text)
        if location:
            self._located.append((node, location))
        self._remember(node, op, start, end)
        return None

    def _add(self, op: ParsedOp, results: list[str], text: str) -> Node:
        attrs = content(self, op, text)
        known = Op(op.name, tuple(sorted(attrs.items())), tuple(op.result_types))
        operands: list[Operand] = [*op.operands, *op.successors]
        node = self._builder.add(known, results, operands, op.line, text, None, op.blocks)
        self._check_types(node.operands, op.operand_types, op.line)
        table = self._open_tables[-1]
        if not forms.form_of(op.name):
            self._words.update(symbols.words_in(known))
        if symbols.needs_linking(known.attrs):
            table.users.append(node)
        if (name := attrs.get("sym_name")) and self._regions[-1].block is not table.body:
            table.inner.add(name)
        elif name and table.defined.setdefault(name, node) is not node:
            raise self.source.error(f"the symbol {name} is defined twice", op.line)
        if calls.CALLBACK.search(attrs.get("call_target_name", "")):
            self._callbacks.append(node)
        return node

    def _remember(self, node: Node, op: ParsedOp, start: int, end: int) -> None:
        """Let `_quick` read the like of an operation, if it takes this one apart the same way."""
        if op.blocks or op.successors or "sym_name" in op.attrs or op.name in _RETURNS:
            return
        shown = self.text[start:end]
        parts = syntax.VALUE.split(shown)
        if (
            parts[1::2] == [*(v.name for v in node.results), *op.operands]
            and len(shown) < _MAX_TEXT
        ):
            if calls.CALLBACK.search(shown):
                return
            linked = symbols.needs_linking(node.op.attrs)
            self._forms[tuple(parts[::2])] = _Form(node.op, op.operand_types, linked)

    def _check_types(self, values: Sequence[SSAValue], types: list[str], line: int) -> None:
        for value, type in zip(values, types, strict=False):
            if value.type and value.type != type:
                raise self.source.error(f"%{value.name} is {value.type}, not {type}", line)

    def _text(self, start: int, end: int, *, first_line: bool = False) -> str:
        text = self.text[start : min(end, start + _MAX_TEXT)]
        if first_line:
            text = text.partition("\n")[0]
        elif end - start > _MAX_TEXT:
            text += "…"
        return " ".join(text.split())
