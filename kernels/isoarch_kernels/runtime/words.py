"""A plan as the 64-bit words that the C runtime reads.

Each NamedTuple here has the fields of a struct in native/, in the same order.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from isoarch_kernels.codegen.common import lines_together
from isoarch_kernels.core.dtypes import BOOL
from isoarch_kernels.core.plan import (
    Attention,
    Chain,
    Combine,
    Lines,
    Map,
    Matmul,
    Plan,
    Reduce,
    Routine,
    Spread,
    Step,
    views_of,
)
from isoarch_kernels.core.sizes import Words, greater, lesser
from isoarch_kernels.core.views import COUNTING, Buffer, View
from isoarch_kernels.schedule.memory import lay_out, room_for

# A shorter plan keeps the interpreter's lock, since getting it back can take far longer.
LONG_NANOSECONDS = 20_000
# A slot holds an address that operands are offsets from. The inputs' come next, then the outputs'.
ZERO_SLOT, WORKSPACE_SLOT, FIRST_INPUT_SLOT = range(3)


class Launch(NamedTuple):
    """A step, as a function in native/ and its settings."""

    step: Step
    function: int
    settings: list[int]  # the first is its cost: rough nanoseconds on one core


class _PlanHead(NamedTuple):
    """`plan` in call.c. The inputs follow, then the steps."""

    inputs: int
    outputs: int
    steps: int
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

    cost: int
    loop: int
    rows_together: int
    operands: int
    rank: int
    columns: int


class _ReduceHead(NamedTuple):
    """`settings` in reduce.c."""

    cost: int
    is_max: int
    terms: int
    term_step: int
    block_step: int
    rank: int


class _MatmulHead(NamedTuple):
    """`matmul_settings` in product.h."""

    cost: int
    block: int
    adds: int
    m: int
    n: int
    k: int
    a_row: int
    a_column: int
    b_row: int
    b_column: int
    c_row: int
    result: int
    epilogue: int
    rank: int


class _AttentionHead(NamedTuple):
    """`settings` in attention.c."""

    cost: int
    matmul: int
    scale: int  # the bits of a double
    is_causal: int
    mask_kind: int
    is_backward: int
    rows: int
    keys: int
    depth: int
    width: int
    rank: int


class _SpreadHead(NamedTuple):
    """`settings` in spread.c. The operands' strides follow, then the two axes."""

    cost: int
    matmul: int
    batches: int
    groups: int
    channels: int
    depth: int


class _LinesHead(NamedTuple):
    """`settings` in lines.c."""

    cost: int
    terms: int
    size: int
    strip: int
    operands: int
    rank: int


class _ChainHead(NamedTuple):
    """`chain_settings` in chain.c."""

    cost: int
    blocks: int
    links: int
    local_bytes: int


