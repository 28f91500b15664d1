"""Operators whose results' shapes depend on values, built from others. They run only uncompiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch.rules import parts

aten = torch.ops.aten


def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if minlength < 0:
        raise RuntimeError("minlength should be >= 0")
    is_whole = not (x.is_floating_point() or x.is_complex() or x.dtype is torch.bool)
    if x.ndim != 1 or (x.numel() and not (is_whole and x.min() >= 0)):
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    if weights is not None and weights.shape != x.shape:
        raise RuntimeError("weights should be 1-d and have the same length as input")
    if not x.numel():
        return x.new_zeros(minlength, dtype=torch.int64)
    if weights is None:
        weights = torch.ones_like(x, dtype=torch.int64)
    elif weights.dtype is not torch.float32:
        weights = weights.double()
    return weights.new_zeros(max(int(x.max()) + 1, minlength)).index_add_(0, x.long(), weights)


def _runs(rows: Any) -> tuple[Any, Any, Any]:
    """Of equal rows that follow each other: where each run starts, each row's run, and sizes."""
    is_first = rows.new_ones(len(rows), dtype=torch.bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(1)
    starts = is_first.nonzero()[:, 0]
    return (
        starts,
        is_first.cumsum(0) - 1,
        starts.diff(append=starts.new_full([1], len(rows)))[: len(starts)],
    )


def _distinct(
    x: Any, dim: int | None, sorts: bool, has_inverse: bool, has_counts: bool
) -> tuple[Any, Any, Any]:
    if x.is_complex():
        raise UnsupportedError(parts.REFUSAL)
    source = x.flatten() if dim is None else x
    rows = source.movedim(dim or 0, 0)
    if len(rows) and not rows.numel():
        raise RuntimeError("There are 0 sized dimensions, and they aren't selected")
    rows = rows.reshape(len(rows), rows.numel() // (len(rows) or 1))
    order = torch.arange(len(rows), device=x.device)
    for column in reversed(rows.unbind(1)) if sorts else ():
        order = order[column[order].argsort(stable=True)]
    starts, runs, counts = _runs(rows[order])
    inverse = torch.empty_like(runs).index_copy_(0, order, runs)
    if dim is None:
        inverse = inverse.view(x.shape) if has_inverse else runs.new_empty(0)
        counts = counts if has_counts else runs.new_empty(0)
    values = source.movedim(dim or 0, 0).index_select(0, order[starts]).movedim(0, dim or 0)
    return values, inverse, counts


def _unique(x: Any, _: bool = True, has_inverse: bool = False, has_counts: bool = False) -> Any:
    return _distinct(x, None, True, has_inverse, has_counts)


def _consecutive(
    x: Any, has_inverse: bool = False, has_counts: bool = False, dim: int | None = None
) -> Any:
    return _distinct(x, dim, False, has_inverse, has_counts)


def _histogram(x: Any, edges: Any, weight: Any = None, density: bool = False) -> tuple[Any, Any]:
    if edges.ndim != 1 or len(edges) < 2 or edges.dtype is not x.dtype:
        raise RuntimeError("torch.histogram: bins must be two edges or more, of the input's dtype")
    if weight is not None and (weight.dtype, weight.numel()) != (x.dtype, x.numel()):
        raise RuntimeError("torch.histogram: weight must have the input's dtype and shape")
    x, bins = x.flatten(), len(edges) - 1
    weight = torch.ones_like(x) if weight is None else weight.flatten()
    places = (torch.searchsorted(edges.contiguous(), x, right=True) - 1).clamp(0, bins - 1)
    weight = weight.double().where((x >= edges[0]) & (x <= edges[-1]), 0)
    counts = weight.new_zeros(bins).index_add_(0, places, weight)
    return (counts / counts.sum() / edges.diff() if density else counts).to(x.dtype), edges.clone()


def _even_histogram(
    x: Any, bins: int = 100, range: Sequence[float] | None = None, **options: Any
) -> tuple[Any, Any]:
    low, high = range or (map(float, x.aminmax()) if x.numel() else (0, 1))
    if not -torch.inf < low <= high < torch.inf:
        raise RuntimeError(f"torch.histogram: the range [{low}, {high}] is not finite and in order")
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    edges = torch.linspace(low, high, max(bins + 1, 0), dtype=x.dtype, device=x.device)
    return _histogram(x, edges, **options)


def _least_squares(a: Any, b: Any, rcond: float | None = None, driver: str | None = None) -> Any:
    """Whatever the driver, the shortest solution, by the singular values in float64."""
    driver, dtype = (driver or ("gelsy" if a.is_cpu else "gels")).lower(), a.dtype
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(
            "torch.linalg.lstsq: `driver` should be one of (gels, gelsy, gelsd, gelss)"
        )
    if a.ndim < 2 or b.ndim < 1 or a.ndim - b.ndim not in (0, 1) or b.dtype is not dtype:
        raise RuntimeError(
            "torch.linalg.lstsq: needs matrices, and right-hand sides of their dtype"
        )
    if dtype.is_complex:
        raise UnsupportedError(parts.REFUSAL)
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    rows, columns = a.shape[-2:]
    a, b = a.double(), (b.unsqueeze(-1) if is_vector else b).double()
    if b.size(-2) != rows:
        raise RuntimeError("torch.linalg.lstsq: input.size(-2) should match other.size(-2)")
    eps = torch.finfo(dtype).eps
    rcond = 0 if driver == "gels" else eps * max(rows, columns) if rcond is None else rcond
    u, s, vh = torch.linalg.svd(a, full_matrices=False)
    counts = s > s[..., :1] * (eps / 2 if rcond < 0 else rcond)
    x = vh.mT @ ((u.mT @ b) / s.unsqueeze(-1)).where(counts.unsqueeze(-1), 0)
    has_residuals = driver != "gelsy" and rows > columns and bool(counts.all())
    residuals = (b - a @ x).square().sum(-2) if has_residuals else s.new_empty(0)
    # LAPACK leaves it in the columns that held b.
    held = x.new_zeros(*x.shape[:-2], x.size(-1), max(rows, columns), dtype=dtype)
    x = held.mT[..., :columns, :].copy_(x)
    rank = s.new_empty(0, dtype=torch.int64) if driver == "gels" else counts.sum(-1)
    s = s if driver in ("gelsd", "gelss") else s.new_empty(0)
    return x.squeeze(-1) if is_vector else x, residuals.to(dtype), rank, s.to(dtype)


def _renorm_rows(weight: Any, index: Any, most: float, order: float) -> Any:
    """For an embedding's `max_norm`: each distinct row that is used."""
    rows = index.unique().long()
    return weight.index_put_([rows], weight[rows].renorm(order, 0, most))


def _with_lengths(op: Any, first: int) -> Callable[..., Any]:
    """CTC's lengths as tensors, so that one graph serves them all."""

    def call(*args: Any) -> Any:
        lengths = [
            torch.tensor(n, dtype=torch.int64, device="cpu") for n in args[first : first + 2]
        ]
        return op(*args[:first], *lengths, *args[first + 2 :])

    return call


OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.bincount.default: _bincount,
    aten._unique.default: lambda *given: _unique(*given)[:2],
    aten._unique2.default: _unique,
    aten.unique_dim.default: lambda x, dim, *_: _distinct(x, dim, True, True, True),
    aten.unique_consecutive.default: _consecutive,
    aten.histogram.bins_tensor: _histogram,
    aten.histogram.bin_ct: _even_histogram,
    aten.linalg_lstsq.default: _least_squares,
    aten.embedding_renorm_.default: _renorm_rows,
    aten._ctc_loss.default: _with_lengths(aten._ctc_loss.Tensor, 2),
    aten._ctc_loss_backward.default: _with_lengths(aten._ctc_loss_backward.Tensor, 3),
}
