"""Run plans on a GPU, through a driver: NVIDIA's, or the simulator.

Everything goes on one stream, in order. So memory can be reused as soon as the last launch that
needs it has been queued, and values stay on the device from the first kernel to the last.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from isoarch_kernels.codegen.cuda import THREADS, Module, generate, word_writer
from isoarch_kernels.core.arrays import is_frozen
from isoarch_kernels.core.dtypes import INT64, Array, DType
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import Plan
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import Binding, Words
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.runtime.device_array import CudaArray, DeviceArray
from isoarch_kernels.runtime.executable import Entries, raise_faults
from isoarch_kernels.runtime.nvidia import NvidiaDriver
from isoarch_kernels.runtime.simulator import SimulatedDriver
from isoarch_kernels.schedule.memory import lay_out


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
    """Device memory, which goes back to its pool with its last reference."""

    __slots__ = ("address", "gpu", "release")

    def __init__(self, gpu: Gpu, address: int, release: Callable[[int], object]) -> None:
        self.gpu, self.address, self.release = gpu, address, release

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self.release(self.address)


class Gpu:
    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver = name, driver
        self.lock = threading.RLock()
        self._pools: dict[int, list[int]] = {}
        self._frozen: dict[int, DeviceArray] = {}
        self._pytorch: Any = None

    def allocate(self, size: int) -> Allocation:
        """Sizes are rounded up by at most an eighth, so that near ones share a pool."""
        unit = max(256, 1 << max(0, size.bit_length() - 4))
        size = max(1, ceil_div(size, unit)) * unit
        with self.lock:
            found = self._from_pytorch(size) if self._shares_with_pytorch() else self._own(size)
        if found is None:
            raise DeviceError(f"{self.name}: out of memory for {size:,} bytes")
        return found

    def _shares_with_pytorch(self) -> bool:
        """PyTorch can't ask another pool for memory. So once it is loaded, we use its cache."""
        if self._pytorch is None and self.name == "cuda":
            loaded = getattr(sys.modules.get("torch"), "cuda", None)
            self._pytorch = loaded and loaded.is_available() and loaded
        return bool(self._pytorch)

    def _from_pytorch(self, size: int) -> Allocation | None:
        if any(self._pools.values()):
            with self.driver:
                self._empty_pools()
        try:
            address = self._pytorch.caching_allocator_alloc(size, device=0, stream=0)
        except self._pytorch.OutOfMemoryError:
            return None
        return Allocation(self, address, self._pytorch.caching_allocator_delete)

    def _own(self, size: int) -> Allocation | None:
        pool = self._pools.setdefault(size, [])
        if pool:
            return Allocation(self, pool.pop(), pool.append)
        with self.driver:
            address = self.driver.allocate(size)
            if address is None:
                self._empty_pools()
                address = self.driver.allocate(size)
        return None if address is None else Allocation(self, address, pool.append)

    def _empty_pools(self) -> None:
        self.driver.synchronize()
        for pool in self._pools.values():
            while pool:
                self.driver.free(pool.pop())

    def empty(self, kind: Type) -> DeviceArray:
        array_type = CudaArray if self.name == "cuda" else DeviceArray
        return array_type(self.allocate(kind.nbytes), kind)

    def upload(self, array: Any, dtype: DType) -> DeviceArray:
        if isinstance(array, DeviceArray) and array.memory.gpu is self:
            return array
        host = array.stored() if isinstance(array, DeviceArray) else np.asarray(array, order="C")
        with self.lock, self.driver:
            result = self.empty(Type(dtype, host.shape))
            if host.nbytes and host.ndim:
                self.driver.upload(result.memory.address, host.ctypes.data, host.nbytes)
            elif host.nbytes:
                self._put(result.memory.address, host)
        return result

    @functools.cached_property
    def _word_writer(self) -> Any:
        return self.driver.load(word_writer())["put"]

    def _put(self, address: int, number: Array) -> None:
        """An upload would wait for all that is queued, and a launch doesn't."""
        words = np.array([address, 0], np.int64)
        ctypes.memmove(words.ctypes.data + 8, number.ctypes.data, number.nbytes)
        arguments = (ctypes.c_uint64 * 2)(words.ctypes.data, words.ctypes.data + 8)
        self.driver.launch(self._word_writer, 1, 1, ctypes.addressof(arguments))

    def constant(self, array: Any, dtype: DType) -> DeviceArray:
        """An array that can't change is uploaded once, however many plans read it."""
        if id(array) in self._frozen:
            return self._frozen[id(array)]
        result = self.upload(array, dtype)
        if is_frozen(array):
            self._frozen[id(array)] = result
            weakref.finalize(array, self._frozen.pop, id(array), None)
        return result

    def download(self, array: DeviceArray) -> Array:
        host = np.empty(array.shape, array.type.dtype.host)
        with self.lock, self.driver:
            if host.nbytes:
                self.driver.download(host.ctypes.data, array.memory.address, host.nbytes)
        return host


