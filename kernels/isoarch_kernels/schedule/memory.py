"""Where a plan's temporary buffers lie."""

from __future__ import annotations

import bisect
import heapq
import itertools
from dataclasses import dataclass

from isoarch_kernels.core.plan import Plan
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import greater, hint
from isoarch_kernels.core.views import Buffer

ALIGNMENT = 256
PAGE = 4096


@dataclass(frozen=True)
class Layout:
    offsets: dict[Buffer, int]  # into the workspace
    constants: list[Buffer]
    workspace_bytes: int


def room_for(buffer: Buffer) -> int:
    size = ceil_div(buffer.nbytes, ALIGNMENT) * ALIGNMENT
    # Large buffers a power of two apart would compete for the same sets of the cache.
    return size + ALIGNMENT if hint(size) >= PAGE else size


def lay_out(plan: Plan) -> Layout:
    """A temporary takes the smallest free block that fits, or else enlarges the largest.

    Blocks are chosen by the sizes of the traced call. In any other, a block grows to its largest
    buffer.
    """
    block_of: dict[Buffer, int] = {}
    sizes: list[int] = []
    free: list[tuple[int, int]] = []  # each block's size and number, smallest first
    busy: list[tuple[int, int]] = []  # a heap, by last step
    spans = plan.buffers()
    for buffer, (first, last) in spans.items():
        if buffer.constant is not None:
            continue
        size = room_for(buffer)
        while busy and busy[0][0] < first:
            _, block = heapq.heappop(busy)
            bisect.insort(free, (hint(sizes[block]), block))
        i = min(bisect.bisect_left(free, (hint(size), 0)), len(free) - 1)
        # A small buffer that lives long should not hold a large block.
        if free and free[i][0] <= 4 * hint(size):
            _, block = free.pop(i)
            sizes[block] = greater(sizes[block], size)
        else:
            block = len(sizes)
            sizes.append(size)
        block_of[buffer] = block
        heapq.heappush(busy, (last, block))
    starts = [0, *itertools.accumulate(sizes)]
    constants = [buffer for buffer in spans if buffer.constant is not None]
    return Layout({b: starts[block] for b, block in block_of.items()}, constants, starts[-1])
