"""An equation's `[key=value …]`. JAX prints values with `str`: unquoted, and maybe unbalanced."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from isoarch.ir import Block
from isoarch.readers.jaxpr import syntax
from isoarch.readers.limits import MAX_BRACKETS
from isoarch.readers.scan import OPENER, Scanner

_KEY = re.compile(r"(\w++)=")
_BROKEN = re.compile(r"[ \t]*+(?:#.*+)?\n")
_NEXT_LINE = re.compile(r"\n([ \t]*+)(?:\w++=|(\]))")
_LINE_STOP = re.compile(rf"\n|{syntax.START.pattern}")
_TOKEN = re.compile(
    rf"(?P<jaxpr>{syntax.START.pattern})|(?P<key>(?<=\s)(?=\w++=))"
    r"""|(?<=[(\[{, =])(?:'[^'\n]{0,500}+'|"[^"\n]{0,500}+")|[()\[\]{}\n]"""
)
_WORD = re.compile(r"[^\s()]++")
_NUMBERS = re.compile(r"(?>(?:[\s\d(),\[\]-]|None|True|False)*)")
_LOOSE = re.compile(r"(?<!\w) | (?![\w-])")
_FREE_TEXT = frozenset({"name", "fmt", "jvp", "fwd", "bwd"})


@dataclass(slots=True)
class Params:
    """In a value, `_` stands for the next of `callees`."""

    pairs: list[tuple[str, str]] = field(default_factory=list)
    callees: list[Block] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Where jaxprs are written in place."""


class ParamReader:
    """Reads the parameters of one equation, from just after its `[`.

    `inline` reads the jaxpr that comes next; its argument says that `str` printed it, so that it
    has shared jaxprs of its own. `shared` gives the jaxpr of a name, or None. `margin` is the
    indentation of the whole dump.
    """

    def __init__(
        self,
        scan: Scanner,
        inline: Callable[[bool], Block],
        shared: Callable[[str], Block | None],
        margin: int,
    ) -> None:
        self._scan = scan
        self._inline = inline
        self._shared = shared
        self._margin = margin
        self._params = Params()
        self._broken = _BROKEN.match(scan.text, scan.position) is not None
        self._padded = scan.text.startswith(" ", scan.position)

    def read(self) -> Params:
        scan = self._scan
        while not scan.take("]"):
            key = scan.require(_KEY, 'a parameter or "]"')
            self._params.pairs.append((key[1], self._value(key[1], key.start())))
        return self._params

    def _value(self, key: str, start: int) -> str:
        scan = self._scan
        if key not in _FREE_TEXT:
            if syntax.LAMBDA.match(scan.text, scan.position):
                return self._jaxpr(whole=False)
            if self._starts_tuple():
                return self._tuple()
        text = (self._lines(key, start) if self._broken else self._in_line()).rstrip()
        if key in _FREE_TEXT:
            return self._dedent(text)
        if callee := self._shared(text):
            self._params.callees.append(callee)
            return "_"
        if text != "None" and text.isidentifier() and key.endswith("jaxpr"):
            raise scan.source.error(f"the jaxpr {text} is not defined", scan.source.line_at(start))
        if _NUMBERS.fullmatch(text):
            return _LOOSE.sub("", " ".join(text.split())).replace(",", ", ").replace(" )", ")")
        return self._dedent(text)

    def _dedent(self, text: str) -> str:
        return re.sub(rf"\n[ \t]{{0,{self._margin}}}", "\n", text) if "\n" in text else text

    def _jaxpr(self, *, whole: bool) -> str:
        start = self._scan.position
        self._params.callees.append(self._inline(whole))
        self._params.spans.append((start, self._scan.position))
        return "_"

    def _starts_tuple(self) -> bool:
        scan = self._scan
        if not scan.text.startswith("(", scan.position):
            return False
        ahead = Scanner(scan.source, scan.position + 1, syntax.SPACE)
        if ahead.match(syntax.LAMBDA):
            return True
        word = ahead.match(_WORD)
        return word is not None and self._shared(word[0]) is not None

    def _tuple(self) -> str:
        scan = self._scan
        scan.expect("(")
        count = 0
        while not scan.take(")"):
            count += 1
            if scan.peek("{"):
                self._jaxpr(whole=False)
            elif (word := _WORD.match(scan.text, scan.position)) and (
                callee := self._shared(word[0])
            ):
                scan.position = word.end()
                self._params.callees.append(callee)
            else:
                raise scan.expected('a jaxpr or ")"')
            scan.take(",")
        return f"({' '.join('_' * count)})"

    def _lines(self, key: str, key_start: int) -> str:
        """A value where each parameter has its own line. It runs up to the next such line."""
        scan, text = self._scan, self._scan.text
        line_start = text.rfind("\n", max(key_start - 1000, 0), key_start) + 1
        depth = key_start - line_start
        parts = []
        while stop := _LINE_STOP.search(text, scan.position):
            parts.append(text[scan.position : stop.start()])
            scan.position = stop.start()
            if stop[0] != "\n" and key not in _FREE_TEXT:
                parts.append(self._jaxpr(whole=True))
                continue
            following = _NEXT_LINE.match(text, stop.start())
            # The further lines of a string are not indented at all.
            if following and (len(following[1]) > self._margin or depth <= self._margin + 2):
                return "".join(parts)
            parts.append(stop[0])
            scan.position = stop.end()
        raise scan.source.error('"[" is never closed', scan.source.line_at(key_start))

    def _in_line(self) -> str:
        """A value that ends at the next key or at "]", outside brackets."""
        scan, text = self._scan, self._scan.text
        start = position = scan.position
        parts: list[str] = []
        stack: list[str] = []
        last_closer = 0
        while match := _TOKEN.search(text, position):
            token, position = match[0], match.end()
            end = 0
            if match["jaxpr"]:
                parts.append(text[scan.position : match.start()])
                scan.position = match.start()
                parts.append(self._jaxpr(whole=True))
                position, last_closer = scan.position, 0
            elif not token:
                end, position = (0 if stack else position), position + 1
            elif token == "\n":
                # A name such as "a[b" took the equation's own bracket.
                end = last_closer if stack == [] and not self._padded else 0
            elif token in "([{":
                stack.append(token)
                if len(stack) > MAX_BRACKETS:
                    raise scan.error(f"brackets are nested more than {MAX_BRACKETS} deep")
            elif stack and stack[-1] == OPENER.get(token):
                stack.pop()
                last_closer = match.start() if text.startswith("] ", match.start()) else last_closer
            elif token == "]" and text[position] in " \t\n;":
                end = match.start()
            if end:
                parts.append(text[scan.position : end])
                scan.position = end
                return "".join(parts)
        raise scan.source.error('"[" is never closed', scan.source.line_at(start))
