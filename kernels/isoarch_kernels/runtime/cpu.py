"""Run plans on the CPU: compile their kernels, and bind them to native/call.c."""

from __future__ import annotations

import array
import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, assert_never

import numpy as np

from isoarch_kernels.codegen import c, procedures
from isoarch_kernels.codegen.common import native
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import (
    Attention,
    Chain,
    Lines,
    Map,
    Matmul,
    Plan,
    Reduce,
    Spread,
    Step,
)
from isoarch_kernels.core.procedure import Procedure
from isoarch_kernels.core.sizes import Binding
from isoarch_kernels.errors import DeviceError
from isoarch_kernels.runtime import toolchain, words
from isoarch_kernels.runtime.executable import Entries, raise_faults
from isoarch_kernels.runtime.results import allocator
from isoarch_kernels.runtime.toolchain import Compiler, Cpu
from isoarch_kernels.schedule.chains import LARGE_BYTES, chain_steps
from isoarch_kernels.schedule.epilogues import fuse_epilogues
from isoarch_kernels.schedule.merging import tabulate
from isoarch_kernels.schedule.row_sums import fuse_row_sums
from isoarch_kernels.schedule.running_sums import fuse_column_sums
from isoarch_kernels.schedule.tiling import tile_transposes

MAX_THREADS = 1024

_threads: int | None = None
_runtimes: list[ctypes.PyDLL] = []
_loops: dict[tuple[Compiler, Cpu], dict[c.Loop, int]] = {}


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
    runtime = compiler.load(c.runtime_source() + native("replay.c"), toolchain.least_cpu())
    for name in ("bind", "bind_launch", "bind_replay", "bind_describe"):
        bind = getattr(runtime, f"ik_{name}")
        bind.argtypes, bind.restype = [ctypes.py_object], ctypes.py_object
    _runtimes.append(runtime)
    runtime.ik_set_threads(ctypes.c_int64(get_num_threads()))
    return runtime


def built_in(name: str, bound: tuple[Any, ...]) -> Callable[..., Any]:
    """A function of native/replay.c, bound to these items."""
    made: Callable[..., Any] = getattr(_runtime(toolchain.compiler()), f"ik_bind_{name}")(bound)
    return made


def current_cpu() -> Cpu:
    return toolchain.choose_cpu(_runtime(toolchain.compiler()).ik_x86_level())


def _address(library: ctypes.PyDLL, name: str) -> int:
    # ctypes never unloads a library, so the address stays good.
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


@functools.cache
def _fixed_kernel(compiler: Compiler, cpu: Cpu, unit: c.Unit) -> int:
    return _kernel(compiler, cpu, unit.name, unit.source(cpu.vector_bytes, cpu.interleave))


@functools.cache
def _kernel(compiler: Compiler, cpu: Cpu, name: str, source: str) -> int:
    return _address(compiler.load(source, cpu), f"ik_{name}")


def _loop_addresses(steps: Sequence[Step], compiler: Compiler, cpu: Cpu) -> dict[Step, int]:
    """Compile the loops that this process does not have yet."""
    links = [link for step in steps if isinstance(step, Chain) for link in step.links]
    steps = [*steps, *(step for link in links for step in (link.whole, link.last))]
    inner = {step: step.epilogue if isinstance(step, Matmul) else step for step in steps}
    loops = {step: c.Loop.of(loop) for step, loop in inner.items() if isinstance(loop, Map)}
    known = _loops.setdefault((compiler, cpu), {})
    missing = [loop for loop in dict.fromkeys(loops.values()) if loop not in known]
    # The number of lanes is fixed for a whole file, so each width is compiled apart.
    for widest in (4, 8):
        if unit := [loop for loop in missing if loop.widest == widest]:
            source = c.prelude(cpu.vector_bytes, widest) + c.loops_source(unit, cpu.interleave)
            library = compiler.load(source, cpu)
            known.update((loop, _address(library, f"loop_{i}")) for i, loop in enumerate(unit))
    return {step: known[loop] for step, loop in loops.items()}


