"""Add up a large array's columns in the loop that computes it, as a bias's gradient needs.

Row i belongs to lane i % SUM_LANES. The loop visits each lane's rows in order and keeps a row of
running totals for it, which the usual reduction then folds. The additions are the contract's own,
and an array that only the sum needed is never stored.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import SUM_BLOCK, SUM_LANES, Combine, Map, Plan, Reduce, Step
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Instruction, Program
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer, View

# Below this the totals are nearly as large as the array, or both stay in the cache anyway.
FEWEST_ROWS = 4 * SUM_LANES
FEWEST_BYTES = 256 << 10
MOST_ROWS = 64 * SUM_BLOCK


def fuse_column_sums(plan: Plan) -> Plan:
    writers: dict[Buffer, list[Step]] = {}
    for step in plan.steps:
        for view in step.writes:
            writers.setdefault(view.buffer, []).append(step)
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in s.reads)))
    sums: dict[Step, dict[Buffer, Reduce]] = {}
    for step in plan.steps:
        if isinstance(step, Reduce):
            source = step.reads[0].buffer
            if _can_fuse(step, writers.get(source, [])):
                loop = writers[source][0]
                sums.setdefault(loop, {}).setdefault(source, step)
    moved = {step for found in sums.values() for step in found.values()}
    steps: list[Step] = []
    for step in plan.steps:
        if isinstance(step, Map) and step in sums:
            steps += _fused(step, sums[step], uses)
        elif step not in moved:
            steps.append(step)
    return replace(plan, steps=tuple(steps))


def _can_fuse(step: Reduce, writers: list[Step]) -> bool:
    """Whether this sums the columns of a whole matrix that one loop writes row by row."""
    (x,) = step.reads
    if (
        step.combine is not Combine.ADD
        or not x.dtype.is_float
        or len(x.shape) != 2
        or not x.swap(0, 1).fills_buffer
        or not writers
    ):
        return False
    columns, rows = x.shape
    loop = writers[0]
    return (
        FEWEST_ROWS <= hint(rows) <= MOST_ROWS
        and hint(x.buffer.nbytes) >= FEWEST_BYTES
        and isinstance(loop, Map)
        and all(writer is loop for writer in writers)
        and all(
            view.shape[0] == rows and view.strides == (columns, 1)
            for view in loop.writes
            if view.buffer is x.buffer
        )
    )


def _fused(loop: Map, sums: dict[Buffer, Reduce], uses: Counter[Buffer]) -> list[Step]:
    planner = Planner()
    rows, width = loop.writes[0].shape
    blocks = ceil_div(rows, SUM_BLOCK)
    summed = [i for i, view in enumerate(loop.writes) if view.buffer in sums]
    stored = [i for i, v in enumerate(loop.writes) if v.buffer not in sums or uses[v.buffer] > 1]
    # A buffer for each piece, since pieces of one would compete for the same sets of the cache.
    totals = [
        planner.zeros(Type(loop.writes[i].buffer.dtype, (blocks, SUM_LANES, width))) for i in summed
    ]
    program = _accumulating(loop, stored, summed)
    for start, lanes, rounds in _runs(rows):
        shape = (lanes, rounds, width)
        reads = [_by_lane(view, start, shape) for view in loop.reads]
        writes = [_by_lane(loop.writes[i], start, shape) for i in stored]
        running = [
            total.narrow(0, start // SUM_BLOCK, 1).narrow(1, 0, lanes).swap(0, 1).broadcast(shape)
            for total in totals
        ]
        planner.steps.append(Map(program, (*reads, *running), (*writes, *running), loop.sums))
    for i, total in zip(summed, totals, strict=True):
        (result,) = sums[loop.writes[i].buffer].writes
        piece = result.narrow(0, loop.writes[i].offset, width).swap(0, 1)
        target = replace(piece, shape=(*piece.shape, 1), strides=(*piece.strides, 0))
        planner.steps.append(Reduce(Combine.ADD, (total.swap(1, 2),), (target,)))
    return planner.steps


def _runs(rows: int) -> list[tuple[int, int, int]]:
    """The first row, the lanes and the rounds of each block, and of the rows left over."""
    whole = rows - rows % SUM_LANES
    runs = [
        (i, SUM_LANES, min(whole - i, SUM_BLOCK) // SUM_LANES) for i in range(0, whole, SUM_BLOCK)
    ]
    if rows > whole:
        runs.append((whole, rows - whole, 1))
    return runs


def _by_lane(view: View, start: int, shape: tuple[int, int, int]) -> View:
    row, column = view.strides
    return View(view.buffer, shape, (row, row * SUM_LANES, column), view.offset + start * row)


def _accumulating(loop: Map, stored: list[int], summed: list[int]) -> Program:
    """The loop's program, with each total as one more operand and one more result."""
    instructions = list(loop.program.instructions)
    results = [loop.program.results[i] for i in stored]
    for operand, i in enumerate(summed, len(loop.reads)):
        term = loop.program.results[i]
        dtype = instructions[term].dtype
        instructions.append(Instruction("load", dtype, literal=operand))
        instructions.append(Instruction("add", dtype, (len(instructions) - 1, term)))
        results.append(len(instructions) - 1)
    return Program(tuple(instructions), tuple(results))
