"""Reads goldens and canonical text. Unlike a dump's reader, it allows no line but its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from isoarch.errors import InputError, IsoarchError, NewerFormat
from isoarch.ir import Attrs, Block, Dialect, Document, Graph, Op, literal
from isoarch.ir.flow import BASIC_BLOCK
from isoarch.ir.text import MAGIC, VERSION, unescape
from isoarch.readers.builder import Builder, Operand
from isoarch.readers.outdated import mark_outdated
from isoarch.readers.scan import excerpt
from isoarch.readers.table import format_named

_START = re.compile(rf"^[ \t]*+(?:# isoarch golden \d|{MAGIC} \d)", re.M)
_MAGIC = re.compile(rf"{MAGIC} (\d{{1,9}})(?: (.*))?")
_LABEL = r"[\w.#]++"
_USE = rf"%({_LABEL})|'([^']*+)'(?::'([^']*+)')?"
_USES = re.compile(rf"\((?>(?:(?:{_USE})(?:, (?!\))|(?=\)$)))*)\)")
_ONE_USE = re.compile(_USE)
_DEFINITION = re.compile(rf"({_LABEL})(?: : (.+))?")
_FUNCTION = re.compile(r"function @([\w.]+)")
_TRUNCATED = 'the file is truncated: its last line should be "end"'


def is_canonical(text: str) -> bool:
    """Whether the text is meant as a golden or as canonical text."""
    head = text[: 2**16]
    return "isoarch g" in head and _START.search(head) is not None


def read_canonical(text: str, origin: str) -> Document:
    reader = _Reader(text, origin)
    try:
        return reader.document()
    except NewerFormat:
        raise
    except (ValueError, IsoarchError) as error:
        # A cut in the middle of a line looks like any other fault, but it is on the last one.
        whole = text.rstrip()
        cut = reader.number > whole.count("\n") and not re.search(r"^\s*end\s*$", whole, re.M)
        if cut:
            raise InputError(_TRUNCATED, origin, reader.number) from None
        if isinstance(error, InputError):
            raise
        raise InputError(str(error), origin, reader.number) from None


class _Reader:
    """Its methods raise `ValueError` about the current line."""

    def __init__(self, text: str, origin: str) -> None:
        self.number = 1
        self._line = ""
        self._version = VERSION
        self._origin = origin
        numbered = enumerate(map(str.strip, text.split("\n")), 1)
        self._lines: Iterator[tuple[int, str]] = (pair for pair in numbered if pair[1])

    def document(self) -> Document:
        dialect = self._header()
        graphs = [self._graph()]
        while self._line != "end":
            graphs.append(self._graph())
        for self.number, line in self._lines:  # noqa: B020
            raise ValueError(f'found {excerpt(line)} after "end"')
        older = self._version < VERSION
        document = Document(self._origin, dialect, tuple(graphs), canonical=True, older=older)
        if older:
            mark_outdated(document)
        return document

    def _advance(self) -> None:
        following = next(self._lines, None)
        if following is None:
            raise ValueError(_TRUNCATED)
        self.number, self._line = following

    def _expected(self, what: str) -> ValueError:
        return ValueError(f"expected {what}, found {excerpt(self._line)}")

    def _newer(self, what: str) -> NewerFormat:
        cause = f"a newer isoarch wrote this {what}. Upgrade isoarch to read it."
        return NewerFormat(cause, self._origin, self.number)

    def _header(self) -> Dialect:
        self._advance()
        while self._line.startswith("#"):
            if self._line.startswith("# kind: ") and self._line != "# kind: graph":
                raise ValueError(f"this golden holds no graph: {excerpt(self._line)}")
            if re.fullmatch(r"# isoarch golden (?![12]$)\d+", self._line):
                raise self._newer("golden")
            self._advance()
        magic = _MAGIC.fullmatch(self._line)
        if magic and int(magic[1]) > VERSION:
            raise self._newer(f"graph (format {magic[1]}; this release reads {VERSION})")
        if not magic or not int(magic[1]) or not magic[2]:
            raise self._expected(f'"{MAGIC} {VERSION}" and a format\'s name')
        self._version = int(magic[1])
        dialect = format_named(magic[2]).dialect
        self._advance()
        return dialect

    def _graph(self) -> Graph:
        builder = Builder(self._origin, rebind=True)
        if self._line.partition("; ")[0] != "graph":
            raise self._expected('"graph", "function" or "end"')
        body = self._block(builder, builder.open())
        defined = []
        while named := _FUNCTION.fullmatch(self._line.partition("; ")[0]):
            function = builder.open_function(f"@{named[1]}", line=self.number)
            defined.append(self._block(builder, function))
        graph = builder.finish(body)
        reached = set(body.functions())
        for function in defined:
            if function not in reached:
                raise InputError(f"nothing calls {function.name}", self._origin, function.line)
        return graph

    def _block(self, builder: Builder, block: Block) -> Block:
        block.line, block.text = self.number, self._line
        flags, block.attrs = _clauses(self._line.split("; ")[1:])
        if [flag for flag in flags if flag != "hidden"] not in ([], ["unordered"], ["branches"]):
            raise self._expected("a block's header")
        block.ordered, block.hidden = "unordered" not in flags, "hidden" in flags
        block.branches = "branches" in flags
        self._advance()
        while self._line.startswith("input %"):
            builder.input(*self._definition(self._line[7:]), line=self.number)
            self._advance()
        while not self._line.startswith("return "):
            self._node(builder)
        builder.close(self._uses(self._line[7:]), line=self.number, text=self._line)
        starts = [n for n in block.nodes if n.op.name == BASIC_BLOCK] if block.branches else []
        labelled = all(node.results and not node.blocks for node in starts)
        if block.branches and not (starts and starts[0] is block.nodes[0] and labelled):
            raise ValueError(f"each basic block must start with %label = {BASIC_BLOCK}()")
        self._advance()
        return block

    def _node(self, builder: Builder) -> None:
        number, text = self.number, self._line
        head, *clauses = text.split("; ")
        if head.startswith("do "):
            results, call = [], head[3:]
        elif head.startswith("%") and " = " in head:
            defined, _, call = head.partition(" = ")
            results = [self._definition(part) for part in defined[1:].split(", %")]
        else:
            raise self._expected('an operation or "return"')
        name, bracket, rest = call.partition("(")
        operands = self._uses(bracket + rest)
        after: list[Operand] = []
        if clauses and clauses[0].startswith("after (") and "=" not in clauses[0]:
            after = self._uses(clauses.pop(0)[6:])
        flags, attrs = _clauses(clauses)
        if flags not in ([], ["hidden"]):
            raise self._expected("attributes as key=value")
        op = Op(unescape(name), attrs, tuple([type for _, type in results]), bool(flags))
        self._advance()
        blocks = self._blocks(builder, name)
        builder.add(op, [n for n, _ in results], operands, number, text, None, blocks, after)

    def _blocks(self, builder: Builder, owner: str) -> list[Block]:
        blocks: list[Block] = []
        while True:
            if self._line.startswith("call @"):
                blocks.append(builder.function(self._line[5:], line=self.number))
                self._advance()
            elif self._line == "block" or self._line.startswith("block; "):
                region = builder.open(f"block {len(blocks)} of {owner}", line=self.number)
                blocks.append(self._block(builder, region))
            else:
                return blocks

    def _definition(self, text: str) -> tuple[str, str]:
        match = _DEFINITION.fullmatch(text)
        if match is None:
            raise self._expected("%label or %label : type")
        return match[1], unescape(match[2] or "")

    def _uses(self, text: str) -> list[Operand]:
        if not _USES.fullmatch(text):
            raise self._expected("values in round brackets")
        found = _ONE_USE.findall(text)
        return [name or literal(unescape(value), unescape(type)) for name, value, type in found]


def _clauses(clauses: list[str]) -> tuple[list[str], Attrs]:
    """The flags, and the attributes."""
    if not clauses:
        return [], ()
    parts = [clause.partition("=") for clause in clauses]
    flags = [key for key, equals, _ in parts if not equals]
    return flags, tuple((unescape(key), unescape(value)) for key, equals, value in parts if equals)
