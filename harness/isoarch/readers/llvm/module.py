"""Reads the top level of LLVM modules: settings, types, globals, functions and metadata."""

from __future__ import annotations

import re
from functools import partial
from itertools import pairwise

from isoarch.ir import Block, Graph, Op
from isoarch.readers.definitions import ModuleBuilder
from isoarch.readers.gained import DEBUG_TYPE, LINKED_NAME, LONG_ASSEMBLY, SECTION, UNKNOWN_LINES
from isoarch.readers.limits import MAX_NODES
from isoarch.readers.llvm import names, syntax
from isoarch.readers.llvm.function import FunctionReader
from isoarch.readers.llvm.instructions import parts_of
from isoarch.readers.llvm.meaning import own_section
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
    rf"(source_filename|target datalayout|target triple) = ({syntax.STRING})|(module asm)\b ?(.*)"
)
_ORDER_OF_USES = re.compile(r"uselistorder(?:_bb)? .*, \{[\d, ]++\}")
_LIKE_IR = re.compile(r"""[@%!$#"=]""")
_ONLY_IR = re.compile(r"[@%!^]\w|, ")
_ENDS_BLOCK = re.compile(
    rf"(?:%{NAME} = )?(?:{'|'.join(sorted(syntax.TERMINATORS))})\b|\]|to label "
)
_QUOTED = re.compile(syntax.STRING)
_NAMING = re.compile(r'[=!]"([^"\n]*+)"')
# The string in an alias scope, or in a type for alias analysis, refers to nothing.
_DESCRIBES = re.compile(r'distinct !\{!\d++, (?:!\d++, )?!"[^"]*+"\}|!\{!"[^"]*+", !\d++, i64 ')
_SCOPE_LIST = re.compile(r"(?:!alias\.scope|!noalias|noalias\.scope\.decl\(metadata) !(\d++)")
# A GPU's driver finds kernels and variables by name, private or not.
_ON_DEVICE = re.compile(r"_kernel |\bexternally_initialized ")
_ANNOTATED = re.compile(r'@([-\w$.]++), !"kernel"')
_squeezed = partial(re.sub, r"\s++", " ")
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
    lines = [line.strip() for line in source.text.split("\n")]
    if "\xa0" in source.text:
        # Web pages put no-break spaces between words.
        lines = [syntax.outside_strings(line, _squeezed) for line in lines]
    starts, is_part = [0], False
    for index in [i for i, line in enumerate(lines) if ";" in line or "IR Dump" in line]:
        line = lines[index]
        if (is_header := bool(HEADER.match(line))) or line.startswith("; ModuleID = "):
            starts.append(index)
            is_part |= is_header
        if is_header and line.startswith("#"):
            source.unread.append(index + 1)  # Machine code follows.
        lines[index] = _uncommented(line) if not is_header else ""
    graphs = []
    for start, end in pairwise([*starts, len(lines)]):
        if start + 1 not in source.unread:
            graphs += _Module(source, lines, start, end, is_part).read()
    return graphs


def _uncommented(line: str) -> str:
    if line[0] == ";":
        if old := _OLD_LABEL.match(line):
            return f"{old[1]}:"
        return _LOOP if line in ("; Preheader:", _LOOP) else ""
    if '"' not in line:
        return line.partition(";")[0].rstrip()
    return syntax.COMMENT.sub(lambda match: "" if match[1] else match[0], line).rstrip()


