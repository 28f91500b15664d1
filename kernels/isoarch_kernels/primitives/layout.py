"""Operations that only move values: chunk, cat, pad and the views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Sample, Type
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import Shape, broadcast, ceil_div, resized
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives.checks import (
    integer,
    integers,
    natural,
    normal_axis,
    same_dtype,
    sample,
)

MAX_CHUNKS = 1 << 20


def chunk_spans(size: int, chunks: int) -> list[tuple[int, int]]:
    """Each chunk's start and length. As in PyTorch, the last may be shorter."""
    if size == 0:
        return [(0, 0)] * chunks
    step = ceil_div(size, chunks)
    last = int(ceil_div(size, step)) - 1
    return [*((i * step, step) for i in range(last)), (last * step, size - last * step)]


def _check_chunk(x: Type, *, chunks: int, dim: int) -> Checked:
    chunks, dim = natural(chunks, "the number of chunks", 1), normal_axis(dim, x.shape)
    if min(chunks, x.shape[dim] or chunks) > MAX_CHUNKS:
        raise ShapeError(f"there can be at most {MAX_CHUNKS:,} chunks")
    spans = chunk_spans(x.shape[dim], chunks)
    types = [Type(x.dtype, resized(x.shape, dim, length)) for _, length in spans]
    return types, {"chunks": chunks, "dim": dim}


def _check_cat(*types: Type, dim: int) -> Checked:
    if not types:
        raise ShapeError("there is nothing to join")
    first = types[0].shape
    dim = normal_axis(dim, first)
    for t in types:
        if len(t.shape) != len(first) or resized(t.shape, dim, 0) != resized(first, dim, 0):
            raise ShapeError(f"can't join the shapes {first} and {t.shape} along axis {dim}")
    shape = resized(first, dim, sum(t.shape[dim] for t in types))
    return [Type(same_dtype(*types), shape)], {"dim": dim}


