"""For each factor between runs, the calls by which it reaches a compiled program."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from isoarch.variation.factors.base import Factor
from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, REUSE, UNSET
from isoarch.variation.factors.surroundings import CLOCK, ENTROPY, LISTING, LOCALE, PATH
from isoarch.variation.factors.threads import RACE, THREADS

Values = Sequence[str]
_NONE = re.compile("(?!)")
_ALLOCATES = re.compile(r"alloc(ate)?(_?\w{0,8})?$|operator new|str_?n?dup$|_new0?$", re.IGNORECASE)


def _first_apart(shown: Callable[[str], str] = str) -> Callable[[Values, Values], str]:
    def describe(own: Values, other: Values) -> str:
        return next((shown(a) for a, b in zip(own, other, strict=False) if a != b), "")

    return describe


def _layout(own: Values, other: Values) -> str:
    def order(addresses: Values) -> str:
        blocks = list(dict.fromkeys(addresses))[:8]
        return " ".join(str(blocks.index(block) + 1) for block in sorted(blocks))

    if order(own) == order(other):
        return f"the address {int(own[0], 16):#x}"
    return f"blocks that lie in the order {order(own)}"


def _past_a_boundary(address: str) -> str:
    return f"a block {int(address, 16) % 64} bytes past a 64-byte boundary"


def _date(seconds: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(int(seconds, 16)))


def _turn(own: Values, other: Values) -> str:
    for turn, (a, b) in enumerate(zip(own, other, strict=False), 1):
        if a != b:
            return f"turn {turn} to " + ("the main thread" if a == "1" else f"thread {int(a) - 1}")
    return ""


_AS_THEY_ARE = _first_apart()


@dataclass(frozen=True)
class Calls:
    factor: Factor
    what: str
    """What is held still at a line."""
    change: str
    describe: Callable[[Values, Values], str] = _AS_THEY_ARE
    """What a line gave at one end, from its first values there and at the other."""
    wrapper: re.Pattern[str] = _NONE
    """Matches the project's wrappers of such a call, as xmalloc is of malloc."""
    shims: tuple[str, ...] = ()
    gcc_flags: tuple[str, ...] = ()
    by_chance: bool = False
    """Holding a harmless line may happen to cure it, so a cure must hold at two levels."""
    asked_as: str = ""
    """The name that the shims pass to `caller_of`, if it is not the factor's."""
    last: re.Pattern[str] = _NONE
    """Matches the library functions whose callers are tried only if no other line cures it."""
    only_within: re.Pattern[str] = re.compile("")
    """A line is named only if this matches the function that it calls. Otherwise it is evidence."""


CALLS = (
    Calls(
        ADDRESSES,
        "the addresses of the blocks that are allocated",
        "give each object that is made here an id, and order or hash by that, not by its address",
        _layout,
        _ALLOCATES,
        by_chance=True,
        last=re.compile("^std::(?!make_)"),
    ),
    Calls(
        REUSE,
        "the reuse of the blocks that are freed",
        "forget the object's address before it is freed here, since a new object may get it",
        wrapper=re.compile("free$|operator delete", re.IGNORECASE),
    ),
    Calls(
        ALIGNMENT,
        "the alignment of the blocks that are allocated",
        "allocate this at a multiple of 64 bytes, as aligned_alloc does",
        _first_apart(_past_a_boundary),
        _ALLOCATES,
    ),
    Calls(
        UNSET,
        "the contents of the blocks that are allocated",
        "set all of the memory that is allocated here, padding too, before it is read",
        wrapper=_ALLOCATES,
    ),
    Calls(
        RACE,
        "the order in which threads pass",
        "make the result the same whichever thread gets here first: give each a fixed share of "
        "the work and a slot of its own, and combine the slots in a fixed order",
        _turn,
        re.compile(r"(?<![a-z])(lock|Lock)(_?[gG]uard)?$|Lock$|_acquire$"),
        ("order",),
        ("-fno-inline-atomics", "-Wl,--push-state,--as-needed,-latomic,--pop-state"),
        by_chance=True,
    ),
    Calls(
        RACE,
        "the order of the threads that start",
        "give each thread of this region a fixed share of the work and a slot of its own, and "
        "combine the slots in a fixed order after it",
        by_chance=True,
        asked_as="thread-start",
        only_within=re.compile("^GOMP_"),
    ),
    Calls(
        THREADS,
        "the number of threads",
        "split the work into chunks of a fixed size, whatever the number of threads",
        shims=("surroundings",),
    ),
    Calls(
        LISTING,
        "the order of the folders that are listed",
        "sort the names that are listed here before you use them",
        lambda own, _: ", ".join(own[:4]),
    ),
    Calls(
        CLOCK,
        "the clock",
        "leave this time out of the output, or take it from SOURCE_DATE_EPOCH",
        _first_apart(_date),
    ),
    Calls(
        ENTROPY,
        "the entropy",
        "use a fixed seed here",
        _first_apart(lambda bits: f"the bytes {bits[-8:]}"),
    ),
    Calls(
        LOCALE,
        "the locale and the time zone",
        "use the C locale here, as strcmp does, and for a time use UTC, as gmtime does",
        shims=("surroundings",),
        last=re.compile("locale"),
    ),
    Calls(
        PATH,
        "the paths",
        "make this path relative to the project, or leave it out of the output",
        shims=("surroundings",),
    ),
)
