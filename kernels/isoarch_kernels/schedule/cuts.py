"""Cut a step into slices that can run apart, and find which slice each element belongs to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from isoarch_kernels.core.plan import (
    SUM_BLOCK,
    Lines,
    Map,
    Matmul,
    Reduce,
    Step,
    views_of,
    with_views,
)
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import hint, lesser
from isoarch_kernels.core.views import View


@dataclass(frozen=True)
class Slicing:
    """Element e of a buffer belongs to slice e // stride % count."""

    stride: int
    count: int

    @property
    def period(self) -> int:
        return self.stride * self.count


class Cut(NamedTuple):
    """For each view of the step, the axis that is cut and a slice's length on it, which is 0 if
    every slice takes the whole view. The last slice may be shorter."""

    step: Step
    spans: tuple[tuple[int, int], ...]

    @property
    def strides(self) -> list[int]:
        pairs = zip(views_of(self.step), self.spans, strict=True)
        return [view.strides[axis] * length for view, (axis, length) in pairs]

    def keeps_to(self, operand: int, slicing: Slicing) -> bool:
        """Whether each slice of the step touches only its own slice of this operand's buffer."""
        view, (axis, length) = views_of(self.step)[operand], self.spans[operand]
        if not length or view.strides[axis] * length != slicing.stride or slicing.stride <= 0:
            return False
        reach = view.offset % slicing.period + (length - 1) * view.strides[axis]
        for other, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
            if other == axis or size == 1:
                continue
            if 0 <= stride < slicing.stride:
                reach += (size - 1) * stride
            elif stride % slicing.period:
                return False
        return reach < slicing.stride

    def narrowed(self, first: int, slices: int) -> list[View]:
        """Views with the shapes that they have from that slice on, and their own offsets."""
        return [
            view.narrow(axis, 0, lesser(slices * length, view.shape[axis] - first * length))
            if length
            else view
            for view, (axis, length) in zip(views_of(self.step), self.spans, strict=True)
        ]


def cut(step: Step, axis: int, length: int, count: int) -> Cut | None:
    """Into `count` slices, each of this length on an axis of the step's first result.

    A reduction's last axis counts its blocks.
    """
    views, size = views_of(step), step.writes[0].shape[axis]
    is_last = axis == len(step.writes[0].shape) - 1
    # Lines that lie side by side are faster in wide strips.
    is_by_row = isinstance(step, Map | Reduce) or (
        isinstance(step, Lines) and hint(step.writes[-1].strides[-1]) == 1
    )
    if (isinstance(step, Map) and not step.sums) or (is_by_row and not is_last):
        if ceil_div(size, length) == count:
            return Cut(step, ((axis, length),) * len(views))
        if size % (count * length):
            return None
        parts = [view.split(axis, count * length) for view in views]
        return Cut(with_views(step, parts), ((axis + 1, length),) * len(views))
    if ceil_div(size, length) != count:
        return None
    if isinstance(step, Reduce):
        return Cut(step, ((axis, length * SUM_BLOCK), (axis, length)))
    if not isinstance(step, Matmul):
        return None
    batch = len(views[0].shape) - 2
    if axis < batch:
        return Cut(step, ((axis, length),) * len(views)) if _waits_for_memory(step) else None
    # A product that is cut into rows would pack its right operand again for each.
    if not batch or not is_last or len(views) > 3 or length % (unit := _columns_unit(step)):
        return None
    return Cut(step, ((0, 0), (batch + step.ranks[0], length // unit), (axis, length)))


def _waits_for_memory(step: Matmul) -> bool:
    """Whether a product has few rows, or a result that is much larger than its operands."""
    depth, (rows, columns) = step.reads[0].shape[-1], step.writes[0].shape[-2:]
    return hint(rows) <= 2 or 2 * hint(depth) <= min(hint(rows), hint(columns))


def _columns_unit(step: Matmul) -> int:
    shape = step.reads[1].shape
    return math.prod(shape[len(shape) - step.ranks[1] + 1 :])


def natural_cuts(step: Step) -> Iterator[tuple[int, int, int]]:
    """The arguments of `cut` for the thinnest slices of each axis."""
    shape = step.writes[0].shape
    for axis, size in enumerate(shape):
        length = _columns_unit(step) if isinstance(step, Matmul) and axis == len(shape) - 1 else 1
        if size > length:
            yield axis, length, size // length


def outermost_cuts(step: Step, count: int) -> Iterator[tuple[int, int, int]]:
    """The arguments of `cut` for equal slices of the first axis that has several elements."""
    for axis, size in enumerate(step.writes[0].shape):
        if hint(size) > 1:
            if not hint(size) % hint(count):
                yield axis, size // count, count
            return


def matching_cuts(step: Step, operand: int, slicing: Slicing) -> Iterator[tuple[int, int, int]]:
    """The arguments of `cut` that may slice this operand so."""
    view, rank = views_of(step)[operand], len(step.writes[0].shape)
    for axis in range(rank if len(view.shape) == rank else rank - 2):
        stride = view.strides[axis]
        if isinstance(step, Reduce) and not operand and axis == rank - 1:
            stride *= SUM_BLOCK
        if 0 < hint(stride) <= hint(slicing.stride) and not hint(slicing.stride) % hint(stride):
            yield axis, slicing.stride // stride, slicing.count


def as_traced(step: Step) -> Step:
    """With the sizes of the traced call, so that a search among its cuts makes no guards."""

    def plain(view: View) -> View:
        shape, strides = (tuple(map(hint, x)) for x in (view.shape, view.strides))
        return replace(view, shape=shape, strides=strides, offset=hint(view.offset))

    return with_views(step, list(map(plain, views_of(step))))
