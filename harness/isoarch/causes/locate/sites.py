"""The places in a compiled program that have probes, whatever its language."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from isoarch.causes.locate.case import Case, End
from isoarch.causes.locate.search import Needed
from isoarch.variation.trial import Alteration


class Kind(StrEnum):
    COMPUTED = "computed"
    """A value that is made from inputs that the probe sees."""
    CAST = "cast"
    """The same, where a float becomes an integer."""
    TEST = "test"
    """The same, for a comparison that one side's compiler may decide from the types alone."""
    FROM_BYTES = "from-bytes"
    TO_BYTES = "to-bytes"
    CALL = "call"
    """What a library gave, matched in turn."""
    ADDRESS = "address"
    """A number made from a pointer, matched in turn."""
    LOAD = "load"
    """What memory held, matched in turn."""

    @property
    def in_turn(self) -> bool:
        return self in (Kind.CALL, Kind.ADDRESS, Kind.LOAD)


class Line(NamedTuple):
    file: str
    """Relative to the project's root."""
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True)
class Site:
    line: Line
    function: str
    kind: Kind = Kind.COMPUTED
    type: str = "i64"
    """i, u or f, and its bits. A signed value is extended to 64 bits, and a float is its bits.
    l64 is what is left of a long double once the nearest float64 is taken from it."""
    callee: str = ""
    """The library's function whose result it is."""
    constants: str = ""
    """Anything that differs where the expression's constants do, as with a size."""
    unit: str = ""
    """The file that was compiled, if this one is a header."""
    tests: int = 0
    """How many conditions its function has."""

    def shown(self, bits: int) -> str:
        if self.kind is Kind.TO_BYTES:
            return f"the bytes {self.as_bytes(bits).hex(' ')}"
        if self.type[0] == "l":
            return f"a remainder of {self.number(bits)!r} past the nearest float64"
        if self.type[0] != "f":
            return str(bits - (bits >> 63 << 64) if self.type[0] == "i" else bits)
        number = self.number(bits)
        if number != number:
            return f"nan ({bits:#x})"
        return str(np.float32(number)) if self.type == "f32" else repr(number)

    def shows(self, theirs: Site | None, pair: tuple[int, int]) -> str:
        """A factor that its two values show by this language's own rules, or nothing."""
        return ""

    def number(self, bits: int) -> float:
        form = "<f" if self.type == "f32" else "<d"
        return float(struct.unpack_from(form, bits.to_bytes(8, "little"))[0])

    def as_bytes(self, bits: int) -> bytes:
        return bits.to_bytes(8, "little")[: int(self.type[1:]) // 8]


Advice = Callable[[str, Site], str]
"""From a factor and a site to what to change there."""


class Probed(NamedTuple):
    """One end, built with probes."""

    build: Alteration
    sites: Callable[[Sequence[str]], Mapping[int, Site]]
    """Given a run's listing, the project's own sites. Those of the run must be among them."""


def project_file(path: str, root: Path, folders: Iterable[Path] = ()) -> str | None:
    """The project's file of which `path` is a copy, or itself. None for a library's."""
    parts = PurePath(path).parts
    if parts[1:2] == ("usr",) and not Path(path).is_relative_to(root):
        return None
    if "site-packages" in parts or "dist-packages" in parts:
        return None
    for start in range(1, len(parts)):
        for folder in (root, *folders):
            found = folder.joinpath(*parts[start:])
            if found.is_file() and found.is_relative_to(root):
                return found.relative_to(root).as_posix()
    return None


def proved(case: Case, end: End, found: Needed[Line], how: str) -> str:
    """The evidence for some lines. `how` is what was done there, as in "ppc64le's value put in"."""
    count, other = len(found.enough), case.other(end)
    where = "at that line alone" if count == 1 else f"at {count} lines"
    each = "" if count == 1 else " Each that is named must be among them."
    return f"With {how} {where}, {end.title} gives the output of {other.title}.{each}"
