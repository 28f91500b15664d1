"""The Python that FX prints as arguments: values, constants, containers and constructors.

`ast` can't read it, since any object's `repr` may stand there: `<function f at 0x7f…>`.
"""

from __future__ import annotations

import ast
import re
import warnings

from isoarch.errors import InputError
from isoarch.readers.fx.function import (
    CONSTANTS,
    NUMBER,
    Argument,
    Function,
    constant,
    container,
    leaf,
    number,
)
from isoarch.readers.limits import MAX_NESTING
from isoarch.readers.scan import QUOTED, Scanner, excerpt

NAME = re.compile(r"[^\W\d]\w*+")
DOTTED = re.compile(r"[^\W\d]\w*+(?>(?:\.\w++)*)")
SIGNED = re.compile(NUMBER)

# A search takes a string that is never closed as far as it goes, or it would start again inside.
_ANY_STRING = r"""(?:"(?>(?:[^"\\\n]++|\\.)*)"?|'(?>(?:[^'\\\n]++|\\.)*)'?)"""
_SPACE = re.compile(r"\s*+(?>(?:#[^\n]*+\s*+)*)")
_KEY = re.compile(r"([^\W\d]\w*+)\s*+=(?!=)")
_ANGLE = re.compile(rf"{_ANY_STRING}|->|[<>]")
_TYPE_TOKEN = re.compile(rf"{_ANY_STRING}|[<>!=]=|[()\[\]{{}},;=:#\n]")
_TYPE = re.compile(rf"(?>(?:[^\"']++|{QUOTED})+)")
_DEVICE = re.compile(r"(?:torch\.)?device\((?:type=)?'([\w:]++)'(?:, (?:index=)?(\d++))?\)")
_START = re.compile(
    rf"(?P<number>{NUMBER})|(?P<string>b?{QUOTED})|torch\.Tensor\(size=\[[^\]\n]*+\], dtype=\w++\)"
    rf"|(?P<name>%?{DOTTED.pattern})|(?P<bracket>[(\[{{])|(?P<angle><)|\.\.\."
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# These print a tensor's shape alone, or its elements rounded and abridged.
_ABRIDGED = frozenset({"torch.Tensor", "tensor", "FakeTensor", "array", "hidden"})


class Cursor(Scanner):
    """Reads one statement. `sigil` is what stands before a name in `function.values`."""

    def __init__(self, function: Function, text: str, sigil: str = "") -> None:
        super().__init__(function.reading.source)
        self.function = function
        self.text = text
        self._sigil = sigil
        self._depth = 0

    def skip(self) -> int:
        text, position = self.text, self.position
        if text[position : position + 1] in " \t\n#" and (match := _SPACE.match(text, position)):
            position = self.position = match.end()
        return position

    def name(self) -> str:
        return self.require(NAME, "a name").group()

    def finish(self) -> None:
        if not self.at_end():
            raise self.expected("the end of the statement")

    def expected(self, what: str) -> InputError:
        start = self.skip()
        found = "the end of the line" if self.at_end() else excerpt(self.text[start : start + 80])
        return self.function.error(f"expected {what}, found {found}")

    def annotation(self) -> str:
        """The type after a colon, quoted or not; "" if there is no colon."""
        if not self.take(":"):
            return ""
        return self.type()

    def type(self) -> str:
        start, end, depth = self.skip(), len(self.text), 0
        for match in _TYPE_TOKEN.finditer(self.text, start):
            token = match.group()
            if token in _CLOSERS:
                depth += 1
            elif depth and token in ")]}":
                depth -= 1
            elif not depth and token in ")]},;=:#\n" and not self._is_device_index(match.start()):
                end = match.start()
                break
        if depth or not _TYPE.fullmatch(self.text, start, end):
            raise self.expected("a type")
        self.position = end
        return self.text[start:end]

    def _is_device_index(self, offset: int) -> bool:
        return self.text[offset] == ":" and self.text[offset + 1 : offset + 2].isdigit()

    def arguments(self, closer: str) -> list[Argument]:
        """The arguments up to a closing bracket, or with "" up to the end."""
        items: list[Argument] = []
        while not (self.take(closer) if closer else self.at_end()):
            key = self.match(_KEY)
            if key is None and items and items[-1].key:
                raise self.expected("a keyword argument")
            item = self.operand()
            items.append(item._replace(key=key[1]) if key else item)
            if not self.take(",") and not (self.peek(closer) if closer else self.at_end()):
                raise self.expected(f'"," or "{closer or ")"}"')
        return items

    def operand(self) -> Argument:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.function.error(f"arguments are nested more than {MAX_NESTING} deep")
        result = self._operand()
        self._depth -= 1
        return result

    def _operand(self) -> Argument:
        match = self.require(_START, "a value or a constant")
        kind, text = match.lastgroup, match.group()
        if kind == "name":
            return self._named(text.removeprefix(self._sigil))
        if kind == "number":
            return number(text)
        if kind == "bracket":
            return self._container(text)
        if kind == "string":
            return constant(self._string(text))
        if kind == "angle":
            return self._opaque(match.start())
        return constant("Ellipsis") if text == "..." else constant(text, hidden=True)

    def _named(self, name: str) -> Argument:
        values = self.function.values
        root = name.partition(".")[0]
        if root[0] == "%":
            raise self.function.error(f"expected a value or a constant, found {excerpt(name)}")
        if self.take("("):
            # A call of an operation here would be a node that nothing accounts for.
            if root == "self" or name.startswith("torch.ops.") or (root != name and root in values):
                raise self.function.error(f"FX prints one operation a line, but {name} is nested")
            return self._constructed(name)
        if value := values.get(self._sigil + name):
            return leaf(value)
        if name in CONSTANTS or (root != name and root != "self" and root not in values):
            return constant(name)
        if root != name:
            raise self.function.error(f"FX prints one operation a line, but {name} is nested")
        raise self.function.undefined(name)

    def _constructed(self, name: str) -> Argument:
        result = container(name + "(", self.arguments(")"))
        if match := _DEVICE.fullmatch(result.operands[0].name):
            # The graph form prints a device as it prints the string that names it.
            return constant(ascii(match[1] if match[2] is None else f"{match[1]}:{match[2]}"))
        return result._replace(hidden=True) if name in _ABRIDGED else result

    def _container(self, opener: str) -> Argument:
        items: list[Argument] = []
        closer, comma, pairs = _CLOSERS[opener], False, opener == "{"
        while not self.take(closer):
            items.append(self.operand())
            if pairs and len(items) == 1 and not self.peek(":"):
                pairs, opener = False, "set("
            if pairs:
                self.expect(":")
                items.append(self.operand())
            comma = self.take(",")
            if not comma and not self.peek(closer):
                raise self.expected(f'"," or "{closer}"')
        if opener == "(" and len(items) == 1 and not comma:
            return items[0]
        return container(opener, items)

    def _opaque(self, start: int) -> Argument:
        depth = 0
        for match in _ANGLE.finditer(self.text, start):
            depth += {"<": 1, ">": -1}.get(match.group(), 0)
            if not depth:
                self.position = match.end()
                text = self.text[start : self.position]
                return constant(text, hidden=" at 0x" in text)
        raise self.function.error('"<" is never closed')

    def _string(self, text: str) -> str:
        if "\\" not in text and text[0] != "b":
            return ascii(text[1:-1])
        try:
            with warnings.catch_warnings(action="ignore"):
                return ascii(ast.literal_eval(text))
        except (SyntaxError, ValueError):
            raise self.function.error(f"the string {excerpt(text)} has a bad escape") from None


_BRACKET = re.compile(rf"{_ANY_STRING}|#.*+|[()\[\]{{}}]")


def statement_at(function: Function, index: int) -> tuple[str, int]:
    """The statement that starts at a line, with the lines that its brackets span; and its end."""
    lines = function.reading.lines
    depth = 0
    for end in range(index, len(lines)):
        for token in _BRACKET.findall(lines[end]):
            depth += (token in _CLOSERS) - (token in ")]}")
        if depth <= 0:
            return "\n".join(lines[index : end + 1]).strip(), end + 1
    raise function.error("a bracket is never closed. Is the graph cut short?")
