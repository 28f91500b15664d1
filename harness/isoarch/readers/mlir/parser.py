"""Reads one MLIR module: its operations, regions and functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from isoarch.capture.bits import CALLBACKS, UNKNOWN_OBJECT
from isoarch.ir import Block, Graph, Hidden, Node, Op, Value
from isoarch.readers.builder import Builder
from isoarch.readers.mlir import clauses, forms, symbols, syntax
from isoarch.readers.mlir.clauses import Argument, ParsedOp
from isoarch.readers.mlir.tokens import Aliases, Dictionary, Tokens
from isoarch.readers.source import Source
from isoarch.readers.xla import calls

_FULL_NAMES = {
    "module": "builtin.module",
    "func": "func.func",
    "call": "func.call",
    "return": "func.return",
}
_RETURNS = frozenset({"func.return", "stablehlo.return", "mhlo.return", "sdy.return"})
# The generic form prints these attributes even where they say nothing.
_DEFAULTS = {
    "chlo.top_k": {"is_stable": "true"},
    "cholesky": {"lower": "false"},
    "composite": {"composite_attributes": "{}", "version": "0:i32"},
    "custom_call": {
        "api_version": "1:i32",
        "backend_config": '""',
        "called_computations": "[]",
        "has_side_effect": "false",
        "output_operand_aliases": "[]",
    },
    "func.func": {"sym_visibility": '"public"'},
    "infeed": {"infeed_config": '""'},
    "outfeed": {"outfeed_config": '""'},
}
_ANY_ACCURACY = "#stablehlo.result_accuracy<mode=#stablehlo.result_accuracy_mode<DEFAULT>>"
_MAX_TEXT = 2000


class _Form(NamedTuple):
    """All of a one-line operation with one result, but its values."""

    op: Op
    operand_types: list[str]
    needs_linking: bool


class Parser:
    def __init__(self, source: Source, position: int, aliases: Aliases) -> None:
        self.tokens = Tokens(source, position, aliases)
        self._source = source
        self._builder = Builder(source.origin)
        self._forms: dict[tuple[str, ...], _Form] = {}
        self._located: list[tuple[Node, str]] = []
        self._tables: list[symbols.SymbolTable] = []
        self._open_tables: list[symbols.SymbolTable] = []
        self._blocks: list[Block] = []
        self._labels: dict[str, int] = {}
        self._own_aliases: set[str] = set()
        self._callbacks: list[Node] = []
        self._end = position

    def module(self) -> tuple[Graph | None, int]:
        """The graph, and the offset of its end. Operations outside a module make one too."""
        tokens = self.tokens
        self._aliases()
        body = self._builder.open(line=tokens.line())
        self._enter(body, is_module=True)
        explicit = syntax.MODULE.match(tokens.text, tokens.position)
        while (explicit and not body.nodes) or (
            not explicit and syntax.OPERATION.match(tokens.text, tokens.skip())
        ):
            self._operation(may_return=False)
            self._end = tokens.position
            self._aliases()
        self._leave(self._builder.close([]))
        if not body.nodes:
            return None, max(self._end, tokens.text.find("\n", self._end))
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
        tokens = self.tokens
        while (alias := syntax.ALIAS.match(tokens.text, tokens.skip())) and (
            alias[1] not in self._own_aliases
        ):
            self._own_aliases.add(alias[1])
            tokens.position = alias.end()
            tokens.define_alias(alias[1])
            self._end = tokens.position

    def _link(self, body: Block) -> None:
        tokens = self.tokens
        blobs = {}
        if tokens.peek("{-#"):
            self._end = tokens.text.find("#-}", tokens.position) + 3
            if self._end < tokens.position:
                raise tokens.error('"{-#" is never closed')
            blobs = symbols.resources(tokens.text[tokens.position : self._end])
        functions = [b for t in self._tables for node in t.defined.values() for b in node.blocks]
        for block in (body, *functions):
            symbols.finish_block(block, blobs)
        for table in self._tables:
            symbols.link(table, blobs, self._source)
        places = {text: tokens.aliases.place(text) for text in {t for _, t in self._located}}
        for node, location in self._located:
            node.source = places[location]

    def _enter(self, block: Block, *, is_module: bool) -> None:
        self._blocks.append(block)
        if is_module:
            self._tables.append(symbols.SymbolTable(block))
            self._open_tables.append(self._tables[-1])

    def _leave(self, block: Block) -> None:
        self._blocks.pop()
        if self._open_tables[-1].body is block:
            # Definitions may stand in any order, but not among operations that run.
            block.ordered = len(self._open_tables.pop().defined) < len(block.nodes)

    def region(self, op: ParsedOp, arguments: Sequence[Argument] = ()) -> None:
        tokens, builder = self.tokens, self._builder
        line = tokens.line()
        tokens.expect("{")
        if op.name == "func.func":
            block = builder.open_function(op.name, line=op.line, scope=tokens.position)
        else:
            block = builder.open(line=line)
        self._enter(block, is_module=op.name == "builtin.module")
        outer, self._labels = self._labels, {}
        if not arguments and (label := tokens.match(syntax.LABEL)):
            line, arguments = tokens.line(), self._label_arguments()
            self._labels[label[1]] = 0
        for name, type in arguments:
            builder.input(name, type, line=line)
        self._region_body(block, op)
        self._leave(block)
        self._labels = outer
        op.blocks.append(block)

    def _region_body(self, block: Block, owner: ParsedOp) -> None:
        """Read up to the closing brace, and close the block."""
        tokens = self.tokens
        defined = set(self._labels)
        branches = False
        while not tokens.take("}"):
            if tokens.peek("^"):
                self._further_block(defined)
                branches = True
            elif not self._quick() and (end := self._operation(may_return=not branches)):
                tokens.expect("}")
                self._close(block, owner, *end)
                return
        for label in self._labels.keys() - defined:
            raise tokens.problem(f"the block ^{label} is not defined")
        block.attrs = () if owner.name == "builtin.module" else (("return", "none"),)
        self._builder.close([], line=self._source.line_at(tokens.position), text="}")

    def _close(self, block: Block, owner: ParsedOp, end: ParsedOp, text: str) -> None:
        self._builder.close(end.operands, line=end.line, text=text)
        self._check_types(block.outputs, end.operand_types, end.line)
        usual = f"{owner.dialect}.return"
        if end.name != usual or end.attrs:
            block.attrs = (("return", end.name + clauses.braced(end.attrs)),)

    def _label_arguments(self) -> list[Argument]:
        arguments = clauses.arguments(self.tokens) if self.tokens.peek("(") else []
        self.tokens.expect(":")
        return arguments

    def _further_block(self, defined: set[str]) -> None:
        """A region's later blocks follow its first, each behind a barrier with its arguments."""
        tokens = self.tokens
        line, start = tokens.line(), tokens.position
        number = self._label()
        label = tokens.text[start + 1 : tokens.position]
        if label in defined:
            raise tokens.problem(f"the block ^{label} is defined twice")
        defined.add(label)
        arguments = self._label_arguments()
        op = Op("^block", (("number", number),), tuple(type for _, type in arguments))
        names = [name for name, _ in arguments]
        self._builder.add(op, names, [], line, self._text(start, tokens.position))

    def _label(self) -> str:
        """Blocks are numbered as they are first named; a labelled entry block is 0."""
        name = self.tokens.require(syntax.LABEL, "a block's label")[1]
        first = next(iter(self._labels.values()), 1)
        return str(self._labels.setdefault(name, len(self._labels) + first))

    def reducer(self, op: ParsedOp, name: str, type: str) -> None:
        builder = self._builder
        builder.open(line=op.line)
        operands = [builder.input(side, type, line=op.line) for side in ("lhs", "rhs")]
        text = f"applies {name}"
        node = builder.add(Op(name, (), (type,)), [""], operands, op.line, text)
        op.blocks.append(builder.close(node.results, line=op.line, text=text))

    def _quick(self) -> bool:
        """Read the following operations of forms that were seen before. False if there are none."""
        tokens, text = self.tokens, self.tokens.text
        add, known, pieces = self._builder.add, self._forms, syntax.VALUE.split
        first = position = tokens.position
        line = self._source.line_at(position)
        while match := syntax.LINE.match(text, position):
            shown, located, location = match[1].partition(" loc")
            parts = pieces(shown)
            form = known.get(tuple(parts[::2]))
            if form is None or (located and not syntax.SIMPLE_LOCATION.fullmatch(location)):
                break
            line += text.count("\n", position, match.start(1))
            node = add(form.op, parts[1:2], parts[3::2], line, shown)
            if [value.type for value in node.operands] != form.operand_types:
                self._check_types(node.operands, form.operand_types, line)
            if located:
                self._located.append((node, location))
            if form.needs_linking:
                self._open_tables[-1].users.append(node)
            position = match.end()
        tokens.position = position
        return position > first

    def _operation(self, *, may_return: bool) -> tuple[ParsedOp, str] | None:
        """Read an operation. If it is the return that ends its region, give it and its text."""
        tokens = self.tokens
        line, start = tokens.line(), tokens.position
        left = tokens.match(syntax.RESULTS)
        if quoted := tokens.match(syntax.QUOTED):
            op = ParsedOp(quoted[0][1:-1], line)
            self._generic(op)
        else:
            name = tokens.require(syntax.NAME, 'an operation or "}"')[0]
            op = ParsedOp(_FULL_NAMES.get(name, name), line)
            form = forms.form_of(op.name)
            if form is None:
                advice = "Print it in the generic form (--mlir-print-op-generic)."
                raise self._source.error(f"the syntax of {name} is unknown. {advice}", line)
            form(self, op)
        end = tokens.back()
        location = tokens.location()
        text = self._text(start, end, first_line=bool(op.blocks))
        if len(op.operands) != len(op.operand_types):
            cause = f"{len(op.operands)} operands have {len(op.operand_types)} types"
            raise self._source.error(cause, line)
        ends = may_return and op.name in _RETURNS and not (left or op.result_types or op.blocks)
        if ends and tokens.peek("}"):
            return op, text
        node = self._add(op, self._result_names(left[0] if left else "", op), text)
        if location:
            self._located.append((node, location))
        self._remember(node, op, start, end)
        return None

    def _generic(self, op: ParsedOp) -> None:
        tokens = self.tokens
        if not op.name:
            raise tokens.problem("an operation's name is empty")
        op.operands = tokens.enclosed(tokens.value)
        if tokens.peek("["):
            op.attrs["^successors"] = " ".join(tokens.enclosed(self._label, "[]"))
        clauses.properties(tokens, op)
        if tokens.take("("):
            self.region(op)
            while tokens.take(","):
                self.region(op)
            tokens.expect(")")
        tokens.merge(op.attrs, tokens.dictionary())
        tokens.expect(":")
        op.operand_types, op.result_types = tokens.function_type()

    def _result_names(self, left: str, op: ParsedOp) -> list[str]:
        groups = [(name, int(count[:9] or 1)) for name, count in syntax.RESULT.findall(left)]
        if not groups:
            return [""] * len(op.result_types)
        if (total := sum(count for _, count in groups)) != len(op.result_types):
            raise self._source.error(f"{total} results have {len(op.result_types)} types", op.line)
        return [f"{name}#{i}" if i else name for name, count in groups for i in range(count)]

    def _add(self, op: ParsedOp, results: list[str], text: str) -> Node:
        attrs = self._content(op, text)
        content = Op(op.name, tuple(sorted(attrs.items())), tuple(op.result_types))
        node = self._builder.add(content, results, op.operands, op.line, text, None, op.blocks)
        self._check_types(node.operands, op.operand_types, op.line)
        table = self._open_tables[-1]
        if symbols.needs_linking(content.attrs):
            table.users.append(node)
        if (name := attrs.get("sym_name")) and self._blocks[-1] is not table.body:
            table.inner.add(name)
        elif name and table.defined.setdefault(name, node) is not node:
            raise self._source.error(f"the symbol {name} is defined twice", op.line)
        if calls.CALLBACK.search(attrs.get("call_target_name", "")):
            self._callbacks.append(node)
        return node

    def _content(self, op: ParsedOp, text: str) -> Dictionary:
        """The attributes, without those that say nothing new."""
        defaults = _DEFAULTS.get(clauses.short_name(op.name), {"result_accuracy": _ANY_ACCURACY})
        attrs = {key: value for key, value in op.attrs.items() if defaults.get(key) != value}
        if op.name.endswith("constant") and "value" in attrs and op.result_types:
            attrs["value"] = attrs["value"].removesuffix(f":{op.result_types[0]}")
        if op.name == "builtin.module" and op.blocks:
            op.blocks[0].text = text
        return self._function(op, attrs, text) if op.name == "func.func" else attrs

    def _function(self, op: ParsedOp, attrs: Dictionary, text: str) -> Dictionary:
        """Move a function's attributes to its body, where its callers see them too."""
        for key in ("arg_attrs", "res_attrs"):
            for index, braced in enumerate(self.tokens.items(attrs.pop(key, "[]"))):
                if entries := self.tokens.entries(braced):
                    attrs[f"{key} {index}"] = clauses.braced(entries)
        if len(op.blocks) != 1:
            return attrs
        body = op.blocks[0]
        if body.attrs and not (body.nodes or body.inputs or body.outputs):
            op.blocks.clear()
            return attrs
        own: Dictionary = {
            key: attrs.pop(key) for key in ("sym_name", "sym_visibility") if key in attrs
        }
        types = [[value.type for value in side] for side in (body.inputs, body.outputs)]
        if attrs.get("function_type") == clauses.function_type(*types):
            del attrs["function_type"]
        body.name, body.text = own.get("sym_name", "").strip('"'), text
        body.attrs += tuple(sorted(attrs.items()))
        return own

    def _remember(self, node: Node, op: ParsedOp, start: int, end: int) -> None:
        """Let `_quick` read the like of an operation, if it takes this one apart the same way."""
        if op.blocks or len(node.results) != 1 or op.attrs.keys() & {"sym_name", "^successors"}:
            return
        shown = self.tokens.text[start:end]
        parts = syntax.VALUE.split(shown)
        if parts[1::2] == [node.results[0].name, *op.operands] and len(shown) < _MAX_TEXT:
            linked = symbols.needs_linking(node.op.attrs)
            self._forms[tuple(parts[::2])] = _Form(node.op, op.operand_types, linked)

    def _check_types(self, values: Sequence[Value], types: list[str], line: int) -> None:
        for value, type in zip(values, types, strict=True):
            if value.type and value.type != type:
                raise self._source.error(f"%{value.name} is {value.type}, not {type}", line)

    def _text(self, start: int, end: int, *, first_line: bool = False) -> str:
        text = self.tokens.text[start : min(end, start + _MAX_TEXT)]
        if first_line:
            text = text.partition("\n")[0]
        elif end - start > _MAX_TEXT:
            text += "…"
        return " ".join(text.split())
