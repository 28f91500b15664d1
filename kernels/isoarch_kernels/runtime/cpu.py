"""Run plans on the CPU: compile their kernels, and bind them to native/call.c."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.codegen import c
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.graph import ITEMSIZE, Type
from isoarch_kernels.plan import Map, Plan, Reduce, Step
from isoarch_kernels.runtime import toolchain, words
from isoarch_kernels.runtime.memory import lay_out
from isoarch_kernels.runtime.results import allocator
from isoarch_kernels.runtime.running_sums import fuse_column_sums
from isoarch_kernels.runtime.tiling import tile_transposes
from isoarch_kernels.runtime.toolchain import Compiler, Cpu

MAX_THREADS = 1024

_threads: int | None = None
_runtimes: list[ctypes.PyDLL] = []


def get_num_threads() -> int:
    """The most threads that a call uses: by default OMP_NUM_THREADS, or else every usable core."""
    global _threads
    if _threads is None:
        setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        asked = int(setting) if setting.isdecimal() else 0
        _threads = min(asked or len(os.sched_getaffinity(0)), MAX_THREADS)
    return _threads


def set_num_threads(n: int) -> None:
    """Set the most threads that a call uses. It changes no bit of any result."""
    global _threads
    if not isinstance(n, int | np.integer) or not 1 <= n <= MAX_THREADS:
        raise DeviceError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {n!r}")
    _threads = int(n)
    for runtime in _runtimes:
        runtime.ik_set_threads(ctypes.c_int64(n))


@functools.cache
def _runtime(compiler: Compiler) -> ctypes.PyDLL:
    runtime = compiler.load(c.runtime_source(), toolchain.least_cpu())
    runtime.ik_bind.argtypes, runtime.ik_bind.restype = [ctypes.py_object], ctypes.py_object
    _runtimes.append(runtime)
    runtime.ik_set_threads(ctypes.c_int64(get_num_threads()))
    return runtime


def current_cpu() -> Cpu:
    return toolchain.choose_cpu(_runtime(toolchain.compiler()).ik_x86_level())


def _address(library: ctypes.PyDLL, name: str) -> int:
    # ctypes never unloads a library, so the address stays good.
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


@functools.cache
def _fixed_kernel(compiler: Compiler, cpu: Cpu, name: str, itemsize: int) -> int:
    source = c.fixed_source(name, cpu.vector_bytes, itemsize)
    return _address(compiler.load(source, cpu), f"ik_{name}")


@functools.lru_cache(maxsize=1024)
def _loop_kernels(compiler: Compiler, cpu: Cpu, loops: tuple[c.Loop, ...]) -> dict[c.Loop, int]:
    source = c.prelude(cpu.vector_bytes, loops[0].widest) + c.loops_source(loops, cpu.interleave)
    library = compiler.load(source, cpu)
    return {loop: _address(library, f"loop_{i}") for i, loop in enumerate(loops)}


def _kernels(steps: Sequence[Step], compiler: Compiler, cpu: Cpu) -> list[int]:
    """The address of each step's code: a generated loop, or else a fixed kernel."""
    loops = {step: c.Loop.of(step) for step in steps if isinstance(step, Map)}
    addresses: dict[c.Loop, int] = {}
    # The number of lanes is fixed for a whole file, so each width is compiled apart.
    for widest in (4, 8):
        if unit := tuple(loop for loop in dict.fromkeys(loops.values()) if loop.widest == widest):
            addresses |= _loop_kernels(compiler, cpu, unit)

    def kernel(step: Step) -> int:
        if isinstance(step, Map):
            return addresses[loops[step]]
        name = "reduce" if isinstance(step, Reduce) else "matmul"
        return _fixed_kernel(compiler, cpu, name, ITEMSIZE[step.writes[0].buffer.dtype])

    return list(map(kernel, steps))


def load(plan: Plan, single: bool) -> Callable[[tuple[Any, ...]], Any]:
    """A function from a tuple of arrays to a tuple of results, or to the only one if `single`.

    It returns NotImplemented unless the arrays have the plan's dtypes, shapes and strides.
    """
    plan = fuse_column_sums(tile_transposes(plan))
    compiler, layout = toolchain.compiler(), lay_out(plan)
    runtime = _runtime(compiler)
    # Copied as words, to be aligned, and with one to spare, to have an address even if empty.
    constants = np.frombuffer(layout.constants + bytes(8), np.int64).copy()
    addresses = words.Addresses(
        kernels=_kernels(plan.steps, compiler, current_cpu()),
        run_map=_address(runtime, "ik_map"),
        constants=constants.ctypes.data,
    )
    encoded = words.encode(plan, layout, addresses, single)
    allocators = tuple(allocator(Type(view.buffer.dtype, view.shape)) for view in plan.outputs)
    # call.c reads the first four items. The last keeps the constants alive.
    bound = (encoded, np.ndarray, NotImplemented, allocators, constants)
    run: Callable[[tuple[Any, ...]], Any] = runtime.ik_bind(bound)
    return run
