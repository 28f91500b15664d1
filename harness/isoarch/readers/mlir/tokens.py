"""Types, attributes and locations, each read into one spelling."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from isoarch.readers.mlir import syntax
from isoarch.readers.scan import STRING, ScanError, Scanner, excerpt, split, tighten
from isoarch.readers.source import Source
from isoarch.readers.xla import constants

_T = TypeVar("_T")
Dictionary = dict[str, str]

_ALIAS_USE = re.compile(rf"{STRING}|([#!][A-Za-z_][\w$]*+)(?![.<])")
_PLACE = re.compile(rf"({STRING})(?:\s*+:\s*+(\d++))?|(#[\w$.]++)")
_DENSE = re.compile(r"dense\s*+<(.*?)>\s*+:\s*+((?:tensor|vector|!).*+)", re.S)
_FLOAT_TYPE = re.compile(r"[<x](b?f\d\w*+)>")
_SCALAR = re.compile(r"[^\[\],]++")
_NUMBER = re.compile(r"(-?\d[\w.+-]*+):(\w++)")
_OF_ALIAS = re.compile(rf"(?>(?:{STRING}|->|[^\n\"(\[{{<])*)")
_LINE_END = re.compile(r"[ \t]*+$", re.M)
_MAX_ALIAS = 2000


@dataclass(slots=True)
class Aliases:
    """What `#name = …` and `!name = …` have defined so far in a file."""

    texts: dict[str, str] = field(default_factory=dict)
    places: dict[str, str | None] = field(default_factory=dict)

    def place(self, location: str) -> str | None:
        """The first `file:line` in a location: of a call stack, the innermost frame."""
        for file, line, alias in _PLACE.findall(location):
            if found := f"{file[1:-1]}:{line}" if line else self.places.get(alias):
                return found
        return None


class Tokens(Scanner):
    """A cursor over MLIR text without comments."""

    def __init__(self, source: Source, position: int, aliases: Aliases) -> None:
        super().__init__(source, position)
        self.aliases = aliases
        self._spellings: dict[str, str] = {}
        self.signatures: dict[tuple[str, ...], tuple[Dictionary, list[str]]] = {}
        """For a function's first line without its names: its attributes and its inputs' types."""

    def separated(self, item: Callable[[], _T]) -> list[_T]:
        """One or more items with commas between them."""
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def enclosed(self, item: Callable[[], _T], brackets: str = "()") -> list[_T]:
        """Any number of items in brackets, with commas between them."""
        self.expect(brackets[0])
        items = [] if self.peek(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def back(self) -> int:
        """Move back over the white space that a look ahead has passed."""
        while self.text[self.position - 1].isspace():
            self.position -= 1
        return self.position

    def value(self) -> str:
        return self.require(syntax.VALUE, "a value")[1]

    def values(self) -> list[str]:
        """Any number of values. A comma after the last is taken too."""
        names = []
        while match := self.match(syntax.VALUE):
            names.append(match[1])
            if not self.take(","):
                break
        return names

    def symbol(self) -> str:
        """A symbol's name, as a string attribute."""
        return symbol_name(self.require(syntax.SYMBOL, "a name with @")[0])

    def type(self) -> str:
        start = self.skip()
        if self.peek("("):
            self.bracketed(angles=True)
            self.expect("->")
            if self.peek("("):
                self.bracketed(angles=True)
            else:
                self.type()
        else:
            name = syntax.TYPE_NAME.match(self.text, start)
            if name is None or not syntax.BUILT_IN_TYPE.match(name[0]):
                raise self.expected("a type")
            self.position = name.end()
            if self.text.startswith("<", self.position):
                self.bracketed(angles=True)
        return self.spelled(self.text[start : self.position])

    def result_types(self) -> list[str]:
        return self.enclosed(self.type) if self.peek("(") else [self.type()]

    def function_type(self) -> tuple[list[str], list[str]]:
        inputs = self.enclosed(self.type)
        self.expect("->")
        return inputs, self.result_types()

    def dictionary(self) -> Dictionary:
        """The attributes in braces that come next, if any."""
        if not self.peek("{"):
            return {}
        return self.entries(self.bracketed(angles=True))

    def entries(self, braced: str) -> Dictionary:
        found: Dictionary = {}
        for entry in self.items(braced):
            match = syntax.ENTRY.fullmatch(entry)
            if match is None:
                raise self.problem(f"expected an attribute, found {excerpt(entry)}")
            self.merge(found, {match[1] or match[2][1:-1]: self.attribute(match[3] or "unit")})
        return found

    def items(self, bracketed: str) -> list[str]:
        """What stands between the commas of a bracketed text."""
        try:
            return split(bracketed[1:-1], angles=True)
        except ScanError as error:
            raise self.problem(str(error)) from None

    def merge(self, attrs: Dictionary, more: Dictionary) -> None:
        for key in more.keys() & attrs.keys():
            raise self.problem(f'the attribute "{key}" is given twice')
        attrs.update(more)

    def attribute(self, text: str) -> str:
        text = self.aliases.texts.get(text, text)
        if dense := _DENSE.fullmatch(text):
            type = self.spelled(dense[2])
            return f"dense<{_elements(dense[1], type)}>:{type}"
        text = self.spelled(text)
        if number := _NUMBER.fullmatch(text):
            digits, type = number.groups()
            return digits if type == "i64" else f"{constants.spell(digits, type)}:{type}"
        return text

    def spelled(self, text: str) -> str:
        """Text without aliases and needless white space."""
        found = self._spellings.get(text)
        if found is None:
            found = self._spellings[text] = _ALIAS_USE.sub(self._expanded, tighten(text))
        return found

    def _expanded(self, match: re.Match[str]) -> str:
        # Inside a dialect's own attribute, an unknown name may be no alias.
        if match[1] and match[1] not in self.aliases.texts and match[0] == match.string:
            raise self.problem(f"the alias {match[1]} is not defined")
        if match[0] in self.aliases.places:
            return "loc"
        return self.aliases.texts.get(match[0], match[0])

    def check_aliases(self, text: str) -> None:
        """In a custom form every name without a dot is an alias. A location's may come later."""
        for name in _ALIAS_USE.findall(text) if "#" in text or "!" in text else ():
            if name and name not in self.aliases.texts and not name.startswith("#loc"):
                raise self.problem(f"the alias {name} is not defined")

    def location(self) -> str:
        """The `loc(…)` that comes next, if any."""
        position = self.position
        if self.match(syntax.LOCATION):
            return self.bracketed()
        self.position = position
        return ""

    def define_alias(self, name: str) -> None:
        """Read what follows `name =`."""
        if self.match(syntax.LOCATION):
            self.aliases.places[name] = self.aliases.place(self.bracketed())
            return
        start = self.position
        while (
            self.require(_OF_ALIAS, "") and self.text[self.position : self.position + 1] in "([{<"
        ):
            self.bracketed(angles=True)
            if _LINE_END.match(self.text, self.position):
                break
        text = self.attribute(self.text[start : self.position].strip())
        # Aliases of aliases could otherwise double in size at each step.
        self.aliases.texts[name] = text if len(text) <= _MAX_ALIAS else _shortened(text)
        self._spellings.clear()
        self.signatures.clear()

    def problem(self, cause: str) -> Exception:
        """An error to raise, on the line of what was just read."""
        return self.source.error(cause, self.source.line_at(self.back()))


def symbol_name(reference: str) -> str:
    """`"f"` for `@f` or `@"f"`."""
    return reference[1:] if reference.endswith('"') else f'"{reference[1:]}"'


def _shortened(text: str) -> str:
    """A digest, with the symbols and resources that the text names."""
    named = re.findall(rf"{syntax.SYMBOL.pattern}|dense_resource<[^<>]*+>", text)
    return ",".join([constants.digest(text), *dict.fromkeys(named)])


def _elements(text: str, type: str) -> str:
    text = text.strip() if '"' in text else text.strip().replace(", ", ",")
    if "..." in text and '"' not in text:
        return "..."
    if " " in text or "\n" in text or "\t" in text:
        text = tighten(text)
    if len(text) < 4000 and '"' not in text and len(scalars := set(_SCALAR.findall(text))) == 1:
        text = scalars.pop()
    dtype = _FLOAT_TYPE.search(type)
    return constants.spell(text, dtype[1] if dtype else "")
