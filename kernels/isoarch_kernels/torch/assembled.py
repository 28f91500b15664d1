"""Operators that are made of others here, though PyTorch has a kernel for each."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from isoarch_kernels.errors import UnsupportedError

aten = torch.ops.aten


def unscale(x: Any, inv_scale: Any) -> None:
    x.copy_(x.to(torch.promote_types(x.dtype, torch.float32)) * inv_scale.reshape(()))


def _check_and_unscale(gradients: Sequence[Any], found_inf: Any, inv_scale: Any) -> None:
    for x in gradients:
        found_inf.masked_fill_(~x.isfinite().all(), 1.0)
        unscale(x, inv_scale)


def _update_scale(
    scale: Any, successes: Any, found_inf: Any, growth: float, backoff: float, interval: int
) -> Any:
    if found_inf.item():
        successes.zero_()
        return scale.copy_(scale.double() * backoff)
    if successes.add_(1).item() != interval:
        return scale
    successes.zero_()
    grown = (scale.double() * growth).to(scale.dtype)
    return scale.copy_(grown.where(grown.isfinite(), scale))


def _grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """One product for each expert. Beyond the last it is zero, where PyTorch leaves it unset."""
    if bias is not None or out_dtype not in (None, a.dtype) or {a.ndim, b.ndim} - {2, 3}:
        raise RuntimeError("grouped_mm takes 2 or 3 dimensions, no bias, and no other out_dtype")
    if (offs is None) != (a.ndim == b.ndim == 3):
        raise RuntimeError("Have to provide offsets if there is a 2d matrix, and otherwise none")
    if offs is None:
        return a.bmm(b)
    spans = [slice(*ends) for ends in itertools.pairwise([0, *offs.tolist()])]
    if a.ndim == b.ndim:
        return torch.stack([a[:, span] @ b[span] for span in spans])
    if len(spans) != len(a if a.ndim == 3 else b):
        raise RuntimeError("matrix batch sizes have to match")
    result = a.new_zeros(a.size(-2), b.size(-1))
    for i, span in enumerate(spans):
        if a.ndim == 2:
            result[span] = a[span] @ b[i]
        else:
            result[:, span] = a[i] @ b[:, span]
    return result


def _to_dense(x: Any, dtype: Any = None, masked_grad: Any = None) -> Any:
    """Libraries count pairs so: values at one position are added, in their order."""
    if x.layout is not torch.sparse_coo or dtype is not None or not x.sparse_dim():
        raise UnsupportedError(f"it has no rule for this {x.layout} tensor")
    values = x._values()
    return values.new_zeros(x.shape).index_put_(tuple(x._indices()), values, accumulate=True)


def _into(op: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    outs = [kwargs.pop(a.name) for a in op._schema.arguments if a.is_out]
    results = tree_leaves(function(*args, **kwargs))
    for out, x in zip(outs, results, strict=True):
        if out.dtype is not x.dtype:
            raise RuntimeError(f"Expected out tensor to have dtype {x.dtype}, but got {out.dtype}")
    for out, x in zip(outs, results, strict=True):
        out.resize_(x.shape).copy_(x)
    return outs[0] if len(outs) == 1 else tuple(outs)


# PyTorch has kernels for these `out=` forms, though their plain forms are made of other operators.
_PLAIN_FORMS = {
    aten.softmax.int_out: aten.softmax.int,
    aten.log_softmax.int_out: aten.log_softmax.int,
    aten.linear.out: aten.linear.default,
    aten.adaptive_avg_pool2d.out: aten._adaptive_avg_pool2d.default,
    aten.adaptive_avg_pool3d.out: aten._adaptive_avg_pool3d.default,
    aten.linalg_eigvals.out: aten._linalg_eigvals.default,
    aten.linalg_lstsq.out: aten.linalg_lstsq.default,
    aten.histogram.bin_ct_out: aten.histogram.bin_ct,
    aten.histogram.bins_tensor_out: aten.histogram.bins_tensor,
}
OPERATORS: dict[Any, Callable[..., Any]] = {
    aten._amp_foreach_non_finite_check_and_unscale_.default: _check_and_unscale,
    aten._amp_update_scale_.default: _update_scale,
    **{op: functools.partial(_into, op, plain) for op, plain in _PLAIN_FORMS.items()},
    aten._grouped_mm.default: _grouped_mm,
    aten._to_dense.default: _to_dense,
    # The last four arguments choose among cuDNN's kernels.
    aten._convolution.default: lambda *args: aten.convolution(*args[:9]),
}
