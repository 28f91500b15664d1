"""An array that stays on the GPU between calls."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from isoarch_kernels.core.arrays import numpy_dtype, public
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.core.nodes import Type


class Memory(Protocol):
    address: int
    gpu: Any


class DeviceArray:
    """A contiguous array in a GPU's memory. A call that is given one returns them too."""

    __slots__ = ("memory", "type")

    def __init__(self, memory: Memory, kind: Type) -> None:
        self.memory = memory
        self.type = kind

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.type.dtype)

    def stored(self) -> Array:
        host: Array = self.memory.gpu.download(self)
        return host

    def numpy(self) -> Array:
        """Wait for the array, and copy it to the host."""
        host: Array = public(self.stored(), self.type.dtype)
        return host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the GPU can't be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<{self.type} on {self.memory.gpu.name}>"


class CudaArray(DeviceArray):
    """One on a real GPU. A simulated array lacks what follows, so nothing takes it for one."""

    __slots__ = ()

    def get(self) -> Array:
        """`numpy`, by CuPy's name."""
        return self.numpy()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.memory.address if self.type.size else 0, False)
        # Stream 1 is the legacy default stream, which every kernel is launched on.
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": data,
            "stream": 1,
        }
