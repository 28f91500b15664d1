"""What an exported program prints below its graph: the signature and the range constraints."""

from __future__ import annotations

import re
from collections.abc import Sequence

from isoarch.capture.live_fx_notation import LIFTED
from isoarch.ir import SSAValue
from isoarch.readers.fx.expressions import statement_at
from isoarch.readers.fx.function import Function
from isoarch.readers.fx.modules import next_line
from isoarch.readers.scan import excerpt, squeeze, tighten

_SIGNATURE = re.compile(r"Graph [Ss]ignature:")
_CONSTRAINTS = re.compile(r"(Range constraints|Symbol to range|Equality constraints):")
_SPEC = re.compile(r"(\w*+): ([A-Z_]++)((?: .*+)?)")
_TARGET = re.compile(r"target='(\w++)'")
_QUOTED_NAME = re.compile(r"'(\w++)'")
_OLD_LIFTED = re.compile(rf"InputKind\.(?:{'|'.join(LIFTED)})|(?:parameters|buffers)=\['")
_CAPTURED_DATA = re.compile(r" data=bits:")


def read_signature(function: Function, index: int, *, required: bool) -> int:
    """Read what follows a graph, if it is a signature. Returns the index of the next line."""
    lines = function.reading.lines
    start = next_line(function.reading, index)
    if start < len(lines) and _SIGNATURE.match(lines[start].strip()):
        function.line = start + 1
        text, index = statement_at(function, start)
        if old := text.partition(":")[2].strip():
            _old_signature(function, old)
        else:
            index = _specs(function, index)
        end = _constraints(function, index)
        if end > index:
            return end
    elif not required:
        return index
    function.block.hidden = True
    return index


def _specs(function: Function, index: int) -> int:
    lines, block = function.reading.lines, function.block
    sections: dict[str, list[re.Match[str]]] = {}
    for index in range(index, len(lines) + 1):  # noqa: B020
        text = lines[index].strip() if index < len(lines) else None
        if text in ("# inputs", "# outputs") and text not in sections:
            sections[text] = []
        elif text and sections and (spec := _SPEC.fullmatch(text)):
            next(reversed(sections.values())).append(spec)
        elif text != "":
            break
        function.line = index + 1 if text else function.line
    inputs, outputs = sections.get("# inputs", []), sections.get("# outputs", [])
    if len(inputs) != len(block.inputs) or len(outputs) < _count(block.outputs):
        function.line = index + 1 if text else function.line
        found = "the end of the file" if text is None else excerpt(text)
        raise function.error(f"the signature must list each input and output, but found {found}")
    _record(function, "input", inputs, block.inputs)
    _record(function, "output", outputs, block.outputs)
    block.hidden = block.hidden or (
        any(s[2] in LIFTED and not _CAPTURED_DATA.search(s[3]) for s in inputs)
    )
    return index


def _count(outputs: Sequence[SSAValue]) -> int:
    return sum(value.literal is None for value in outputs)


def _record(
    function: Function, side: str, specs: list[re.Match[str]], values: Sequence[SSAValue]
) -> None:
    """Keep each entry but the ordinary ones, with positions in place of names."""
    inputs = {value.name: value.index for value in function.block.inputs}
    places = {value.name: index for index, value in enumerate(values)}
    attrs = []
    for index, (name, kind, rest) in enumerate(spec.groups() for spec in specs):
        rest = squeeze(rest)
        if "USER_INPUT" in kind and (match := _TARGET.match(rest)) and match[1] in inputs:
            rest = f"target=input {inputs[match[1]]}{rest[match.end() :]}"
        if index >= len(values) or values[index].name != name:
            if name in places:
                rest += f" of {side} {places[name]}"
            else:
                function.names.append(name)
        if not rest and kind == f"USER_{side.upper()}":
            continue
        entry = f"{kind} {rest}".strip()
        if side == "input":
            # In the type, so that a changed weight is reported as a change of that input.
            values[index].type = f"{values[index].type} {entry}".strip()
        else:
            attrs.append(f"{index}: {entry}")
    if attrs:
        function.set("outputs", "; ".join(attrs))


def _old_signature(function: Function, text: str) -> None:
    """Before PyTorch 2.7 the signature was one `repr`."""
    block = function.block
    places = {value.name: f"output {index}" for index, value in enumerate(block.outputs)}
    places |= {value.name: f"input {value.index}" for value in block.inputs}
    text = tighten(text)
    block.hidden = block.hidden or (_OLD_LIFTED.search(text) is not None)
    function.set("signature", _QUOTED_NAME.sub(lambda m: places.get(m[1], m.group()), text))


def _constraints(function: Function, index: int) -> int:
    lines = function.reading.lines
    while (start := next_line(function.reading, index)) < len(lines):
        if not _CONSTRAINTS.match(lines[start].strip()):
            break
        function.line = start + 1
        text, index = statement_at(function, start)
        title, _, ranges = text.partition(":")
        if (ranges := tighten(ranges)) not in ("{}", "[]"):
            function.set(title.lower(), ranges)
    return index
