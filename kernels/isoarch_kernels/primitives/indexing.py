"""Operations on positions: ranges, gather and scatter, running totals and sorting.

gather and scatter clamp their indices, so no graph can make them touch other memory. A front end
puts `check_index` before them, which makes an index out of range an error.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from isoarch_kernels.core import storage
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BFLOAT16, INT32, INT64, DType
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Sample, Type
from isoarch_kernels.core.plan import Combine, Routine
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Assembler, Lane, select
from isoarch_kernels.core.shapes import ceil_div, resized
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import BoundsError, DTypeError, ShapeError
from isoarch_kernels.primitives import mathlib
from isoarch_kernels.primitives.checks import (
    accumulated,
    carried,
    integer,
    natural,
    normal_axis,
    same_dtype,
    sample,
)

_LONG_INDEX = 1 << 14
# A GPU gives a thread a whole line, unless the lines are so long and so few.
LONG_LINE, _FEW_LINES = 256, 4096
_SCAN_BLOCK = 32


def _check_arange(*, start: int, step: int, length: int) -> Checked:
    attrs = {"start": integer(start, "the start"), "step": integer(step, "the step")}
    attrs["length"] = natural(length, "the length")
    return [Type(INT64, (attrs["length"],))], attrs


def _check_size(*, value: int) -> Checked:
    return [Type(INT64, ())], {"value": integer(value, "a size")}


def check_positions(index: Type, size: int) -> None:
    if index.dtype is not INT64:
        raise DTypeError(f"an index must be int64, not {index.dtype}")
    if size == 0 and index.size:
        raise BoundsError("every index is out of range for an axis of size 0")


def _check_check_index(index: Type, *, size: int, negative: bool, problem: str = "") -> Checked:
    size = natural(size, "a size")
    check_positions(index, size)
    worded = {"problem": "".join(filter(str.isprintable, str(problem)))} if problem else {}
    return [index], {"size": size, "negative": bool(negative), **worded}


def _check_index_kernel(
    planner: Planner, index: View, size: int, negative: bool, problem: str = ""
) -> View:
    assembler = Assembler()
    given, limit = assembler.load(0, INT64), assembler.load(1, INT64)
    place = select(given < 0, given + limit, given) if negative else given
    fits = (place >= 0) & (place < limit)
    assembler.emit("report", INT64, select(fits, 0, given), literal=2)
    own = _distinct(index)
    others = planner.count(start=size), planner.add_check(size, problem)
    reads = [own, *(view.broadcast(own.shape) for view in others)]
    # Nobody sees the results if an index is wrong, so a long one needs no corrected copy.
    is_kept = not negative and hint(own.size) >= _LONG_INDEX
    stored = fits if is_kept else select(fits, place, given.like(0))
    result = planner.empty(Type(stored.dtype, own.shape))
    planner.map(assembler.finish(stored), reads, [result])
    return index if is_kept else result.broadcast(index.shape)


def _distinct(x: View) -> View:
    """Without the repeats that broadcasting made."""
    for axis, stride in enumerate(x.strides):
        if hint(stride) == 0 == stride and x.shape[axis] > 1:
            x = x.narrow(axis, 0, 1)
    return x


def _check_lines(x: Type, index: Type, dim: int) -> int:
    dim = normal_axis(dim, x.shape)
    if len(x.shape) != len(index.shape) or resized(x.shape, dim, 0) != resized(index.shape, dim, 0):
        raise ShapeError(f"the shapes {x.shape} and {index.shape} may differ only on axis {dim}")
    check_positions(index, x.shape[dim])
    return dim


def _check_gather(x: Type, index: Type, *, dim: int) -> Checked:
    return [Type(x.dtype, index.shape)], {"dim": _check_lines(x, index, dim)}


def _offset(
    planner: Planner, assembler: Assembler, index: View, size: int, stride: int
) -> tuple[Lane, list[View]]:
    """A clamped index times a stride, and the operands that it reads."""
    sizes = [size - 1] if hint(stride) == 1 == stride else [size - 1, stride]
    given, last, *step = (assembler.load(i, INT64) for i in range(1 + len(sizes)))
    place = mathlib.minimum(mathlib.maximum(given, given.like(0)), last)
    numbers = [planner.count(start=n).broadcast(index.shape) for n in sizes]
    return place * step[0] if step else place, [index, *numbers]


def offsets(planner: Planner, index: View, size: int, stride: int, dtype: DType) -> View:
    assembler, result = Assembler(), planner.empty(Type(dtype, index.shape))
    offset, reads = _offset(planner, assembler, index, size, stride)
    planner.map(assembler.finish(offset.convert(dtype)), reads, [result])
    return result


def _gather_kernel(planner: Planner, x: View, index: View, dim: int) -> View:
    assembler, result = Assembler(), planner.empty(Type(x.dtype, index.shape))
    x, own = planner.stored(planner.uncopied(x)), _distinct(index)
    size, stride = x.shape[dim], x.strides[dim]
    if own is not index and -(2**31) < size * stride < 2**31:
        # Offsets that serve many elements are found once, and in 32 bits they leave more lanes.
        found = offsets(planner, own, size, stride, INT32)
        offset, reads = assembler.load(0, INT32), [found.broadcast(index.shape)]
    else:
        offset, reads = _offset(planner, assembler, index, size, stride)
    fetched = assembler.emit("fetch", x.dtype.storage, offset, literal=len(reads))
    value = storage.encode(storage.decode(fetched, x.dtype), result.dtype)
    reads.append(x.narrow(dim, 0, 1).broadcast(index.shape))
    planner.map(assembler.finish(value), reads, [result])
    return result


def check_scatter(x: Type, index: Type, updates: Type, *, dim: int) -> Checked:
    dim = _check_lines(x, index, dim)
    if updates.shape != index.shape:
        raise ShapeError(f"the updates' shape is {updates.shape}, and the index's {index.shape}")
    return [Type(same_dtype(x, updates), x.shape)], {"dim": dim}


def _scatter_into(
    routine: Routine, combine: Combine, planner: Planner, x: View, *reads: View, dim: int
) -> View:
    if planner.is_in_place:
        # After a bad index the scatter does nothing, so the caller's array stays as it was.
        reads += tuple(word.broadcast(reads[0].shape) for word in planner.any_fault())
    else:
        x = planner.copy(planner.uncopied(x), planner.empty(Type(x.dtype, x.shape)))
    planner.lines(routine, combine, [view.moved_last(dim) for view in reads], [x.moved_last(dim)])
    return x


def scatter(
    combine: Combine, planner: Planner, x: View, index: View, updates: View, dim: int
) -> View:
    if (origin := planner.uncopied(updates)).dtype is BFLOAT16:
        updates = origin
    return _scatter_into(Routine.SCATTER, combine, planner, x, index, updates, dim=dim)


def _is_long_for_a_thread(x: View, dim: int) -> bool:
    count = hint(x.shape[dim])
    return count >= LONG_LINE and hint(x.size) <= count * _FEW_LINES


def gpu_scatter(
    combine: Combine, planner: Planner, x: View, index: View, updates: View, dim: int
) -> View:
    """A stable sort brings each place's updates together, in order, for a thread of its own."""
    if not _is_long_for_a_thread(index, dim):
        return scatter(combine, planner, x, index, updates, dim)
    own = _distinct(index)
    own = own.broadcast(resized(own.shape, dim, index.shape[dim]))
    places = offsets(planner, own, x.shape[dim], 1, INT64)
    order = _argsort_kernel(planner, places, dim)
    places = _gather_kernel(planner, places, order, dim).broadcast(index.shape)
    updates = _gather_kernel(planner, updates, order.broadcast(index.shape), dim)
    return _scatter_into(Routine.SORTED_SCATTER, combine, planner, x, places, updates, dim=dim)


