"""Memory for large results, reused once the caller lets go of it.

malloc hands large blocks back to the system, and faulting their pages in again takes longer than
most kernels do.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.schedule.memory import PAGE

SMALLEST_BYTES = 128 << 10
MOST_IDLE_BYTES = 256 << 20
MOST_IDLE_BLOCKS = 64
# Blocks start on different lines of a page, so that they use different sets of the cache.
_colours = itertools.count(step=11 * 64)


class _Block:
    __slots__ = ("address", "memory", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.memory = np.empty(size + PAGE, np.uint8)
        start = self.memory.ctypes.data
        self.address = start + (next(_colours) - start) % PAGE


# Oldest first. Each step on it is atomic, and a lock could deadlock in __del__ or after a fork.
_idle: collections.deque[_Block] = collections.deque(maxlen=MOST_IDLE_BLOCKS)


class _Lease:
    """The base of a result, and so of every view of it."""

    __slots__ = ("__array_interface__", "block")

    def __init__(self, block: _Block, interface: dict[str, Any]) -> None:
        self.block = block
        self.__array_interface__ = {**interface, "data": (block.address, False)}

    # The defaults keep these alive while the interpreter shuts down.
    def __del__(self, idle: Any = _idle, limit: int = MOST_IDLE_BYTES) -> None:
        idle.append(self.block)
        try:
            while sum([block.size for block in tuple(idle)]) > limit:
                idle.popleft()
        except IndexError:
            pass


def _take(size: int) -> _Block:
    for block in reversed(tuple(_idle)):
        if block.size == size:
            try:
                _idle.remove(block)
            except (ValueError, IndexError):
                continue
            return block
    return _Block(size)


def _leased(size: int, interface: dict[str, Any]) -> Array:
    return np.asarray(_Lease(_take(size), interface))


def allocator(kind: Type) -> tuple[Callable[..., Array], tuple[Any, ...]]:
    """A function that makes an empty array of this type, and its arguments."""
    dtype = kind.dtype.host
    if not SMALLEST_BYTES <= kind.nbytes <= MOST_IDLE_BYTES:
        return np.empty, (kind.shape, dtype)
    return _leased, (kind.nbytes, {"version": 3, "shape": kind.shape, "typestr": dtype.str})
