"""What a reader is given, and what it provides."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.errors import InputError
from isoarch.ir import Dialect, Graph

Position = tuple[int, int]
"""A line, counted from 1, and a column, counted from 0."""
LINE_END = sys.maxsize
DIRECTIVE = r"#[ \t]*+(?:define|undef|include|pragma|(?:el)?if(?:n?def)?|else|endif)\b"
HASH_COMMENT = rf"^[ \t]*+(?!{DIRECTIVE})#++(?:[ \t].*+|$)"
"""A line that is a comment in Python's style, and no directive of a C file that holds a graph."""
HASH_REMARKS = re.compile(HASH_COMMENT, re.M)
SLASH_COMMENT = r"^[ \t]*+//.*+"


@dataclass(slots=True)
class Source:
    """A dump's text, with the line numbers of the user's file.

    It is decoded, every line ends in "\\n", and colour codes, code fences and log prefixes are
    gone. Left to the reader: any indentation, and prose above, between and below the graphs.
    Split it with `text.split("\\n")`; `splitlines` would also break at form feeds.

    A reader says what it has read with `consume` or `consume_lines`, and the rest is compared as
    text. One that calls neither has read each graph from its first line to its last.
    """

    text: str
    origin: str
    unread: list[int] = field(default_factory=list)
    """A reader appends the line of any text that may be a graph, but that it passes over."""
    folder: Path | None = None
    """Where files that the dump names may be read from. None if they must not be."""
    consumed: list[tuple[Position, Position]] = field(default_factory=list)
    passed_over: list[int] = field(default_factory=list)
    """Lines that count as text, although they lie in something that was consumed."""
    _offset: int = 0
    _line: int = 1

    def consume(self, start: int, end: int) -> None:
        """Say that the text between these offsets is part of a graph."""
        self.consumed.append((self._position(start), self._position(end)))

    def consume_lines(self, first: int, last: int, *, column: int = 0) -> None:
        """Say that these lines, both included, are part of a graph, from a column of the first."""
        self.consumed.append(((first, column), (last, LINE_END)))

    def rewrite(self, text: str) -> None:
        """Go on with a text of as many lines, such as one without comments. Consume nothing yet."""
        self.text, self._offset, self._line = text, 0, 1

    def _position(self, offset: int) -> Position:
        return self.line_at(offset), offset - self.text.rfind("\n", 0, offset) - 1

    def line_at(self, offset: int) -> int:
        """The line of an offset. It counts from the last one asked for, so ask roughly in order."""
        if offset >= self._offset:
            self._line += self.text.count("\n", self._offset, offset)
        else:
            self._line -= self.text.count("\n", offset, self._offset)
        self._offset = offset
        return self._line

    def error(self, cause: str, line: int | None) -> InputError:
        """An error to raise."""
        return InputError(cause, self.origin, line or None)

    @contextmanager
    def blaming(self, line: Callable[[], int]) -> Iterator[None]:
        """A `ValueError` inside becomes an error about the line that the reader has reached."""
        try:
            yield
        except InputError:
            raise
        except ValueError as error:
            raise self.error(str(error), line()) from None


@dataclass(frozen=True, slots=True)
class Format:
    """One kind of dump. A reader's module exports it as `FORMAT`.

    Detection imports every reader, so such a module imports no framework until `read` needs it.
    """

    dialect: Dialect
    """Its name is also the format's, as `--format` takes it."""
    find: Callable[[str], int | None]
    """The offset at which the first graph of this format starts in a text, or None. The format
    that starts earliest reads the file. The text may be only the file's beginning, and a damaged
    graph should still be found, so that `read` can say what is wrong with it. The text's length
    claims it only if no other format does."""
    read: Callable[[Source], Sequence[Graph]]
    """Every graph in the text. It raises `InputError` on syntax that it doesn't know inside a
    graph, and on a graph that is cut short; it never skips either."""
    sniff: Callable[[bytes], bool] | None = None
    """Whether these bytes are this format's binary form. It is asked before any decoding."""
    read_binary: Callable[[bytes, Source], Sequence[Graph]] | None = None
    """Reads what `sniff` claimed; the `Source` has an origin and a folder, but no text."""
    remarks: re.Pattern[str] | None = None
    """What doesn't count in the text around the graphs: the format's comments, and the banners and
    locations that its tools print. It is searched for in each run of lines, so give it `re.M`."""
