"""Builds a plan, step by step, and remembers where each copy came from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from isoarch_kernels.core import storage
from isoarch_kernels.core.dtypes import BFLOAT16, FLOAT16, INT64, DType
from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.core.plan import (
    SUM_BLOCK,
    Check,
    Combine,
    Lines,
    Map,
    Matmul,
    Reduce,
    Routine,
    Step,
)
from isoarch_kernels.core.scalar import Assembler, Program
from isoarch_kernels.core.shapes import Shape, broadcast, ceil_div, resized, row_major
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import COUNTING, Buffer, View, coalesce, traced_back

# A product reads windows in place if one load brings several neighbouring columns.
NEAR = 4
# With more columns, taking the terms of bfloat16 in pairs repays any copy of the left operand.
FEW_COLUMNS = 256


class Planner:
    """What a primitive's kernel is given: it allocates buffers and adds steps."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.checks: list[Check] = []
        self.source: Source | None = None
        self.faults: View | None = None
        # The buffers that hold another view's values in row-major order. A step may read that.
        self.origins: dict[Buffer, View] = {}
        self.is_in_place = False  # whether this node's scatter writes into its operand
        self._any_fault: list[View] = []  # for each check, a word that covers it and all before

    def add_check(self, size: int, problem: str) -> View:
        """The word in which to report an index that does not fit this size."""
        assert self.faults is not None
        self.checks.append(Check(self.source, size, problem))
        return View(self.faults.buffer, (), (), len(self.checks) - 1)

    def any_fault(self) -> list[View]:
        """A word that is zero unless a check so far has failed, if there has been a check."""
        for i in range(len(self._any_fault), len(self.checks)):
            assert self.faults is not None
            word = own = View(self.faults.buffer, (), (), i)
            if self._any_fault:
                assembler, word = Assembler(), self.empty(Type(INT64, ()))
                either = assembler.load(0, INT64) | assembler.load(1, INT64)
                self.map(assembler.finish(either), [self._any_fault[-1], own], [word])
            self._any_fault.append(word)
        return self._any_fault[-1:]

    def count(self, shape: Shape = (), start: int = 0, step: int = 1) -> View:
        """A range of numbers, or with no shape one number, that takes no memory."""
        return View(COUNTING, shape, (step,) * len(shape), start)

    def stored(self, x: View) -> View:
        return self.copy(x) if x.buffer is COUNTING else x

    def empty(self, kind: Type, constant: object = None) -> View:
        return View(Buffer(kind.dtype, kind.size, constant), kind.shape, row_major(kind.shape))

    def map(self, program: Program, reads: Sequence[View], writes: Sequence[View]) -> None:
        if writes[0].size:
            counts = {n for n, view in enumerate(reads) if view.buffer is COUNTING}
            if counts:
                instructions = tuple(
                    i._replace(opcode="index") if i.opcode == "load" and i.literal in counts else i
                    for i in program.instructions
                )
                program = Program(instructions, program.results)
            views = coalesce([*reads, *writes], rank=2)
            self.steps.append(Map(program, tuple(views[: len(reads)]), tuple(views[len(reads) :])))

    def copy(self, source: View, target: View | None = None) -> View:
        target = target or self.empty(Type(source.dtype, source.shape))
        assembler = Assembler()
        value = storage.encode(storage.load(assembler, 0, source.dtype), target.dtype)
        self.map(assembler.finish(value), [source], [target])
        return target

    def zeros(self, kind: Type) -> View:
        assembler, result = Assembler(), self.empty(kind)
        self.map(assembler.finish(assembler.const(0, kind.dtype.storage)), [], [result])
        return result

    def concatenate(self, *parts: View, dim: int) -> View:
        shape = resized(parts[0].shape, dim, sum(part.shape[dim] for part in parts))
        result = self.empty(Type(parts[0].dtype, shape))
        start = 0
        for part in parts:
            self.copy(part, result.narrow(dim, start, part.shape[dim]))
            start += part.shape[dim]
        return result

    def reshape(self, x: View, shape: Shape) -> View:
        if view := x.reshaped(shape):
            return view
        copy = self.copy(x)
        self.origins[copy.buffer] = x
        return self.reshape(copy, shape)

    def reduce(self, combine: Combine, x: View, axes: Shape) -> View:
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        outer = tuple(x.shape[axis] for axis in kept)
        if x.size == 0:
            return self.zeros(Type(x.dtype, outer))
        x, terms, last = x.permute([*kept, *axes]), x.size // math.prod(outer), len(outer)
        if not x.reshaped((*outer, terms)) and hint(terms) % SUM_BLOCK == 0 == terms % SUM_BLOCK:
            # Where each block is evenly spaced, as an image's channel may be, nothing is copied.
            *runs, run = coalesce([x.permute(range(last, len(x.shape)))])[0].shape
            is_spaced = hint(run) % SUM_BLOCK == 0 == run % SUM_BLOCK
            apart = (*runs, run // SUM_BLOCK) if is_spaced else (terms // SUM_BLOCK,)
            x, end = self.reshape(x, (*outer, *apart, SUM_BLOCK)), last + len(apart)
            return self.reduce(combine, self.reduce(combine, x, (end,)), tuple(range(last, end)))
        x = self.reshape(x, (*outer, terms))
        while True:
            blocks = ceil_div(x.shape[-1], SUM_BLOCK)
            # Blocks are outermost, so that each one's results lie side by side.
            result = self.empty(Type(x.dtype, (blocks, *outer)))
            result = result.permute([*range(1, len(outer) + 1), 0])
            source, target = merge_leading([x, result], trailing=1, rank=1)
            self.steps.append(Reduce(combine, (source,), (target,)))
            if blocks == 1:
                return self.reshape(result, outer)
            x = result

    def lines(
        self,
        routine: Routine,
        combine: Combine,
        reads: Sequence[View],
        writes: Sequence[View],
        total: DType | None = None,
    ) -> None:
        if reads[0].size:
            views = merge_leading([*map(self.stored, reads), *writes], trailing=1, rank=1)
            given, filled = tuple(views[: len(reads)]), tuple(views[len(reads) :])
            self.steps.append(Lines(routine, combine, given, filled, total or filled[0].dtype))

    def matmul(self, a: View, b: View, block: int = 0) -> View:
        batch = broadcast(a.shape[:-2], b.shape[:-2])
        kind = Type(a.dtype, (*batch, a.shape[-2], b.shape[-1]))
        if kind.size == 0 or a.shape[-1] == 0:
            return self.zeros(kind)
        result = target = self.empty(kind)
        if len(b.shape) == 2 and (rows := a.reshaped((a.size // a.shape[-1], a.shape[-1]))):
            a, target, batch = rows, self.reshape(result, (rows.shape[0], b.shape[1])), ()
        if target.shape[-1] == 1:
            # Kernels are wide across columns, and a column's transpose lies the same in memory.
            a, b, target = (view.swap(-2, -1) for view in (b, a, target))
        a, (b, ranks) = self._left_operand(a, b.shape[-1]), self._right_operand(b)
        pairs = (a, 2), (b, sum(ranks)), (target, 2)
        views = [view.broadcast((*batch, *view.shape[-own:])) for view, own in pairs]
        a, b, target = merge_leading(views, trailing=2, rank=0)
        self.steps.append(Matmul((a, b), (target,), block, ranks))
        return result

    def uncopied(self, x: View) -> View:
        """Where the values lay before they were copied or widened, if strides can express it."""
        view, ranks = self._traced(x)
        return view if all(rank == 1 for rank in ranks) else x

    def _traced(self, x: View) -> tuple[View, list[int]]:
        """With the number of axes that each of x's has become."""
        origin = self.origins.get(x.buffer)
        found = origin and traced_back(x, origin)
        if not origin or not found:
            return x, [1] * len(x.shape)
        shape = tuple(n for axis in found for n in axis.shape)
        strides = tuple(n for axis in found for n in axis.strides)
        return View(origin.buffer, shape, strides, origin.offset), [len(a.shape) for a in found]

    def _left_operand(self, a: View, columns: int) -> View:
        """A transposed half is widened as it lies, since a product transposes faster."""
        turned = self.uncopied(a).swap(-2, -1)
        is_turned = hint(turned.strides[-1]) == 1 and all(map(hint, turned.strides))
        if turned.dtype is a.dtype or not is_turned or hint(columns) > FEW_COLUMNS:
            return a
        return self.copy(turned, self.empty(Type(a.dtype, turned.shape))).swap(-2, -1)

    def _right_operand(self, b: View) -> tuple[View, tuple[int, int]]:
        """At its origin, if a product can read it there."""
        view, (*batch, rows, columns) = self._traced(b)
        if rows == columns == 1:
            is_read = view.dtype in (b.dtype, BFLOAT16, FLOAT16)
        else:
            is_near = hint(view.strides[-1]) <= NEAR and all(
                n >= 0 for n in view.strides[-columns:]
            )
            is_read = view.dtype is b.dtype and is_near
        return (view, (rows, columns)) if is_read and all(n == 1 for n in batch) else (b, (1, 1))

    def needed_steps(self, outputs: Sequence[View]) -> tuple[Step, ...]:
        """All but the copies that nothing reads any more."""
        read, kept = {view.buffer for view in outputs}, []
        for step in reversed(self.steps):
            if any(view.buffer in read or view.buffer not in self.origins for view in step.writes):
                read.update(view.buffer for view in step.reads)
                kept.append(step)
        return tuple(kept[::-1])


def merge_leading(views: Sequence[View], trailing: int, rank: int) -> list[View]:
    """`trailing` counts the first view's own axes."""
    shared = len(views[0].shape) - trailing
    leading = coalesce([view.permute(range(shared)) for view in views], rank)
    return [
        replace(
            view,
            shape=lead.shape + view.shape[shared:],
            strides=lead.strides + view.strides[shared:],
        )
        for view, lead in zip(views, leading, strict=True)
    ]
