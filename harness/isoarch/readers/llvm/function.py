"""Reads the body of one function: its basic blocks and instructions."""

from __future__ import annotations

import re

from isoarch.errors import InputError
from isoarch.ir import Block, Node, SSAValue
from isoarch.ir.flow import BASIC_BLOCK, PHI, basic_blocks, flow_order, start_of
from isoarch.readers.llvm import syntax
from isoarch.readers.llvm.instructions import InstructionForm, form_of
from isoarch.readers.llvm.spelling import References
from isoarch.readers.scan import excerpt
from isoarch.readers.source import Source

_DEBUG = ("#dbg_", "call void @llvm.dbg.", "tail call void @llvm.dbg.", "uselistorder ")
_CONTINUES = re.compile(r"to label |unwind |cleanup\b(?!pad|ret)|catch |filter ")
_BEFORE_TYPE = re.compile(
    r"(?:\b(?:alloca|load|volatile|atomic|getelementptr|inbounds|nuw|nusw|x|to|phi) |\w\(|\{ )$"
)
_AFTER_TYPE = re.compile(r"\*| (?:[%@{<]|zeroinitializer|undef|poison|addrspace|$)")
_BLOCK_ADDRESS = re.compile(rf"blockaddress\(@{syntax.NAME}, $")


class _Locals(dict[str, SSAValue]):
    """A value exists from its first mention, which may be above its definition."""

    def __init__(self) -> None:
        self.early: list[SSAValue] = []

    def __missing__(self, name: str) -> SSAValue:
        value = self[name] = SSAValue(name, "")
        self.early.append(value)
        return value