def _launches(steps: Sequence[Step], compiler: Compiler, cpu: Cpu) -> list[words.Launch]:
    loops = _loop_addresses(steps, compiler, cpu)
    run_map = _address(_runtime(compiler), "ik_map")
    fixed = functools.partial(_fixed_kernel, compiler, cpu)

    def matmul_for(step: Step) -> int:
        return fixed(c.Unit.plain_matmul(step.writes[0].dtype.itemsize))

    def lower(step: Step) -> tuple[int, list[int]]:
        match step:
            case Map():
                return run_map, words.map_settings(step, loops[step])
            case Reduce():
                return fixed(c.Unit.of(step)), words.reduce_settings(step)
            case Matmul():
                return fixed(c.Unit.of(step)), words.matmul_settings(step, loops.get(step, 0))
            case Attention():
                return fixed(c.Unit.of(step)), words.attention_settings(step, matmul_for(step))
            case Spread():
                return fixed(c.Unit.of(step)), words.spread_settings(step, matmul_for(step))
            case Lines():
                kernel = _kernel(compiler, cpu, "lines", c.lines_source(step))
                return kernel, words.lines_settings(step)
            case Chain():
                return _address(_runtime(compiler), "ik_chain"), words.chain_settings(step, launch)
            case Procedure():
                source = c.prelude(cpu.vector_bytes, 8) + procedures.c_source(step)
                return _kernel(compiler, cpu, "procedure", source), procedures.settings(step)
            case _:
                assert_never(step)

    def launch(step: Step) -> words.Launch:
        return words.Launch(step, *lower(step))

    return list(map(launch, steps))


def for_caches(plan: Plan) -> Plan:
    plan = fuse_row_sums(tile_transposes(tabulate(plan)), LARGE_BYTES)
    return fuse_epilogues(chain_steps(fuse_column_sums(plan)), LARGE_BYTES)


class Kernels:
    """A plan with its code compiled, for any sizes."""

    def __init__(self, plan: Plan, single: bool) -> None:
        self.plan = plan = for_caches(plan)
        self.single = single
        compiler = toolchain.compiler()
        self.runtime = _runtime(compiler)
        self.constants = {
            buffer: np.asarray(buffer.constant)
            for buffer in plan.buffers()
            if buffer.constant is not None
        }
        addresses = {buffer: x.ctypes.data for buffer, x in self.constants.items()}
        launches = _launches(plan.steps, compiler, current_cpu())
        self.words = words.encode(plan, launches, addresses, single and not plan.checks)

    def bind(self, binding: Binding, results: Sequence[Type]) -> Entries:
        """`call` returns NotImplemented unless the arrays have the plan's types and strides."""
        checks, single = self.plan.checks, self.single
        encoded = self.words.bound(binding).tobytes()
        faults: list[Any] = [(np.empty, (len(checks), np.int64))] if checks else []
        allocators = (*map(allocator, results), *faults)
        # call.c reads the first four items. The last keeps the constants alive.
        bound = (encoded, np.ndarray, NotImplemented, allocators, self.constants)
        call, launch = self.runtime.ik_bind(bound), self.runtime.ik_bind_launch(bound)
        if not checks:
            return Entries(call, launch)

        def checked_call(arrays: tuple[Any, ...]) -> Any:
            found = call(arrays)
            if found is NotImplemented:
                return found
            raise_faults(found[-1], checks, binding)
            return found[0] if single else found[:-1]

        # numpy takes longer to give an address than a small kernel takes to run.
        blank = array.array("q", [0] * len(checks))

        def checked_launch(addresses: tuple[int, ...]) -> None:
            found = blank[:]
            launch((*addresses, found.buffer_info()[0]))
            if found != blank:
                raise_faults(np.array(found), checks, binding)

        return Entries(checked_call, checked_launch)
