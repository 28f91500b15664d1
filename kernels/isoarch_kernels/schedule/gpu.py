"""Rewrite a plan for a GPU, which has many threads to fill, and pays for each launch."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import (
    SUM_LANES,
    Combine,
    Map,
    Matmul,
    Plan,
    Reduce,
    Routine,
    Step,
    views_of,
    with_shape,
)
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Program
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer
from isoarch_kernels.schedule.epilogues import fuse_epilogues
from isoarch_kernels.schedule.row_sums import is_whole_result

# A blocked product with so many terms, and fewer than so many tiles, is shared out by its blocks.
MANY_TERMS, FEW_TILES = 8192, 32
TILE = 64


def for_gpu(plan: Plan) -> Plan:
    steps = tuple(part for step in plan.steps for part in _by_blocks(step))
    return _fuse_reductions(fuse_epilogues(replace(plan, steps=steps)))


def _by_blocks(step: Step) -> list[Step]:
    """Each block of terms becomes a batch of its own, and their totals are then added in order."""
    if not isinstance(step, Matmul) or not step.block or step.ranks != (1, 1):
        return [step]
    (a, b), (c,), size = step.reads, step.writes, step.block
    *batch, m, n = c.shape
    terms, rank = a.shape[-1], len(batch)
    if terms < MANY_TERMS or math.prod(batch) * ceil_div(m, TILE) * ceil_div(n, TILE) >= FEW_TILES:
        return [step]
    planner, whole = Planner(), (terms - 1) // size
    totals = planner.empty(Type(c.dtype, (*batch, whole + 1, m, n)))
    for first, count, length in ((0, whole, size), (whole, 1, terms - whole * size)):
        left, right = (
            x.narrow(axis, first * size, count * length).split(axis, length)
            for x, axis in ((a, rank + 1), (b, rank))
        )
        reads = left.swap(rank, rank + 1), right
        planner.steps.append(Matmul(reads, (totals.narrow(rank, first, count),), size))
    terms_last = totals.moved_last(rank)
    only_last = replace(c, shape=terms_last.shape, strides=(*c.strides, 0))
    planner.lines(Routine.SCAN, Combine.ADD, [terms_last], [only_last])
    return planner.steps


def _fuse_reductions(plan: Plan) -> Plan:
    """A reduction computes its terms itself, and stores whatever else their loop did."""
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in views_of(s))))
    steps: list[Step] = []
    written_at: dict[Buffer, int] = {}
    for step in plan.steps:
        if isinstance(step, Reduce) and (source := step.reads[0].buffer) in written_at:
            loop = steps[at := written_at[source]]
            if isinstance(loop, Map) and (fused := _with_terms(step, loop, uses[source] > 2)):
                steps[at], written_at[step.writes[0].buffer] = fused, at
                continue
        written_at.update((view.buffer, len(steps)) for view in step.writes)
        steps.append(step)
    return replace(plan, steps=tuple(steps))


def _with_terms(step: Reduce, loop: Map, is_stored: bool) -> Reduce | None:
    (x,) = step.reads
    # With fewer terms than lanes, most threads would be idle.
    if hint(x.shape[-1]) < SUM_LANES or not loop.reads or not is_whole_result(loop, x):
        return None
    order = x.order_in_memory()
    if not (shaped := with_shape(loop, x.permute(order).shape)):
        return None
    views = [view.permute(map(order.index, range(len(order)))) for view in views_of(shaped)]
    own = [view.buffer for view in loop.writes].index(x.buffer)
    instructions, results = loop.program
    stored = [n for n in range(len(results)) if n != own or is_stored]
    program = Program(instructions, tuple(results[n] for n in (own, *stored)))
    writes = (*step.writes, *(views[len(loop.reads) + n] for n in stored))
    return Reduce(step.combine, tuple(views[: len(loop.reads)]), writes, program, x)
