"""Rewrite the large loops of a plan: merge one into its only reader, and look costly ones up.

A graph fuses only elementwise operations. A gather, a check of indices, a copy or a shortcut has a
loop of its own, which becomes part of its neighbours' here.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from isoarch_kernels.core.dtypes import INT32, UINT16, UINT32
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import Map, Plan, Step, views_of, with_shape
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import ON_OPERANDS, Assembler, Lane, Program
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer, View

# Shorter loops stay as they are, since other plans may have compiled the very same.
FEWEST_ELEMENTS = 1 << 16
MOST_INSTRUCTIONS, MOST_OPERANDS = 200, 16
# So few instructions cost less than a store and a load, even with half the lanes or in any loop.
FEW_INSTRUCTIONS = 24
# A row shorter than this wastes lanes.
FEWEST_COLUMNS = 64
# A table has an entry for each 16-bit value. A look-up costs as much as so many instructions.
ENTRIES, LOOK_UP = 1 << 16, 56


def merge_maps(plan: Plan) -> Plan:
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in views_of(s))))
    steps: list[Step | None] = []
    written_at: dict[Buffer, int] = {}

    def holds_more(loop: Map, at: int) -> bool:
        """Whether putting it off would keep more memory in use during other kinds of step."""
        held = {view.buffer for view in loop.reads if view.buffer in written_at}
        made = {view.buffer for view in loop.writes}
        before, after = (sum(hint(buffer.nbytes) for buffer in x) for x in (held, made))
        return before >= 2 * after and not all(isinstance(x, Map | None) for x in steps[at:])

    def absorbed(loop: Map) -> Map:
        for at in dict.fromkeys(written_at[v.buffer] for v in loop.reads if v.buffer in written_at):
            source = steps[at]
            if (
                isinstance(source, Map)
                and all(written_at.get(view.buffer, -1) < at for view in source.reads)
                and not holds_more(source, at)
                and (merged := _merged(source, loop, uses))
            ):
                steps[at] = None
                uses.subtract(view.buffer for view in (*views_of(source), *views_of(loop)))
                uses.update(view.buffer for view in views_of(merged))
                return absorbed(merged)
        return loop

    for step in plan.steps:
        steps.append(absorbed(step) if isinstance(step, Map) else step)
        written_at.update((view.buffer, len(steps) - 1) for view in step.writes)
    return replace(plan, steps=tuple(filter(None, steps)))


def _is_wide(program: Program) -> bool:
    return any(i.dtype.itemsize == 8 for i in program.instructions)


def _is_worth_merging(first: Map, second: Map) -> bool:
    short, long = sorted((first.program, second.program), key=lambda x: len(x.instructions))
    narrow = [x for x in (short, long) if not _is_wide(x)]
    return (
        (len(narrow) != 1 or len(narrow[0].instructions) <= FEW_INSTRUCTIONS)
        and (
            len(short.instructions) <= FEW_INSTRUCTIONS
            or len(short.instructions) + len(long.instructions) <= MOST_INSTRUCTIONS
        )
        and len(long.instructions) <= 4 * MOST_INSTRUCTIONS
        and len(first.reads) + len(views_of(second)) <= MOST_OPERANDS
        and first.writes[0].size >= FEWEST_ELEMENTS
    )


def _merged(first: Map, second: Map, uses: Counter[Buffer]) -> Map | None:
    """If the second loop alone reads what the first writes, each element once and in order."""
    made = {view.buffer: n for view, n in zip(first.writes, first.program.results, strict=True)}
    taken = {n: view for n, view in enumerate(second.reads) if view.buffer in made}
    if not (
        len(made) == len(first.writes)
        and sum(uses[buffer] - 1 for buffer in made) == len(taken)
        and not any(
            i.opcode in ("fetch", "report") and i.literal in taken for i in second.program[0]
        )
        and _is_worth_merging(first, second)
        and all(view.fills_buffer for view in (*first.writes, *taken.values()))
    ):
        return None
    shapes = first.writes[0].shape, second.writes[0].shape
    if (columns := sorted(hint(shape[-1]) for shape in shapes))[0] < min(
        columns[1], FEWEST_COLUMNS
    ):
        return None
    if reshaped := with_shape(first, shapes[1]):
        first = reshaped
    elif reshaped := with_shape(second, shapes[0]):
        second = reshaped
    else:
        return None
    assembler, reads = Assembler(), dict[View, int]()
    known = _replayed(assembler, first, reads, lambda view: None)
    lanes = _replayed(
        assembler, second, reads, lambda v: known[made[v.buffer]] if v.buffer in made else None
    )
    return Map(
        assembler.finish(*(lanes[n] for n in second.program.results)), tuple(reads), second.writes
    )


def _replayed(
    assembler: Assembler, loop: Map, reads: dict[View, int], known: Callable[[View], Lane | None]
) -> list[Lane]:
    """Emit a loop's instructions, and add to `reads` the operands whose values aren't known."""
    lanes: list[Lane] = []
    for opcode, dtype, args, literal in loop.program.instructions:
        if opcode in ON_OPERANDS:
            if lane := known(loop.reads[literal]):
                lanes.append(lane)
                continue
            literal = reads.setdefault(loop.reads[literal], len(reads))
        lanes.append(assembler.emit(opcode, dtype, *(lanes[n] for n in args), literal=literal))
    return lanes


def tabulate(plan: Plan) -> Plan:
    """A costly function of one float16 or bfloat16 is computed once for each value."""
    return replace(plan, steps=tuple(part for step in plan.steps for part in _tabulated(step)))


def _tabulated(loop: Step) -> list[Step]:
    if not isinstance(loop, Map):
        return [loop]
    instructions = loop.program.instructions
    varying = [view for view in loop.reads if any(hint(n) for n in view.strides)]
    if not (
        len(varying) == len(loop.writes) == 1
        and varying[0].dtype.storage is UINT16
        and sum(i.cost for i in instructions) * (1 + _is_wide(loop.program)) > LOOK_UP
        and not any(i.opcode in ("fetch", "report") for i in instructions)
        and loop.writes[0].size >= 4 * ENTRIES
        and all(n == 0 for view in loop.reads if view not in varying for n in view.strides)
    ):
        return [loop]
    (x,), (result,), planner = varying, loop.writes, Planner()
    values = planner.empty(Type(x.dtype, (ENTRIES,)), _every_value())
    table = planner.empty(Type(result.dtype, (ENTRIES,)))
    reads = [values if v is x else View(v.buffer, (ENTRIES,), (0,), v.offset) for v in loop.reads]
    planner.map(loop.program, reads, [table])
    assembler = Assembler()
    place = assembler.load(0, UINT16).convert(UINT32).convert(INT32)
    found = assembler.emit("fetch", result.dtype.storage, place, literal=1)
    planner.map(assembler.finish(found), [x, table.narrow(0, 0, 1).broadcast(x.shape)], [result])
    return planner.steps


@functools.cache
def _every_value() -> object:
    return np.arange(ENTRIES, dtype=np.uint16)