@functools.cache
def gpu(name: str) -> Gpu:
    if name == "cuda":
        return Gpu(name, NvidiaDriver())
    if name == "cuda-simulated":
        return Gpu(name, SimulatedDriver())
    raise DeviceError(f"{name!r} has no memory of its own. Use cuda or cuda-simulated.")


class Kernels:
    """A plan with its code loaded, for any sizes."""

    def __init__(self, device: Gpu, plan: Plan, single: bool) -> None:
        self.gpu, self.plan, self.single = device, plan, single
        self.module, self.layout = module, layout = generate(plan), lay_out(plan)
        with device.lock, device.driver:
            self.functions = device.driver.load(module) if module.launches else {}
        self.sizes = Words([size for launch in module.launches for size in launch.sizes])
        self.offsets = Words(list(layout.offsets.values()))
        # A call fills in the address of each buffer, and of each launch's sizes. The launches'
        # arguments point into that table.
        outer = [view.buffer for view in (*plan.inputs, *plan.outputs)]
        items = [*outer, *layout.constants, *layout.offsets, *module.launches]
        self.table = np.zeros(len(items), np.int64)
        slots = {item: self.table.ctypes.data + 8 * i for i, item in enumerate(items)}
        self.arguments = [
            (ctypes.c_uint64 * (1 + len(x.buffers)))(slots[x], *(slots[b] for b in x.buffers))
            for x in module.launches
        ]
        self.size_offsets = 8 * np.cumsum([0, *(len(x.sizes) for x in module.launches)])[:-1]

    def bind(self, binding: Binding, results: Sequence[Type]) -> Entries:
        device, driver, plan = self.gpu, self.gpu.driver, self.plan
        sizes = device.upload(self.sizes.bound(binding), INT64)
        offsets, workspace_bytes = self.offsets.bound(binding), binding(self.layout.workspace_bytes)
        launches = [
            (
                self.functions[x.kernels[binding(x.choice)]],
                binding(x.blocks),
                ctypes.addressof(given),
            )
            for x, given in zip(self.module.launches, self.arguments, strict=True)
        ]

        def launch(addresses: tuple[int, ...]) -> None:
            constants = [device.constant(b.constant, b.dtype) for b in self.layout.constants]
            with device.lock, driver:
                faults = [device.empty(Type(INT64, (len(plan.checks),)))] if plan.checks else []
                workspace = device.allocate(workspace_bytes)
                own = [*addresses, *(x.memory.address for x in (*faults, *constants))]
                inner = offsets + workspace.address, self.size_offsets + sizes.memory.address
                np.concatenate([np.array(own, np.int64), *inner], out=self.table)
                # The driver copies the arguments as it queues a launch.
                for function, blocks, arguments in launches:
                    driver.launch(function, blocks, THREADS, arguments)
            if faults:
                raise_faults(faults[0].stored(), plan.checks, binding)

        def call(arrays: tuple[Any, ...]) -> Any:
            inputs = [device.upload(x, v.dtype) for x, v in zip(arrays, plan.inputs, strict=True)]
            outputs: list[Any] = [device.empty(kind) for kind in results]
            launch(tuple(x.memory.address for x in (*inputs, *outputs)))
            if not any(isinstance(x, DeviceArray) for x in arrays):
                outputs = [x.stored() for x in outputs]
            return outputs[0] if self.single else tuple(outputs)

        return Entries(call, launch)
