"""Operations that move no value: chunk, cat and the views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.errors import ShapeError
from isoarch_kernels.functional import cat, zeros
from isoarch_kernels.graph import Array, Type
from isoarch_kernels.ops.base import (
    Checked,
    Kind,
    Op,
    Sample,
    integer,
    integers,
    normal_axis,
    same_dtype,
    sample,
)
from isoarch_kernels.plan import Planner, View
from isoarch_kernels.shapes import broadcast, ceil_div, resized
from isoarch_kernels.tensor import Tensor


def _chunk_spans(size: int, chunks: int) -> list[tuple[int, int]]:
    """Each chunk's start and length. As in PyTorch, the last may be shorter."""
    if size == 0:
        return [(0, 0)] * chunks
    step = ceil_div(size, chunks)
    return [(start, min(step, size - start)) for start in range(0, size, step)]


def _check_chunk(x: Type, *, chunks: int, dim: int) -> Checked:
    chunks, dim = integer(chunks, "the number of chunks"), normal_axis(dim, x.shape)
    if chunks < 1:
        raise ShapeError(f"the number of chunks must be positive, not {chunks}")
    spans = _chunk_spans(x.shape[dim], chunks)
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


def _cat_vjp(grad: Tensor, out: Tensor, *parts: Tensor, dim: int) -> Sequence[Tensor]:
    sizes = [part.shape[dim] for part in parts]
    if len(set(sizes)) == 1:
        return list(grad.chunk(len(parts), dim))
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


def _narrow(x: Array, dim: int, start: int, length: int) -> Array:
    return x.take(np.arange(start, start + length), dim)


def _narrow_vjp(grad: Tensor, out: Tensor, x: Tensor, dim: int, start: int, length: int) -> Any:
    before, after = (
        [zeros(resized(x.shape, dim, size), x.dtype)] if size else []
        for size in (start, x.shape[dim] - start - length)
    )
    return [cat([*before, grad, *after], dim)]


def _reshape(name: str) -> Op:
    return Op(
        name,
        Kind.VIEW,
        _check_reshape,
        lambda x, shape: x.reshape(shape),
        (sample((), shape=(1, 1)), sample((6,), shape=(2, -1)), sample((2, 3, 4), shape=(4, 6))),
        kernel=Planner.reshape,
        vjp=lambda g, out, x, shape: [g.reshape(x.shape)],
    )


def _like(base: Op, *samples: Sample) -> Op:
    """`x.view_as(other)` and its kin: the base operation, with the other operand's shape."""
    kernel: Callable[..., View] | None = base.kernel
    assert kernel is not None
    return Op(
        f"{base.name}_as",
        Kind.VIEW,
        lambda x, other: (base.check(x, shape=other.shape)[0], {}),
        lambda x, other: base.reference(x, other.shape),
        samples,
        kernel=lambda planner, x, other: kernel(planner, x, other.shape),
        vjp=lambda g, out, x, other: [g if base is _EXPAND else g.reshape(x.shape), None],
    )


def _identity(name: str, vjp: Callable[..., Any]) -> Op:
    samples = (sample(()), sample((3,)))
    return Op(name, Kind.VIEW, lambda x: ([x], {}), np.asarray, samples, lambda _, x: x, vjp=vjp)


_VIEW, _RESHAPE = _reshape("view"), _reshape("reshape")
_EXPAND = Op(
    "expand",
    Kind.VIEW,
    _check_expand,
    np.broadcast_to,
    (sample((), shape=(2, 3)), sample((3,), shape=(2, 3)), sample((2, 1, 3), shape=(-1, 4, 3))),
    kernel=lambda _, x, shape: x.broadcast(shape),
    vjp=lambda g, out, x, shape: [g],
    arguments=lambda shape: [shape, False],
)

OPS = (
    Op(
        "chunk",
        Kind.SPLIT_OR_JOIN,
        _check_chunk,
        lambda x, chunks, dim: [_narrow(x, dim, *s) for s in _chunk_spans(x.shape[dim], chunks)],
        (sample((7,), chunks=3, dim=0), sample((3, 8), chunks=4, dim=-1)),
        kernel=lambda _, x, chunks, dim: [
            x.narrow(dim, *span) for span in _chunk_spans(x.shape[dim], chunks)
        ],
        vjp=lambda grads, outs, x, chunks, dim: [cat(grads, dim)],
        gives_many=True,
    ),
    Op(
        "cat",
        Kind.SPLIT_OR_JOIN,
        _check_cat,
        lambda *parts, dim: np.concatenate(parts, dim),
        (sample((2,), (5,), dim=0), sample((3, 2), (3, 2), (3, 2), dim=1)),
        kernel=Planner.concatenate,
        vjp=_cat_vjp,
    ),
    _VIEW,
    _like(_VIEW, sample((), (1,)), sample((6,), (2, 3))),
    _RESHAPE,
    _like(_RESHAPE, sample((1,), ()), sample((2, 3), (3, 2))),
    _EXPAND,
    _like(_EXPAND, sample((), (3,)), sample((3,), (2, 3))),
    Op(
        "transpose",
        Kind.VIEW,
        _check_transpose,
        lambda x, dim0, dim1: x.swapaxes(dim0, dim1),
        (sample((3,), dim0=0, dim1=-1), sample((2, 3, 4), dim0=2, dim1=0)),
        kernel=lambda _, x, dim0, dim1: x.swap(dim0, dim1),
        vjp=lambda g, out, x, dim0, dim1: [g.transpose(dim0, dim1)],
    ),
    Op(
        "t",
        Kind.VIEW,
        _check_t,
        np.transpose,
        (sample(()), sample((3,)), sample((3, 5))),
        kernel=lambda _, x: x.permute(range(len(x.shape))[::-1]),
        vjp=lambda g, out, x: [g.t()],
    ),
    Op(
        "narrow",
        Kind.VIEW,
        _check_narrow,
        _narrow,
        (sample((5,), dim=0, start=0, length=2), sample((3, 5), dim=1, start=1, length=3)),
        kernel=lambda _, x, dim, start, length: x.narrow(dim, start, length),
        vjp=_narrow_vjp,
    ),
    _identity("alias", lambda g, out, x: [g]),
    _identity("detach", lambda g, out, x: [None]),
)
