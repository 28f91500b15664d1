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


class _Reader:
    def __init__(self, source: Source, position: int) -> None:
        self._scan = Scanner(source, position)
        self._builder = Builder(source.origin)
        self._names: list[str] = []

    def model(self) -> tuple[Graph, int]:
        scan, line = self._scan, self._scan.line()
        settings = self._settings()
        body = self._graph(is_main=True)
        content = [(key, settings.pop(key, "")) for key in ("ir_version", "opset_imports")]
        body.attrs, body.line = body.attrs + tuple(content), line
        self._names += [f"{key}={value}" for key, value in settings.items()]
        end = scan.position
        while scan.match(_FUNCTION):
            self._function(body)
            end = scan.position
        graph = self._builder.finish(body, self._names)
        order_effects(body)
        return graph, end

    def _settings(self) -> dict[str, str]:
        scan, found = self._scan, {}
        if scan.take("<"):
            while setting := scan.match(_SETTING):
                if setting[1] in found:
                    raise scan.error(f'"{setting[1]}" is given twice')
                found[setting[1]] = ", ".join(sorted(setting[2].strip("{}").split(", ")))
            scan.expect(">")
        return found

    def _values(self, closer: str) -> list[tuple[str, str, str]]:
        """Each one's name, type and data, up to a bracket."""
        scan, found = self._scan, []
        while not scan.take(closer):
            found.append(("", "", "") if scan.take("None") else self._value())
            scan.take(",")
        return found

    def _value(self) -> tuple[str, str, str]:
        scan = self._scan
        quoted, anonymous, type = scan.require(_VALUE, "a value").groups("")
        data = scan.bracketed() if scan.text.startswith("{", scan.position) else ""
        return quoted or anonymous, "" if type == "<?,?>" else type[1:-1], _NAMED.sub(")", data)

    def _list(self, key: str) -> list[tuple[str, str, str]]:
        found = self._values(")") if self._scan.take(f"{key}=(") else []
        self._scan.take(",")
        return found

    def _graph(self, *, is_main: bool = False) -> Block:
        scan = self._scan
        line = scan.line()
        scan.expect("graph(")
        scan.expect("name=")
        name = scan.require(_REST, "a name")[0].rstrip(", ")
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
        scan = self._scan
        line, settings = scan.line(), self._settings()
        scan.expect("def")
        name = scan.require(_OPERATOR, "a function's name")[0]
        scan.expect("(")
        block = self._builder.open(name, closed=True, ordered=False, line=line, text=f"def {name}")
        inputs = self._list("inputs")
        attributes = squeeze(scan.bracketed()) if scan.take("attributes=") else ""
        block.attrs = (("attributes", attributes), *sorted(settings.items()))
        self._body(block, inputs, self._list("outputs"))
        keeper = Builder(scan.source.origin)
        keeper.open()
        body.nodes.append(
            keeper.add(Op(UNUSED, (("name", name),)), [], [], line, name, None, [block])
        )

    def _body(
        self, block: Block, inputs: list[tuple[str, str, str]], outputs: list[tuple[str, str, str]]
    ) -> None:
        scan, builder = self._scan, self._builder
        line = scan.line()
        for name, type, _ in inputs:
            builder.input(name, type, line=line)
        for name, type, data in self._list("initializers"):
            hidden = not data or _INEXACT.search(data) is not None
            attrs = (("value", squeeze(data)), *((("name", name),) if hidden else ()))
            is_default = any(name == each[0] for each in inputs)
            op = Op(INITIALIZER, attrs, () if is_default else (type,), hidden)
            results, operands = ([], [name]) if is_default else ([name], [])
            builder.add(op, results, operands, line, f"{name} = {squeeze(data)}")
        scan.expect(")")
        scan.expect("{")
        while not scan.take("return"):
            self._node()
        line = scan.line()
        returned = self._values("}")
        if returned != outputs:
            raise scan.source.error('"return" and "outputs" list other values', line)
        names = [name for name, _, _ in returned]
        builder.close(names, line=line, text=f"return {', '.join(names)}")

    def _node(self) -> None:
        scan = self._scan
        name = scan.require(_NUMBER, 'a node or "return"')[1] or ""
        self._names.append("" if name.startswith(":anonymous") else name)
        line, start, results = scan.line(), scan.position, []
        while not scan.match(_ARROW):
            results.append(self._value())
            scan.take(",")
        operator = operator_name(*scan.require(_OPERATOR, "an operator").groups(""))
        scan.expect("(")
        operands: list[Operand] = [name or literal("absent") for name, _, _ in self._values(")")]
        blocks: list[Block] = []
        attrs = self._attributes(blocks) if scan.text.startswith(" {", scan.position) else []
        hidden = any(_INEXACT.search(value) for _, value in attrs)
        op = Op(operator, tuple(sorted(attrs)), tuple(type for _, type, _ in results), hidden)
        text = scan.text[start : scan.position].partition("\n")[0]
        self._builder.add(op, [name for name, _, _ in results], operands, line, text, None, blocks)

    def _attributes(self, blocks: list[Block]) -> list[tuple[str, str]]:
        scan, attrs = self._scan, []
        scan.expect("{")
        while not scan.take("}"):
            key, parts, depth = scan.require(_KEY, 'an attribute or "}"')[1], [], 0
            while True:
                token = _TOKEN.search(scan.text, scan.position)
                if token is None:
                    raise scan.error('"{" is never closed. Is the file cut short?')
                parts.append(scan.text[scan.position : token.start()])
                scan.position = token.start()
                if token[0].startswith("graph("):
                    blocks.append(self._graph())
                    parts.append(f"graph {len(blocks)}")
                    continue
                if not depth and token[0] in ",}":
                    break
                depth += (token[0] in "([{") - (token[0] in ")]}")
                parts.append(token[0])
                scan.position = token.end()
            attrs.append((key, _NAMED.sub(")", squeeze("".join(parts)))))
            scan.take(",")
        return attrs