class FunctionReader:
    """Reads the functions of one module, which share their forms of instructions."""

    def __init__(self, source: Source, lines: list[str], spelling: References) -> None:
        self._source = source
        self._lines = lines
        self._spelling = spelling
        self._forms: dict[tuple[str, ...], InstructionForm] = {}
        self._values = _Locals()
        self._span = (0, 0)
        self._defined: set[str] | None = None

    def read(
        self, block: Block, function: str, start: int, end: int, *, loop: bool = False
    ) -> None:
        """Fill a block that has its inputs. With `loop`, the lines are part of a function."""
        values = self._values = _Locals()
        self._span, self._defined = (start, end), None
        for value in block.inputs:
            if values.setdefault(value.name, value) is not value:
                raise self._twice(value.name, block.line)
        block.branches = True
        self._instructions(block, start, end)
        if not block.nodes:
            raise self._source.error("the function has no instructions", block.line)
        self._check_early(block, loop)
        for (owner, label), address in self._spelling.addresses.items():
            if owner == function:
                node = values[label].node
                if node is None or node.op.name != BASIC_BLOCK:
                    raise self._source.error(f"the block %{label} is not defined", block.line)
                node.operands.append(address)

    def _instructions(self, block: Block, index: int, end: int) -> None:
        lines, forms, values, spelling = self._lines, self._forms, self._values, self._spelling
        nodes, known, split = block.nodes, values.__getitem__, syntax.LOCAL.split
        plain, partial = spelling.types.keys().isdisjoint, spelling.partial
        is_open = False
        while index < end:
            text = lines[index]
            index += 1
            if not text:
                continue
            line, source = index, None
            if text[-1] == ":" and (label := syntax.LABEL.fullmatch(text)):
                if is_open:
                    raise self._source.error("the block above has no terminator", line)
                nodes.append(start_of(self._new(label[1], line), line, text))
                is_open = True
                continue
            if "!" in text:
                if text.startswith(_DEBUG):
                    continue
                if location := syntax.location_of(text):
                    source, text = spelling.source(location), syntax.without_locations(text)
            parts = split(text)
            names = parts[1::2]
            simple = plain(names) and not partial and '"' not in text
            form = forms.get(tuple(parts[::2])) if simple else None
            if form is None:
                if text.startswith(_DEBUG):
                    continue
                text, index = self._whole(text, index, end)
                form, names = self._form(text, line)
            if not is_open:
                nodes.append(start_of(self._unlabelled(block), line, "the entry block"))
            is_open = not form.terminates
            op, template = form.op, form.operands
            operands = list(map(known, names[1:] if op.types else names))
            if template:
                given = iter(operands)
                operands = [value or next(given) for value in template]
            node = Node(op, operands, [], (), (), line, text, source)
            if op.types:
                if names[0] in values:
                    value = self._new(names[0], line)
                    value.node = node
                else:
                    value = values[names[0]] = SSAValue(names[0], "", node)
                node.results = [value]
            nodes.append(node)
        if is_open:
            raise self._source.error("the last block has no terminator. Is it cut short?", end)

    def _unlabelled(self, block: Block) -> SSAValue:
        """An entry block without a label has the number after those of the arguments."""
        number = str(sum(value.name.isdigit() for value in block.inputs))
        return SSAValue("", "") if block.nodes or number in self._values else self._values[number]

    def _new(self, name: str, line: int) -> SSAValue:
        values = self._values
        if name not in values:
            return values.setdefault(name, SSAValue(name, ""))
        if values[name].node is not None or values[name].type:
            raise self._twice(name, line)
        return values[name]

    def _twice(self, name: str, line: int) -> InputError:
        return self._source.error(f'the value "{name}" is defined twice', line)

    def _whole(self, text: str, index: int, end: int) -> tuple[str, int]:
        """With the lines that continue it, such as a switch's cases."""
        lines, parts = self._lines, [text]
        in_list = text.endswith("[")
        while index < end and (
            in_list or parts[-1].endswith(",") or _CONTINUES.match(lines[index])
        ):
            parts += filter(None, [lines[index]])
            in_list = in_list and not lines[index].startswith("]")
            index += 1
        return (syntax.without_locations(" ".join(parts)) if len(parts) > 1 else text), index

    def _form(self, text: str, line: int) -> tuple[InstructionForm, list[str]]:
        pieces, names, position = [], [], 0
        for match in syntax.LOCAL_OR_STRING.finditer(text):
            if match[1] and self._is_value(match):
                pieces.append(text[position : match.start()])
                names.append(match[1])
                position = match.end()
        key = (*pieces, text[position:])
        if key not in self._forms:
            with self._source.blaming(lambda: line):
                if any("%" in syntax.LOCAL_OR_STRING.sub("", piece) for piece in key):
                    raise ValueError('expected a name after "%"')
                self._forms[key] = form_of("%".join(key), self._spelling)
        return self._forms[key], names

    def _is_value(self, match: re.Match[str]) -> bool:
        """Types and values share a sigil. If a name could be either, its neighbours decide."""
        name, text, start = match[1], match.string, match.start()
        if "blockaddress" in text and _BLOCK_ADDRESS.search(text, 0, start):
            return False
        if not start or not (name in self._spelling.types or self._spelling.partial):
            return True
        if self._defined is None:
            lines = self._lines[self._span[0] : self._span[1]]
            heads = {line.partition(" = ")[0].removeprefix("%").removesuffix(":") for line in lines}
            self._defined = heads | self._values.keys()
        if name in self._spelling.types and name not in self._defined:
            return False
        if name in self._defined and name not in self._spelling.types:
            return True
        before = _BEFORE_TYPE.search(text, max(start - 20, 0), start)
        return not (before or _AFTER_TYPE.match(text, match.end()))

    def _check_early(self, block: Block, loop: bool) -> None:
        """A value used above its definition must have one, in another block or for a phi."""
        early = set(self._values.early)
        if not early:
            return
        for value in self._values.early:
            if value.node is None:
                user = next((n for n in block.nodes if value in n.operands), block.nodes[0])
                if not loop:
                    raise self._source.error(f'the value "{value.name}" is not defined', user.line)
                value.index = len(block.inputs)
                block.inputs.append(value)
                block.input_lines.append(user.line)
        early = {value for value in early if value.node and value.node.op.name != BASIC_BLOCK}
        blocks = basic_blocks(block) if early else []
        for index in flow_order(blocks)[0]:
            nodes = blocks[index]
            for node in nodes:
                if node.op.name != PHI and not early.isdisjoint(node.operands):
                    self._check_use(node, nodes[-1].line)

    def _check_use(self, node: Node, last_line: int) -> None:
        for value in node.operands:
            inside = value.node and value.node.op.name != BASIC_BLOCK
            if inside and value.node and node.line <= value.node.line <= last_line:
                cause = (
                    f"{excerpt(value.name)} is used before its definition on line {value.node.line}"
                )
                raise self._source.error(f"{cause}: a cycle, or lines out of order", node.line)
