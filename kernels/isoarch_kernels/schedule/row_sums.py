"""Add up a large array's rows in the loop that computes it, so that it need not be stored.

The loop takes a block of SUM_BLOCK terms as a row, and keeps the contract's lanes in registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from isoarch_kernels.core.plan import (
    SUM_BLOCK,
    Combine,
    Map,
    Plan,
    Reduce,
    Step,
    views_of,
    with_shape,
)
from isoarch_kernels.core.planner import merge_leading
from isoarch_kernels.core.scalar import Program
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer, View

# Shorter rows are faster added across each other.
FEWEST_TERMS = 64


def fuse_row_sums(plan: Plan, fewest_bytes: int) -> Plan:
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in views_of(s))))
    reduced = [step.reads[0] for step in plan.steps if isinstance(step, Reduce)]
    by_columns = {x.buffer for x in reduced if hint(x.strides[-2]) == 1}
    writers: dict[Buffer, Step] = {}
    readers: dict[Map, dict[Buffer, Reduce]] = {}
    for step in plan.steps:
        if isinstance(step, Reduce) and _is_by_rows(step, fewest_bytes):
            (x,), loop = step.reads, writers.get(step.reads[0].buffer)
            # The sums of columns save more, and they need the loop's rows whole.
            needs_rows = by_columns if hint(x.shape[-1]) > SUM_BLOCK else set()
            if (
                isinstance(loop, Map)
                and needs_rows.isdisjoint(view.buffer for view in loop.writes)
                and is_whole_result(loop, x)
            ):
                readers.setdefault(loop, {}).setdefault(x.buffer, step)
        writers.update((view.buffer, step) for view in step.writes)
    replaced: dict[Step, list[Step]] = {}
    for loop, found in readers.items():
        shapes = [
            x.permute(x.order_in_memory()).shape for x in (s.reads[0] for s in found.values())
        ]
        options = [with_shape(loop, shape) for shape in (*shapes, loop.writes[0].shape)]
        pairs = [(option, _totals(option, found.values())) for option in options if option]
        shaped, totals = max(pairs, key=lambda pair: len(pair[1]))
        if totals:
            replaced[loop] = _fused(shaped, totals, uses)
            replaced.update((step, []) for step in totals)
    return replace(plan, steps=tuple(x for step in plan.steps for x in replaced.get(step, [step])))


def _is_by_rows(step: Reduce, fewest_bytes: int) -> bool:
    (x,) = step.reads
    is_large = hint(x.buffer.nbytes) >= fewest_bytes and hint(x.shape[-1]) >= FEWEST_TERMS
    return is_large and step.combine is Combine.ADD and x.dtype.is_float and x.strides[-1] == 1


def is_whole_result(loop: Map, x: View) -> bool:
    """Whether x is all of one of the loop's results, with its axes in any order."""
    own = [view for view in loop.writes if view.buffer is x.buffer]
    return len(own) == 1 and own[0].fills_buffer and x.permute(x.order_in_memory()).fills_buffer


def _totals(loop: Map, sums: Iterable[Reduce]) -> dict[Reduce, View]:
    """The results, as [..., blocks], of those sums whose blocks lie within the loop's rows."""
    *outer, columns = loop.writes[0].shape
    found = {}
    for step in sums:
        (x,), (y,) = step.reads, step.writes
        lengths = columns, x.shape[-1]
        if columns == x.shape[-1] or all(
            hint(n) % SUM_BLOCK == 0 == n % SUM_BLOCK for n in lengths
        ):
            shape = (*outer, ceil_div(columns, SUM_BLOCK))
            if total := y.permute(x.order_in_memory()).reshaped(shape):
                found[step] = total
    return found


def _fused(loop: Map, totals: dict[Reduce, View], uses: Counter[Buffer]) -> list[Step]:
    instructions, results = loop.program
    result_of = {view.buffer: n for view, n in zip(loop.writes, results, strict=True)}
    summed = [step.reads[0].buffer for step in totals]
    stored = [n for n, v in enumerate(loop.writes) if v.buffer not in summed or uses[v.buffer] > 2]
    made = (*(result_of[buffer] for buffer in summed), *(results[n] for n in stored))
    operands = [*loop.reads, *(loop.writes[n] for n in stored)]
    last, reads = len(loop.writes[0].shape) - 1, len(loop.reads)
    steps: list[Step] = []
    for first, count, length in _blocks(loop.writes[0].shape[-1]):
        views = [
            view.narrow(last, first * SUM_BLOCK, count * length).split(last, length)
            for view in operands
        ]
        views[reads:reads] = [
            replace(y, shape=(*y.shape, length), strides=(*y.strides, 0))
            for y in (total.narrow(last, first, count) for total in totals.values())
        ]
        views = merge_leading(views, trailing=1, rank=1)
        program = Program(instructions, made)
        steps.append(Map(program, tuple(views[:reads]), tuple(views[reads:]), len(totals)))
    return steps


def _blocks(terms: int) -> list[tuple[int, int, int]]:
    """The first block, the number of blocks and their length, for the whole ones and the rest."""
    if terms <= SUM_BLOCK:
        return [(0, 1, terms)]
    whole, rest = terms // SUM_BLOCK, terms % SUM_BLOCK
    return [(0, whole, SUM_BLOCK), *[(whole, 1, rest)] * bool(rest)]
