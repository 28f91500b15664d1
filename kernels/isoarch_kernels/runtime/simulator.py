"""A driver that runs the CUDA source on the host. It tests kernels; it is not a GPU run."""

from __future__ import annotations

import ctypes
from typing import Any

from isoarch_kernels.codegen.common import native
from isoarch_kernels.codegen.cuda import Module
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.runtime import toolchain

_FAULTS = {1: "a block's threads did not all reach the same barrier", 2: "out of memory"}
# Fresh memory and the guards around it are NaNs, so a stray read shows in the result.
_POISON = b"\xff"
_GUARD = _POISON * 256


def host_source(module: Module) -> str:
    """The module's own text, between the host's stand-ins for CUDA and an entry for each kernel."""
    entries = []
    for name, count in module.kernels.items():
        arguments = ", ".join(f"*(void **)arguments[{i}]" for i in range(count))
        entries.append(f"void host_{name}(void **arguments) {{ {name}({arguments}); }}")
    return "\n".join([native("intrinsics.h", "simulator.h"), module.source, *entries])


class SimulatedDriver:
    def __init__(self) -> None:
        self._memory: dict[int, ctypes.Array[ctypes.c_char]] = {}

    def __enter__(self) -> None:
        """The host is always current."""

    def __exit__(self, *error: object) -> None:
        pass

    def allocate(self, size: int) -> int | None:
        contents = _GUARD + _POISON * size + _GUARD
        block = ctypes.create_string_buffer(contents, len(contents))
        address = ctypes.addressof(block) + len(_GUARD)
        self._memory[address] = block
        return address

    def free(self, address: int) -> None:
        del self._memory[address]

    def upload(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self.synchronize()
        ctypes.memmove(target, source, size)

    def load(self, module: Module) -> dict[str, Any]:
        library = toolchain.compiler().load(host_source(module), toolchain.least_cpu())
        return {name: (library.simulate, library[f"host_{name}"]) for name in module.kernels}

    def launch(self, kernel: Any, blocks: int, threads: int, arguments: int) -> None:
        simulate, entry = kernel
        if status := simulate(entry, blocks, threads, ctypes.c_void_p(arguments)):
            raise DeviceError(f"cuda-simulated: {_FAULTS[status]}")

    def synchronize(self) -> None:
        for block in self._memory.values():
            data = memoryview(block).cast("B")
            if bytes(data[: len(_GUARD)]) != _GUARD or bytes(data[-len(_GUARD) :]) != _GUARD:
                raise DeviceError("cuda-simulated: a kernel wrote outside its buffer")
