"""From many candidate lines to the few that a value depends on. Nothing here knows a language."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from isoarch.causes.locate.case import Effect

T = TypeVar("T", bound=Hashable)
MOST = 3
"""How many lines a cause is given."""


class Needed(NamedTuple, Generic[T]):
    shown: list[T]
    """Leaving any one of these out of `enough` was seen to undo the cure."""
    enough: list[T]
    """Changing all of these was seen to cure it."""


def needed(candidates: Sequence[T], attempt: Callable[[Sequence[T]], Effect]) -> Needed[T] | None:
    """Which of `candidates`, the likeliest first, must be changed to cure a difference.

    `attempt` changes some of them and runs. A candidate may be harmless, or may break the program
    when it is changed. None if no set of them was seen to cure it.
    """
    known: dict[frozenset[T], Effect] = {frozenset(): Effect.NONE}

    def effect(some: Sequence[T]) -> Effect:
        if frozenset(some) not in known:
            known[frozenset(some)] = attempt(some)
        return known[frozenset(some)]

    def cures(some: Sequence[T]) -> bool:
        return effect(some) is Effect.CURED

    if not (enough := _a_cure(list(candidates), effect)):
        return None
    shown: list[T] = []
    while (rest := enough[len(shown) :]) and len(shown) < MOST:
        # Find the shortest suffix that still cures. Its first candidate is then needed.
        if shown and cures(shown):
            enough = shown
        elif cures([*shown, rest[0]]):
            enough = shown = [*shown, rest[0]]
        else:
            low, high = 0, len(rest)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if cures([*shown, *rest[middle:]]) else (low, middle)
            enough, shown = [*shown, *rest[low:]], [*shown, rest[low]]
    # A candidate that a larger set needed may be unnecessary in the final one.
    for each in list(shown):
        if cures(without := [other for other in enough if other != each]):
            enough, shown = without, [other for other in shown if other != each]
    return Needed(shown, enough) if shown else None


def _a_cure(candidates: list[T], effect: Callable[[Sequence[T]], Effect]) -> list[T]:
    """A set that cures. Where changing all of them goes wrong, its halves are tried apart."""
    moving: list[T] = []
    groups = [candidates]
    while groups:
        group = groups.pop(0)
        if (found := effect(group)) is Effect.CURED:
            return group
        if found is not Effect.NONE and len(group) > 1:
            groups[:0] = group[: len(group) // 2], group[len(group) // 2 :]
        elif found is Effect.MOVED:
            moving += group
            if effect(moving) is Effect.CURED:
                return moving
    return []
