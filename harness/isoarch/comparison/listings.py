"""Compares code or data that is a list of lines for each symbol, as assembly and objects are."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from isoarch.comparison.diff.explanation import MAX_PLACES, clipped
from isoarch.comparison.lines import MAX_CHANGES, unlike_places
from isoarch.comparison.result import Change, Operation
from isoarch.comparison.values.text import first_difference
from isoarch.wording import counted

_MAX_RUN = 6
_STRETCH = 2000
_SHARED = 120


class Entry(NamedTuple):
    key: Hashable
    """What is compared."""
    operation: Operation
    place: str
    """For a report: "line 12"."""


@dataclass(frozen=True)
class Hunk:
    """Lines that follow one another, and what stands for them on the other side."""

    where: str
    old: list[Entry]
    new: list[Entry]
    changes: list[Change]


def hunks(where: str, old: Sequence[Entry], new: Sequence[Entry]) -> list[Hunk]:
    found: list[Hunk] = []
    last: dict[int, int] = {}
    unlike = _unlike([entry.key for entry in old], [entry.key for entry in new])
    for places in islice(unlike, MAX_CHANGES):
        given = {side: index for side, index in enumerate(places) if index is not None}
        if not any(last.get(side) == index - 1 for side, index in given.items()):
            found.append(Hunk(where, [], [], []))
            last = {}
        last |= given
        x, y = (
            lines[given[side]] if side in given else None for side, lines in enumerate((old, new))
        )
        found[-1].old.extend([x] if x else [])
        found[-1].new.extend([y] if y else [])
        found[-1].changes.append(Change(x.operation if x else None, y.operation if y else None))
    return found


def _unlike(old: list[Hashable], new: list[Hashable]) -> Iterator[tuple[int | None, int | None]]:
    """A stretch at a time: each ends where the two sides agree for longest."""
    i = j = 0
    while i < len(old) or j < len(new):
        ours, theirs = old[i : i + _STRETCH], new[j : j + _STRETCH]
        if shared := first_difference(ours, theirs):
            i, j = i + shared, j + shared
            continue
        if max(len(old) - i, len(new) - j) > _STRETCH:
            match = SequenceMatcher(None, ours, theirs).find_longest_match()
            ours, theirs = (ours[: match.a], theirs[: match.b]) if match.size else (ours, theirs)
        for x, y in unlike_places(ours, theirs):
            yield None if x is None else i + x, None if y is None else j + y
        i, j = i + len(ours), j + len(theirs)


def changes_in(found: Sequence[Hunk]) -> list[Change]:
    return [change for hunk in found for change in hunk.changes]


def hunk_lines(found: Sequence[Hunk]) -> Iterator[str]:
    for hunk in found[:MAX_PLACES]:
        yield clipped(", ".join(filter(None, [hunk.where, (hunk.new or hunk.old)[0].place])))
        old, new = ([e.operation.text.strip() for e in side] for side in (hunk.old, hunk.new))
        # Long lines are shown from just before where they part.
        if old and new and (shared := first_difference(old[0], new[0])) > _SHARED:
            old[0], new[0] = (f"…{text[shared - _SHARED // 3 :]}" for text in (old[0], new[0]))
        for sign, entries in (("-", old), ("+", new)):
            yield from (clipped(f"{sign} {text.expandtabs(1)}") for text in entries[:_MAX_RUN])
            if len(entries) > _MAX_RUN:
                yield f"{sign} … and {len(entries) - _MAX_RUN:,} more"
    if len(found) > MAX_PLACES:
        yield f"… and {counted(len(found) - MAX_PLACES, 'more place')}"
