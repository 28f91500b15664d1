"""What a test hands to the `golden` fixture, as plain data."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from isoarch.record.tolerances import Gauge

MAX_VALUE_BYTES = 1 << 30


@dataclass(frozen=True)
class Check:
    """How strictly a value is compared. It belongs to the test, never to the golden."""

    level: str = "reordered"
    ignore_hidden: bool = False
    ulp: int = 0
    atol: float = 0.0
    nan_bits: bool = False
    graphs_only: bool = False
    """For a dump: leave out the text around its graphs."""
    actual_only: bool = False
    """For an assertion: leave out what it was expected to be, which may have a cause of its own."""
    short_words: bool = False
    """For an assertion on 32 bits, where numpy's default integers and its indices are int32."""
    function: str = ""
    """For `isoarch diff`: only the functions that a user may mean by this name."""
    titles: bool = True
    """Excuse prose above the first graph of one side, as a person may add to a file."""
    rtol: float = 0.0
    """With `atol`, a number may differ by `atol + rtol * |expected|`."""
    gauge: Gauge | None = None
    """For an assertion with a tolerance."""
    margin: float | None = None
    """The share of that tolerance within which a difference is `close`."""


@dataclass(frozen=True)
class Leaf:
    """One array of a nested value. Its elements are stored little-endian, in row-major order."""

    path: str
    dtype: str
    shape: tuple[int, ...]
    itemsize: int

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * self.itemsize


if TYPE_CHECKING:
    from isoarch.record.blobs import Blob

    Data = bytes | Blob
else:
    # It is never in the JSON, and msgspec would refuse the union.
    Data = Any


@dataclass(frozen=True)
class Value:
    name: str
    kind: str
    check: Check = Check()
    origin: str = ""
    """For a graph, the file that its dump came from. For an assertion, see `shared`."""
    leaves: tuple[Leaf, ...] = ()
    """For an array, what its bytes hold."""
    sha256: str = ""
    """Set when the bytes reach the controller. Equal values of one recording share their bytes."""
    data: Data = field(default=b"", compare=False, repr=False)
    is_listing: bool = False
    """It lists what a command wrote in the folder that it is named after."""

    @property
    def shared(self) -> bool:
        """An assertion of the import or the wider fixture in `origin`, and so of no one test."""
        return self.kind == "assertion" and bool(self.origin)

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.size

    def read(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else self.data.read()