def encode(
    plan: Plan, launches: Sequence[Launch], constants: Mapping[Buffer, int], single: bool
) -> Words:
    layout = lay_out(plan)
    head = _PlanHead(
        inputs=len(plan.inputs),
        outputs=len(plan.outputs),
        steps=len(launches),
        workspace_bytes=layout.workspace_bytes,
        is_long=lesser(sum(launch.settings[0] for launch in launches) // LONG_NANOSECONDS, 1),
        is_single=single,
    )
    places = {buffer: (ZERO_SLOT, at) for buffer, at in {COUNTING: 0, **constants}.items()}
    places |= {buffer: (WORKSPACE_SLOT, at) for buffer, at in layout.offsets.items()}
    for slot, view in enumerate((*plan.inputs, *plan.outputs), FIRST_INPUT_SLOT):
        places[view.buffer] = slot, 0
    words = [*head, *itertools.chain(*map(_input, plan.inputs))]
    for step, function, settings in launches:
        words += _step(function, (*step.reads, *step.writes), places, settings)
    return Words(words)


def _itemsize(view: View) -> int:
    """A counting operand's address is its value."""
    return 1 if view.buffer is COUNTING else view.dtype.itemsize


def _byte_strides(view: View) -> list[int]:
    return [stride * _itemsize(view) for stride in view.strides]


def _input(view: View) -> list[int]:
    axes = zip(view.shape, _byte_strides(view), strict=True)
    return [ord(view.dtype.host.char), len(view.shape), *itertools.chain(*axes)]


def _step(
    function: int, views: Sequence[View], places: dict[Buffer, tuple[int, int]], settings: list[int]
) -> list[int]:
    operands = []
    for view in views:
        slot, offset = places[view.buffer]
        operands += [slot, offset + view.offset * _itemsize(view)]
    length = len(_StepHead._fields) + len(operands) + len(settings)
    return [*_StepHead(function, length, operands=len(views)), *operands, *settings]


def _map_cost(step: Map) -> int:
    return step.writes[0].size * (len(step.program.instructions) + 6 * len(views_of(step))) // 100


def map_settings(step: Map, loop: int) -> list[int]:
    views = (*step.reads, *step.writes)
    *outer, columns = views[0].shape
    # Rows that add to the same running totals must stay in order, on one thread.
    in_order = outer[-1] * lesser(outer[-1] - 1, 1) if step.writes[-1].strides[-2] == 0 else 0
    head = _MapHead(
        cost=_map_cost(step),
        loop=loop,
        rows_together=greater(in_order, min(step.sums, 1)),
        operands=len(views),
        rank=len(outer),
        columns=columns,
    )
    outer_bytes = [_byte_strides(view)[:-1] for view in views]
    row_bytes = [strides[-1] for strides in outer_bytes]
    steps = [view.strides[-1] for view in views]
    itemsizes = [_itemsize(view) for view in views]
    return [*head, *outer, *row_bytes, *steps, *itemsizes, *itertools.chain(*outer_bytes)]


def reduce_settings(step: Reduce) -> list[int]:
    (x,), (y,) = step.reads, step.writes
    *outer, terms = x.shape
    *source_steps, term_step = x.strides
    *target_steps, block_step = y.strides
    is_max = step.combine is Combine.MAX
    head = _ReduceHead(x.size // 10 + y.size, is_max, terms, term_step, block_step, rank=len(outer))
    return [*head, *outer, *source_steps, *target_steps]


def matmul_settings(step: Matmul, loop: int) -> list[int]:
    """`loop` is that of the epilogue, if there is one."""
    a, b, *others = step.reads
    *batch, m, k = a.shape
    *a_steps, a_row, a_column = a.strides
    *c_steps, c_row, _ = step.writes[0].strides
    rank, n = len(batch), step.writes[0].shape[-1]
    rest = [*batch, *a_steps, *b.strides[:rank], *c_steps]
    if step.ranks != (1, 1):
        middle = rank + step.ranks[0]
        for axes, count in zip((slice(rank, middle), slice(middle, None)), step.ranks, strict=True):
            rest += [count, *b.shape[axes], *b.strides[axes]]
    cost, start = step.writes[0].size * k // 40 + b.size // 8, 0
    if step.epilogue:
        cost, start = cost + _map_cost(step.epilogue), len(_MatmulHead._fields) + len(rest)
        rest += _epilogue_settings(step.epilogue, loop)
    strides = a_row, a_column, b.strides[-2], b.strides[-1], c_row
    return [*_MatmulHead(cost, step.block, 0, m, n, k, *strides, len(others), start, rank), *rest]


def _epilogue_settings(step: Map, loop: int) -> list[int]:
    """`epilogue` in epilogue.h."""
    views = views_of(step)
    strides = list(map(_byte_strides, views))
    return [
        *(loop, len(views), len(step.reads), views[0].shape[-1]),
        *(view.strides[-1] for view in views),
        *(own[axis] for axis in (-1, -2, -3) for own in strides),
        *(n for own in strides for n in own[:-3]),
    ]


def attention_settings(step: Attention, matmul: int) -> list[int]:
    query, _, value, *rest = step.reads
    *batch, rows, depth = query.shape
    keys, width = value.shape[-2:]
    head = _AttentionHead(
        cost=math.prod(batch) * keys * (rows + 4) * (depth + width + 16) // 40 * len(step.writes),
        matmul=matmul,
        scale=struct.unpack("q", struct.pack("d", step.scale))[0],
        is_causal=step.is_causal,
        mask_kind=step.has_mask and (1 if rest[0].dtype is BOOL else 2),
        is_backward=len(step.writes) > 1,
        rows=rows,
        keys=keys,
        depth=depth,
        width=width,
        rank=len(batch),
    )
    return [*head, *batch, *(n for view in (*step.reads, *step.writes) for n in view.strides)]


def spread_settings(step: Spread, matmul: int) -> list[int]:
    a, b = step.reads
    batches, groups, depth, windows = b.shape
    cost = batches * groups * a.shape[1] * windows * (depth + 8) // 40
    head = _SpreadHead(cost, matmul, batches, groups, step.writes[0].shape[1] // groups, depth)
    return [*head, *a.strides, *b.strides, *itertools.chain(*step.axes)]


def lines_settings(step: Lines) -> list[int]:
    views = (*step.reads, *step.writes)
    *outer, terms = views[0].shape
    size, is_sort = views[-1].shape[-1], step.routine is Routine.SORT
    cost = math.prod(outer) * (terms + 10 * size if is_sort else 2 * terms)
    head = _LinesHead(cost, terms, size, lines_together(step), len(views), rank=len(outer))
    outer_bytes = itertools.chain(*(_byte_strides(view)[:-1] for view in views))
    return [*head, *outer, *(view.strides[-1] for view in views), *outer_bytes]


def chain_settings(step: Chain, launch: Callable[[Step], Launch]) -> list[int]:
    starts = [0, *itertools.accumulate(map(room_for, step.local))]
    places = {buffer: (-1, start) for buffer, start in zip(step.local, starts, strict=False)}
    places |= {v.buffer: (n, -v.offset * _itemsize(v)) for n, v in enumerate(views_of(step))}
    cost, words = 0, []
    for link in step.links:
        whole, last = launch(link.whole), launch(link.last)
        cost += whole.settings[0] * (step.blocks - 1) + last.settings[0]
        words += [whole.function, last.function, len(link.strides), len(whole.settings)]
        for view, stride in zip(views_of(link.whole), link.strides, strict=True):
            operand, start = places[view.buffer]
            words += [operand, start + view.offset * _itemsize(view), stride * _itemsize(view)]
        words += [*whole.settings, *last.settings]
    return [*_ChainHead(cost, step.blocks, len(step.links), starts[-1]), *words]
