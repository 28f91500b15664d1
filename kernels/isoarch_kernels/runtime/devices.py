"""The devices that a graph can run on."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from isoarch_kernels.core.arrays import stored
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import Plan
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import Binding
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.reference.interpreter import NUMPY, interpret
from isoarch_kernels.runtime import cpu, cuda, oracle
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.executable import Entries
from isoarch_kernels.schedule.in_place import Update
from isoarch_kernels.schedule.lowering import lower, optimize, optimize_further

GPUS = ("cuda", "cuda-simulated")
INTERPRETERS = ("reference", "oracle")
DEVICES = ("cpu", *GPUS, *INTERPRETERS)


def check_device(name: str) -> str:
    if name not in DEVICES:
        raise DeviceError(f"unknown device {name!r}. The devices are {', '.join(DEVICES)}.")
    return name


def _check_machine() -> None:
    """Python works out a graph's constants, so its own floats must round as they do elsewhere."""
    machine = os.uname().machine
    if sys.maxsize < 2**32 and not machine.startswith(("arm", "aarch64")):
        raise DeviceError(
            f"the engine does not run in a 32-bit Python on {machine}, whose floats may be rounded "
            "twice, so the bits could differ. Use a 64-bit Python. Of 32-bit CPUs, only ARM serves."
        )


def plan(
    graph: Graph,
    strides: Sequence[Shape],
    device: str,
    fuse: bool = True,
    updates: Sequence[Update] = (),
) -> Plan:
    _check_machine()
    table, key = dispatch.default_table(), "cuda" if device in GPUS else "cpu"
    graph = optimize_further(graph, table, key) if fuse else optimize(graph, table, key, fuse=False)
    return lower(graph, strides, table, key, updates)


def load(made: Plan, device: str, single: bool) -> cpu.Kernels | cuda.Kernels:
    if device in GPUS:
        return cuda.Kernels(cuda.gpu(device), made, single)
    return cpu.Kernels(made, single)


class Interpreted(NamedTuple):
    """A graph as it was traced, for one of the interpreters."""

    graph: Graph
    device: str
    single: bool

    def bind(self, binding: Binding, results: Sequence[Type]) -> Entries:
        _check_machine()
        arithmetic = oracle.arithmetic() if self.device == "oracle" else NUMPY

        def call(arrays: tuple[Any, ...]) -> Any:
            found = interpret(self.graph, arrays, arithmetic)
            return found[0] if self.single else tuple(found)

        return Entries(call)


def to_device(x: Any, device: str = "cuda") -> DeviceArray:
    """Copy an array to the GPU. A jitted function that is given one leaves its results there."""
    return cuda.gpu(device).upload(*stored(x))
