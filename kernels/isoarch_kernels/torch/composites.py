"""Our own formulas for what PyTorch computes in more than one way, by device or by release."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import UnsupportedError

aten = torch.ops.aten


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    dtype = query.dtype
    if key.dtype != dtype or value.dtype != dtype:
        raise RuntimeError("Expected query, key, and value to have the same dtype")
    if dtype in (torch.float16, torch.bfloat16):
        query, key, value = query.float(), key.float(), value.float()
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scale = 1 / math.sqrt(int(query.size(-1)) or 1) if scale is None else scale
    scores = query @ key.mT * scale
    if is_causal:
        rows, columns = (torch.arange(n, device=query.device) for n in scores.shape[-2:])
        scores = torch.where(rows[:, None] >= columns, scores, -math.inf)
    if attn_mask is not None:
        is_mask = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -math.inf) if is_mask else scores + attn_mask
    return (_dropout(aten._safe_softmax(scores, -1), dropout_p, True) @ value).to(dtype)


def _dropout(x: Any, p: float, train: bool) -> Any:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    return aten.native_dropout(x, p, train)[0] if train and p else x


def _lstm(x: Any, start: Sequence[Any], weights: Sequence[Any], *settings: Any) -> Any:
    has_biases, layers, dropout, train, is_bidirectional, batch_first = settings
    directions = 1 + is_bidirectional
    each = len(weights) // (layers * directions)
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        sides = []
        for i in range(layer * directions, (layer + 1) * directions):
            w_ih, w_hh, *rest = weights[i * each : (i + 1) * each]
            b_ih, b_hh, *projection = rest if has_biases else (None, None, *rest)
            h, c, outputs = start[0][i], start[1][i], []
            step = -1 if i % directions else 1
            for given in F.linear(x.contiguous(), w_ih, b_ih).unbind()[::step]:
                enter, forget, new, leave = (given + F.linear(h, w_hh, b_hh)).chunk(4, -1)
                c = forget.sigmoid() * c + enter.sigmoid() * new.tanh()
                h = leave.sigmoid() * c.tanh()
                h = F.linear(h, *projection) if projection else h
                outputs.append(h)
            sides.append(torch.stack(outputs[::step]))
            finals.append((h, c))
        x = _dropout(torch.cat(sides, -1), dropout, train and layer < layers - 1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def truncated_normal(
    tensor: Any, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Any:
    """By the inverse of the distribution function. PyTorch's method differs between releases."""
    spread = std * math.sqrt(2)
    ends = torch.tensor([a - mean, b - mean], dtype=torch.float64, device="cpu") / spread
    low, high = ends.erf().tolist()
    if high - low < 1e-9 < abs(low):
        cause = f"[{a}, {b}] holds almost none of the distribution"
        raise located(UnsupportedError(cause), "trunc_normal_")
    with torch.no_grad():
        drawn = torch.rand(
            tensor.shape, dtype=torch.float64, device=tensor.device, generator=generator
        )
        return tensor.copy_(((drawn * (high - low) + low).erfinv() * spread + mean).clamp(a, b))


def _ldexp(x: Any, n: Any) -> Any:
    dtype = torch.result_type(x, n)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return (x.double() * n.double().exp2()).to(dtype)


def _trace(x: Any) -> Any:
    if x.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got tensor with dim {x.ndim}")
    return x.diagonal().sum()


class _Cumprod(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any, dim: int) -> Any:
        context.dim = dim
        context.save_for_backward(x)
        return _cumprod(x, dim)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        """With no division, so a zero needs no care. Each round doubles the terms in `tail`."""
        given, dim = context.saved_tensors[0], context.dim
        x, tail = (torch.atleast_1d(t).double().movedim(dim, -1) for t in (given, gradient))
        before, step = F.pad(x, (1, 0), value=1)[..., :-1].cumprod(-1), 1
        factors = F.pad(x, (0, 1))[..., 1:]
        while step < x.size(-1):
            tail = tail + F.pad(factors[..., :-step] * tail[..., step:], (0, step))
            factors, step = F.pad(factors[..., :-step] * factors[..., step:], (0, step)), 2 * step
        return (before * tail).movedim(-1, dim).reshape(given.shape).to(given.dtype), None


def _cumprod(x: Any, dim: int, dtype: Any = None) -> Any:
    if x.requires_grad and torch.is_grad_enabled():
        return _Cumprod.apply(x.to(dtype or x.dtype), dim)
    with torch._C._AutoDispatchBelowAutograd():
        return aten.cumprod.default(x, dim, dtype=dtype)


OURS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.dropout.default: _dropout,
    aten.lstm.input: _lstm,
    aten.ldexp.Tensor: _ldexp,
    aten.ldexp_.default: lambda x, n: x.copy_(_ldexp(x, n)),
    aten.trace.default: _trace,
}
WITH_OUR_GRADIENT = {aten.cumprod.default: _cumprod}
