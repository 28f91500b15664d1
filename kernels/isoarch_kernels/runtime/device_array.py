"""An array that stays on the GPU between calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from isoarch_kernels.graph import Array, Type

if TYPE_CHECKING:
    from isoarch_kernels.runtime.cuda import Allocation


class DeviceArray:
    """A contiguous array in a GPU's memory. A call that is given one returns them too."""

    __slots__ = ("memory", "type")

    def __init__(self, memory: Allocation, kind: Type) -> None:
        self.memory = memory
        self.type = kind

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type.dtype)

    def numpy(self) -> Array:
        """Wait for the array, and copy it to the host."""
        return self.memory.gpu.download(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the GPU can't be read without a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.memory.gpu.name != "cuda":
            raise AttributeError("a simulated array is not in a GPU's memory")
        data = (self.memory.address if self.type.size else 0, False)
        # Stream 1 is the legacy default stream, which every kernel is launched on.
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": data,
            "stream": 1,
        }

    def __repr__(self) -> str:
        return f"<{self.type} on {self.memory.gpu.name}>"
