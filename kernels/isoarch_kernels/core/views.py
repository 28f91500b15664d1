"""Buffers, and strided views of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from isoarch_kernels.core.dtypes import INT64, DType
from isoarch_kernels.core.shapes import Shape, resized, row_major
from isoarch_kernels.core.sizes import hint


@dataclass(frozen=True, eq=False)
class Buffer:
    """A constant's array is read where it lies, and never copied into the plan."""

    dtype: DType
    size: int
    constant: object = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


# It has no memory: element i is the number i. A view of it is a range, or a size.
COUNTING = Buffer(INT64, 0)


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

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> View:
        stride = self.strides[axis]
        shape = resized(self.shape, axis, length)
        strides = resized(self.strides, axis, stride * step)
        return View(self.buffer, shape, strides, self.offset + start * stride)

    def split(self, axis: int, inner: int) -> View:
        """One axis as two, of which the second has this size."""
        size, stride = self.shape[axis], self.strides[axis]
        shape = (*self.shape[:axis], size // inner, inner, *self.shape[axis + 1 :])
        strides = (*self.strides[:axis], stride * inner, *self.strides[axis:])
        return View(self.buffer, shape, strides, self.offset)

    def order_in_memory(self) -> list[int]:
        """The axes, outermost first, in the traced call. Those of one element lead."""
        places = [
            (hint(n) > 1, -hint(step)) for n, step in zip(self.shape, self.strides, strict=True)
        ]
        return sorted(range(len(places)), key=places.__getitem__)

    def moved_last(self, axis: int) -> View:
        return self.permute([*(i for i in range(len(self.shape)) if i != axis), axis])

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
            if hint(left) % hint(size) or left % size:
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


def traced_back(view: View, origin: View) -> list[View] | None:
    """For each axis of a view of a row-major copy of `origin`, the axes of that which it runs over.

    None unless the view only reshapes, permutes and broadcasts the copy.
    """
    axes = list(enumerate(zip(view.shape, view.strides, strict=True)))
    found = [View(origin.buffer, (size,), (0,)) for _, (size, _) in axes]
    moving = [i for i, (size, stride) in axes if size != 1 and stride != 0]
    moving.sort(key=lambda i: -hint(view.strides[i]))
    if not view.permute(moving).fills_buffer:
        return None
    (merged,) = coalesce([origin])
    runs = list(zip(merged.shape, merged.strides, strict=True))
    for axis in reversed(moving):
        wanted, taken = view.shape[axis], []
        while wanted != 1:
            size, stride = runs.pop()
            if hint(wanted) < hint(size):
                if size % wanted:
                    return None
                runs.append((size // wanted, stride * wanted))
                size = wanted
            elif wanted % size:
                return None
            taken.append((size, stride))
            wanted //= size
        shape, strides = zip(*taken[::-1], strict=True)
        found[axis] = View(origin.buffer, shape, strides)
    return found
