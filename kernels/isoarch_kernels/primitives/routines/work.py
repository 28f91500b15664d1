"""A primitive made of procedures. Its memory is laid out once, for a plan or for the reference."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import FLOAT64, Array, DType, named
from isoarch_kernels.core.nodes import Checked, Primitive
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.procedure import MOST_WORKERS, Procedure
from isoarch_kernels.core.shapes import Shape, ceil_div, row_major
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.core.views import Buffer, View
from isoarch_kernels.primitives.routines.base import Run, row
from isoarch_kernels.primitives.routines.language import MEANS
from isoarch_kernels.primitives.routines.symbols import Block, Kind, Number, Writer

_Body = Callable[..., None]


def turned(x: View) -> View:
    return x.swap(-2, -1)


def cost_of(x: View) -> int:
    """Rough nanoseconds to factorise one of these matrices."""
    rows, columns = x.shape[-2:]
    return rows * columns * (lesser(rows, columns) + 100) // 50


def pieces(size: int, length: int) -> list[tuple[int, int, int]]:
    """The start, count and length of the whole pieces, and then of what is left."""
    left = size % length
    return [(0, size // length, length)] + ([(size - left, 1, left)] if left else [])


class Work(abc.ABC):
    """Each view has the axes of `batch` first. A procedure gets the rest: a vector or a matrix."""

    batch: Shape = ()

    @abc.abstractmethod
    def buffer(self, dtype: DType, size: int) -> Buffer: ...

    @abc.abstractmethod
    def copy_into(self, source: View, target: View) -> None: ...

    @abc.abstractmethod
    def run(
        self,
        body: _Body,
        cost: int,
        reads: Sequence[View],
        writes: Sequence[View],
        spares: Sequence[Shape] = (),
        **settings: Any,
    ) -> None:
        """Call `body(*reads, *writes, *spares, **settings)` for each item, at this cost for each.

        A spare array holds anything at first.
        """

    def _laid_out(self, batch: Shape, shape: Shape, dtype: DType) -> View:
        *outer, columns = shape
        # A long row takes an odd number of cache lines, so that a column spreads over the cache.
        spaced = ceil_div(columns + 8, 16) * 16 - 8
        whole = (*batch, *outer, columns + lesser(columns // 32, 1) * (spaced - columns))
        # A result that does not fill its buffer is copied, which makes its NaNs canonical.
        return View(self.buffer(dtype, math.prod(whole) + 1), (*batch, *shape), row_major(whole))

    def empty(self, *shape: int, dtype: DType = FLOAT64) -> View:
        return self._laid_out(self.batch, shape, dtype)

    def copy(self, x: View) -> View:
        target = self._laid_out(self.batch, x.shape[len(self.batch) :], x.dtype)
        self.copy_into(x, target)
        return target

    def flat(self, x: View, is_written: bool = False) -> View:
        """As one contiguous vector."""
        if not is_written and x.fills_buffer:
            return View(x.buffer, (x.size,), (1,))
        buffer = self.buffer(x.dtype, x.size + 1)
        self.copy_into(x, View(buffer, x.shape, row_major(x.shape)))
        return View(buffer, (x.size,), (1,))

    def in_place(self, x: View) -> View:
        """For reading. It is copied only if it does not lie as a procedure needs."""
        own = x.shape[len(self.batch) :]
        is_fit = x.strides[-1] == 1 and x.reshaped((math.prod(self.batch), *own))
        return x if is_fit and x.buffer.size else self.copy(x)


class _Planned(Work):
    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    def buffer(self, dtype: DType, size: int) -> Buffer:
        return Buffer(dtype, size)

    def copy_into(self, source: View, target: View) -> None:
        self.planner.copy(source, target)

    def run(
        self,
        body: _Body,
        cost: int,
        reads: Sequence[View],
        writes: Sequence[View],
        spares: Sequence[Shape] = (),
        **settings: Any,
    ) -> None:
        items, rank = math.prod(self.batch), len(self.batch)
        if items == 0:
            return
        workers = lesser(items, MOST_WORKERS)
        views = []
        for x in (*reads, *writes):
            apart = next((x.strides[i] for i in reversed(range(rank)) if x.shape[i] != 1), 0)
            views.append(
                replace(x, shape=(items, *x.shape[rank:]), strides=(apart, *x.strides[rank:]))
            )
        views += [self._laid_out((workers,), shape, FLOAT64) for shape in spares]
        kinds = tuple((x.dtype, len(x.shape) - 1) for x in views)
        text = _translated(body, kinds, tuple(settings.items()))
        views = [
            x
            if len(x.shape) == 3
            else replace(x, shape=(x.shape[0], 1, x.shape[1]), strides=(x.strides[0], 0, 1))
            for x in views
        ]
        given, filled = tuple(views[: len(reads)]), tuple(views[len(reads) :])
        step = Procedure(text, given, filled, len(spares), items, workers, items * cost)
        self.planner.steps.append(step)


@functools.cache
def _translated(body: _Body, kinds: tuple[tuple[DType, int], ...], settings: Any) -> str:
    writer, arrays = Writer(), []
    for n, (dtype, rank) in enumerate(kinds):
        rows, columns, stride = (
            Number(writer, Kind.WORD, f"{name}{n}") for name in ("rows", "columns", "stride")
        )
        arrays.append(
            Block(writer, dtype, f"at{n}", 0, (rows, columns)[-rank:], (stride, 1)[-rank:])
        )
    _call(writer, body, arrays, dict(settings))
    return "\n".join([*writer.variables, *writer.lines])


def _call(means: Writer | Run, body: _Body, arrays: Sequence[Any], settings: Any) -> None:
    token = MEANS.set(means)
    try:
        body(*arrays, **settings)
    finally:
        MEANS.reset(token)


def _array(x: View) -> Array:
    size, memory = x.dtype.itemsize, x.buffer.constant
    assert isinstance(memory, np.ndarray)
    return np.lib.stride_tricks.as_strided(
        memory[x.offset :], x.shape, [n * size for n in x.strides]
    )


class _Interpreted(Work):
    """Fresh memory holds NaNs, so that reading it shows."""

    def __init__(self, run: Run) -> None:
        self.means = run

    def buffer(self, dtype: DType, size: int) -> Buffer:
        return Buffer(dtype, size, np.full(size, math.nan if dtype.is_float else -1, dtype.host))

    def copy_into(self, source: View, target: View) -> None:
        _array(target)[...] = _array(source)

    def run(
        self,
        body: _Body,
        cost: int,
        reads: Sequence[View],
        writes: Sequence[View],
        spares: Sequence[Shape] = (),
        **settings: Any,
    ) -> None:
        arrays = [_array(x) for x in (*reads, *writes)]
        for item in np.ndindex(self.batch):
            fresh = [np.full(shape, math.nan) for shape in spares]
            _call(self.means, body, [*(x[item] for x in arrays), *fresh], settings)


def compiled_row(
    name: str,
    arrange: Callable[..., Any],
    check: Callable[..., Checked],
    *rules: Any,
    **traits: Any,
) -> Primitive:
    """`arrange(work, *views, **attrs)` sets the batch, runs procedures and gives the results."""

    def routine(run: Run, *arrays: Array, **attrs: Any) -> Any:
        buffers = [Buffer(named(x.dtype), x.size, x.ravel()) for x in arrays]
        views = [View(b, x.shape, row_major(x.shape)) for b, x in zip(buffers, arrays, strict=True)]
        made = arrange(_Interpreted(run), *views, **attrs)
        return _array(made) if isinstance(made, View) else list(map(_array, made))

    def kernel(planner: Planner, *views: View, **attrs: Any) -> Any:
        return arrange(_Planned(planner), *map(planner.stored, views), **attrs)

    return replace(row(name, routine, check, *rules, **traits), kernel=kernel)