def _quoted(name: str) -> str:
    return name if name[0] == '"' else f'"{name}"'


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
        self._unknown: list[int] = []
        self._reached: set[str] = set()
        self._line = 0

    def read(self) -> list[Graph]:
        with self._source.blaming(lambda: self._line):
            self._scan()
            body = self._definitions.body
            if not body.line:
                return []
            self._keep_unknown_lines()
            self._check_metadata()
            self._find_names()
            self._build()
        self._settings.pop("source_filename", None)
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
                while setting[3] and index < end and _QUOTED.fullmatch(lines[index]):
                    key, value, index = LONG_ASSEMBLY, value + lines[index], index + 1
                if setting[3] and LONG_ASSEMBLY in self._settings:
                    key = LONG_ASSEMBLY
                self._settings[key] = self._settings.get(key, "") + value
            elif _FUNCTION.match(text):
                index = self._function(text, index, end)
            elif syntax.STRAY.match(text) or _BEGINS.match(text) or (text == "}" and body.line):
                raise ValueError(f"{excerpt(text)} is damaged, or belongs to no function")
            elif not _ORDER_OF_USES.fullmatch(text):
                self._unknown.append(index)
                continue
            self._source.consume_lines(self._line, index)
            body.line, body.end_line = body.line or self._line, index

    def _keep_unknown_lines(self) -> None:
        """Between a module's definitions they are content. In a log of functions, prose is text."""
        body, kept = self._definitions.body, []
        for line in self._unknown:
            text = self._lines[line - 1]
            between = line < body.end_line and (self._settings or _LIKE_IR.search(text))
            if line > body.line and (between or _ONLY_IR.match(text)):
                self._source.consume_lines(line, line)
                kept.append(syntax.outside_strings(text, _squeezed))
        if kept:
            self._settings[UNKNOWN_LINES] = "\n".join(kept)

    def _find_names(self) -> None:
        """Keep the private names that something can look up, and so can't be renamed."""
        spelling, settings = self._spelling, self._settings
        nodes = [text for _, text in spelling.metadata.values() if not _DESCRIBES.match(text)]
        texts = "\n".join([*spelling.attributes.values(), *nodes])
        self._reached = names.reached(
            spelling.private,
            self._lines[slice(*self._span)] if spelling.private else (),
            "".join(settings.get(key, "") for key in ("module asm", LONG_ASSEMBLY, UNKNOWN_LINES)),
            _NAMING.findall(texts) + _ANNOTATED.findall(texts),
        )
        for name, body in spelling.types.items():
            if not names.is_only_a_layout(name, body, settings.get("target triple", "")):
                spelling.types[name] = f"{body} {LINKED_NAME} {_quoted(name)}"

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
            spelled = syntax.outside_strings(rest, _squeezed)
            self._spelling.attributes[name] = spelled.strip("{}").strip()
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
        self._spelling.defined.add(found[3])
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
        ends = [at + 1 for at in range(index, end) if _ENDS_BLOCK.match(lines[at])]
        end = ends[-1] if ends else end
        # An exit block is printed once for each edge that leads to it.
        starts = [at for at in range(index, end) if syntax.LABEL.fullmatch(lines[at])]
        seen = set()
        for first, last in pairwise([*starts, end]):
            if (block := tuple(filter(None, lines[first:last]))) in seen:
                lines[first:last] = [""] * (last - first)
            seen.add(block)
        self._spelling.partial = True
        self._entities.append((self._line, "loop", "", ""))
        self._bodies[self._line] = index, end
        return end

    def _check_metadata(self) -> None:
        """Debug information is not compared, but a file that lacks some is cut short."""
        spelling, (start, end) = self._spelling, self._span
        numbered = "\n".join([line for line in self._lines[start:end] if "!" in line])
        missing = set(_NUMBERED.findall(numbered)).difference(spelling.metadata)
        if "alias" in numbered:
            spelling.scope_lists.update(_SCOPE_LIST.findall(numbered))
        body = self._definitions.body
        for index in (
            range(body.line - 1, body.end_line) if missing and not spelling.partial else ()
        ):
            for number in _NUMBERED.findall(syntax.code_of(self._lines[index])):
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
        private = sigil == "@" and name in self._spelling.private
        code, attrs = syntax.code_of(spelled), {SYNTAX: spelled}
        if len(spelled) > _MAX_SPELLED:
            attrs[SYNTAX] = short = syntax.Abridged(f"{spelled[:100]}… {digest(spelled)}")
            # RISC-V's list of features alone makes every function's header this long.
            short.whole = spelled if op in ("define", "declare") else short[:]
            if section := own_section(spelled):
                attrs[SECTION] = section
        is_bpf = op == "global" and self._settings.get("target triple", "").startswith('"bpf')
        if is_bpf and '".maps"' in text and (node := syntax.location_of(text)):
            attrs[DEBUG_TYPE] = self._spelling.described(node)
        # A bare `comdat` is the one of the definition's own name.
        if not private or re.search(r"\bcomdat\b(?!\()", code):
            attrs["name"] = sigil + name
        elif name in self._reached or _ON_DEVICE.search(code):
            attrs[LINKED_NAME] = sigil + name
        value = self._definitions.value(name, name) if private else None
        shown = syntax.without_locations(shown[:_MAX_SPELLED])
        self._definitions.add(
            Op(op, tuple(attrs.items())), operands, self._line, shown, value=value, blocks=blocks
        )

    def _define_function(self, kind: str, name: str, text: str) -> None:
        found = _FUNCTION.match(text)
        assert found
        before, rest, line = found[2], found[4], self._line
        depth = 0
        for bracket in _PARENTHESES.finditer(rest):
            if not (depth := depth + (bracket[0] == "(") - (bracket[0] == ")")):
                break
        block = Block(f"@{name}", line=line, text=syntax.without_locations(text))
        types, unnamed = [], 0
        listed = rest[1 : bracket.start()]
        for parameter in parts_of(listed) if listed.strip() else ():
            if not parameter:
                raise ValueError(f"a parameter of @{name} is empty")
            named = _PARAMETER.fullmatch(parameter)
            types.append(named[1] if named else parameter)
            if parameter != "...":
                label = named[2] if named else str(unnamed)
                unnamed += label.isdigit()
                block.add_input(label, "argument", line)
        if kind == "define":
            self._reader.read(block, name, *self._bodies[line])
            block.end_line, block.end_text = self._bodies[line][1] + 1, "}"
        # A declaration's own `!dbg` stands before its type.
        signature = f" {before}({', '.join(types)}){rest[bracket.end() :]}"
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
