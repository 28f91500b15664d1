"""A graph that is ready to run on one device, with every size bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.locations import prefixed
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import Check
from isoarch_kernels.core.sizes import Binding
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.reference.meanings import out_of_range

Runner: TypeAlias = Callable[[tuple[Any, ...]], Any]


class Entries(NamedTuple):
    """`call` takes arrays, and gives a tuple of new ones or the only one.

    `launch` takes the address of each input and then of each output, in the device's memory. An
    interpreter has none.
    """

    call: Runner
    launch: Callable[[tuple[int, ...]], object] | None = None


class Executable(NamedTuple):
    device: str
    call: Runner
    launch: Callable[[tuple[int, ...]], object] | None
    results: tuple[Type, ...]
    reuse: Mapping[int, int]  # for an output, the donated input whose memory it may take
    constants: Sequence[Any]  # the arrays that it reads besides its inputs
    binding: Binding
    details: Any  # whatever the front end gave with the graph
    # For an output that is never written, the input that `launch` updates instead. No other input
    # may share memory with it.
    in_place: Mapping[int, int]


def raise_faults(faults: Array, checks: Sequence[Check], binding: Binding) -> None:
    for index, check in zip(faults.tolist(), checks, strict=True):
        if index:
            cause = out_of_range(index, binding(check.size), check.problem)
            raise prefixed(BoundsError(cause), check.source)
