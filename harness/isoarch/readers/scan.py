"""The scanner that the text readers share: a cursor, and helpers that respect strings."""

from __future__ import annotations

import re

from isoarch.errors import InputError
from isoarch.readers.limits import MAX_BRACKETS
from isoarch.readers.source import Source

# Python before 3.11.5, which Debian 12 has, matches a possessive repeat of a group wrongly
# (CPython issue 106052). So every reader writes the atomic group (?>(?:…)*) in its place.
STRING = r'"[^"\\\n]*+(?>(?:\\.[^"\\\n]*+)*)"'
"""A pattern for a double-quoted string on one line, with backslash escapes."""

QUOTED = rf"(?:{STRING}|'[^'\\\n]*+(?>(?:\\.[^'\\\n]*+)*)')"
"""The same, in either kind of quotes."""
CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
OPENER = {closer: opener for opener, closer in CLOSER.items()}
_PLAIN = re.compile(rf'{STRING}|[()\[\]{{}},"]')
_ANGLED = re.compile(rf'{STRING}|->|[<>]=|[()\[\]{{}}<>,"]')
_EXCERPT = 60
_SPACE = re.compile(r"\s*")
_SPACES = re.compile(rf"({STRING})|\s+")
_LOOSE_SPACE = re.compile(rf"({STRING})|(?<![\w\"]) | (?![\w\"])|(?<=,) ")


class ScanError(ValueError):
    """Unbalanced text. `read` turns one that escapes a reader into an error without a line."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


def closing(text: str, start: int, *, angles: bool = False) -> int:
    """The offset just past the bracket that closes the one at `start`.

    With `angles`, `<` and `>` are brackets too, except in `->`, `<=` and `>=`.
    """
    expected: list[str] = []
    for match in (_ANGLED if angles else _PLAIN).finditer(text, start):
        token = match.group()
        if token in CLOSER:
            expected.append(CLOSER[token])
            if len(expected) > MAX_BRACKETS:
                raise ScanError(f"brackets are nested more than {MAX_BRACKETS} deep", start)
        elif token == '"':
            raise ScanError("a string is not closed", match.start())
        elif len(token) == 1 and token != ",":
            if not expected or expected.pop() != token:
                raise ScanError(f'unexpected "{token}"', match.start())
            if not expected:
                return match.end()
    raise ScanError(f'"{text[start : start + 1]}" is never closed', start)


def split(text: str, *, angles: bool = False) -> list[str]:
    """Split at the commas outside brackets and strings, and strip the parts. "" gives []."""
    pattern = _ANGLED if angles else _PLAIN
    parts = []
    start = position = 0
    while match := pattern.search(text, position):
        token, position = match.group(), match.end()
        if token == ",":
            parts.append(text[start : match.start()].strip())
            start = position
        elif token in CLOSER:
            position = closing(text, match.start(), angles=angles)
        elif len(token) == 1:
            raise ScanError(f"unexpected {token!r}", match.start())
    last = text[start:].strip()
    return [*parts, last] if parts or last else []


def squeeze(text: str) -> str:
    """Make each run of white space outside strings one space, and strip the ends."""
    return _SPACES.sub(lambda match: match.group(1) or " ", text).strip()


def tighten(text: str) -> str:
    """Drop white space outside strings, but for one space between two words."""
    return _LOOSE_SPACE.sub(lambda match: match.group(1) or "", squeeze(text))


def excerpt(text: str) -> str:
    """The start of some text, quoted and escaped for an error message."""
    text = text.strip()
    return repr(text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…")


class Scanner:
    """A cursor over a source. Every method first skips what `space` matches.

    `space` must match the empty string; give one that takes the format's comments too.
    """

    def __init__(self, source: Source, position: int = 0, space: re.Pattern[str] = _SPACE) -> None:
        self.source = source
        self.text = source.text
        self.position = position
        self._space = space

    def skip(self) -> int:
        """Move to the next token, and return its offset."""
        if match := self._space.match(self.text, self.position):
            self.position = match.end()
        return self.position

    def line(self) -> int:
        """The line of the next token."""
        return self.source.line_at(self.skip())

    def at_end(self) -> bool:
        return self.skip() >= len(self.text)

    def peek(self, token: str) -> bool:
        """Whether this text comes next."""
        return self.text.startswith(token, self.skip())

    def take(self, token: str) -> bool:
        """Move past this text, if it comes next."""
        found = self.peek(token)
        if found:
            self.position += len(token)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past this pattern, if it comes next."""
        match = pattern.match(self.text, self.skip())
        if match:
            self.position = match.end()
        return match

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.expected(f'"{token}"')

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        """Move past this pattern, or raise "expected {what}"."""
        match = self.match(pattern)
        if match is None:
            raise self.expected(what)
        return match

    def bracketed(self, *, angles: bool = False) -> str:
        """Move past the bracketed text that comes next, and return it with its brackets."""
        start = self.skip()
        if self.text[start : start + 1] not in CLOSER:
            raise self.expected("a bracket")
        try:
            self.position = closing(self.text, start, angles=angles)
        except ScanError as error:
            raise self.source.error(str(error), self.source.line_at(error.offset)) from None
        return self.text[start : self.position]

    def error(self, cause: str) -> InputError:
        """An error to raise, at the next token."""
        last = len(self.text.rstrip())
        return self.source.error(cause, self.source.line_at(min(self.skip(), last)))

    def expected(self, what: str) -> InputError:
        """An error to raise, which quotes what came instead."""
        if self.at_end():
            return self.error(f"the file ends where {what} should be. Is it cut short?")
        found = self.text[self.position : self.position + 80].partition("\n")[0]
        return self.error(f"expected {what}, found {excerpt(found)}")


def nested(opening: str, closing: str, depth: int = 3) -> str:
    """A pattern for balanced brackets of one kind on one line, up to a depth."""
    left, right = re.escape(opening), re.escape(closing)
    pattern = rf"{left}[^{left}{right}\n]*+{right}"
    for _ in range(depth - 1):
        pattern = rf"{left}(?>(?:[^{left}{right}\n]++|{pattern})*){right}"
    return pattern
