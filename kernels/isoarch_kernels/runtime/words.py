"""A plan as the 64-bit words that the C runtime reads.

Each NamedTuple here has the fields of a struct in native/, in the same order.
"""

from __future__ import annotations

import array
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isoarch_kernels.graph import ITEMSIZE
from isoarch_kernels.plan import Buffer, Map, Matmul, Plan, Reduce, Step, View
from isoarch_kernels.runtime.memory import Layout

# A shorter plan keeps the interpreter's lock, since getting it back can take far longer.
LONG_NANOSECONDS = 20_000
# A slot holds an address that operands are offsets from. The inputs' come next, then the outputs'.
CONSTANTS_SLOT, WORKSPACE_SLOT, FIRST_INPUT_SLOT = range(3)


@dataclass(frozen=True)
class Addresses:
    kernels: Sequence[int]  # one for each step
    run_map: int  # the function that shares a loop's rows among the threads
    constants: int


class _PlanHead(NamedTuple):
    """`plan` in call.c. The inputs follow, then the steps."""

    inputs: int
    outputs: int
    steps: int
    constants: int
    workspace_bytes: int
    is_long: int
    is_single: int


class _StepHead(NamedTuple):
    """`step` in call.c. Each operand's slot and offset follow, then the settings."""

    function: int
    length: int
    operands: int


class _MapHead(NamedTuple):
    """`map_settings` in call.c."""

    loop: int
    cost: int
    rows_together: int
    operands: int
    rank: int
    columns: int


class _ReduceHead(NamedTuple):
    """`settings` in reduce.c."""

    is_max: int
    cost: int
    terms: int
    term_step: int
    block_step: int
    rank: int


class _MatmulHead(NamedTuple):
    """`settings` in matmul.c."""

    cost: int
    m: int
    n: int
    k: int
    a_row: int
    a_column: int
    b_row: int
    b_column: int
    rank: int


def encode(plan: Plan, layout: Layout, addresses: Addresses, single: bool) -> bytes:
    head = _PlanHead(
        inputs=len(plan.inputs),
        outputs=len(plan.outputs),
        steps=len(plan.steps),
        constants=addresses.constants,
        workspace_bytes=layout.workspace_bytes,
        is_long=sum(map(_cost, plan.steps)) > LONG_NANOSECONDS,
        is_single=single,
    )
    words = array.array("q", head)
    for view in plan.inputs:
        words.extend(_input(view))
    places = _places(plan, layout)
    for step, kernel in zip(plan.steps, addresses.kernels, strict=True):
        if isinstance(step, Map):
            function, settings = addresses.run_map, _map_settings(step, kernel)
        elif isinstance(step, Reduce):
            function, settings = kernel, _reduce_settings(step)
        else:
            function, settings = kernel, _matmul_settings(step)
        words.extend(_step(function, (*step.reads, *step.writes), places, settings))
    return words.tobytes()


def _places(plan: Plan, layout: Layout) -> dict[Buffer, tuple[int, int]]:
    """Each buffer's slot, and its offset in bytes."""
    places = {
        buffer: (WORKSPACE_SLOT if buffer.constant is None else CONSTANTS_SLOT, offset)
        for buffer, offset in layout.offsets.items()
    }
    for slot, view in enumerate((*plan.inputs, *plan.outputs), FIRST_INPUT_SLOT):
        places[view.buffer] = slot, 0
    return places


def _byte_strides(view: View) -> list[int]:
    return [stride * ITEMSIZE[view.buffer.dtype] for stride in view.strides]


def _input(view: View) -> list[int]:
    letter = ord(np.dtype(view.buffer.dtype).char)
    axes = zip(view.shape, _byte_strides(view), strict=True)
    return [letter, len(view.shape), *itertools.chain(*axes)]


def _step(
    function: int, views: Sequence[View], places: dict[Buffer, tuple[int, int]], settings: list[int]
) -> list[int]:
    operands = []
    for view in views:
        slot, offset = places[view.buffer]
        operands += [slot, offset + view.offset * ITEMSIZE[view.buffer.dtype]]
    length = len(_StepHead._fields) + len(operands) + len(settings)
    return [*_StepHead(function, length, operands=len(views)), *operands, *settings]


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
    head = _MapHead(
        loop=loop,
        cost=_cost(step),
        # Rows that add to the same running totals must stay in order, on one thread.
        rows_together=outer[-1] if step.writes[-1].strides[-2] == 0 else 0,
        operands=len(views),
        rank=len(outer),
        columns=columns,
    )
    outer_bytes = [_byte_strides(view)[:-1] for view in views]
    row_bytes = [strides[-1] for strides in outer_bytes]
    steps = [view.strides[-1] for view in views]
    itemsizes = [ITEMSIZE[view.buffer.dtype] for view in views]
    return [*head, *outer, *row_bytes, *steps, *itemsizes, *itertools.chain(*outer_bytes)]


def _reduce_settings(step: Reduce) -> list[int]:
    (x,), (y,) = step.reads, step.writes
    *outer, terms = x.shape
    *source_steps, term_step = x.strides
    *target_steps, block_step = y.strides
    is_max = step.combine == "max"
    head = _ReduceHead(is_max, _cost(step), terms, term_step, block_step, rank=len(outer))
    return [*head, *outer, *source_steps, *target_steps]


def _matmul_settings(step: Matmul) -> list[int]:
    a, b = step.reads
    *batch, m, k = a.shape
    *a_steps, a_row, a_column = a.strides
    *b_steps, b_row, b_column = b.strides
    n = b.shape[-1]
    head = _MatmulHead(_cost(step), m, n, k, a_row, a_column, b_row, b_column, rank=len(batch))
    return [*head, *batch, *a_steps, *b_steps]