def _cat_vjp(grad: Term, out: Term, *parts: Term, dim: int) -> Sequence[Term]:
    sizes = [part.shape[dim] for part in parts]
    if all(size == sizes[0] for size in sizes):
        return list(grad.builder.apply("chunk", grad, chunks=len(parts), dim=dim))
    starts = itertools.accumulate(sizes, initial=0)
    return [grad.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _check_reshape(x: Type, *, shape: Any) -> Checked:
    asked = sizes = integers(shape, "a size")
    known = math.prod(n for n in sizes if n != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = resized(sizes, sizes.index(-1), x.size // known)
    if math.prod(sizes) != x.size or any(n < 0 for n in sizes):
        raise ShapeError(f"can't reshape {x.shape} to {asked}")
    return [Type(x.dtype, sizes)], {"shape": sizes}


def _check_expand(x: Type, *, shape: Any) -> Checked:
    asked = integers(shape, "a size")
    old = (-1,) * (len(asked) - len(x.shape)) + x.shape
    sizes = tuple(kept if n == -1 else n for n, kept in zip(asked, old, strict=False))
    if any(n < 0 for n in sizes) or broadcast(x.shape, sizes) != sizes:
        raise ShapeError(f"can't expand {x.shape} to {asked}")
    return [Type(x.dtype, sizes)], {"shape": sizes}


def _check_transpose(x: Type, *, dim0: int, dim1: int) -> Checked:
    i, j = sorted((normal_axis(dim0, x.shape), normal_axis(dim1, x.shape)))
    shape = resized(resized(x.shape, i, x.shape[j]), j, x.shape[i])
    return [Type(x.dtype, shape)], {"dim0": i, "dim1": j}


def _check_t(x: Type) -> Checked:
    if len(x.shape) > 2:
        raise ShapeError(f"takes at most two axes, not the shape {x.shape}. Use ik.transpose.")
    return [Type(x.dtype, x.shape[::-1])], {}


def _check_narrow(x: Type, *, dim: int, start: int, length: int) -> Checked:
    dim = normal_axis(dim, x.shape)
    start, length = integer(start, "the start"), integer(length, "the length")
    if not 0 <= start <= start + length <= x.shape[dim]:
        raise ShapeError(f"{start}:{start + length} is outside axis {dim} of the shape {x.shape}")
    attrs = {"dim": dim, "start": start, "length": length}
    return [Type(x.dtype, resized(x.shape, dim, length))], attrs


def _narrow_vjp(grad: Term, out: Term, x: Term, dim: int, start: int, length: int) -> Any:
    before, after = (
        [x.zeros(resized(x.shape, dim, size))] if size else []
        for size in (start, x.shape[dim] - start - length)
    )
    return [x.builder.cat([*before, grad, *after], dim)]


def _check_permute(x: Type, *, dims: Any) -> Checked:
    axes = tuple(normal_axis(i, x.shape) for i in integers(dims, "an axis"))
    if sorted(axes) != list(range(len(x.shape))):
        raise ShapeError(f"{dims} is not an order of the axes of the shape {x.shape}")
    return [Type(x.dtype, tuple(x.shape[i] for i in axes))], {"dims": axes}


def _swapped(rank: int, dim0: int, dim1: int) -> Shape:
    return resized(resized(tuple(range(rank)), dim0, dim1), dim1, dim0)


def _check_slice(x: Type, *, dim: int, start: int, length: int, step: int) -> Checked:
    dim, length = normal_axis(dim, x.shape), natural(length, "the length")
    start, step = integer(start, "the start"), integer(step, "the step")
    if length <= 1:
        start, step = start * length, 1
    if step == 0:
        raise ShapeError("the step can't be 0")
    if length and not all(0 <= i < x.shape[dim] for i in (start, start + (length - 1) * step)):
        raise ShapeError(f"the slice is outside axis {dim} of the shape {x.shape}")
    attrs = {"dim": dim, "start": start, "length": length, "step": step}
    return [Type(x.dtype, resized(x.shape, dim, length))], attrs


def spread(x: Term, dim: int, before: int, size: int, step: int = 1) -> Term:
    """Zeros, `size` long on an axis, with x's elements from `before` on and `step` apart."""
    ones, zeros = (1,) * x.ndim, (0,) * x.ndim
    after = size - before - _extent(x.shape[dim], step)
    given = {"before": before, "after": after}
    attrs = {name: resized(zeros, dim, n) for name, n in given.items()}
    return x.apply("pad", 0, **attrs, steps=resized(ones, dim, step))


def _slice_vjp(grad: Term, out: Term, x: Term, dim: int, start: int, length: int, step: int) -> Any:
    if step < 0:
        grad, start, step = grad.flip(dim), start + (length - 1) * step, -step
    return [spread(grad, dim, start, x.shape[dim], step)]


def _extent(length: int, step: int) -> int:
    return (length - 1) * step + 1 if length else 0


def _check_pad(x: Type, fill: Type, *, before: Any, after: Any, steps: Any) -> Checked:
    attrs = {
        "before": tuple(natural(n, "a width") for n in integers(before, "a width")),
        "after": tuple(natural(n, "a width") for n in integers(after, "a width")),
        "steps": tuple(natural(n, "a step", 1) for n in integers(steps, "a step")),
    }
    if any(len(sizes) != len(x.shape) for sizes in attrs.values()):
        raise ShapeError(f"needs a pair of widths for each axis of the shape {x.shape}")
    if fill.shape:
        raise ShapeError(f"the value must be a scalar, not of the shape {fill.shape}")
    axes = zip(x.shape, *attrs.values(), strict=True)
    shape = tuple(first + _extent(n, step) + last for n, first, last, step in axes)
    return [Type(same_dtype(x, fill), shape)], attrs


def padded_room(planner: Planner, x: Type, fill: View, **attrs: Shape) -> tuple[View, View]:
    """The result of `pad` with only its fill, and the part of it where x belongs."""
    (kind,), _ = _check_pad(x, Type(x.dtype, ()), **attrs)
    inside = result = planner.empty(kind)
    if kind != x:
        planner.copy(fill.broadcast(kind.shape), result)
    for axis, (start, step) in enumerate(zip(attrs["before"], attrs["steps"], strict=True)):
        inside = inside.narrow(axis, start, x.shape[axis], step)
    return result, inside


def _pad_kernel(planner: Planner, x: View, fill: View, **attrs: Shape) -> View:
    result, inside = padded_room(planner, Type(x.dtype, x.shape), fill, **attrs)
    planner.copy(x, inside)
    return result


def _pad_vjp(grad: Term, out: Term, x: Term, fill: Term, **attrs: Shape) -> list[Term]:
    inside = grad
    for dim, (start, step) in enumerate(zip(attrs["before"], attrs["steps"], strict=True)):
        inside = inside.apply("slice", dim=dim, start=start, length=x.shape[dim], step=step)
    return [inside, (x.zeros().apply("pad", 1, **attrs) > 0).where(grad, 0).sum()]


def _check_windows(x: Type, *, dim: int, size: int, step: int, dilation: int) -> Checked:
    dim, size = normal_axis(dim, x.shape), natural(size, "a window's size", 1)
    step, dilation = natural(step, "the step", 1), natural(dilation, "the dilation", 1)
    spare = x.shape[dim] - _extent(size, dilation)
    if spare < 0:
        raise ShapeError(f"the window is longer than axis {dim} of the shape {x.shape}")
    shape = (*resized(x.shape, dim, spare // step + 1), size)
    return [Type(x.dtype, shape)], {"dim": dim, "size": size, "step": step, "dilation": dilation}


def _windows_kernel(_: Planner, x: View, dim: int, size: int, step: int, dilation: int) -> View:
    starts = x.narrow(dim, 0, (x.shape[dim] - _extent(size, dilation)) // step + 1, step)
    strides = (*starts.strides, x.strides[dim] * dilation)
    return View(x.buffer, (*starts.shape, size), strides, x.offset)


def overlap_add(windows: Term, dim: int, total: int, step: int, dilation: int) -> Term:
    """Undo `windows`: add each one to its place on an axis, the first window first."""
    *outer, size = windows.shape
    count = outer[dim]
    places = windows.positions(dim) * step + windows.positions(-1) * dilation
    order = [*range(dim + 1), len(outer), *range(dim + 1, len(outer))]
    shape = resized(tuple(outer), dim, count * size)
    terms = windows.permute(order).reshape(shape)
    index = places.reshape(resized((1,) * len(outer), dim, count * size)).expand(shape)
    return windows.zeros(resized(shape, dim, total)).apply("scatter_add", index, terms, dim=dim)


def _view(name: str, check: Callable[..., Checked], *samples: Sample, **rules: Any) -> Primitive:
    return Primitive(name, Kind.VIEW, check, samples, **rules)


def _reshape(name: str) -> Primitive:
    return _view(
        name,
        _check_reshape,
        sample((), shape=(1, 1)),
        sample((6,), shape=(2, -1)),
        sample((2, 3, 4), shape=(4, 6)),
        kernel=Planner.reshape,
        vjp=lambda g, out, x, shape: [g.reshape(x.shape)],
        keeps_order=True,
    )


def _like(base: Primitive, *samples: Sample) -> Primitive:
    """`x.view_as(other)` and its kin: the base operation, with the other operand's shape."""
    kernel = base.kernel
    assert kernel is not None
    return _view(
        f"{base.name}_as",
        lambda x, other: (base.check(x, shape=other.shape)[0], {}),
        *samples,
        kernel=lambda planner, x, other: kernel(planner, x, other.shape),
        vjp=lambda g, out, x, other: [g if base is _EXPAND else g.reshape(x.shape), None],
        keeps_order=True,
    )


def _identity(name: str, vjp: Callable[..., Any]) -> Primitive:
    samples = sample(()), sample((3,))
    return _view(
        name, lambda x: ([x], {}), *samples, kernel=lambda _, x: x, vjp=vjp, keeps_order=True
    )


RESHAPES = _VIEW, RESHAPE = _reshape("view"), _reshape("reshape")
_EXPAND = _view(
    "expand",
    _check_expand,
    sample((), shape=(2, 3)),
    sample((3,), shape=(2, 3)),
    sample((2, 1, 3), shape=(-1, 4, 3)),
    kernel=lambda _, x, shape: x.broadcast(shape),
    vjp=lambda g, out, x, shape: [g],
    arguments=lambda shape: [shape, False],
    keeps_order=True,
)
ALIAS = _identity("alias", lambda g, out, x: [g])
CHUNK = Primitive(
    "chunk",
    Kind.SPLIT_OR_JOIN,
    _check_chunk,
    (sample((7,), chunks=3, dim=0), sample((3, 8), chunks=4, dim=-1)),
    kernel=lambda _, x, chunks, dim: [
        x.narrow(dim, *span) for span in chunk_spans(x.shape[dim], chunks)
    ],
    vjp=lambda grads, outs, x, chunks, dim: [x.builder.cat(grads, dim)],
    gives_many=True,
)
CAT = Primitive(
    "cat",
    Kind.SPLIT_OR_JOIN,
    _check_cat,
    (sample((2,), (5,), dim=0), sample((3, 2), (3, 2), (3, 2), dim=1)),
    kernel=Planner.concatenate,
    vjp=_cat_vjp,
)
TRANSPOSE = _view(
    "transpose",
    _check_transpose,
    sample((3,), dim0=0, dim1=-1),
    sample((2, 3, 4), dim0=2, dim1=0),
    kernel=lambda _, x, dim0, dim1: x.swap(dim0, dim1),
    vjp=lambda g, out, x, dim0, dim1: [g.transpose(dim0, dim1)],
    axes=_swapped,
)

PRIMITIVES = (
    CHUNK,
    CAT,
    _VIEW,
    _like(_VIEW, sample((), (1,)), sample((6,), (2, 3))),
    RESHAPE,
    _like(RESHAPE, sample((1,), ()), sample((2, 3), (3, 2))),
    _EXPAND,
    _like(_EXPAND, sample((), (3,)), sample((3,), (2, 3))),
    TRANSPOSE,
    _view(
        "t",
        _check_t,
        sample(()),
        sample((3,)),
        sample((3, 5)),
        kernel=lambda _, x: x.permute(range(len(x.shape))[::-1]),
        vjp=lambda g, out, x: [g.apply("t")],
        axes=lambda rank: tuple(range(rank))[::-1],
    ),
    _view(
        "narrow",
        _check_narrow,
        sample((5,), dim=0, start=0, length=2),
        sample((3, 5), dim=1, start=1, length=3),
        kernel=lambda _, x, dim, start, length: x.narrow(dim, start, length),
        vjp=_narrow_vjp,
        keeps_order=True,
    ),
    ALIAS,
    _identity("detach", lambda g, out, x: [None]),
    _view(
        "permute",
        _check_permute,
        sample((3,), dims=(0,)),
        sample((3, 3, 3), dims=(2, 0, -2)),
        kernel=lambda _, x, dims: x.permute(dims),
        vjp=lambda g, out, x, dims: [g.permute([dims.index(i) for i in range(x.ndim)])],
        axes=lambda rank, dims: dims,
    ),
    _view(
        "slice",
        _check_slice,
        sample((5,), dim=0, start=4, length=5, step=-1),
        sample((3, 8), dim=1, start=1, length=3, step=3),
        sample((7, 2), dim=0, start=5, length=2, step=-3),
        kernel=lambda _, x, dim, start, length, step: x.narrow(dim, start, length, step),
        vjp=_slice_vjp,
        namespace="isoarch",
    ),
    _view(
        "windows",
        _check_windows,
        sample((7,), dim=0, size=3, step=1, dilation=1),
        sample((9, 2), dim=0, size=2, step=3, dilation=2),
        kernel=_windows_kernel,
        vjp=lambda g, out, x, dim, size, step, dilation: [
            overlap_add(g, dim, x.shape[dim], step, dilation)
        ],
        namespace="isoarch",
    ),
    Primitive(
        "pad",
        Kind.INDEXING,
        _check_pad,
        (
            sample((3,), (), before=(2,), after=(0,), steps=(1,)),
            sample((2, 3), (), before=(0, 1), after=(2, 1), steps=(3, 1)),
        ),
        kernel=_pad_kernel,
        vjp=_pad_vjp,
        namespace="isoarch",
        promotes=0,
    ),
)
