"""Delta debugging over a diff's hunks, and then over their lines. It runs nothing itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Seen(Enum):
    """What the revision gives with some of the changes."""

    NEW = auto()
    OTHER = auto()
    NOTHING = auto()
    """As when those changes don't compile without others."""


@dataclass(frozen=True)
class Culprits(Generic[T]):
    enough: tuple[T, ...]
    """These alone give the working tree's value, and no longer do with any one left out."""
    moving: tuple[T, ...]
    """Those of them without which there is still a value, and another."""


def culprits(
    hunks: Sequence[Sequence[T]],
    trying: Callable[[frozenset[T]], Seen],
    hints: Sequence[Sequence[T]] = (),
    only_renamed: Callable[[T, Sequence[T]], T] = lambda line, others: line,
) -> Culprits[T] | None:
    """None unless the changes, all together, account for the value. `hints` are tried first.

    A line that can't be left out may still be taken back to what the others' renaming makes it.
    """

    def gives_it(groups: Sequence[Sequence[T]]) -> bool:
        return trying(frozenset(each for group in groups for each in group)) is Seen.NEW

    hinted = next(([hint] for hint in hints if gives_it([hint])), None)
    if not (hinted or gives_it(hunks)):
        return None
    lines = [[line] for hunk in _least(hinted or hunks, gives_it) for line in hunk]
    enough = tuple(line for (line,) in _least(lines, gives_it))
    without = {line: trying(frozenset(enough) - {line}) for line in enough}
    for line in (line for line in enough if without[line] is Seen.NOTHING):
        if trying(frozenset(enough) - {line} | {only_renamed(line, enough)}) is Seen.OTHER:
            without[line] = Seen.OTHER
    if Seen.NEW in without.values():
        return None
    return Culprits(enough, tuple(line for line in enough if without[line] is not Seen.NOTHING))


def _least(
    parts: Sequence[Sequence[T]], suffices: Callable[[Sequence[Sequence[T]]], bool]
) -> Sequence[Sequence[T]]:
    """Zeller's ddmin."""
    count = 2
    while len(parts) > 1:
        ends = [len(parts) * n // count for n in range(count + 1)]
        spans = list(pairwise(ends))
        rests = ([*parts[:a], *parts[b:]] for a, b in spans)
        if smaller := next(filter(suffices, (parts[a:b] for a, b in spans)), None):
            parts, count = smaller, 2
        elif smaller := next(filter(suffices, rests), None):
            parts, count = smaller, max(count - 1, 2)
        elif count < len(parts):
            count = min(2 * count, len(parts))
        else:
            break
    return parts
