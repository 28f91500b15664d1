"""Finding each value's earlier self, though its line has moved or its variables are renamed."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from isoarch.record.assertions import END_OF_CALL, line_of
from isoarch.record.recording import Run, UnexaminedKind
from isoarch.record.values import Leaf, Value
from isoarch.store.assertions import calls_in

_PLACE = re.compile(r"(.*?):(\d+)( for .*)?")
_ALIKE, _MAX_WEIGHED = 0.6, 2500
Key = tuple[str, str]
"""A test, and a value's name."""


class Held(NamedTuple):
    run: Run
    value: Value

    @property
    def key(self) -> Key:
        return self.run.test, self.value.name


@dataclass(frozen=True)
class Paired:
    earlier: dict[Key, Held]
    """By each value of the working tree's that has one."""
    lost: list[Held]
    """The revision's values that none stands for."""
    added: set[Key]
    """The working tree's assertions whose lines the revision does not have."""


class Sources:
    """The lines of the two trees."""

    def __init__(self, old: Path, new: Path) -> None:
        self._roots = old, new
        self._lines = functools.cache(self._read)
        self._kept = functools.cache(self._aligned)

    def _read(self, is_new: bool, file: str) -> list[bytes]:
        path = self._roots[is_new] / file
        return (
            [b"".join(line.split()) for line in path.read_bytes().splitlines()]
            if path.is_file()
            else []
        )

    def _aligned(self, file: str) -> dict[int, int]:
        old, new = self._lines(False, file), self._lines(True, file)
        blocks = SequenceMatcher(None, old, new).get_matching_blocks()
        return {i + n + 1: j + n + 1 for i, j, size in blocks for n in range(size)}

    def text(self, is_new: bool, name: str) -> bytes:
        file, line = _place(name)
        return b"".join(self._lines(is_new, file)[line - 1 : line]) or ascii(name).encode()

    def place(self, is_new: bool, name: str) -> Hashable:
        """In the working tree."""
        file, line = _place(name)
        return file, line if is_new else self._kept(file).get(line)

    def is_added(self, name: str) -> bool:
        file, line = _place(name)
        return line not in self._kept(file).values()


def _place(name: str) -> tuple[str, int]:
    found = _PLACE.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 0)


def _grouped(runs: Iterable[Run]) -> dict[Hashable, list[Held]]:
    """A line that was ignored or not captured is paired too, so that no other takes its match."""
    groups: dict[Hashable, list[Held]] = {}
    for run in runs:
        unread = (e.where for e in run.unexamined if e.kind is UnexaminedKind.ASSERTION)
        for value in (*run.values, *(Value(place, "assertion") for place in unread)):
            # A wider fixture's assertions belong to whichever test comes first.
            owner = value.origin if value.shared else run.test
            groups.setdefault((owner, value.kind == "assertion" or value.name), []).append(
                Held(run, value)
            )
    return groups


def pair(old: Sequence[Run], new: Sequence[Run], sources: Sources) -> Paired:
    before, after = _grouped(old), _grouped(new)
    found = Paired({}, [], set())
    for group in dict.fromkeys([*after, *before]):
        # Each worker runs a wider fixture again, so one value stands for all of its name.
        ours, theirs = ({h.value.name: h for h in side.get(group, ())} for side in (before, after))
        if next(iter((ours or theirs).values())).value.kind == "assertion":
            names = _lines_paired([*ours], [*theirs], sources)
        else:
            names = {name: name for name in theirs if name in ours}
        for held in after.get(group, ()):
            if (name := held.value.name) in names and ours[names[name]].value.sha256:
                found.earlier[held.key] = ours[names[name]]
            elif held.value.kind == "assertion" and sources.is_added(name):
                found.added.add(held.key)
        taken = set(names.values())
        found.lost.extend(h for name, h in ours.items() if name not in taken and h.value.sha256)
    return found


def _lines_paired(old: list[str], new: list[str], sources: Sources) -> dict[str, str]:
    """Each new name's old one: by its text, by its place, and then by the likest text."""
    names = _taken_out(old, new, sources.text)
    names |= _taken_out(old, new, sources.place)
    # What is left was edited, unless its line still stands where it stood.
    new = list(filter(sources.is_added, new))
    likeness = {
        (a, b): SequenceMatcher(None, sources.text(False, a), sources.text(True, b)).ratio()
        for a, b in itertools.islice(itertools.product(old, new), _MAX_WEIGHED)
    }
    for a, b in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if likeness[a, b] >= _ALIKE and a in old and b in new:
            names[new.pop(new.index(b))] = old.pop(old.index(a))
    return names | _taken_out(old, new, lambda is_new, name: None)


def _taken_out(
    old: list[str], new: list[str], key: Callable[[bool, str], Hashable]
) -> dict[str, str]:
    """Pairs those of one key in their order, if both sides have as many."""
    alike: dict[Hashable, tuple[list[str], list[str]]] = {}
    for is_new, side in ((False, old), (True, new)):
        for name in side:
            alike.setdefault(key(is_new, name), ([], []))[is_new].append(name)
    even = (zip(b, a, strict=True) for a, b in alike.values() if len(a) == len(b))
    names = dict(itertools.chain.from_iterable(even))
    taken = set(names.values())
    old[:], new[:] = [a for a in old if a not in taken], [b for b in new if b not in names]
    return names


def in_the_words_of(new: Value, old: Value) -> Value:
    """An operand goes by its own source text, so one that was only renamed takes its new name."""
    if old.kind != "assertion" or old.sha256 == new.sha256:
        return old
    ours, theirs = (list(calls_in(value.read())) for value in (old, new))
    if list(map(len, ours)) != list(map(len, theirs)):
        return old
    parts, renamed = [], False
    for call, other in zip(ours, theirs, strict=True):
        if sorted(leaf.path for leaf, _ in call) == sorted(leaf.path for leaf, _ in other):
            # The same operands, perhaps in another order.
            places = {leaf.path: index for index, (leaf, _) in enumerate(other)}
            is_unique = len(places) == len(other)
            named = sorted(call, key=lambda each: places[each[0].path]) if is_unique else call
        elif _keys(call) == _keys(other):
            named = [
                (replace(a, path=b.path), data)
                for (a, data), (b, _) in zip(call, other, strict=True)
            ]
        else:
            return old
        renamed |= named != call
        parts += [*(line_of(leaf) + data for leaf, data in named), END_OF_CALL]
    data = b"".join(parts)
    return replace(old, data=data, sha256=hashlib.sha256(data).hexdigest()) if renamed else old


def _keys(call: Sequence[tuple[Leaf, bytes]]) -> list[list[str]]:
    """A dict's keys are a part of its value, and no name of the test's."""
    return [re.findall(r"\['[\w.]+'\]$", leaf.path) for leaf, _ in call]
