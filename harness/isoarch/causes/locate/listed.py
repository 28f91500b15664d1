"""The sites of a language whose probes are put into its source, as in Rust and Go.

The build lists each by a number. A run adds its type to the listing, and whether its inputs were
seen: `site ID NUMBER FLAGS TYPE`. A line `order HASH TEXT` spells out the order of some keys.
"""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from isoarch.causes.locate.sites import Kind, Line, Site
from isoarch.record.secrets import Secrets

_LONGEST = 100
_IN_TURN, _HAS_AN_I8 = 1, 2
_NATIVE = re.compile(r"(.*::)?((to|from)_(ne_bytes|le|be))|binary\.\w*Uint\d+")


class What(StrEnum):
    ARITHMETIC = "arithmetic"
    CAST = "cast"
    CALL = "call"
    CONSTANT = "constant"
    MEMORY = "memory"
    """Memory that is taken for another type."""
    ADDRESS = "address"
    HASHED = "hashed"
    """What is fed to a Hasher."""
    ORDER = "order"
    ARRIVAL = "arrival"
    """The order of a channel's messages."""
    SEED = "seed"
    """A new hash table's keys."""
    PRODUCT = "product"


class Listed(NamedTuple):
    file: str
    line: int
    function: str
    what: What
    callee: str
    """For a constant, the expression that uses it."""


@dataclass(frozen=True)
class SourceSite(Site):
    what: What = What.CALL
    sort: str = "i"
    """The letter of the listing's type, which has more of them than `type`."""
    orders: Mapping[int, str] = field(default_factory=dict, compare=False)
    use: str = ""
    """A constant's values are seen where it is used, perhaps as part of another."""
    has_an_i8: bool = False
    """Whether one is among its inputs."""

    def shows(self, theirs: Site | None, pair: tuple[int, int]) -> str:
        if not isinstance(theirs, SourceSite) or self.sort in "okd":
            return ""
        if self.has_an_i8 != theirs.has_an_i8:
            return "char-sign"
        if self.constants != theirs.constants or self.sort == "n":
            return "word-size"
        # Another rounding of the float would move it by one.
        own, other = (bits - (bits >> 63 << 64) for bits in pair)
        if self.what is What.CAST and abs(own - other) > 1:
            return "float-to-int"
        a, b = (sorted(bits.to_bytes(8, "little")) for bits in pair)
        return "byte-order" if a == b and (self.sort == "b" or self.what is What.MEMORY) else ""

    def shown(self, bits: int) -> str:
        match self.sort:
            case "o":
                text = Secrets(os.environ).masked(self.orders.get(bits, f"order {bits:016x}"))
                return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
            case "k":
                return f"the hash key {bits:016x}"
            case "b":
                return f"the bytes {self.as_bytes(bits).hex(' ')}"
            case "n":
                return f"{bits} bytes"
            case "t":
                return "true" if bits else "false"
            case "s":
                return "Some" if bits else "None"
            case "d":
                when = datetime.datetime.fromtimestamp(bits // 10**9, datetime.UTC)
                return f"{when:%Y-%m-%d %H:%M:%S}.{bits % 10**9:09} UTC"
        text = super().shown(bits - 256 + 2**64 if self.type == "i8" and 127 < bits < 256 else bits)
        return f"{self.use} = {text}" if self.use else text


def sites_in(
    listing: Sequence[str], listed: Mapping[int, Listed], wanted: set[What], bits: int
) -> dict[int, Site]:
    """`bits` is the end's word size."""
    orders: dict[int, str] = {}
    found: dict[int, Site] = {}
    for line in listing:
        if spelled := re.fullmatch(r"order (\w+) (.*)", line):
            orders[int(spelled[1], 16)] = spelled[2]
        elif said := re.fullmatch(r"site (\w+) (\w+) (\d) (\w)0?(\d+)", line):
            site, sort = listed.get(int(said[2], 16)), said[4]
            if site and site.what in wanted:
                found[int(said[1], 16)] = SourceSite(
                    Line(site.file, site.line),
                    site.function,
                    _kind(site, bool(int(said[3]) & _IN_TURN)),
                    f"{sort if sort in 'if' else 'u'}{said[5]}",
                    "" if site.what is What.CONSTANT else site.callee,
                    str(bits) if site.what is What.CONSTANT else "",
                    what=site.what,
                    use=site.callee if site.what is What.CONSTANT else "",
                    sort=sort,
                    orders=orders,
                    has_an_i8=bool(int(said[3]) & _HAS_AN_I8),
                )
    return found


def _kind(site: Listed, in_turn: bool) -> Kind:
    if in_turn:
        return Kind.CALL if site.callee else Kind.LOAD
    return Kind.FROM_BYTES if _NATIVE.fullmatch(site.callee) else Kind.COMPUTED
