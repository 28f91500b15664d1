"""Reads the top level of LLVM modules: settings, types, globals, functions and metadata."""

from __future__ import annotations

import re
from itertools import pairwise

from isoarch.errors import InputError
from isoarch.ir import Block, Graph, Op, SSAValue
from isoarch.readers.definitions import ModuleBuilder
from isoarch.readers.limits import MAX_NODES
from isoarch.readers.llvm import syntax
from isoarch.readers.llvm.function import FunctionReader
from isoarch.readers.llvm.instructions import parts_of
from isoarch.readers.llvm.spelling import References
from isoarch.readers.llvm.syntax import NAME, SYNTAX
from isoarch.readers.passes import HEADER
from isoarch.readers.scan import excerpt
from isoarch.readers.source import Source
from isoarch.readers.xla.constants import digest

_LOOP = "; Loop:"
_OLD_LABEL = re.compile(r"; <label>:(\d++)")
_ENTITY = re.compile(rf"(?:([@%$!^])({NAME})|(attributes) #(\d++)) ?= ?(.*+)")
_SETTING = re.compile(
    r'(source_filename|target datalayout|target triple) = (".*")|(module asm) (.*)'
)
_FUNCTION = re.compile(rf"(define|declare) ([^@]*+)@({NAME}) ?(\(.*+)")
_PRIVATE = re.compile(r"(?:private|internal) ")
_PARAMETER = re.compile(rf"(.*\S) ++%({NAME})")
_PARENTHESES = re.compile(rf"{syntax.STRING}|[()]")
_NUMBERED = re.compile(r"!(\d++)")
_BEGINS = re.compile(
    r'(?:define|declare) .*@|attributes #|(?:source_filename|target \w++) = "|!\d++$'
)
_DEBUG_FLAG = re.compile(r'!"(?:Dwarf Version|Debug Info Version|CodeView|debug-info-[-\w]++)"')
_NAMES = ("llvm.ident", "llvm.commandline")
"""Named metadata that says which compiler ran."""
_MAX_SPELLED = 2000


def read_modules(source: Source) -> list[Graph]:
    # Web pages put no-break spaces between words. LLVM would escape one in a string.
    lines = [line.strip() for line in source.text.replace("\xa0", " ").split("\n")]
    starts, partial = [0], False
    for index in [i for i, line in enumerate(lines) if ";" in line or "IR Dump" in line]:
        line = lines[index]
        if (is_header := bool(HEADER.match(line))) or line.startswith("; ModuleID = "):
            starts.append(index)
            partial |= is_header
        if is_header and line.startswith("#"):
            source.unread.append(index + 1)  # Machine code follows.
        lines[index] = _uncommented(line) if not is_header else ""
    graphs = []
    for start, end in pairwise([*starts, len(lines)]):
        if start + 1 not in source.unread:
            graphs += _Module(source, lines, start, end, partial).read()
    return graphs


def _uncommented(line: str) -> str:
    if line[0] == ";":
        if old := _OLD_LABEL.match(line):
            return f"{old[1]}:"
        return _LOOP if line in ("; Preheader:", _LOOP) else ""
    if '"' not in line:
        return line.partition(";")[0].rstrip()
    return syntax.COMMENT.sub(lambda match: "" if match[1] else match[0], line).rstrip()