def _scatter_vjp(grad: Term, out: Term, x: Term, index: Term, updates: Term, dim: int) -> Any:
    turns = index.positions(dim).expand(index.shape)
    last = x.builder.full(x.shape, -1, INT64).apply("scatter", index, turns, dim=dim)
    is_kept = last.apply("gather", index, dim=dim).eq(turns)
    return (last < 0).where(grad, 0), None, is_kept.where(grad.apply("gather", index, dim=dim), 0)


def _check_scan(x: Type, *, dim: int) -> Checked:
    return [x], {"dim": normal_axis(dim, x.shape)}


def _scan_kernel(combine: Combine, planner: Planner, x: View, dim: int) -> View:
    result = planner.empty(Type(x.dtype, x.shape))
    planner.lines(Routine.SCAN, combine, [x.moved_last(dim)], [result.moved_last(dim)])
    return result


def _gpu_scan(combine: Combine, planner: Planner, x: View, dim: int) -> View:
    """Integers combine in any order: so within blocks, and then from block to block."""
    if x.dtype.is_float or not _is_long_for_a_thread(x, dim):
        return _scan_kernel(combine, planner, x, dim)
    x = x.moved_last(dim)
    (*outer, count), last = x.shape, len(x.shape) - 1
    blocks = ceil_div(count, _SCAN_BLOCK)
    padded = planner.zeros(Type(x.dtype, (*outer, blocks * _SCAN_BLOCK)))
    planner.copy(x, padded.narrow(last, 0, count))
    within = _scan_kernel(
        combine, planner, planner.reshape(padded, (*outer, blocks, _SCAN_BLOCK)), last + 1
    )
    ends = _gpu_scan(combine, planner, within.narrow(last + 1, _SCAN_BLOCK - 1, 1), last)
    later = within.narrow(last, 1, blocks - 1)
    assembler = Assembler()
    a, b = (assembler.load(i, INT64) for i in range(2))
    reads = [later, ends.narrow(last, 0, blocks - 1).broadcast(later.shape)]
    planner.map(assembler.finish(a + b if combine is Combine.ADD else a * b), reads, [later])
    result = planner.reshape(within, padded.shape).narrow(last, 0, count)
    return result.permute([*range(dim), last, *range(dim, last)])


