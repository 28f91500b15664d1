"""Reads the structure of a TorchScript dump: graphs, blocks and trailing subgraphs."""

from __future__ import annotations

import re
from operator import itemgetter

from isoarch.capture.bits import EXACT_MARK
from isoarch.ir import Block, Graph, Hidden, Node, Op
from isoarch.readers.builder import Builder
from isoarch.readers.scan import ScanError, excerpt
from isoarch.readers.source import Source
from isoarch.readers.torchscript import line as syntax

# FX prints "graph():" too, but then "%x : [num_users=1] = placeholder[…]" or a bare return.
_FX = r"\s*+(?:%\S++ : \[|[^\n]*?\[target=|return [^(])"
_OPENING = rf"graph ?\((?:\s*+%|\) ?\{{|\):(?!{_FX}))"
_FIRST = re.compile(rf"^[ \t]*+{_OPENING}", re.M)
_HEADER = re.compile(r"(?<![\w.])graph ?\((?=\s*+(?:%|$)|\) ?[{:])")
_WITH = re.compile(r"with (\S++) = graph ?\(")
_HEADER_END = re.compile(r"\)\s*+([:{])$")
_BLOCK = re.compile(r"(block\d++)\((.*)\)\s*+([:{])")
_RETURN = re.compile(r"(return|->)\s*+\(([^()]*+)\)\s*+;?")
_STAGE = re.compile(r"-++ stage (\d++) -++")
_GROUP = re.compile(r"(.+)_\d+")
_STRAY = re.compile(r"%\S++ : .*= [\w:^]++[(\[]|(?:return|->) \(%|block\d++\(|with \S++ = ")
# Almost every line has this shape; the others take the general path.
_COMMON = re.compile(
    r"%([\w.]++) : ((?>(?:[^ ]++| (?!=))+) = [\w:]++(?:\[[^\"(\[\]%]*+\])?)"
    r"\((?:%([\w.]++(?>(?:, %[\w.]++)*)))?\)(.*)"
)
_INTEGER = re.compile(r"(\w++)=(-?\d++)")
_INTEGERS = re.compile(r"\w++=-?\d++(?>(?:, \w++=-?\d++)*)\]")
_LATER_RESULT = re.compile(r", %([\w.]++) : ")
_MAX_LINES = 200
"""The most lines that one constant may run over."""


def find(text: str) -> int | None:
    match = _FIRST.search(text)
    return match.start() if match else None


def read(source: Source) -> list[Graph]:
    reader = _Reader(source)
    with source.blaming(lambda: reader.number):
        return reader.graphs()


def _bare(line: str) -> str:
    """A line that holds no string, without its comment."""
    return line.partition("#")[0].rstrip()


