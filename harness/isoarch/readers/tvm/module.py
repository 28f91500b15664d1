"""Reads the modules and lone functions of a file."""

from __future__ import annotations

import re

from isoarch.ir import Graph, Hidden, Op, SSAValue, literal
from isoarch.readers.definitions import ModuleBuilder
from isoarch.readers.gained import LINKED_NAME, UNKNOWN_LINES
from isoarch.readers.scan import excerpt, tighten
from isoarch.readers.source import Source
from isoarch.readers.tvm.function import FunctionReader, Lines
from isoarch.readers.tvm.statements import Compiler, parse
from isoarch.readers.tvm.syntax import DECORATOR
from isoarch.readers.xla.constants import digest

_SIZE = re.compile(r"""(\w++) = (?:TypeVar|[TI]\.dynamic)\(["']\w*+["'] ?(?:,(.*))?\)""")
_PLAIN_MODULE = re.compile(r"@(?:tvm\.script|I)\.ir_module(?:\(\))?")
_CALLED_BY_NAME = re.compile(r"""\.(?:call_\w++|ExternFunc)\(["'](\w++)["'](?:, ?["'](\w++))?""")
_CLASS = re.compile(r"class (\w++)(?:\(\))?:")
_FUNCTION = re.compile(r"def (\w++)|(\w++) = R\.ExternFunc\(")
_METADATA = re.compile(r'metadata = tvm\.ir\.load_json\("""(.*?)"""\)(?:\s*+#.*)?', re.S)
_STRAY = re.compile(
    r"(?:with |for [\w, ]++ in |[\w, ]++(?:: .*)? = )?[TR]\.[\w.]++\(|def \w++\(.*: [TR]\."
)


def read_modules(source: Source) -> list[Graph]:
    lines, graphs = Lines(source), []
    sizes: dict[str, str] = {}
    metadata = ""
    above: list[tuple[int, int]] = []
    while text := lines.peek()[1]:
        first = lines.index + 1
        if DECORATOR.match(text):
            graphs.append(_Module(lines, sizes).read(metadata))
            for span in (*above, (first, graphs[-1].body.end_line)):
                source.consume_lines(*span)
            metadata, above = "", []
        elif text.startswith("metadata = tvm.ir.load_json("):
            metadata = _metadata(lines)
            above = [(first, lines.index)] if metadata else []
        elif _STRAY.match(text) and not _SIZE.fullmatch(text):
            cause = f"{excerpt(text)} belongs to no function. Is a header missing or damaged?"
            raise source.error(cause, lines.index + 1)
        else:
            if size := _SIZE.fullmatch(text):
                sizes[size[1]] = (size[2] or "").strip()
                source.consume_lines(first, first)
            lines.index += 1
    return graphs


def _metadata(lines: Lines) -> str:
    """What `show_meta=True` prints above a module, as a digest."""
    end = next((i for i in range(lines.index, len(lines.raw)) if '""")' in lines.raw[i]), None)
    if end is None:
        raise lines.source.error("the metadata is never closed. Is it cut short?", lines.index + 1)
    found = _METADATA.fullmatch(
        "\n".join(line.strip() for line in lines.raw[lines.index : end + 1])
    )
    lines.index = end + 1
    return digest(found[1]) if found else ""


class _Module:
    def __init__(self, lines: Lines, sizes: dict[str, str]) -> None:
        self._lines = lines
        self._sizes = sizes
        self._definitions = ModuleBuilder(lines.index + 1, lines.peek()[1])
        self._private: dict[str, bool] = {}
        self._is_whole = False

    def read(self, metadata: str) -> Graph:
        lines, body = self._lines, self._definitions.body
        indent, text = lines.peek()
        kind = DECORATOR.match(text)
        name, self._is_whole = "", bool(kind and kind[1])
        if self._is_whole:
            if not _PLAIN_MODULE.fullmatch(decorator := lines.take()):
                body.attrs = ((UNKNOWN_LINES, tighten(decorator)),)
            found = _CLASS.fullmatch(lines.peek()[1])
            if found is None:
                raise lines.source.error(
                    'expected "class Module:". Is it cut short?', body.line + 1
                )
            name, lines.index = found[1], lines.index + 1
            self._find_functions(indent)
        reader = FunctionReader(lines, name, self._function, self._sizes)
        while not body.nodes or (self._is_whole and lines.peek()[0] > indent):
            body.end_line = lines.index + 1
            self._member(reader, name)
            if lines.peek()[0] <= indent:
                break
        self._name_functions()
        if metadata:
            self._reveal(metadata)
        return Graph(self._definitions.finish(), (name, *reader.names))

    def _find_functions(self, above: int) -> None:
        """A function may be called above its definition."""
        lines = self._lines
        start, depth, private = lines.index, lines.peek()[0], False
        margin = " " * (depth + 1)
        for index in range(start, len(lines.raw)):
            line = lines.raw[index]
            if line.startswith(margin) or not (text := line.strip()) or text[0] in "#)":
                continue
            if len(line) - len(line.lstrip()) <= above:
                break
            if found := _FUNCTION.match(text):
                name = found[1] or found[2]
                if name in self._private:
                    raise lines.source.error(f"the function {name} is defined twice", index + 1)
                self._private[name] = private
            private = text[0] == "@" and "private=True" in text

    def _function(self, name: str) -> SSAValue:
        if name not in self._private and self._is_whole:
            raise ValueError(f"the function {name} is not defined. Is the file cut short?")
        if self._private.get(name):
            return self._definitions.value(name, name)
        return literal(f"@{name}")

    def _member(self, reader: FunctionReader, module: str) -> None:
        lines, definitions = self._lines, self._definitions
        text, line = lines.peek()[1], lines.index + 1
        if text.startswith("@"):
            name, private, block = reader.read()
            value = definitions.value(name, name) if self._private.get(name, private) else None
            op = Op("define", () if value else (("name", name),))
            definitions.add(op, [], block.line + 1, block.text, value=value, blocks=[block])
            definitions.body.end_line = lines.index
            return
        text = lines.take()
        definitions.body.end_line = lines.index
        with lines.source.blaming(lambda: line):
            if text[0] == "d" or not (text.startswith(("I.", "pass")) or _FUNCTION.match(text)):
                raise ValueError(f"expected a function of the module, found {excerpt(text)}")
            statement = Compiler(module, self._function).statement(parse(text))
            if len(statement.names) > len(statement.targets):
                raise ValueError(f'the value "{statement.names[-1]}" is not defined')
        made: list[SSAValue] = []
        for op, template in statement.steps:
            operands = [made[-each - 1] if isinstance(each, int) else each for each in template]
            made.append(SSAValue("", ""))
            op = op._replace(attrs=(*op.attrs, *(("name", name) for name in statement.names)))
            definitions.add(op, operands, line, text, value=made[-1])

    def _name_functions(self) -> None:
        """TVM's compiler gives a private function its name as a symbol, which a string can call."""
        body = self._definitions.body
        text = "\n".join(self._lines.raw[body.line - 1 : body.end_line])
        called = {name for pair in _CALLED_BY_NAME.findall(text) for name in pair}
        for node in body.nodes:
            if node.op.name == "define" and node.results and node.results[0].name in called:
                node.op = node.op._replace(attrs=((LINKED_NAME, node.results[0].name),))

    def _reveal(self, metadata: str) -> None:
        body = self._definitions.body
        body.attrs += (("metadata", metadata),)
        for block in body.walk():
            block.hidden = Hidden.NOTHING
            for node in block.nodes:
                node.op = node.op._replace(hidden=Hidden.NOTHING)
