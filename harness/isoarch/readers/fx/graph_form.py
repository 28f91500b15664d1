"""Reads what `print(graph)` prints: `%y : [num_users=1] = call_function[target=…](args = …)`.

Arguments are printed with `str`, so a string has no quotes and may hold commas and unbalanced
brackets. Whatever is no value, number, container or well-known constant is kept as a string.
"""

from __future__ import annotations

import re

from isoarch.readers.fx.expressions import NAME, SIGNED, Cursor, statement_at
from isoarch.readers.fx.function import (
    CALL_MODULE,
    CONSTANTS,
    GET_ATTR,
    METHOD,
    Argument,
    Function,
    Reading,
    constant,
    container,
    leaf,
    number,
)
from isoarch.readers.limits import MAX_NESTING
from isoarch.readers.scan import OPENER, excerpt, split

HEADER = re.compile(r"\bgraph\(([^%\n()]*+)\)(?: -> ([^:\n]{1,500}+))?:[ \t]*+$", re.M)

_PLAIN_CALL = re.compile(
    r"(%(\w++)) : \[num_users=\d++\] = call_function\[target=([\w.]++)\]"
    r"\(args = \((?>(.*)\), kwargs = \{)(.*)\}\)"
)
_KIND = re.compile(
    r"=\s*+(placeholder|get_attr|call_function|call_method|call_module)\s*+\[\s*+target\s*+="
)
_RESULT = re.compile(r"%?(\w++)\s*+(?::(.*+))?")
_USERS = re.compile(r"\[\s*+(?:num_users|#users)\s*+=\s*+\d++\s*+\]$")
_ARGS = re.compile(r"\]\s*+\(\s*+args\s*+=\s*+\(")
_KWARGS = re.compile(r"\)\s*+,\s*+kwargs\s*+=\s*+\{")
_CALL_END = re.compile(r"\}\s*+\)(?:\s++#[^{}]*+)?$")
_PLAIN_TARGET = re.compile(r"([^\]]*+)\](?:\(default=(.*)\))?(?:\s++#.*+)?", re.S)
_STATEMENT = re.compile(r"\s*+(?:%\w++\s*+[:=]|return\b)")
_RETURN = re.compile(r"return\b")
_PUNCTUATION = re.compile(r"[()\[\]{},]")
_REFERENCE = re.compile(r"%\w++")
_KNOWN = re.compile(r"torch(?>(?:\.\w++)+)|range\([-\d, ]++\)")
_ABRIDGED = re.compile(r"\b(?:tensor|FakeTensor|array)\(|\.\.\.\[total_len=| at 0x")


def read_graph(reading: Reading, index: int, depth: int = 0) -> tuple[Function, int]:
    """Read the graph whose header is at this line. Returns it, and the index of the next line."""
    function = Function(reading, index, path="lowered." * depth)
    _header(function)
    lines, values = reading.lines, function.values
    plain_call, call = _PLAIN_CALL.fullmatch, function.call
    index += 1
    while index < len(lines):
        text = lines[index].strip()
        index += 1
        if not text or text[0] == "#":
            continue
        function.line, function.text = index, text
        if not index & 0xFFFF:
            function.check_size(len(function.block.nodes))
        match = plain_call(text)
        if match and match[1] not in values:
            key, name, target, args, kwargs = match.groups()
            values[key] = call(name, "", target, args.removesuffix(","), kwargs, _arguments)
        elif _RETURN.match(text):
            return function, _return(function, index - 1)
        elif text.startswith(("backend_id:", "lowered graph():")):
            index = _lowered(function, index - 1, depth)
        else:
            index = _node(function, index)
    raise function.cut_short()


def _header(function: Function) -> None:
    match = HEADER.search(function.text)
    if match is None:
        raise function.error(f'expected "graph():", found {excerpt(function.text)}')
    function.block.text = match.group()
    for parameter in split(match[1]):
        name, _, type = parameter.partition(":")
        if not NAME.fullmatch(name.strip()):
            raise function.error(f"expected the name of an input, found {excerpt(name)}")
        _define(function, name.strip())
        function.values[f"%{name.strip()}"] = function.input(name.strip(), type)
    if match[2]:
        function.set("result type", match[2].strip())