class _Reader:
    """Its methods raise `ValueError` about the line last taken."""

    def __init__(self, source: Source) -> None:
        self.number = 0
        self._source = source
        self._indented = source.text.rstrip().split("\n")
        self._lines = [line.strip() for line in self._indented]
        self._exact = self._lines[-1] == EXACT_MARK
        self._builder = Builder(source.origin)
        self._ops: dict[str, Op] = {}
        self._kinds: dict[tuple[str, str], Op] = {}
        self._sources: dict[str, str | None] = {}
        self._stage = ""
        self._stages: list[str] = []
        """Each mark counts as a name, since one may have no operation below it."""
        self._groups: list[dict[str, list[Node]]] = []
        """For the graph and each subgraph above this line: its nodes that await a subgraph."""

    def graphs(self) -> list[Graph]:
        graphs = []
        while self.number < len(self._lines):
            line = self._take()
            if _STRAY.match(line):
                raise ValueError(f'{excerpt(line)} is outside any graph. Is "graph(" missing?')
            if not line.startswith("#") and (header := _HEADER.search(line)):
                first = self.number
                graphs.append(self._graph(line[header.end() :]))
                # Looking for a subgraph passed over the comments below, which are not the graph's.
                while self._lines[self.number - 1][:1] in ("", "#"):
                    self.number -= 1
                column = self._indented[first - 1].index(line) + header.start()
                self._source.consume_lines(first, self.number, column=column)
        return graphs

    def _take(self) -> str:
        if self.number >= len(self._lines):
            raise ValueError("the file ends inside a graph. Is it cut short?")
        self.number += 1
        return self._lines[self.number - 1]

    def _peek(self) -> str:
        """The next line that says anything, without taking it."""
        lines = self._lines
        while self.number < len(lines):
            if lines[self.number][:1] not in ("", "#"):
                return lines[self.number]
            self.number += 1
        return ""

    def _graph(self, rest: str) -> Graph:
        self._builder = Builder(self._source.origin)
        first, self._stages = self.number - 1, []
        body = self._function("", rest)
        while match := _WITH.match(self._peek()):
            rest = self._take()[match.end() :]
            # A subgraph's own subgraphs follow it directly, and their numbers start again.
            while self._groups and match[1] not in self._groups[-1]:
                self._close_groups()
            if not self._groups:
                raise ValueError(f"no operation uses the subgraph {match[1]}")
            nodes = self._groups[-1].pop(match[1])
            subgraph = self._function(match[1], rest)
            for node in nodes:
                node.op = node.op._replace(name=match[1].rpartition("_")[0])
                node.blocks = [*node.blocks, subgraph]
        while self._groups:
            self._close_groups()
        lines = self._lines[first : self.number]
        text = "\n".join([_bare(line) for line in lines if "___torch_mangle_" in line])
        return self._builder.finish(body, [*syntax.MANGLE.findall(text), *self._stages])

    def _close_groups(self) -> None:
        for name, nodes in self._groups.pop().items():
            if name.startswith("prim::") or "::" not in name:
                cause = f'the subgraph "with {name} = graph(…)" is missing. Is the file cut short?'
                raise self._source.error(cause, nodes[0].line)

    def _function(self, name: str, rest: str) -> Block:
        self._groups.append({})
        text = self._lines[self.number - 1]
        block = self._builder.open(name, closed=True, line=self.number, text=text)
        while not (end := _HEADER_END.search(rest := _bare(rest))):
            if stage := _STAGE.fullmatch(rest):
                block.attrs += ((f"stage {stage[1]}", str(len(block.inputs))),)
            else:
                self._inputs(rest)
            rest = self._take()
        self._inputs(rest[: end.start()])
        if self._stage:
            self._set_stage("")
        self._body("return", braced=end[1] == "{")
        return block

    def _inputs(self, text: str) -> None:
        if " = " in text:
            raise ValueError('the inputs should end with "):" before this operation')
        for name, type in zip(*syntax.definitions(text), strict=True):
            self._builder.input(name, syntax.tidy(type), line=self.number)

    def _set_stage(self, stage: str) -> None:
        self._stage = stage
        self._ops.clear()
        self._kinds.clear()

    def _body(self, ending: str, *, braced: bool) -> None:
        while True:
            self._common_nodes()
            line = self._take()
            if line.startswith(("%", "=")):
                self._node(line)
            elif stage := _STAGE.fullmatch(line):
                self._set_stage(stage[1])
                self._stages.append(stage[1])
            elif line[:1] not in ("", "#"):
                break
        match = _RETURN.fullmatch(_bare(line))
        if not match or match[1] != ending:
            raise ValueError(f'expected an operation or "{ending} (…)", found {excerpt(line)}')
        self._builder.close(syntax.uses(match[2]), line=self.number, text=_bare(line))
        if braced:
            self._peek()
            if _bare(self._take()) != "}":
                raise ValueError('expected "}"')

    def _common_nodes(self) -> None:
        """Read on while each line has a common shape, a known operation and no blocks."""
        lines, ops, sources, add = self._lines, self._ops, self._sources, self._builder.add
        common = _COMMON.fullmatch
        number, last = self.number, len(lines) - 1
        while number < last and (match := common(line := lines[number])):
            name, head, operands, tail = match.groups()
            names = [name]
            if "%" in head:
                names += _LATER_RESULT.findall(head)
                head = _LATER_RESULT.sub("\n", head)
            op = ops.get(head) or self._variant(head)
            if op is None or lines[number + 1][:1] != "%":
                break
            number += 1
            source = None
            if tail:
                self.number = number
                source = sources[tail] if tail in sources else self._source_in(tail)
                line = line[: -len(tail)]
            add(op, names, operands.split(", %") if operands else (), number, line, source)
        self.number = number

    def _variant(self, head: str) -> Op | None:
        """The operation, if it differs from a known one only in whole-number attributes."""
        start, _, rest = head.partition(" = ")
        kind, _, attrs = rest.partition("[")
        known = self._kinds.get((start, kind))
        if known is None or not _INTEGERS.fullmatch(attrs):
            return None
        pairs = sorted(_INTEGER.findall(attrs), key=itemgetter(0))
        return Op(kind, tuple(pairs), known.types)

    def _source_in(self, tail: str) -> str | None:
        source = self._sources[tail] = syntax.source_in(tail)
        return source

    def _node(self, line: str) -> None:
        number = self.number
        line, call = self._call(line)
        source = self._source_in(call.tail)
        op = self._op(call)
        blocks: list[Block] = []
        while header := _BLOCK.fullmatch(_bare(self._peek())):
            self._take()
            name = f"{header[1]} of {call.kind}"
            blocks.append(self._builder.open(name, line=self.number, text=header.group()))
            self._inputs(header[2])
            self._body("->", braced=header[3] == "{")
        text = line.removesuffix(call.tail).rstrip()
        node = self._builder.add(op, call.names, call.operands, number, text, source, blocks)
        if _GROUP.fullmatch(call.kind):
            self._groups[-1].setdefault(call.kind, []).append(node)
        elif common := _COMMON.fullmatch(line):
            key = _LATER_RESULT.sub("\n", common[2])
            if "%" not in key:
                self._ops[key] = op
                if not (op.hidden or self._stage or op.types in (("float",), ("Function",))):
                    self._kinds[key.partition(" = ")[0], call.kind] = op

    def _call(self, line: str) -> tuple[str, syntax.Call]:
        try:
            return line, syntax.parse_call(line)
        except ScanError:
            # A tensor inside a tuple or a dictionary is printed over several lines.
            following = self._lines[self.number : self.number + _MAX_LINES]
            for count, more in enumerate(following, 1):
                if more.startswith("%") or "prim::Constant[" not in line:
                    break
                if "]()" in more:
                    self.number += count
                    line = " ".join([line, *following[:count]])
                    return line, syntax.parse_call(line)
            raise

    def _op(self, call: syntax.Call) -> Op:
        types = tuple(map(syntax.tidy, call.types))
        attrs = syntax.parse_attrs(call.attrs, types)
        values = [value for key, value in attrs if key != "arguments"]
        hidden: Hidden | bool = any(map(syntax.is_elided, values))
        # Capture spells a scalar exactly, and gives any other tensor as a token.
        printed = [value for value in values if not (self._exact and value.startswith("{"))]
        hidden = hidden or any(syntax.is_rounded(value, types) for value in printed)
        # A fallback is the graph's own code again, unoptimised; other callees aren't printed.
        callee = types == ("Function",) and "fallback" not in dict(attrs) and not call.operands
        if callee or call.kind.startswith(("^", "prim::CallMethod", "prim::PythonOp")):
            hidden = Hidden.CODE
        if self._stage:
            attrs += (("stage", self._stage),)
        return Op(call.kind, attrs, types, hidden)
