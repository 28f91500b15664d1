"""A plan: buffers, and the kernel launches that fill them. Every device runs the same plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from isoarch_kernels.exact import SUM_BLOCK
from isoarch_kernels.graph import ITEMSIZE, Array, Shape, Type
from isoarch_kernels.scalar import Builder, Program
from isoarch_kernels.shapes import broadcast, ceil_div, resized, row_major


@dataclass(frozen=True, eq=False)
class Buffer:
    dtype: str
    size: int
    constant: Array | None = None

    @property
    def nbytes(self) -> int:
        return self.size * ITEMSIZE[self.dtype]


@dataclass(frozen=True)
class View:
    """Elements of a buffer. The offset and the strides count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def narrow(self, axis: int, start: int, length: int) -> View:
        offset = self.offset + start * self.strides[axis]
        return replace(self, shape=resized(self.shape, axis, length), offset=offset)

    def permute(self, axes: Iterable[int]) -> View:
        pairs = [(self.shape[axis], self.strides[axis]) for axis in axes]
        return replace(self, shape=tuple(n for n, _ in pairs), strides=tuple(s for _, s in pairs))

    def swap(self, i: int, j: int) -> View:
        axes = list(range(len(self.shape)))
        axes[i], axes[j] = axes[j], axes[i]
        return self.permute(axes)

    def broadcast(self, shape: Shape) -> View:
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in another shape, if strides can express it."""
        if self.size <= 1:
            return replace(self, shape=shape, strides=row_major(shape))
        (merged,) = coalesce([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides = []
        left = stride = 1
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    @property
    def fills_buffer(self) -> bool:
        in_order = coalesce([self])[0].strides in ((), (1,))
        return in_order and self.offset == 0 and self.size == self.buffer.size


def coalesce(views: Sequence[View], rank: int = 0) -> list[View]:
    """Merge the axes that all the views, of one shape, step through as one. Pad up to `rank`."""
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis, size in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if size == 1:
            continue
        if steps and steps[-1] == [stride * size for stride in strides]:
            size *= sizes.pop()
            steps.pop()
        sizes.append(size)
        steps.append(strides)
    while len(sizes) < rank:
        sizes.insert(0, 1)
        steps.insert(0, [0] * len(views))
    return [
        View(view.buffer, tuple(sizes), tuple(step[i] for step in steps), view.offset)
        for i, view in enumerate(views)
    ]


@dataclass(frozen=True, eq=False)
class Map:
    """Run a scalar program on each element. The views have one shape, with two axes or more."""

    program: Program
    reads: tuple[View, ...]
    writes: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class Reduce:
    """Combine each block of SUM_BLOCK terms: [..., terms] to [..., blocks]."""

    combine: str
    reads: tuple[View]
    writes: tuple[View]


@dataclass(frozen=True, eq=False)
class Matmul:
    """[..., m, k] times [..., k, n], into a row-major [..., m, n]."""

    reads: tuple[View, View]
    writes: tuple[View]


Step: TypeAlias = Map | Reduce | Matmul


@dataclass(frozen=True)
class Plan:
    """Each output is a buffer of its own, in row-major order, that a step fills."""

    inputs: tuple[View, ...]
    steps: tuple[Step, ...]
    outputs: tuple[View, ...]

    def buffers(self) -> dict[Buffer, tuple[int, int]]:
        """Each buffer that is neither an input nor an output, with its first and last step."""
        outer = {view.buffer for view in (*self.inputs, *self.outputs)}
        spans: dict[Buffer, tuple[int, int]] = {}
        for i, step in enumerate(self.steps):
            for view in (*step.reads, *step.writes):
                if view.buffer not in outer:
                    first, _ = spans.get(view.buffer, (i, i))
                    spans[view.buffer] = first, i
        return spans


class Planner:
    """What an operation's kernel is given: it allocates buffers and adds steps."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def empty(self, kind: Type, constant: Array | None = None) -> View:
        return View(Buffer(kind.dtype, kind.size, constant), kind.shape, row_major(kind.shape))

    def map(self, program: Program, reads: Sequence[View], writes: Sequence[View]) -> None:
        if writes[0].size:
            views = coalesce([*reads, *writes], rank=2)
            self.steps.append(Map(program, tuple(views[: len(reads)]), tuple(views[len(reads) :])))

    def copy(self, source: View, target: View | None = None) -> View:
        target = target or self.empty(Type(source.buffer.dtype, source.shape))
        builder = Builder()
        self.map(builder.finish(builder.load(0, source.buffer.dtype)), [source], [target])
        return target

    def zeros(self, kind: Type) -> View:
        builder, result = Builder(), self.empty(kind)
        self.map(builder.finish(builder.const(0, kind.dtype)), [], [result])
        return result

    def concatenate(self, *parts: View, dim: int) -> View:
        shape = resized(parts[0].shape, dim, sum(part.shape[dim] for part in parts))
        result = self.empty(Type(parts[0].buffer.dtype, shape))
        start = 0
        for part in parts:
            self.copy(part, result.narrow(dim, start, part.shape[dim]))
            start += part.shape[dim]
        return result

    def reshape(self, x: View, shape: Shape) -> View:
        return x.reshaped(shape) or self.reshape(self.copy(x), shape)

    def reduce(self, combine: str, x: View, axes: Shape) -> View:
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        outer = tuple(x.shape[axis] for axis in kept)
        if x.size == 0:
            return self.zeros(Type(x.buffer.dtype, outer))
        x = self.reshape(x.permute([*kept, *axes]), (*outer, x.size // math.prod(outer)))
        while True:
            blocks = ceil_div(x.shape[-1], SUM_BLOCK)
            # Blocks are outermost, so that each one's results lie side by side.
            result = self.empty(Type(x.buffer.dtype, (blocks, *outer)))
            result = result.permute([*range(1, len(outer) + 1), 0])
            source, target = _merge_leading([x, result], trailing=1, rank=1)
            self.steps.append(Reduce(combine, (source,), (target,)))
            if blocks == 1:
                return self.reshape(result, outer)
            x = result

    def matmul(self, a: View, b: View) -> View:
        batch = broadcast(a.shape[:-2], b.shape[:-2])
        kind = Type(a.buffer.dtype, (*batch, a.shape[-2], b.shape[-1]))
        if kind.size == 0 or a.shape[-1] == 0:
            return self.zeros(kind)
        result = target = self.empty(kind)
        if len(b.shape) == 2 and (rows := a.reshaped((a.size // a.shape[-1], a.shape[-1]))):
            a, target, batch = rows, self.reshape(result, (rows.shape[0], b.shape[1])), ()
        views = [view.broadcast((*batch, *view.shape[-2:])) for view in (a, b, target)]
        a, b, target = _merge_leading(views, trailing=2, rank=0)
        if target.shape[-1] == 1:
            # Kernels are wide across columns, and a column's transpose lies the same in memory.
            a, b, target = (view.swap(-2, -1) for view in (b, a, target))
        self.steps.append(Matmul((a, b), (target,)))
        return result


def _merge_leading(views: Sequence[View], trailing: int, rank: int) -> list[View]:
    leading = coalesce([view.permute(range(len(view.shape) - trailing)) for view in views], rank)
    return [
        replace(
            view,
            shape=lead.shape + view.shape[-trailing:],
            strides=lead.strides + view.strides[-trailing:],
        )
        for view, lead in zip(views, leading, strict=True)
    ]
