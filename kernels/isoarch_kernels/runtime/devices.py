"""The devices that `jit` can run on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from isoarch_kernels import dispatch
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.graph import Array, Graph, Shape
from isoarch_kernels.interpreter import interpret
from isoarch_kernels.lowering import lower, optimize
from isoarch_kernels.operands import as_array
from isoarch_kernels.plan import Plan
from isoarch_kernels.runtime import cpu
from isoarch_kernels.runtime.device_array import DeviceArray

Runner: TypeAlias = Callable[[tuple[Any, ...]], Any]
DEVICES = ("cpu", "cuda", "cuda-simulated", "reference")


@dataclass(frozen=True)
class Device:
    name: str
    fuse: bool

    def __post_init__(self) -> None:
        if self.name not in DEVICES:
            raise DeviceError(
                f"unknown device {self.name!r}. The devices are {', '.join(DEVICES)}."
            )

    @property
    def is_cpu(self) -> bool:
        """Only the CPU reads strided arrays in place, and checks its own arguments."""
        return self.name == "cpu"

    def plan(self, graph: Graph, strides: Sequence[Shape]) -> Plan:
        table, key = dispatch.default_table(), "cpu" if self.is_cpu else "cuda"
        return lower(optimize(graph, table, key, self.fuse), strides, table, key)

    def load(self, graph: Graph, strides: Sequence[Shape], single: bool) -> Runner:
        """A function from a tuple of arrays to a tuple of results, or to the only one."""
        if self.is_cpu:
            return cpu.load(self.plan(graph, strides), single)
        run: Runner
        if self.name == "reference":
            run = functools.partial(_interpret_on_host, graph)
        else:
            from isoarch_kernels.runtime import cuda

            run = cuda.Executable(cuda.gpu(self.name), self.plan(graph, strides))
        return (lambda arrays: run(arrays)[0]) if single else (lambda arrays: tuple(run(arrays)))


def _interpret_on_host(graph: Graph, arrays: Sequence[Any]) -> list[Array]:
    return interpret(graph, [as_array(x) for x in arrays])


def to_device(x: Any, device: str = "cuda") -> DeviceArray:
    """Copy an array to the GPU. A jitted function that is given one leaves its results there."""
    from isoarch_kernels.runtime import cuda

    return cuda.gpu(device).upload(as_array(x))
