"""The arrays that a function captures, and which of them a call must check for changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api.tracing import checksum
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.passes.simplify import MAX_COMPARED_BYTES

_COPIED_BYTES = 64 << 10


def _owner(array: Any) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)


def _unchanged(array: Array) -> Callable[[], bool]:
    is_long = array.nbytes > _COPIED_BYTES
    read = functools.partial(checksum, array) if is_long else array.tobytes
    data = read()
    return lambda: read() == data


class Captured:
    """The kernels read a large array afresh, but not what Python or numpy made of it."""

    def __init__(self) -> None:
        self.may_be_read = False  # by the function's own code
        self.checks: list[Callable[[], bool]] = []
        self.checked_bytes = 0
        self._unchecked: list[tuple[Array, Callable[[], bool]]] = []
        self._owners: set[int] = set()
        self._bound: set[int] = set()

    def add(self, array: Array) -> None:
        self._owners.add(_owner(array))
        self._unchecked.append((array, _unchanged(array)))

    def before_trace(self) -> None:
        self._unchecked = [(array, _unchanged(array)) for array, _ in self._unchecked]

    def after_trace(self, lifted: Sequence[Any], reached: Container[int]) -> None:
        """`lifted` became the graph's constants. `reached` has the id of all that was captured."""
        arrays = [x for x in lifted if isinstance(x, np.ndarray)]
        self._bound |= {_owner(x) for x in arrays if x.nbytes > MAX_COMPARED_BYTES}
        self.may_be_read |= any(
            id(x) not in reached and _owner(x) not in self._owners for x in lifted
        )
        copied = [x for x in arrays if x.nbytes <= MAX_COMPARED_BYTES and id(x) not in reached]
        self.checks += [_unchanged(x) for x in copied if _owner(x) in self._owners]
        candidates, self._unchecked = self._unchecked, []
        for array, unchanged in candidates:
            # An integer's elements can be sizes and positions, with no sign of it in the code.
            is_weight = array.nbytes > MAX_COMPARED_BYTES and array.dtype.kind in "fV"
            if is_weight and not self.may_be_read and _owner(array) in self._bound and unchanged():
                self._unchecked.append((array, unchanged))
            else:
                self.checks.append(unchanged)
                self.checked_bytes += array.nbytes
