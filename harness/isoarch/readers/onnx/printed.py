"""Reads what `onnx_ir` prints: `print(program.model)` after `torch.onnx.export`.

It needs no `onnx` package. Attributes are spelled as this printer spells them.
"""

from __future__ import annotations

import re

from isoarch.ir import Block, Graph, Op, literal
from isoarch.readers.builder import Builder, Operand
from isoarch.readers.onnx.meaning import INITIALIZER, UNUSED, operator_name
from isoarch.readers.onnx.order import order_effects
from isoarch.readers.scan import QUOTED, Scanner, nested, squeeze
from isoarch.readers.source import Source
from isoarch.readers.xla.prose import read_each

START = re.compile(r"<\s*+ir_version=\d|graph\(\s*+name=.*+\s*+inputs=\(")
_STRAY = re.compile(r'^[ \t]*+(?:%"[^\n]*⬅|def [\w.]*+::)', re.M)
_FUNCTION = re.compile(r"(?=<\s*+opset_imports=)")
_SETTING = re.compile(r"(\w++)=(.*),")
_VALUE = re.compile(rf'%(?:"((?:[^"\\\n]|\\.)*)"|(anonymous:\d++))({nested("<", ">")})?')
_NUMBER = re.compile(r"\d++ \| ++(?:# ?(.*+))?")
_ARROW = re.compile("⬅\ufe0f?")
_OPERATOR = re.compile(r"([\w.]*+)::(\w++)(?::(\w++))?")
_KEY = re.compile(r"(\w++)=")
_TOKEN = re.compile(rf"{QUOTED}|graph\(\s*+name=|[()\[\]{{}},]")
_NAMED = re.compile(rf", name=(?:{QUOTED}|None)\)")
# numpy prints floats to eight digits, and shortens long arrays.
_INEXACT = re.compile(r"\.\.\.|Tensor<(?:B?FLOAT|DOUBLE|COMPLEX)|(?:External|Lazy)Tensor")
_REST = re.compile(r".*+")


def read_printed(source: Source) -> list[Graph]:
    return read_each(source, START, _STRAY, lambda position: _Reader(source, position).model())


