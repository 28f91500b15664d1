"""Add up a large array's rows in the loop that computes it, so that it need not be stored.

The loop takes a block of SUM_BLOCK terms as a row, and keeps the contract's lanes in registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from isoarch_kernels.core.plan import (
    SUM_BLOCK,
    Combine,
    Map,
    Plan,
    Reduce,
    Step,
    merge_leading,
    views_of,
)
from isoarch_kernels.core.scalar import Program
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer, View

# Shorter rows are faster added across each other.
FEWEST_TERMS = 64


def fuse_row_sums(plan: Plan, fewest_bytes: int) -> Plan:
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in views_of(s))))
    writers: dict[Buffer, Step] = {}
    sums: dict[Step, list[Reduce]] = {}
    reduced = [step.reads[0] for step in plan.steps if isinstance(step, Reduce)]
    by_columns = {x.buffer for x in reduced if hint(x.strides[-2]) == 1}
    for step in plan.steps:
        if isinstance(step, Reduce) and _is_by_rows(step, fewest_bytes):
            (x,), loop = step.reads, writers.get(step.reads[0].buffer)
            # The sums of columns save more, and they need the loop's rows whole.
            needs_rows = by_columns if hint(x.shape[-1]) > SUM_BLOCK else set()
            if (
                isinstance(loop, Map)
                and needs_rows.isdisjoint(view.buffer for view in loop.writes)
                and laid_out_like(loop, x)
            ):
                found = sums.setdefault(loop, [])
                if all(_is_alike(x, other.reads[0]) for other in found):
                    found.append(step)
        writers.update((view.buffer, step) for view in step.writes)
    moved = {step for found in sums.values() for step in found}
    steps: list[Step] = []
    for step in plan.steps:
        if isinstance(step, Map) and step in sums:
            steps += _fused(step, sums[step], uses)
        elif step not in moved:
            steps.append(step)
    return replace(plan, steps=tuple(steps))


def _is_by_rows(step: Reduce, fewest_bytes: int) -> bool:
    (x,) = step.reads
    is_large = hint(x.buffer.nbytes) >= fewest_bytes and hint(x.shape[-1]) >= FEWEST_TERMS
    return is_large and step.combine is Combine.ADD and x.dtype.is_float and x.strides[-1] == 1


def _is_alike(a: View, b: View) -> bool:
    return (a.shape, a.strides) == (b.shape, b.strides) and a.buffer is not b.buffer


def _order_in_memory(x: View) -> list[int]:
    """Axes of one element come first."""
    return sorted(range(len(x.shape)), key=lambda i: (hint(x.shape[i]) > 1, -hint(x.strides[i])))


def laid_out_like(loop: Map, x: View) -> list[View] | None:
    """The loop's views with the axes of x, if that is all of one of its results in any order."""
    order = _order_in_memory(x)
    in_memory = x.permute(order)
    own = [view for view in loop.writes if view.buffer is x.buffer]
    if len(own) != 1 or not (in_memory.fills_buffer and own[0].fills_buffer):
        return None
    views = [view.reshaped(in_memory.shape) for view in views_of(loop)]
    back = [order.index(axis) for axis in range(len(order))]
    return [view.permute(back) for view in views if view] if all(views) else None


def _fused(loop: Map, sums: Sequence[Reduce], uses: Counter[Buffer]) -> list[Step]:
    (x,) = sums[0].reads
    views, last = laid_out_like(loop, x), len(x.shape) - 1
    assert views
    instructions, results = loop.program
    result_of = {view.buffer: n for view, n in zip(loop.writes, results, strict=True)}
    summed = [step.reads[0].buffer for step in sums]
    stored = [n for n, v in enumerate(loop.writes) if v.buffer not in summed or uses[v.buffer] > 2]
    program = Program(
        instructions, (*map(result_of.__getitem__, summed), *(results[n] for n in stored))
    )
    operands = [*views[: len(loop.reads)], *(views[len(loop.reads) + n] for n in stored)]
    order = [*(axis for axis in _order_in_memory(x) if axis != last), last, last + 1]
    steps: list[Step] = []
    for first, count, length in _blocks(x.shape[-1]):
        parts = [
            v.narrow(last, first * SUM_BLOCK, count * length).split(last, length) for v in operands
        ]
        totals = [step.writes[0].narrow(last, first, count) for step in sums]
        parts[len(loop.reads) : len(loop.reads)] = [
            replace(y, shape=(*y.shape, length), strides=(*y.strides, 0)) for y in totals
        ]
        parts = merge_leading([view.permute(order) for view in parts], trailing=1, rank=1)
        reads, writes = tuple(parts[: len(loop.reads)]), tuple(parts[len(loop.reads) :])
        steps.append(Map(program, reads, writes, len(sums)))
    return steps


def _blocks(terms: int) -> list[tuple[int, int, int]]:
    """The first block, the number of blocks and their length, for the whole ones and the rest."""
    if terms <= SUM_BLOCK:
        return [(0, 1, terms)]
    whole, rest = terms // SUM_BLOCK, terms % SUM_BLOCK
    return [(0, whole, SUM_BLOCK), *[(whole, 1, rest)] * bool(rest)]
