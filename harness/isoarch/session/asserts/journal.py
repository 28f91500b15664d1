"""What the assertions of the test in progress were handed, by the line that each stands on."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from isoarch.record.assertions import END_OF_CALL, REPEAT, leaf_of
from isoarch.record.tolerances import Gauge, Roles, Setting, Tolerance
from isoarch.session.asserts.contents import Uncaptured, pack_float, pack_int
from isoarch.session.asserts.operands import (
    LARGE,
    MAX_BYTES,
    ScalarHeads,
    digest,
    encoded,
    last_seen,
)
from isoarch.session.asserts.shares import EXACT, Formula, Reading

_thread = threading.get_ident
_Call = bytes | tuple[bytes, ...]
"""A call's encoded operands. With a large one they are not joined, to save a copy."""
_Tolerances = dict[tuple[bool, Any], tuple[float, float]]
"""One call's `rtol` and `atol`, by `adds` and the roles. Of several, the least of each."""
_MAX_STRETCHES = 1000
_FLOAT_HEADS, _INT_HEADS = ScalarHeads("float64"), ScalarHeads("int64")


class Line:
    """One line's calls in one thread."""

    def __init__(self) -> None:
        self.reached = self.size = 0
        self.calls: list[_Call] = []
        """Those that held a value."""
        self.folded = 0
        """How many calls were taken into the digest of an earlier one."""
        self.missed = ""
        """What could not be captured."""
        self.on_device = False
        self._parts: list[bytes] = []
        """The call in progress."""
        self._is_large = False
        self._digests: dict[int, tuple[bytes, bytes]] = {}
        """The large parts of the last call that was folded, each with its digest, by their ids."""
        self.add_small = self._parts.append
        self.worst: tuple[float, Setting] = -1.0, ()
        self.tolerances: list[_Tolerances] = []
        """Those of each of `calls`, up to the last that had any."""
        self._given: list[tuple[bool, Any, float, float]] = []
        """Those of the call in progress, as they came."""
        self._last: tuple[object, _Tolerances] = None, {}
        """The same of the last call, and what they came to. In a loop, they rarely change."""
        self._borrower = -2

    def begin(self, reached: int = 1) -> None:
        """End the call in progress."""
        self.reached += reached
        if self._given:
            self._close_tolerances()
        if not (parts := self._parts):
            return
        call: _Call
        if self.size > MAX_BYTES:
            call = self._folded(parts)
        elif self._is_large:
            call = tuple(parts)
            self.size += sum(map(len, call))
        else:
            call = b"".join(parts)
            self.size += len(call)
        self.calls.append(call)
        self._is_large = False
        parts.clear()

    def add(self, data: bytes, on_device: bool) -> None:
        self._parts.append(data)
        self._is_large |= len(data) >= LARGE
        self.on_device |= on_device

    def read(self, roles: Any, reading: Reading) -> None:
        margin, setting, rtol, atol, adds = reading
        if margin > self.worst[0]:
            self.worst = margin, setting
        if (new := (adds, roles, rtol, atol)) not in self._given[-2:]:
            self._given.append(new)

    def borrow(self) -> None:
        """The call in progress is to a helper. It takes the tolerance of the helper's own call."""
        self._borrower = len(self.calls) if self._parts else -2

    def _close_tolerances(self) -> None:
        given, self._given = self._given, []
        if given != self._last[0]:
            self._last = given, {}
            for adds, roles, rtol, atol in given:
                _tighten(self._last[1], (adds, roles), (rtol, atol))
        if self._parts and self.size <= MAX_BYTES:
            own, known, index = self._last[1], self.tolerances, len(self.calls)
            if len(known) < index:
                known += [{}] * (index - len(known))
                known[-1] = own if self._borrower == index - 1 else known[-1]
            known.append(own)

    def miss(self, what: str) -> None:
        self.missed = self.missed or what

    def _folded(self, parts: list[bytes]) -> bytes:
        known = self._digests = {
            id(part): self._digests.get(id(part)) or (part, digest("a large operand", part))
            for part in parts
            if len(part) >= LARGE
        }
        earlier = [_whole(self.calls.pop())] if self.folded else []
        self.folded += 1
        short = (known[id(part)][1] if id(part) in known else part for part in parts)
        return digest("the later calls", *earlier, *short)


@dataclass(frozen=True)
class Entry:
    """One line's calls in all threads."""

    pieces: list[bytes]
    """Joined, they are its value. Empty if no call had an operand to keep."""
    counted: int
    missed: str
    on_device: bool
    gauge: Gauge | None


class Page(dict[tuple[str, Hashable], Line]):
    """The assertions of one test, or of one fixture or import that serves several.

    Its lines go by their place, and by the thread or process that reached them.
    """

    def __missing__(self, key: tuple[str, Hashable]) -> Line:
        return self.setdefault(key, Line())

    def take(self) -> dict[str, Entry]:
        by_place: dict[str, dict[Hashable, Line]] = {}
        for place, who in list(self):
            line = by_place.setdefault(place, {})[who] = self.pop((place, who))
            line.begin(0)
        last_seen.cache_clear()
        return {place: _entry(by_place[place]) for place in by_place}


