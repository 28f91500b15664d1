"""Run plans on a GPU, through a driver: NVIDIA's, or the simulator.

Everything goes on one stream, in order. So memory can be reused as soon as the last launch that
needs it has been queued, and values stay on the device from the first kernel to the last.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from isoarch_kernels.codegen.cuda import THREADS, Module, generate
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.graph import Array, Type
from isoarch_kernels.plan import Plan
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.memory import lay_out
from isoarch_kernels.shapes import ceil_div


class Driver(Protocol):
    """Each method raises DeviceError if it fails. Addresses are integers."""

    def __enter__(self) -> None:
        """Make the device current in the calling thread. The other methods need that."""

    def __exit__(self, *error: object) -> None:
        """Give the thread back the device that it had, which may be another library's choice."""

    def allocate(self, size: int) -> int | None:
        """None if the device is out of memory."""

    def free(self, address: int) -> None: ...
    def upload(self, target: int, source: int, size: int) -> None: ...
    def download(self, target: int, source: int, size: int) -> None: ...
    def load(self, module: Module) -> dict[str, Any]: ...
    def launch(self, kernel: Any, blocks: int, threads: int, arguments: int) -> None: ...
    def synchronize(self) -> None: ...


class Allocation:
    """Device memory, which goes back to the pool with its last reference."""

    __slots__ = ("address", "gpu", "pool")

    def __init__(self, gpu: Gpu, address: int, pool: list[int]) -> None:
        self.gpu, self.address, self.pool = gpu, address, pool

    def __del__(self) -> None:
        self.pool.append(self.address)


class Gpu:
    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        self.lock = threading.RLock()
        self._pools: dict[int, list[int]] = {}

    def allocate(self, size: int) -> Allocation:
        """Sizes are rounded up by at most an eighth, so that near ones share a pool."""
        unit = max(256, 1 << max(0, size.bit_length() - 4))
        size = max(1, ceil_div(size, unit)) * unit
        pool = self._pools.setdefault(size, [])
        address = pool.pop() if pool else self.driver.allocate(size)
        if address is None:
            self._empty_pools()
            address = self.driver.allocate(size)
        if address is None:
            raise DeviceError(f"{self.name}: out of memory for {size:,} bytes")
        return Allocation(self, address, pool)

    def _empty_pools(self) -> None:
        self.driver.synchronize()
        for pool in self._pools.values():
            while pool:
                self.driver.free(pool.pop())

    def upload(self, array: Array | DeviceArray) -> DeviceArray:
        if isinstance(array, DeviceArray) and array.memory.gpu is self:
            return array
        host = np.asarray(array, order="C")
        with self.lock, self.driver:
            memory = self.allocate(host.nbytes)
            if host.nbytes:
                self.driver.upload(memory.address, host.ctypes.data, host.nbytes)
        return DeviceArray(memory, Type(host.dtype.name, host.shape))

    def download(self, array: DeviceArray) -> Array:
        host = np.empty(array.shape, array.dtype)
        with self.lock, self.driver:
            if host.nbytes:
                self.driver.download(host.ctypes.data, array.memory.address, host.nbytes)
        return host


@functools.cache
def gpu(name: str) -> Gpu:
    if name == "cuda":
        from isoarch_kernels.runtime.nvidia import NvidiaDriver

        return Gpu(name, NvidiaDriver())
    if name == "cuda-simulated":
        from isoarch_kernels.runtime.simulator import SimulatedDriver

        return Gpu(name, SimulatedDriver())
    raise DeviceError(f"{name!r} has no memory of its own. Use cuda or cuda-simulated.")


class Executable:
    def __init__(self, device: Gpu, plan: Plan) -> None:
        self.gpu = device
        module, layout = generate(plan), lay_out(plan)
        with device.lock, device.driver:
            kernels = device.driver.load(module) if module.launches else {}
        # bool is the engine's one dtype of single bytes.
        self.constants = device.upload(np.frombuffer(layout.constants, np.bool_))
        self.workspace_bytes = layout.workspace_bytes
        self.results = [Type(view.buffer.dtype, view.shape) for view in plan.outputs]
        # A call fills in the address of every buffer. Each launch's arguments point into that.
        buffers = [*(view.buffer for view in (*plan.inputs, *plan.outputs)), *layout.offsets]
        self.inner = [(b.constant is not None, offset) for b, offset in layout.offsets.items()]
        self.addresses = (ctypes.c_uint64 * len(buffers))()
        slots = {b: ctypes.addressof(self.addresses) + 8 * i for i, b in enumerate(buffers)}
        self.launches = []
        for launch in module.launches:
            pointers = [slots[buffer] for buffer in launch.buffers]
            arguments = (ctypes.c_uint64 * len(pointers))(*pointers)
            self.launches.append((kernels[launch.kernel], launch.blocks, arguments))

    def __call__(self, arrays: Sequence[Array | DeviceArray]) -> Sequence[Array | DeviceArray]:
        device, driver = self.gpu, self.gpu.driver
        inputs = [device.upload(array) for array in arrays]
        with device.lock, driver:
            outputs = [DeviceArray(device.allocate(kind.nbytes), kind) for kind in self.results]
            workspace = device.allocate(self.workspace_bytes)
            addresses: list[Any] = [array.memory.address for array in (*inputs, *outputs)]
            for is_constant, offset in self.inner:
                base = self.constants.memory if is_constant else workspace
                addresses.append(base.address + offset)
            self.addresses[:] = addresses
            # The driver copies the arguments as it queues a launch.
            for kernel, blocks, arguments in self.launches:
                driver.launch(kernel, blocks, THREADS, ctypes.addressof(arguments))
        if any(isinstance(array, DeviceArray) for array in arrays):
            return outputs
        return [array.numpy() for array in outputs]
