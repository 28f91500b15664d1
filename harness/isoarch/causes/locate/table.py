"""The files through which a probed program records its values, and is given another's.

Both are arrays of little-endian 64-bit words, which shims/probe/table.c maps. `values` is a hash
table from a site and its inputs to a value. `sites` has a header, and then a hash table with each
site's `Orders`, which are the controller's instructions, and what was `Seen` there.
A program may add a line to `listing` for each site.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isoarch.variation.trial import Alteration

VARIABLE = "ISOARCH_PROBES"
SMALL, LARGE = 1 << 21, 1 << 25
"""Slots for values, of 16 bytes. Half of them are ever filled, but for a few for each site."""
ROOM = 2048
"""How many inputs a site may record, unless its orders say otherwise."""
_SITES, _STEPS = 1 << 18, 64


class Action(IntEnum):
    WATCH = 0
    PUT = 1
    """Go on with the other side's value, or with the cured one."""
    FORCE_FALSE = 2
    FORCE_TRUE = 3


class Orders(NamedTuple):
    action: Action = Action.WATCH
    start: int = 0
    """How many events to pass over first."""
    room: int = 0
    until: int = 0
    """The event at which the other side's record ends, if it is not whole."""


class Seen(NamedTuple):
    """What happened at a site. Times are ticks of a clock that all sites share, and 0 is never."""

    events: int
    first: int
    stored: int
    impure: int
    """The same inputs gave two values in one run, so they are not all of its inputs."""
    until: int
    digest: int
    agreed: int
    """The last event up to which its digest was seen to be the other side's."""
    parted: int
    order: int
    """When its inputs first gave another value than on the other side."""
    own: int
    other: int
    strayed: int
    """When it first had inputs that the other side never had."""


class Table:
    def __init__(self, within: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=within))
        self.reaching = Alteration(env=((VARIABLE, str(self._folder)),))
        (self._folder / "listing").touch()
        self._slots = 1
        self._empty("values", 16)

    def __enter__(self) -> Table:
        return self

    def __exit__(self, *_: object) -> None:
        for name in ("sites", "values"):
            (self._folder / name).unlink(missing_ok=True)

    def prepare(self, orders: Mapping[int, Orders], record_into: int = 0) -> None:
        """For the next run. With a number of slots, it records afresh; otherwise it compares."""
        if record_into:
            self._slots = record_into
            self._empty("values", 16 * record_into)
        rows = np.memmap(self._empty("sites", 128 * (_SITES + 1)), "<u8").reshape(-1, 16)
        rows[0, :4] = bool(record_into), _SITES, self._slots, ROOM
        for site, each in orders.items():
            slots = (1 + (site + step) % _SITES for step in range(_STEPS))
            if slot := next((slot for slot in slots if not rows[slot, 0]), 0):
                rows[slot, 0], rows[slot, 5], rows[slot, 12:15] = site, each.until, each[:3]

    def seen(self) -> dict[int, Seen]:
        """The sites that the last run reached."""
        rows = np.fromfile(self._folder / "sites", "<u8").reshape(-1, 16)[1:]
        return {row[0]: Seen._make([*row[1:12], row[15]]) for row in rows[rows[:, 2] > 0].tolist()}

    def take_listing(self) -> list[str]:
        path = self._folder / "listing"
        lines = os.fsdecode(path.read_bytes()).split("\n")[:-1]
        path.write_bytes(b"")
        return lines

    def _empty(self, name: str, size: int) -> Path:
        # A new file, since a program that a hung run left behind may still write to the old one.
        (path := self._folder / name).unlink(missing_ok=True)
        with open(path, "wb") as file:
            file.truncate(size)
        return path
