"""The step of a plan that runs a procedure of primitives/routines/."""

from __future__ import annotations

from dataclasses import dataclass

from isoarch_kernels.core.views import View

# The most workers that take items at once. Each has spare memory of its own.
MOST_WORKERS = 256
# A dot product adds term i to lane i % DOT_LANES.
DOT_LANES = 16
# A product is subtracted in blocks of this many terms, each summed from zero.
BLOCK_TERMS = 64


@dataclass(frozen=True, eq=False)
class Procedure:
    """Run the body once for each item. A view is [items, rows, columns], with contiguous rows.

    The last `spares` of the writes are [workers, rows, columns] instead.
    """

    body: str  # in the C of native/procedure.c and .cuh, which name the nth view atn, rowsn ...
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    spares: int
    items: int
    workers: int
    cost: int  # rough nanoseconds on one core
