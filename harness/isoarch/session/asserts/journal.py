"""What the assertions of the test in progress were handed, by the line that each stands on."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from isoarch.record.assertions import END_OF_CALL
from isoarch.session.asserts.contents import Uncaptured
from isoarch.session.asserts.operands import MAX_BYTES, digest, encoded

_thread = threading.get_ident


@dataclass(slots=True)
class Line:
    """One line's calls in one thread."""

    reached: int = 0
    calls: list[bytes] = field(default_factory=list)
    """Those that held a value."""
    parts: list[bytes] = field(default_factory=list)
    """The call in progress."""
    size: int = 0
    folded: int = 0
    """How many calls were taken into the digest of an earlier one."""
    missed: str = ""
    """What could not be captured."""
    on_device: bool = False

    def begin(self) -> None:
        self.reached += 1
        self.end()

    def add(self, data: bytes, on_device: bool) -> None:
        self.parts.append(data)
        self.on_device |= on_device

    def miss(self, what: str) -> None:
        self.missed = self.missed or what

    def end(self) -> None:
        if not self.parts:
            return
        parts, self.parts = self.parts, []
        if self.size > MAX_BYTES:
            earlier = [self.calls.pop()] if self.folded else []
            call = digest("the later calls", *earlier, *parts)
            self.folded += 1
        else:
            call = b"".join(parts)
        self.calls.append(call)
        self.size += len(call)


@dataclass(frozen=True)
class Entry:
    """One line's calls in all threads."""

    data: bytes
    counted: int
    missed: str
    on_device: bool


class Page:
    """The assertions of one test, or of one fixture or import that serves several."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, Hashable], Line] = {}

    def line(self, place: str, who: Hashable) -> Line:
        return self._lines.get((place, who)) or self._lines.setdefault((place, who), Line())

    def take(self) -> dict[str, Entry]:
        lines, self._lines = self._lines, {}
        by_place: dict[str, dict[Hashable, Line]] = {}
        for (place, who), line in list(lines.items()):
            line.end()
            by_place.setdefault(place, {})[who] = line
        return {place: _entry(by_place[place]) for place in by_place}


def _entry(lines: dict[Hashable, Line]) -> Entry:
    main = threading.main_thread().ident
    calls = [call for who, line in lines.items() if who != main for call in line.calls]
    # Threads and processes take their turns in any order. Reversed, numbers sort by their size.
    calls = [*(lines[main].calls if main in lines else ()), *sorted(calls, key=lambda c: c[::-1])]
    each = lines.values()
    held = len(calls) + sum(max(line.folded - 1, 0) for line in each)
    return Entry(
        END_OF_CALL.join([*calls, b""]),
        max(sum(line.reached for line in each) - held, 0),
        max(line.missed for line in each),
        any(line.on_device for line in each),
    )


class Journal:
    def __init__(self) -> None:
        self.own = self.page = Page()
        self.shared: dict[str, Page] = {}
        """By the fixture or the import that they ran in."""
        self.test = ""
        """The place of the test in progress, for an assertion with no line in the project."""
        self.is_left_out: Callable[[str], object] | None = None
        """A line that the user leaves out is only noted, and its operands are not touched."""
        self._reading: set[int] = set()

    def begin(self, place: str) -> None:
        if (thread := _thread()) not in self._reading:
            self.page.line(place, thread).begin()

    def keep(self, place: str, role: str, value: Any, depth: int) -> None:
        # Reading an object may run its code, and the assertions in that are not the test's.
        if (thread := _thread()) in self._reading or (self.is_left_out and self.is_left_out(place)):
            return
        self._reading.add(thread)
        try:
            data, on_device = encoded(role, value, depth)
            if data:
                self.page.line(place, thread).add(data, on_device)
        # An operand may be any object at all, and the assertion must still have its own outcome.
        except Exception as error:
            kind = error.args[0] if isinstance(error, Uncaptured) else type(value).__name__
            self.page.line(place, thread).miss(f"the {kind} in {role} can't be captured")
        finally:
            self._reading.remove(thread)

    @contextlib.contextmanager
    def on_behalf_of(self, owner: str) -> Iterator[None]:
        """What runs here runs once, for whichever test comes first, and belongs to none."""
        before = self.enter(owner)
        try:
            yield
        finally:
            self.leave(before)

    def enter(self, owner: str) -> Page | None:
        if type(self.page) is not Page or threading.current_thread() is not threading.main_thread():
            return None
        before, self.page = self.page, self.shared.setdefault(owner, Page())
        return before

    def leave(self, before: Page | None) -> None:
        # A process that was forked meanwhile has a page of its own kind.
        if before and type(self.page) is Page:
            self.page = before


JOURNAL = Journal()