def _reverse_cumsum(x: Term, dim: int) -> Term:
    return x.flip(dim).apply("cumsum", dim=dim).flip(dim)


def _cumprod_vjp(grad: Term, out: Term, x: Term, dim: int) -> list[Term]:
    # Only the factors up to the first zero matter, and that one can't be divided out.
    zeros = x.eq(0).apply("cumsum", dim=dim)
    is_first = x.eq(0) & zeros.eq(1)
    without = is_first.where(1, x).apply("cumprod", dim=dim)
    before = _reverse_cumsum(grad * out, dim) / zeros.eq(0).where(x, 1)
    return [is_first.where(_reverse_cumsum(grad * without, dim), before)]


def _check_argsort(keys: Type, *, dim: int, first: int | None = None) -> Checked:
    """With `first`, only so many positions are found."""
    if keys.dtype is not INT64:
        raise DTypeError(f"the keys must be int64, not {keys.dtype}")
    if first is None:
        return _check_scan(keys, dim=dim)
    dim, first = normal_axis(dim, keys.shape), natural(first, "the number of positions")
    if first > keys.shape[dim]:
        raise ShapeError(f"an axis of size {keys.shape[dim]} does not have {first} positions")
    return [Type(INT64, resized(keys.shape, dim, first))], {"dim": dim, "first": first}


def _argsort_kernel(planner: Planner, keys: View, dim: int, first: int | None = None) -> View:
    keys, last = keys.moved_last(dim), len(keys.shape) - 1
    # The sort works in the whole of both lines, however little of the result is kept.
    spare, result = (planner.empty(Type(INT64, keys.shape)) for _ in range(2))
    result = result if first is None else result.narrow(last, 0, first)
    if result.size:
        planner.lines(Routine.SORT, Combine.SET, [keys], [spare, result])
    return result.permute([*range(dim), last, *range(dim, last)])


def _row(
    name: str, check: Callable[..., Checked], samples: tuple[Sample, ...], **rules: Any
) -> Primitive:
    return Primitive(name, Kind.INDEXING, check, samples, **{"namespace": "isoarch", **rules})


_GATHERS = (
    Sample(((5,), (7,)), {"dim": 0}, integers={1: range(5)}),
    Sample(((3, 4), (19, 4)), {"dim": 0}, integers={1: range(3)}),
    Sample(((2, 3, 6), (2, 3, 2)), {"dim": -1}, integers={1: range(6)}),
)
SCATTERS = tuple(replace(s, shapes=(*s.shapes, s.shapes[1])) for s in _GATHERS)
SCANS = (sample((19,), dim=0), sample((3, 5), dim=0), sample((2, 3, 4), dim=-1))

CHECK_INDEX = _row(
    "check_index",
    _check_check_index,
    (Sample(((19,),), {"size": 5, "negative": True}, integers={0: range(-5, 5)}),),
    kernel=_check_index_kernel,
)
PRIMITIVES = (
    _row(
        "arange",
        _check_arange,
        (sample(start=0, step=1, length=19), sample(start=7, step=-3, length=5)),
        kernel=lambda planner, start, step, length: planner.count((length,), start, step),
    ),
    _row(
        "size",
        _check_size,
        (sample(value=7),),
        kernel=lambda planner, value: planner.count(start=value),
    ),
    CHECK_INDEX,
    _row(
        "gather",
        _check_gather,
        _GATHERS,
        kernel=_gather_kernel,
        vjp=lambda g, out, x, index, dim: (x.zeros().apply("scatter_add", index, g, dim=dim), None),
    ),
    _row(
        "scatter_add",
        check_scatter,
        SCATTERS,
        kernel=partial(scatter, Combine.ADD),
        gpu_kernel=partial(gpu_scatter, Combine.ADD),
        vjp=lambda g, out, x, index, updates, dim: (g, None, g.apply("gather", index, dim=dim)),
        widens=carried,
    ),
    _row(
        "scatter",
        check_scatter,
        SCATTERS,
        kernel=partial(scatter, Combine.SET),
        gpu_kernel=partial(gpu_scatter, Combine.SET),
        vjp=_scatter_vjp,
        widens=carried,
    ),
    _row(
        "cumsum",
        _check_scan,
        SCANS,
        kernel=partial(_scan_kernel, Combine.ADD),
        gpu_kernel=partial(_gpu_scan, Combine.ADD),
        vjp=lambda g, out, x, dim: [_reverse_cumsum(g, dim)],
        widens=accumulated,
        arguments=lambda dim: [dim, None],
        namespace="aten",
    ),
    _row(
        "cumprod",
        _check_scan,
        SCANS,
        kernel=partial(_scan_kernel, Combine.MUL),
        gpu_kernel=partial(_gpu_scan, Combine.MUL),
        vjp=_cumprod_vjp,
        widens=accumulated,
        arguments=lambda dim: [dim, None],
        namespace="aten",
    ),
    _row(
        "argsort",
        _check_argsort,
        tuple(replace(s, integers={0: range(-3, 4)}) for s in SCANS),
        kernel=_argsort_kernel,
    ),
)
