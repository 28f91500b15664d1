"""Shortcuts for scans and scatters. A CPU makes one pass where their formulas make several."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from isoarch_kernels.core import dtypes
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BFLOAT16, FLOAT32, FLOAT64, INT64, DType
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Sample, Type
from isoarch_kernels.core.plan import Combine, Routine
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import resized
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import DTypeError, ShapeError
from isoarch_kernels.primitives import formulas, indexing
from isoarch_kernels.primitives.checks import float_dtype, normal_axis, numeric_dtype, same_dtype
from isoarch_kernels.primitives.formulas import cast, unsqueeze

_SCANS = {"cumsum": Combine.ADD, "cumprod": Combine.MUL}


def _is_wide(x: Type, *others: Type, **attrs: Any) -> bool:
    return x.dtype in (FLOAT32, FLOAT64, INT64)


def _check_wide_scan(x: Type, *, dim: int, scan: str, dtype: Any, only_last: bool) -> Checked:
    dim, dtype = normal_axis(dim, x.shape), dtypes.named(dtype)
    if scan not in _SCANS or (only_last and not x.shape[dim]):
        raise ShapeError(f"axis {dim} of the shape {x.shape} has no such total: {scan!r}")
    result = Type(dtype, resized(x.shape, dim, 1) if only_last else x.shape)
    for kind in (x, result):
        float_dtype(kind)
    return [result], {"dim": dim, "scan": scan, "dtype": dtype, "only_last": bool(only_last)}


def _wide_scan(x: Term, dim: int, scan: str, dtype: DType, only_last: bool) -> Term:
    """Running totals in float64, each rounded to the dtype."""
    totals = cast(x, FLOAT64).apply(scan, dim=dim)
    return cast(totals.narrow(dim, x.shape[dim] - 1, 1) if only_last else totals, dtype)


def _wide_scan_kernel(
    planner: Planner, x: View, dim: int, scan: str, dtype: DType, only_last: bool
) -> View:
    result = planner.empty(Type(dtype, resized(x.shape, dim, 1) if only_last else x.shape))
    target = result.broadcast(x.shape).moved_last(dim)
    planner.lines(Routine.SCAN, _SCANS[scan], [x.moved_last(dim)], [target], total=FLOAT64)
    return result


def _extreme(is_max: bool) -> Combine:
    return Combine.MAX if is_max else Combine.MIN


def _check_records(x: Type, *, dim: int, is_max: bool) -> Checked:
    return [x, Type(INT64, x.shape)], {"dim": normal_axis(dim, x.shape), "is_max": bool(is_max)}


def _records(x: Term, dim: int, is_max: bool) -> tuple[Term, Term]:
    """The running extreme and its position. A NaN wins, and of equal values the last."""
    keys = formulas.sort_keys(x if is_max else formulas.flipped(x))
    is_record = keys.eq(formulas.doubling(Term.maximum, keys, dim))
    places = formulas.doubling(Term.maximum, is_record.where(x.positions(dim), 0), dim)
    return x.apply("gather", places, dim=dim), places


def _records_kernel(planner: Planner, x: View, dim: int, is_max: bool) -> list[View]:
    results = [planner.empty(Type(dtype, x.shape)) for dtype in (x.dtype, INT64)]
    targets = [view.moved_last(dim) for view in results]
    planner.lines(Routine.RECORDS, _extreme(is_max), [x.moved_last(dim)], targets)
    return results


def _check_scatter_extreme(*types: Type, dim: int, is_max: bool) -> Checked:
    results, attrs = indexing.check_scatter(*types, dim=dim)
    numeric_dtype(*results)
    return results, {**attrs, "is_max": bool(is_max)}


def _scatter_extreme(x: Term, index: Term, updates: Term, dim: int, is_max: bool) -> Term:
    combine = Term.maximum if is_max else Term.minimum
    index = index.maximum(0).minimum(x.shape[dim] - 1)
    return formulas.scatter_by_doubling(combine, x, index, updates, dim, include_self=True)


def _check_transfer(x: Type, places: Type, table: Type, rows: Type, factors: Type) -> Checked:
    if not (
        len(x.shape) == len(table.shape) == len(rows.shape) + 1 == 2
        and x.shape[1] == table.shape[1]
        and places.shape == rows.shape == factors.shape
    ):
        raise ShapeError("takes two matrices of one width, and three vectors of one length")
    indexing.check_positions(places, x.shape[0])
    indexing.check_positions(rows, table.shape[0])
    if float_dtype(table).compute is not same_dtype(x, factors):
        raise DTypeError(f"rows of {table.dtype} can't be added to {x.dtype}")
    return [x], {}


def _transfer(x: Term, places: Term, table: Term, rows: Term, factors: Term) -> Term:
    """`x[places[i]] += table[rows[i]] * factors[i]`, in order."""
    terms = cast(formulas.take(table, rows, 0), x.dtype) * unsqueeze(factors, 1)
    return x.apply("scatter_add", unsqueeze(places, 1).expand(terms.shape), terms, dim=0)


def _transfer_kernel(
    planner: Planner, x: View, places: View, table: View, rows: View, factors: View
) -> View:
    result, shape = planner.copy(x), (x.shape[1], *rows.shape)
    places, rows = (
        indexing.offsets(planner, index, of.shape[0], 1, INT64).broadcast(shape)
        for index, of in ((places, x), (rows, table))
    )
    reads = [places, table.swap(0, 1), rows, factors.broadcast(shape)]
    planner.lines(Routine.TRANSFER, Combine.ADD, reads, [result.swap(0, 1)])
    return result


def _shortcut(
    name: str, check: Callable[..., Checked], samples: tuple[Sample, ...], **rules: Any
) -> Primitive:
    return Primitive(name, Kind.SHORTCUT, check, samples, namespace="isoarch", **rules)


def _varied(samples: tuple[Sample, ...], *settings: dict[str, Any]) -> tuple[Sample, ...]:
    return tuple(replace(s, attrs={**s.attrs, **more}) for s in samples for more in settings)


_EXTREMES = {"is_max": True}, {"is_max": False}

PRIMITIVES = (
    _shortcut(
        "wide_scan",
        _check_wide_scan,
        _varied(
            indexing.SCANS,
            {"scan": "cumsum", "dtype": "float32", "only_last": False},
            {"scan": "cumprod", "dtype": "float64", "only_last": True},
        ),
        composite=_wide_scan,
        kernel=_wide_scan_kernel,
        suits=lambda x, dtype, **attrs: _is_wide(x) and dtype in (FLOAT32, FLOAT64),
    ),
    _shortcut(
        "records",
        _check_records,
        _varied(indexing.SCANS, *_EXTREMES),
        composite=_records,
        kernel=_records_kernel,
        suits=_is_wide,
        gives_many=True,
    ),
    # `scatter`, with no widening of narrow dtypes.
    _shortcut(
        "overwrite",
        indexing.check_scatter,
        indexing.SCATTERS,
        composite=lambda x, index, updates, dim: x.apply("scatter", index, updates, dim=dim),
        kernel=partial(indexing.scatter, Combine.SET),
        gpu_kernel=partial(indexing.gpu_scatter, Combine.SET),
    ),
    _shortcut(
        "scatter_extreme",
        _check_scatter_extreme,
        _varied(indexing.SCATTERS, *_EXTREMES),
        composite=_scatter_extreme,
        kernel=lambda *given, is_max, **attrs: indexing.scatter(_extreme(is_max), *given, **attrs),
        suits=_is_wide,
    ),
    _shortcut(
        "transfer",
        _check_transfer,
        (Sample(((3, 19), (7,), (5, 19), (7,), (7,)), integers={1: range(3), 3: range(5)}),),
        composite=_transfer,
        kernel=_transfer_kernel,
        suits=lambda x, places, table, *rest: table.dtype in (x.dtype, BFLOAT16),
    ),
)