def _define(function: Function, name: str) -> None:
    if f"%{name}" in function.values:
        raise function.error(f'the value "{name}" is defined twice')


def _return(function: Function, index: int) -> int:
    text, end = statement_at(function, index)
    cursor = Cursor(function, text.removeprefix("return"), "%")
    result = cursor.operand()
    cursor.finish()
    function.close(result)
    return end


def _lowered(function: Function, index: int, depth: int) -> int:
    """ExecuTorch prints a delegate's graph below the `get_attr` that fetches it."""
    nodes = function.block.nodes
    if not nodes or nodes[-1].op.name != GET_ATTR:
        raise function.error("a lowered graph must follow a get_attr")
    node = nodes[-1]
    if function.text.startswith("backend_id:"):
        backend = ("backend_id", function.text.partition(":")[2].strip())
        node.op = node.op._replace(attrs=(*node.op.attrs, backend))
        return index + 1
    if depth >= MAX_NESTING:
        raise function.error(f"blocks are nested more than {MAX_NESTING} deep")
    inner, end = read_graph(function.reading, index, depth + 1)
    inner.block.name = node.results[0].name
    node.blocks = [*node.blocks, inner.block]
    function.names += inner.names
    function.targets |= inner.targets
    return end


def _node(function: Function, index: int) -> int:
    """Read any node, which starts on the line before `index`. Returns the next line's index."""
    text = function.text
    kind = _KIND.search(text)
    result = _RESULT.fullmatch(text[: kind.start()].strip()) if kind else None
    if kind is None or result is None:
        raise function.error(f'expected a node or "return", found {excerpt(text)}')
    name, type = result[1], _USERS.sub("", result[2] or "").strip().removeprefix('Tensor "')
    _define(function, name)
    rest = text[kind.end() :]
    if not kind[1].startswith("call_"):
        _fetch(function, name, type, kind[1], rest)
        return index
    rest, index = _whole_call(function, rest, index)
    _call(function, name, type, kind[1], rest)
    return index


def _fetch(function: Function, name: str, type: str, kind: str, rest: str) -> None:
    match = _PLAIN_TARGET.fullmatch(rest)
    if match is None or (kind == GET_ATTR and match[2] is not None):
        raise function.error(f'expected a target and "]", found {excerpt(rest)}')
    target = match[1].strip()
    if kind == GET_ATTR:
        function.values[f"%{name}"] = function.refer([name], type, kind, target, []).results[0]
        return
    value = function.input(name, type)
    parameter = target.lstrip("*")
    if parameter != target:
        function.set(f"variadic {value.index}", target.removesuffix(parameter))
    if parameter != name:
        function.names.append(parameter)
    if match[2] is not None:
        function.default(value, _Text(function, match[2]).item(0, len(match[2])))
    function.values[f"%{name}"] = value


def _whole_call(function: Function, rest: str, index: int) -> tuple[str, int]:
    """A string or a tensor among the arguments may span lines."""
    lines, parts = function.reading.lines, [rest]
    while not _CALL_END.search(parts[-1]):
        if index == len(lines) or _STATEMENT.match(lines[index]):
            raise function.error('expected "(args = (…), kwargs = {…})" to end the node')
        parts.append(lines[index].strip())
        index += 1
    return "\n".join(parts), index


def _call(function: Function, name: str, type: str, kind: str, rest: str) -> None:
    start = _ARGS.search(rest)
    middle = _KWARGS.search(rest, start.end()) if start else None
    end = _CALL_END.search(rest, middle.end()) if middle else None
    if start is None or middle is None or end is None:
        raise function.error('expected "(args = (…), kwargs = {…})" after the target')
    target = rest[: start.start()].strip()
    args = rest[start.end() : middle.start()].removesuffix(",")
    kwargs = rest[middle.end() : end.start()]
    if kind == CALL_MODULE:
        node = function.refer([name], type, kind, target, _arguments(function, args, kwargs))
        function.values[f"%{name}"] = node.results[0]
        return
    if not target:
        raise function.error("the target is missing")
    target = METHOD + target if kind == "call_method" else target
    function.values[f"%{name}"] = function.call(name, type, target, args, kwargs, _arguments)


