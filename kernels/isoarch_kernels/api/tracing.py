"""The function that is being traced, and how what it hands to an operation becomes a term."""

from __future__ import annotations

import contextlib
import threading
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from isoarch_kernels.core.arrays import stored
from isoarch_kernels.core.builder import Term, is_number
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.locations import located
from isoarch_kernels.core.nodes import Value
from isoarch_kernels.core.sizes import Operand
from isoarch_kernels.errors import DTypeError, KernelError, TraceError
from isoarch_kernels.passes.simplify import MAX_COMPARED_BYTES
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.runtime.device_array import DeviceArray

ESCAPED = "a traced value outlived its trace. Return it from the function instead of keeping it."
_OVERWRITTEN = (
    "in numpy this value would have been changed, by an in-place operator on a view of the same "
    "memory. Write `y = y + z` in place of `y += z`."
)


class Traced(Operand):
    """A term, as the user's function holds it.

    Views share `writes`, which counts in-place operators, so that a view that missed one is known.
    """

    __slots__ = ("seen", "term", "writes")

    def __init__(self, term: Term, base: Traced | None = None) -> None:
        self.term = term
        self.writes: list[int] = base.writes if base is not None else [0]
        self.seen = self.writes[0]


class Trace:
    """With `binds`, a large captured array is not copied, but read whenever the graph runs."""

    def __init__(self, binds: bool) -> None:
        self.builder = dispatch.builder()
        self.binds = binds
        self.inputs: set[Value] = set()
        self.devices: dict[str, None] = {}  # those of the jitted functions that it called
        self.lifted: list[Any] = []  # every array and numpy scalar that became a constant
        self.checksums: list[int] = []  # of each large one, as it was first used
        self._large: dict[int, Array] = {}

    def operand(self, x: Any) -> Any:
        """A term, or a number that has yet to take a dtype."""
        if isinstance(x, Traced):
            if x.term.builder is not self.builder:
                raise TraceError(ESCAPED)
            if x.seen != x.writes[0]:
                raise TraceError(_OVERWRITTEN)
            return x.term
        if is_number(x) or isinstance(x, bool):
            self.lifted += [x] if isinstance(x, np.generic) else []
            return x
        if isinstance(x, DeviceArray) and self.binds:
            return self.builder.bound(x, x.type.dtype)
        array, dtype = stored(x)
        self.lifted.append(array)
        is_large = array.nbytes > MAX_COMPARED_BYTES
        if is_large and id(array) not in self._large:
            self._large[id(array)] = array
            self.checksums.append(checksum(array))
        return (self.builder.bound if is_large and self.binds else self.builder.constant)(
            array, dtype
        )

    def term(self, x: Any, operation: str) -> Term:
        try:
            check_exact(x)
            return self.builder.lift(self.operand(x))
        except KernelError as error:
            raise located(error, operation) from None

    def wrote_large_array(self) -> bool:
        """Whether the function changed an array after it used it, so that it needs a copy."""
        return list(map(checksum, self._large.values())) != self.checksums


def check_exact(x: Any) -> None:
    """With no array beside it, an integer becomes a float64."""
    is_integer = type(x) is int or isinstance(x, np.integer)
    if is_integer and -(2**63) <= int(x) < 2**64 and float(x) != int(x):
        raise DTypeError(f"{x} would be rounded to float64. Write ik.cast({x}, 'int64').")


def checksum(array: Array) -> int:
    total = 0
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    access: Any = [["readonly", "contig"]]
    for piece in np.nditer(array, flags, access, buffersize=1 << 16):
        total = zlib.crc32(piece, total)  # type: ignore[arg-type]
    return total


class _State(threading.local):
    trace: Trace | None = None


state = _State()


@contextlib.contextmanager
def tracing(binds: bool) -> Iterator[Trace]:
    outer, state.trace = state.trace, Trace(binds)
    try:
        yield state.trace
    finally:
        state.trace = outer
