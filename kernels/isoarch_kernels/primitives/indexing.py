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
from isoarch_kernels.core.dtypes import INT64
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Sample, Type
from isoarch_kernels.core.plan import Combine, Planner, Routine
from isoarch_kernels.core.scalar import Assembler, select
from isoarch_kernels.core.shapes import resized
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import BoundsError, DTypeError, ShapeError
from isoarch_kernels.primitives import formulas, mathlib
from isoarch_kernels.primitives.checks import (
    accumulated,
    carried,
    integer,
    natural,
    normal_axis,
    same_dtype,
    sample,
)


def _check_arange(*, start: int, step: int, length: int) -> Checked:
    attrs = {"start": integer(start, "the start"), "step": integer(step, "the step")}
    attrs["length"] = natural(length, "the length")
    return [Type(INT64, (attrs["length"],))], attrs


def _check_size(*, value: int) -> Checked:
    return [Type(INT64, ())], {"value": integer(value, "a size")}


def _check_positions(index: Type, size: int) -> None:
    if index.dtype is not INT64:
        raise DTypeError(f"an index must be int64, not {index.dtype}")
    if size == 0 and index.size:
        raise BoundsError("every index is out of range for an axis of size 0")


def _check_check_index(index: Type, *, size: int, negative: bool, problem: str = "") -> Checked:
    size = natural(size, "a size")
    _check_positions(index, size)
    worded = {"problem": "".join(filter(str.isprintable, str(problem)))} if problem else {}
    return [index], {"size": size, "negative": bool(negative), **worded}


def _check_index_kernel(
    planner: Planner, index: View, size: int, negative: bool, problem: str = ""
) -> View:
    assembler, result = Assembler(), planner.empty(Type(INT64, index.shape))
    given, limit = assembler.load(0, INT64), assembler.load(1, INT64)
    place = select(given < 0, given + limit, given) if negative else given
    fits = (place >= 0) & (place < limit)
    assembler.emit("report", INT64, select(fits, 0, given), literal=2)
    others = planner.count(start=size), planner.add_check(size, problem)
    reads = [index, *(view.broadcast(index.shape) for view in others)]
    planner.map(assembler.finish(select(fits, place, given.like(0))), reads, [result])
    return result


def _check_lines(x: Type, index: Type, dim: int) -> int:
    dim = normal_axis(dim, x.shape)
    if len(x.shape) != len(index.shape) or resized(x.shape, dim, 0) != resized(index.shape, dim, 0):
        raise ShapeError(f"the shapes {x.shape} and {index.shape} may differ only on axis {dim}")
    _check_positions(index, x.shape[dim])
    return dim


def _check_gather(x: Type, index: Type, *, dim: int) -> Checked:
    return [Type(x.dtype, index.shape)], {"dim": _check_lines(x, index, dim)}


def _gather_kernel(planner: Planner, x: View, index: View, dim: int) -> View:
    assembler, result = Assembler(), planner.empty(Type(x.dtype, index.shape))
    x = planner.stored(planner.uncopied(x))
    given, last, stride = (assembler.load(i, INT64) for i in range(3))
    offset = mathlib.minimum(mathlib.maximum(given, given.like(0)), last) * stride
    fetched = assembler.emit("fetch", x.dtype.storage, offset, literal=3)
    value = storage.encode(storage.decode(fetched, x.dtype), result.dtype)
    numbers = [planner.count(start=n) for n in (x.shape[dim] - 1, x.strides[dim])]
    reads = [view.broadcast(index.shape) for view in (index, *numbers, x.narrow(dim, 0, 1))]
    planner.map(assembler.finish(value), reads, [result])
    return result


def _check_scatter(x: Type, index: Type, updates: Type, *, dim: int) -> Checked:
    dim = _check_lines(x, index, dim)
    if updates.shape != index.shape:
        raise ShapeError(f"the updates' shape is {updates.shape}, and the index's {index.shape}")
    return [Type(same_dtype(x, updates), x.shape)], {"dim": dim}


def _scatter_kernel(
    combine: Combine, planner: Planner, x: View, index: View, updates: View, dim: int
) -> View:
    result = planner.copy(x)
    reads = [index.moved_last(dim), updates.moved_last(dim)]
    planner.lines(Routine.SCATTER, combine, reads, [result.moved_last(dim)])
    return result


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
_SCATTERS = tuple(replace(s, shapes=(*s.shapes, s.shapes[1])) for s in _GATHERS)
_SCANS = (sample((19,), dim=0), sample((3, 5), dim=0), sample((2, 3, 4), dim=-1))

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
        _check_scatter,
        _SCATTERS,
        kernel=partial(_scatter_kernel, Combine.ADD),
        vjp=lambda g, out, x, index, updates, dim: (g, None, g.apply("gather", index, dim=dim)),
        widens=carried,
    ),
    _row(
        "scatter",
        _check_scatter,
        _SCATTERS,
        kernel=partial(_scatter_kernel, Combine.SET),
        vjp=_scatter_vjp,
        widens=carried,
    ),
    _row(
        "cumsum",
        _check_scan,
        _SCANS,
        kernel=partial(_scan_kernel, Combine.ADD),
        vjp=lambda g, out, x, dim: [_reverse_cumsum(g, dim)],
        widens=accumulated,
        arguments=lambda dim: [dim, None],
        namespace="aten",
    ),
    _row(
        "cumprod",
        _check_scan,
        _SCANS,
        kernel=partial(_scan_kernel, Combine.MUL),
        vjp=_cumprod_vjp,
        widens=accumulated,
        arguments=lambda dim: [dim, None],
        namespace="aten",
    ),
    Primitive(
        "running_max",
        Kind.SHORTCUT,
        _check_scan,
        tuple(replace(s, integers={0: range(-99, 99)}) for s in _SCANS),
        kernel=partial(_scan_kernel, Combine.MAX),
        composite=lambda x, dim: formulas.doubling(Term.maximum, x, dim),
        namespace="isoarch",
    ),
    _row(
        "argsort",
        _check_argsort,
        tuple(replace(s, integers={0: range(-3, 4)}) for s in _SCANS),
        kernel=_argsort_kernel,
    ),
)