def _arguments(function: Function, args: str, kwargs: str) -> list[Argument]:
    arguments = _Text(function, args).items(0, len(args)) if args else []
    text = _Text(function, kwargs)
    pairs = text.pairs(0, len(kwargs))
    if pairs is None or not all(NAME.fullmatch(kwargs[a:b].strip()) for a, b, _ in pairs):
        raise function.error(f'expected "name: value" in kwargs, found {excerpt(kwargs)}')
    for start, colon, end in pairs:
        arguments.append(text.item(colon + 1, end)._replace(key=kwargs[start:colon].strip()))
    return arguments


class _Text:
    """Printed arguments. A bracket without a partner is taken for part of a string."""

    def __init__(self, function: Function, text: str) -> None:
        self._function = function
        self._text = text
        self._depth = 0
        self._in_slice = False
        self._partners: dict[int, int] = {}
        opened: list[int] = []
        for match in _PUNCTUATION.finditer(text):
            token = match.group()
            if token in "([{":
                opened.append(match.start())
            elif opened and text[opened[-1]] == OPENER.get(token):
                self._partners[opened.pop()] = match.start()

    def items(self, start: int, end: int) -> list[Argument]:
        return [self.item(*span) for span in self._spans(start, end)]

    def pairs(self, start: int, end: int) -> list[tuple[int, int, int]] | None:
        """Where each `key: value` starts, has its colon and ends; None if this is no dict."""
        pairs: list[tuple[int, int, int]] = []
        for first, last in self._spans(start, end) if self._text[start:end].strip() else ():
            colon = self._text.find(":", first, last)
            if colon >= 0:
                pairs.append((first, colon, last))
            elif pairs:
                pairs[-1] = (*pairs[-1][:2], last)
            else:
                return None
        return pairs

    def item(self, start: int, end: int) -> Argument:
        word = self._text[start:end].strip()
        start = self._text.find(word, start)
        end = start + len(word)
        values = self._function.values
        # `str(slice)` leaves the sigil off.
        if value := values.get(f"%{word}" if self._in_slice and word[:1] != "%" else word):
            return leaf(value)
        if SIGNED.fullmatch(word):
            return number(word)
        if word in CONSTANTS or _KNOWN.fullmatch(word):
            return constant(word)
        opener = "slice(" if word.startswith("slice(") else word[:1]
        closed = self._partners.get(start + len(opener) - 1) == end - 1
        found = self._container(opener, start + len(opener), end - 1) if closed else None
        return found or self._string(word)

    def _container(self, opener: str, start: int, end: int) -> Argument | None:
        if self._depth >= MAX_NESTING:
            raise self._function.error(f"arguments are nested more than {MAX_NESTING} deep")
        single = opener == "(" and self._text.endswith(",", start, end)
        spans = self._spans(start, end - single) if start < end else []
        if opener == "{":
            pairs = self.pairs(start, end)
            if pairs is None:
                return None
            spans = [span for a, colon, b in pairs for span in ((a, colon), (colon + 1, b))]
        elif opener == "(" and single != (len(spans) == 1):
            return None
        outer = self._in_slice
        self._depth, self._in_slice = self._depth + 1, outer or opener == "slice("
        items = [self.item(*span) for span in spans]
        self._depth, self._in_slice = self._depth - 1, outer
        return container(opener, items)

    def _string(self, word: str) -> Argument:
        function = self._function
        if _REFERENCE.fullmatch(word):
            raise function.undefined(word)
        damaged = any(name in function.values for name in _REFERENCE.findall(word))
        if damaged or SIGNED.fullmatch(word.strip("()[]")):
            raise function.error(f"expected an argument, found {excerpt(word)}")
        return constant(ascii(word), hidden=bool(_ABRIDGED.search(word)))

    def _spans(self, start: int, end: int) -> list[tuple[int, int]]:
        """Split at the commas that separate arguments: not at the one in `ij,jk->ik`."""
        text, spans, position = self._text, [], start
        while match := _PUNCTUATION.search(text, position, end):
            position = self._partners.get(match.start(), match.start()) + 1
            if match.group() == "," and self._separates(position):
                spans.append((start, match.start()))
                start = position
        return [*spans, (start, end)]

    def _separates(self, position: int) -> bool:
        following = self._text[position : position + 1]
        return following in " \t\n%[" or SIGNED.match(self._text, position) is not None