class _Module:
    def __init__(
        self, source: Source, lines: list[str], start: int, end: int, partial: bool
    ) -> None:
        self._source = source
        self._lines = lines
        self._span = (start, end)
        self._definitions = ModuleBuilder(0, "the module")
        self._spelling = References(self._definitions, partial)
        self._reader = FunctionReader(source, lines, self._spelling)
        self._settings: dict[str, str] = {}
        self._names: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        self._entities: list[tuple[int, str, str, str]] = []
        """Each one's line, sigil or keyword, name, and the rest of its text."""
        self._bodies: dict[int, tuple[int, int]] = {}
        self._line = 0

    def read(self) -> list[Graph]:
        try:
            self._scan()
            body = self._definitions.body
            if not body.line:
                return []
            self._check_metadata()
            self._build()
        except InputError:
            raise
        except ValueError as error:
            raise self._source.error(str(error), self._line) from None
        body.attrs = tuple(sorted(self._settings.items()))
        return [Graph(self._definitions.finish(), (*sorted(self._spelling.types), *self._names))]

    def _scan(self) -> None:
        """Find the definitions. Any of them may be used above its place."""
        lines, (index, end), body = self._lines, self._span, self._definitions.body
        while index < end:
            text = lines[index]
            index += 1
            if not text:
                continue
            self._line = index
            if text == _LOOP:
                index = self._loop(index, end)
            elif entity := _ENTITY.fullmatch(text):
                self._entity(entity[1] or entity[3], entity[2] or entity[4], entity[5])
            elif setting := _SETTING.fullmatch(text):
                key, value = setting[1] or setting[3], setting[2] or setting[4]
                if key != "source_filename":
                    self._settings[key] = self._settings.get(key, "") + value
            elif _FUNCTION.match(text):
                index = self._function(text, index, end)
            elif syntax.STRAY.match(text) or _BEGINS.match(text) or (text == "}" and body.line):
                raise ValueError(f"{excerpt(text)} is damaged, or belongs to no function")
            else:
                continue
            body.line, body.end_line = body.line or self._line, index

    def _declare(self, kind: str, name: str, rest: str) -> None:
        if (kind, name) in self._seen:
            raise ValueError(f"{kind.replace('attributes', '#')}{name} is defined twice")
        self._seen.add((kind, name))
        if kind == "@":
            (self._spelling.private if _PRIVATE.match(rest) else self._spelling.public).add(name)

    def _entity(self, kind: str, name: str, rest: str) -> None:
        self._declare(kind, name, rest)
        if kind == "!" and name.isdigit():
            if not rest.endswith((")", "}")):
                raise ValueError("the metadata is not closed. Is the file cut short?")
            self._spelling.metadata[name] = self._line, rest
            return
        if not all(parts_of(rest)):
            raise ValueError("the definition is not whole. Is the file cut short?")
        if kind == "attributes":
            self._spelling.attributes[name] = " ".join(rest.strip("{}").split())
        elif kind != "%":
            self._entities.append((self._line, kind, name, rest))
        elif rest.startswith("type "):
            self._spelling.types[name] = rest[5:]
        else:
            raise ValueError("an instruction outside any function. Is a header damaged?")

    def _function(self, text: str, index: int, end: int) -> int:
        lines, defines = self._lines, text.startswith("define")
        while index < end and (text.endswith((",", "(")) or (defines and lines[index] == "{")):
            text, index = f"{text} {lines[index]}", index + 1
        if defines and not text.endswith("{"):
            raise ValueError('expected "{" at the end of the line. Is the file cut short?')
        text = text.removesuffix("{").rstrip()
        parts_of(text)
        found = _FUNCTION.match(text)
        assert found
        self._declare("@", found[3], found[2])
        if not found[3].startswith("llvm.dbg."):
            self._entities.append((self._line, found[1], found[3], text))
        if not defines:
            return index
        try:
            close = lines.index("}", index, end)
        except ValueError:
            self._line = max(i + 1 for i in range(index - 1, end) if lines[i])
            raise ValueError(f"the file ends inside @{found[3]}. Is it cut short?") from None
        if close - index > MAX_NODES:
            raise ValueError(f"the graph has more than {MAX_NODES:,} operations")
        self._bodies[self._line] = index, close
        return close + 1

    def _loop(self, index: int, end: int) -> int:
        """After a loop pass, LLVM prints only the loop's own blocks."""
        lines = self._lines
        lines[index:end] = ["" if line == _LOOP else line for line in lines[index:end]]
        self._spelling.partial = True
        self._entities.append((self._line, "loop", "", ""))
        self._bodies[self._line] = index, end
        return end

    def _check_metadata(self) -> None:
        """Debug information is not compared, but a file that lacks some is cut short."""
        spelling, (start, end) = self._spelling, self._span
        numbered = [line for line in self._lines[start:end] if "!" in line]
        missing = set(_NUMBERED.findall("\n".join(numbered))).difference(spelling.metadata)
        body = self._definitions.body
        for index in (
            range(body.line - 1, body.end_line) if missing and not spelling.partial else ()
        ):
            for number in _NUMBERED.findall(re.sub(syntax.STRING, "", self._lines[index])):
                if number in missing:
                    self._line = index + 1
                    raise ValueError(
                        f"the metadata !{number} is not defined. Is the file cut short?"
                    )

    def _build(self) -> None:
        spelling = self._spelling
        spelling.name_recursive_types()
        # A block's address may be taken anywhere, and its function must know of it.
        for index in range(*self._span) if "blockaddress(" in self._source.text else ():
            for address in re.findall(r"blockaddress\([^()]*+\)", self._lines[index]):
                self._line = index + 1
                spelling.spell(address)
        for line, kind, name, text in self._entities:
            self._line = line
            if kind in ("define", "declare"):
                self._define_function(kind, name, text)
            elif kind == "loop":
                block = Block("the loop", line=self._line, text="the loop")
                self._reader.read(block, "", *self._bodies[self._line], loop=True)
                self._definitions.add(Op("define"), [], self._line, "the loop", blocks=[block])
            elif kind == "!":
                self._named_metadata(name, text)
            else:
                self._define(
                    "comdat" if kind == "$" else "global",
                    kind,
                    name,
                    text,
                    f"{kind}{name} = {text}",
                )
        spelling.define_distinct()

    def _define(
        self, op: str, sigil: str, name: str, text: str, shown: str, blocks: tuple[Block, ...] = ()
    ) -> None:
        spelled, operands = self._spelling.spell(text)
        if len(spelled) > _MAX_SPELLED:
            spelled = f"{spelled[:100]}… {digest(spelled)}"
        private = sigil == "@" and name in self._spelling.private
        # A bare `comdat` is the one of the definition's own name.
        named = not private or re.search(r"\bcomdat\b(?!\()", spelled)
        attrs = ((SYNTAX, spelled), *((("name", sigil + name),) if named else ()))
        value = self._definitions.value(name, name) if private else None
        shown = syntax.LOCATION.sub("", shown[:_MAX_SPELLED])
        self._definitions.add(
            Op(op, attrs), operands, self._line, shown, value=value, blocks=blocks
        )

    def _define_function(self, kind: str, name: str, text: str) -> None:
        found = _FUNCTION.match(text)
        assert found
        before, rest, line = found[2], found[4], self._line
        depth = 0
        for bracket in _PARENTHESES.finditer(rest):
            if not (depth := depth + (bracket[0] == "(") - (bracket[0] == ")")):
                break
        block = Block(f"@{name}", line=line, text=syntax.LOCATION.sub("", text))
        types, unnamed = [], 0
        for parameter in filter(None, parts_of(rest[1 : bracket.start()])):
            named = _PARAMETER.fullmatch(parameter)
            types.append(named[1] if named else parameter)
            if parameter != "...":
                label = named[2] if named else str(unnamed)
                unnamed += label.isdigit()
                block.inputs.append(SSAValue(label, "argument", None, len(block.inputs)))
                block.input_lines.append(line)
        if kind == "define":
            self._reader.read(block, name, *self._bodies[line])
            block.end_line, block.end_text = self._bodies[line][1] + 1, "}"
        # A declaration's own `!dbg` stands before its type.
        signature = syntax.LOCATION.sub("", f" {before}({', '.join(types)}){rest[bracket.end() :]}")
        self._define(kind, "@", name, signature, text, (block,) if kind == "define" else ())

    def _named_metadata(self, name: str, text: str) -> None:
        metadata = self._spelling.metadata
        if name in _NAMES:
            self._names.append(self._spelling.spell(text)[0])
        elif not name.startswith("llvm.dbg."):
            members = parts_of(text.removeprefix("!{").removesuffix("}"))
            # The order of a module's flags means nothing, so each is a definition of its own.
            for member in members if name == "llvm.module.flags" else [text]:
                own = metadata.get(member[1:], (0, ""))[1]
                if not _DEBUG_FLAG.search(own):
                    self._define("metadata", "!", name, member, f"!{name} = {own or member}")
