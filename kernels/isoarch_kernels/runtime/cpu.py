"""Run plans on the CPU. A plan becomes a list of words that native/call.c steps through."""

from __future__ import annotations

import array
import ctypes
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.codegen import c, native
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.graph import ITEMSIZE, Type
from isoarch_kernels.plan import Buffer, Map, Matmul, Plan, Reduce, Step, View
from isoarch_kernels.runtime import toolchain
from isoarch_kernels.runtime.memory import lay_out
from isoarch_kernels.runtime.results import allocator
from isoarch_kernels.runtime.running_sums import fuse_column_sums
from isoarch_kernels.runtime.tiling import tile_transposes
from isoarch_kernels.runtime.toolchain import Compiler, Cpu

# A shorter plan keeps the interpreter's lock, since getting it back can take far longer.
LONG_NANOSECONDS = 20_000
MAX_THREADS = 1024
_CONSTANTS, _WORKSPACE = 0, 1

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
    source = c.prelude(cpu.vector_bytes, itemsize) + native(f"{name}.c")
    return _address(compiler.load(source, cpu), f"ik_{name}")


@functools.lru_cache(maxsize=1024)
def _loop_kernels(compiler: Compiler, cpu: Cpu, loops: tuple[c.Loop, ...]) -> dict[c.Loop, int]:
    source = c.prelude(cpu.vector_bytes, loops[0].widest) + c.loops_source(loops, cpu.interleave)
    library = compiler.load(source, cpu)
    return {loop: _address(library, f"loop_{i}") for i, loop in enumerate(loops)}


def _cost(step: Step) -> int:
    """Rough nanoseconds on one core, which decide whether threads would pay."""
    if isinstance(step, Map):
        work = len(step.program.instructions) + 6 * (len(step.reads) + len(step.writes))
        return step.writes[0].size * work // 100
    if isinstance(step, Reduce):
        return step.reads[0].size // 10 + step.writes[0].size
    return step.writes[0].size * step.reads[0].shape[-1] // 40 + step.reads[1].size // 8


def _map_settings(step: Map, loop: int) -> list[int]:
    views = (*step.reads, *step.writes)
    *outer, columns = views[0].shape
    sizes = [ITEMSIZE[view.buffer.dtype] for view in views]
    strides = [[s * size for s in v.strides[:-1]] for v, size in zip(views, sizes, strict=True)]
    # Rows that add to the same running totals must stay in order, on one thread.
    together = outer[-1] if step.writes[-1].strides[-2] == 0 else 0
    return [
        *(loop, _cost(step), together, len(views), len(outer), columns, *outer),
        *(own[-1] for own in strides),
        *(view.strides[-1] for view in views),
        *sizes,
        *(stride for own in strides for stride in own),
    ]


def _reduce_settings(step: Reduce) -> list[int]:
    (x,), (y,) = step.reads, step.writes
    head = [step.combine == "max", _cost(step), x.shape[-1], x.strides[-1], y.strides[-1]]
    return [*head, len(x.shape) - 1, *x.shape[:-1], *x.strides[:-1], *y.strides[:-1]]


def _matmul_settings(step: Matmul) -> list[int]:
    a, b = step.reads
    *batch, m, k = a.shape
    head = [_cost(step), m, b.shape[-1], k, *a.strides[-2:], *b.strides[-2:]]
    return [*head, len(batch), *batch, *a.strides[:-2], *b.strides[:-2]]


def _functions(steps: Sequence[Step], compiler: Compiler, cpu: Cpu) -> list[tuple[int, list[int]]]:
    """Each step's function and settings."""
    loops = dict.fromkeys(c.Loop.of(step) for step in steps if isinstance(step, Map))
    addresses: dict[c.Loop, int] = {}
    for widest in (4, 8):
        if unit := tuple(loop for loop in loops if loop.widest == widest):
            addresses |= _loop_kernels(compiler, cpu, unit)
    run_map = _address(_runtime(compiler), "ik_map")

    def function(step: Step) -> tuple[int, list[int]]:
        itemsize = ITEMSIZE[step.writes[0].buffer.dtype]
        if isinstance(step, Map):
            return run_map, _map_settings(step, addresses[c.Loop.of(step)])
        if isinstance(step, Reduce):
            return _fixed_kernel(compiler, cpu, "reduce", itemsize), _reduce_settings(step)
        return _fixed_kernel(compiler, cpu, "matmul", itemsize), _matmul_settings(step)

    return list(map(function, steps))


def _input_words(view: View) -> list[int]:
    dtype = np.dtype(view.buffer.dtype)
    axes = zip(view.shape, view.strides, strict=True)
    return [
        ord(dtype.char),
        len(view.shape),
        *(n for s, t in axes for n in (s, t * dtype.itemsize)),
    ]


def load(plan: Plan, single: bool) -> Callable[[tuple[Any, ...]], Any]:
    """A function from a tuple of arrays to a tuple of results, or to the only one if `single`.

    It returns NotImplemented unless the arrays have the plan's dtypes, shapes and strides.
    """
    plan = fuse_column_sums(tile_transposes(plan))
    compiler, layout = toolchain.compiler(), lay_out(plan)
    constants = np.frombuffer(layout.constants + bytes(8), np.int64).copy()
    places: dict[Buffer, tuple[int, int]] = {
        buffer: (_WORKSPACE if buffer.constant is None else _CONSTANTS, offset)
        for buffer, offset in layout.offsets.items()
    }
    places |= {view.buffer: (i, 0) for i, view in enumerate((*plan.inputs, *plan.outputs), 2)}
    is_long = math.fsum(map(_cost, plan.steps)) > LONG_NANOSECONDS
    words = [len(plan.inputs), len(plan.outputs), len(plan.steps), constants.ctypes.data]
    words += [layout.workspace_bytes, is_long, single]
    words += [word for view in plan.inputs for word in _input_words(view)]
    functions = _functions(plan.steps, compiler, current_cpu())
    for step, (function, settings) in zip(plan.steps, functions, strict=True):
        operands = []
        for view in (*step.reads, *step.writes):
            slot, offset = places[view.buffer]
            operands += [slot, offset + view.offset * ITEMSIZE[view.buffer.dtype]]
        words += [function, 3 + len(operands) + len(settings), len(operands) // 2]
        words += operands + settings
    allocators = tuple(allocator(Type(view.buffer.dtype, view.shape)) for view in plan.outputs)
    bound = (array.array("q", words).tobytes(), np.ndarray, NotImplemented, allocators, constants)
    run: Callable[[tuple[Any, ...]], Any] = _runtime(compiler).ik_bind(bound)
    return run
