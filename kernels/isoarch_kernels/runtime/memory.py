"""Where a plan's constants and temporary buffers lie."""

from __future__ import annotations

import bisect
import heapq
from dataclasses import dataclass
from typing import NamedTuple

from isoarch_kernels.plan import Buffer, Plan
from isoarch_kernels.shapes import ceil_div

ALIGNMENT = 256
PAGE = 4096


@dataclass(frozen=True)
class Layout:
    """Offsets into the constants, or else into the workspace."""

    offsets: dict[Buffer, int]
    constants: bytes
    workspace_bytes: int


class _Block(NamedTuple):
    size: int
    offset: int


def lay_out(plan: Plan) -> Layout:
    """A temporary takes the smallest free block that fits, and frees it after its last step."""
    offsets: dict[Buffer, int] = {}
    constants = bytearray()
    free: list[_Block] = []  # smallest first
    busy: list[tuple[int, _Block]] = []  # a heap, by last step
    end = 0
    for buffer, (first, last) in plan.buffers().items():
        size = ceil_div(buffer.nbytes, ALIGNMENT) * ALIGNMENT
        if buffer.constant is not None:
            offsets[buffer] = len(constants)
            constants += buffer.constant.tobytes().ljust(size, b"\0")
            continue
        if size >= PAGE:
            # Large buffers a power of two apart would compete for the same sets of the cache.
            size += ALIGNMENT
        while busy and busy[0][0] < first:
            _, block = heapq.heappop(busy)
            bisect.insort(free, block)
        i = bisect.bisect_left(free, _Block(size, 0))
        # A small buffer that lives long should not hold a large block.
        if i < len(free) and free[i].size <= 4 * size:
            block = free.pop(i)
        else:
            block = _Block(size, end)
            end += size
        offsets[buffer] = block.offset
        heapq.heappush(busy, (last, block))
    return Layout(offsets, bytes(constants), end)