def _entry(lines: dict[Hashable, Line]) -> Entry:
    main = threading.main_thread().ident
    own = lines.get(main) or Line()
    calls, tolerances = own.calls, own.tolerances
    if others := [line for who, line in lines.items() if who != main]:
        theirs = [(_whole(call), held) for line in others for call, held in _with_tolerances(line)]
        # Threads and processes run in any order. Reversed little-endian bytes sort by magnitude.
        theirs.sort(key=lambda pair: pair[0][::-1])
        every = [*_with_tolerances(own), *theirs]
        calls, tolerances = [call for call, _ in every], [held for _, held in every]
    worst = max(line.worst for line in lines.values())
    each = lines.values()
    held = len(calls) + sum(max(line.folded - 1, 0) for line in each)
    return Entry(
        _pieces(calls) if calls else [],
        max(sum(line.reached for line in each) - held, 0),
        max(line.missed for line in each),
        any(line.on_device for line in each),
        Gauge(*worst, _stretches(tolerances)) if worst[0] >= 0 else None,
    )


def _with_tolerances(line: Line) -> Iterator[tuple[_Call, _Tolerances]]:
    return zip(line.calls, itertools.chain(line.tolerances, itertools.repeat({})), strict=False)


def _tighten(known: _Tolerances, key: tuple[bool, Any], pair: tuple[float, float]) -> None:
    if (before := known.setdefault(key, pair)) != pair:
        known[key] = min(before[0], pair[0]), min(before[1], pair[1])


def _stretches(calls: list[_Tolerances]) -> tuple[tuple[int, tuple[Tolerance, ...]], ...]:
    found = [(len(list(same)), held) for held, same in itertools.groupby(calls)]
    if len(found) > _MAX_STRETCHES:
        # A bound that is computed anew for each call would take more room than the operands.
        least: _Tolerances = {}
        for key, pair in (each for _, held in found for each in held.items()):
            _tighten(least, key, pair)
        found = [
            (len(list(same)), least if has else {}) for has, same in itertools.groupby(calls, bool)
        ]
    return tuple(
        (
            count,
            tuple(Tolerance(*pair, adds, Roles(*roles)) for (adds, roles), pair in held.items()),
        )
        for count, held in found
    )


def _whole(call: _Call) -> bytes:
    return call if isinstance(call, bytes) else b"".join(call)


def _pieces(calls: list[_Call]) -> list[bytes]:
    """An array with the same bytes as a recent one is stored as that one's offset."""
    if tuple not in set(map(type, calls)):
        return [END_OF_CALL.join([*calls, b""])]  # type: ignore[list-item]
    pieces, offset = [], 0
    recent: deque[tuple[memoryview, int]] = deque(maxlen=4)
    for call in calls:
        for piece in (call, END_OF_CALL) if isinstance(call, bytes) else (*call, END_OF_CALL):
            if start := _start_of_one_large_array(piece):
                size = len(piece) - start
                same = (at for view, at in recent if len(view) == size and piece.endswith(view))
                if at := next(same, 0):
                    piece = b"%s%d %s" % (REPEAT, at, piece[:start])
                else:
                    recent.appendleft((memoryview(piece)[start:], offset + start))
            pieces.append(piece)
            offset += len(piece)
    return pieces


def _start_of_one_large_array(piece: bytes) -> int:
    start = piece.find(b"\n") + 1
    leaf = leaf_of(piece[:start]) if len(piece) >= LARGE else None
    return start if leaf and start + leaf.size == len(piece) else 0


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
            self.page[place, thread].begin()

    def keep(self, place: str, role: str, value: Any, depth: int) -> None:
        # Reading an object may run its code, and the assertions in that are not the test's.
        if (thread := _thread()) in self._reading or (self.is_left_out and self.is_left_out(place)):
            return
        # A suite may make millions of calls, so the commonest operands have a fast path.
        kind = type(value)
        if kind is float or (issubclass(kind, float) and kind.__module__ == "numpy"):
            self.page[place, thread].add_small(_FLOAT_HEADS[role] + pack_float(value))
            return
        if kind is int and value.bit_length() < 64:
            self.page[place, thread].add_small(_INT_HEADS[role] + pack_int(value))
            return
        self._reading.add(thread)
        try:
            data, on_device = encoded(role, value, depth)
            if data:
                self.page[place, thread].add(data, on_device)
        # An operand may be any object at all, and the assertion must still have its own outcome.
        except Exception as error:
            name = error.args[0] if isinstance(error, Uncaptured) else kind.__name__
            self.page[place, thread].miss(f"the {name} in {role} can't be captured")
        finally:
            self._reading.remove(thread)

    def read(self, place: str, roles: Any, reading: Reading) -> None:
        if (thread := _thread()) not in self._reading:
            self.page[place, thread].read(roles, reading)

    def borrow(self, place: str) -> None:
        if (thread := _thread()) not in self._reading:
            self.page[place, thread].borrow()

    def gauge(
        self, place: str, roles: Any, formula: Formula, /, *args: Any, **options: Any
    ) -> None:
        """Note a tolerance of the call in progress. `roles` has the fields of `Roles`."""
        if (thread := _thread()) in self._reading or (self.is_left_out and self.is_left_out(place)):
            return
        self._reading.add(thread)
        try:
            readings = formula(*args, **options)
        except Exception:
            readings = [EXACT]
        finally:
            self._reading.remove(thread)
        for reading in readings:
            self.page[place, thread].read(roles, reading)

    @contextlib.contextmanager
    def on_behalf_of(self, owner: str) -> Iterator[None]:
        """Record under `owner`, a fixture or an import, and not under the current test."""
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
        if before is not None and type(self.page) is Page:
            self.page = before


JOURNAL = Journal()