class _Reader(Scanner):
    def __init__(self, source: Source, position: int) -> None:
        super().__init__(source, position)
        self._builder = Builder(source.origin)
        self._names: list[str] = []

    def model(self) -> tuple[Graph, int]:
        line = self.line()
        settings = self._settings()
        body = self._graph(is_main=True)
        content = [(key, settings.pop(key, "")) for key in ("ir_version", "opset_imports")]
        body.attrs, body.line = body.attrs + tuple(content), line
        self._names += [f"{key}={value}" for key, value in settings.items()]
        end = self.position
        while self.match(_FUNCTION):
            self._function(body)
            end = self.position
        graph = self._builder.finish(body, self._names)
        order_effects(body)
        return graph, end

    def _settings(self) -> dict[str, str]:
        found = {}
        if self.take("<"):
            while setting := self.match(_SETTING):
                if setting[1] in found:
                    raise self.error(f'"{setting[1]}" is given twice')
                found[setting[1]] = ", ".join(sorted(setting[2].strip("{}").split(", ")))
            self.expect(">")
        return found

    def _values(self, closer: str) -> list[tuple[str, str, str]]:
        """Each one's name, type and data, up to a bracket."""
        found = []
        while not self.take(closer):
            found.append(("", "", "") if self.take("None") else self._value())
            self.take(",")
        return found

    def _value(self) -> tuple[str, str, str]:
        quoted, anonymous, type = self.require(_VALUE, "a value").groups("")
        data = self.bracketed() if self.text.startswith("{", self.position) else ""
        return quoted or anonymous, "" if type == "<?,?>" else type[1:-1], _NAMED.sub(")", data)

    def _list(self, key: str) -> list[tuple[str, str, str]]:
        found = self._values(")") if self.take(f"{key}=(") else []
        self.take(",")
        return found

    def _graph(self, *, is_main: bool = False) -> Block:
        line = self.line()
        self.expect("graph(")
        self.expect("name=")
        name = self.require(_REST, "a name")[0].rstrip(", ")
        block = self._builder.open(name, ordered=False, line=line, text=f"graph {name}")
        inputs, outputs = self._list("inputs"), self._list("outputs")
        if is_main:
            # Callers feed and fetch by name.
            pairs = (("inputs", inputs), ("outputs", outputs))
            block.attrs = tuple((key, ascii([each[0] for each in found])) for key, found in pairs)
        self._body(block, inputs, outputs)
        return block

    def _function(self, body: Block) -> None:
        """Calls name it, and are barriers, so its name is content."""
        line, settings = self.line(), self._settings()
        self.expect("def")
        name = self.require(_OPERATOR, "a function's name")[0]
        self.expect("(")
        block = self._builder.open(name, closed=True, ordered=False, line=line, text=f"def {name}")
        inputs = self._list("inputs")
        attributes = squeeze(self.bracketed()) if self.take("attributes=") else ""
        block.attrs = (("attributes", attributes), *sorted(settings.items()))
        self._body(block, inputs, self._list("outputs"))
        body.add(Op(UNUSED, (("name", name),)), [], [], line, name).blocks = [block]

    def _body(
        self, block: Block, inputs: list[tuple[str, str, str]], outputs: list[tuple[str, str, str]]
    ) -> None:
        builder = self._builder
        line = self.line()
        for name, type, _ in inputs:
            builder.input(name, type, line=line)
        for name, type, data in self._list("initializers"):
            hidden = not data or _INEXACT.search(data) is not None
            attrs = (("value", squeeze(data)), *((("name", name),) if hidden else ()))
            is_default = any(name == each[0] for each in inputs)
            op = Op(INITIALIZER, attrs, () if is_default else (type,), hidden)
            results, operands = ([], [name]) if is_default else ([name], [])
            builder.add(op, results, operands, line, f"{name} = {squeeze(data)}")
        self.expect(")")
        self.expect("{")
        while not self.take("return"):
            self._node()
        line = self.line()
        returned = self._values("}")
        if returned != outputs:
            raise self.source.error('"return" and "outputs" list other values', line)
        names = [name for name, _, _ in returned]
        builder.close(names, line=line, text=f"return {', '.join(names)}")

    def _node(self) -> None:
        name = self.require(_NUMBER, 'a node or "return"')[1] or ""
        self._names.append("" if name.startswith(":anonymous") else name)
        line, start, results = self.line(), self.position, []
        while not self.match(_ARROW):
            results.append(self._value())
            self.take(",")
        operator = operator_name(*self.require(_OPERATOR, "an operator").groups(""))
        self.expect("(")
        operands: list[Operand] = [name or literal("absent") for name, _, _ in self._values(")")]
        blocks: list[Block] = []
        attrs = self._attributes(blocks) if self.text.startswith(" {", self.position) else []
        hidden = any(_INEXACT.search(value) for _, value in attrs)
        op = Op(operator, tuple(sorted(attrs)), tuple(type for _, type, _ in results), hidden)
        text = self.text[start : self.position].partition("\n")[0]
        self._builder.add(op, [name for name, _, _ in results], operands, line, text, None, blocks)

    def _attributes(self, blocks: list[Block]) -> list[tuple[str, str]]:
        attrs = []
        self.expect("{")
        while not self.take("}"):
            key, parts, depth = self.require(_KEY, 'an attribute or "}"')[1], [], 0
            while True:
                token = _TOKEN.search(self.text, self.position)
                if token is None:
                    raise self.error('"{" is never closed. Is the file cut short?')
                parts.append(self.text[self.position : token.start()])
                self.position = token.start()
                if token[0].startswith("graph("):
                    blocks.append(self._graph())
                    parts.append(f"graph {len(blocks)}")
                    continue
                if not depth and token[0] in ",}":
                    break
                depth += (token[0] in "([{") - (token[0] in ")]}")
                parts.append(token[0])
                self.position = token.end()
            attrs.append((key, _NAMED.sub(")", squeeze("".join(parts)))))
            self.take(",")
        return attrs
