"""A call like an earlier one goes straight to that one's kernel, through native/replay.c.

Only plain tensors on a CPU take this way. Every check that the first call passed depends on the
signature alone, or is made again in C.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import torch

from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.runtime import cpu
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.torch import tensors

MAX_SIGNATURES = 1 << 12
UNKNOWN = object()
# Its arguments, its keyword arguments, and where the engine computes.
Call: TypeAlias = tuple[Sequence[Any], dict[str, Any], str]
# The position of the input that it overwrites, or a new tensor's shape, strides and dtype.
Output: TypeAlias = int | tuple[Shape, Shape, Any]

_Tensor = torch._C.TensorBase
# Their values last as long as the process, so an address stands for one.
_CONSTANT_TYPES = frozenset([type(None), bool, torch.dtype, torch.layout, torch.memory_format])
# In the order in which replay.c lists them.
_TOOLS = (
    *(UNKNOWN, torch.Tensor, torch.nn.Parameter, _CONSTANT_TYPES, torch.device, tensors.CPU),
    *(tensors.empty_on_cpu, torch.get_default_dtype, "dtype", "shape", "is_cpu", "itemsize"),
    *(_Tensor.stride, _Tensor.is_conj, _Tensor.is_neg, _Tensor.data_ptr),
)


def _unknown(*call: Any) -> Any:
    return UNKNOWN


class Replays:
    """`run(*call)` gives the result of a call like one remembered, or UNKNOWN.

    `varying` has the positions and names of the numbers that are inputs of a launch. No mode may
    be active.
    """

    def __init__(self, varying: Iterable[int | str] = ()) -> None:
        self._entries: dict[bytes, tuple[Any, ...]] = {}
        self._bound = self._entries, frozenset(varying), *_TOOLS
        # Until a kernel has run on the CPU, there need be no C compiler.
        self.run = self._describe = _unknown

    def remember(
        self,
        call: Call,
        executable: Executable,
        inputs: Sequence[Any],
        outputs: Iterable[Output],
        finish: Callable[[tuple[Any, ...]], Any],
        limits: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        """`inputs` are the call's tensors and then its numbers, which must be within the limits.

        `finish` makes the result of the outputs.
        """
        if executable.device != "cpu" or executable.launch is None:
            return
        if self._describe is _unknown:
            self._describe = cpu.built_in("describe", self._bound)
            self.run = cpu.built_in("replay", self._bound)
        described = self._describe(*call)
        if described is UNKNOWN:
            return
        key, *found = described
        if len(found) == len(inputs) and all(map(operator.is_, found, inputs)):
            if len(self._entries) >= MAX_SIGNATURES:
                self._entries.clear()
            self._entries[key] = executable.launch, tuple(outputs), finish, *limits


def spread(places: Sequence[int | None]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """A `finish` that gives the output at each of these places, and None for None."""
    if list(places) == list(range(len(places))):
        return lambda made: made
    return lambda made: tuple([None if i is None else made[i] for i in places])
