"""Our own formulas for what PyTorch computes in more than one way, by device or by release."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch import recurrent, tensors
from isoarch_kernels.torch.rules import parts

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
    order = _attentions_order(query, key, value, attn_mask, dropout_p, enable_gqa)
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
    result = (_dropout(aten._safe_softmax(scores, -1), dropout_p, True) @ value).to(dtype)
    if order is None:
        return result
    return result.permute(order).contiguous().permute([order.index(i) for i in range(4)])


def _attentions_order(
    query: Any, key: Any, value: Any, mask: Any, dropout_p: float, is_grouped: bool
) -> tuple[int, ...] | None:
    """Where PyTorch's CPU takes its fused kernel, the result lies in memory as the query does."""
    if query.is_contiguous() or dropout_p:
        return None
    alike = (0, 3) if is_grouped else (0, 1, 3)
    is_fused = (mask is None or (mask.ndim in (2, 4) and not mask.requires_grad)) and all(
        x.ndim == 4 and x.stride(3) == 1 and all(x.size(i) == query.size(i) for i in alike)
        for x in (query, key, value)
    )
    # An expanded axis has no place in the order, and keeps its own.
    sizes = [n if step else 1 for n, step in zip(query.shape, query.stride(), strict=True)]
    return tensors.order_of(sizes, query.stride()) if is_fused else None


def _dropout(x: Any, p: float, train: bool) -> Any:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    return aten.native_dropout(x, p, train)[0] if train and p else x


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


def _ldexp(x: Any, n: Any, out: Any = None) -> Any:
    dtype = torch.result_type(x, n)
    if dtype.is_complex:
        raise located(UnsupportedError(parts.REFUSAL), "ldexp")
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    exact = x.double() * n.double().exp2()
    if out is None:
        return exact.to(dtype)
    if not out.is_floating_point():
        raise RuntimeError(f"ldexp can't be cast to the desired output type {out.dtype}")
    if out is x:
        return x.copy_(exact.to(dtype))
    return out.resize_(exact.shape).copy_(exact.to(torch.promote_types(dtype, torch.float32)))


def _trace(x: Any) -> Any:
    if x.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got tensor with dim {x.ndim}")
    return x.diagonal().sum()


def composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own formula, from C++."""
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


OURS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.dropout.default: _dropout,
    **recurrent.OURS,
    # A GPU has a kernel for this, and a CPU has the formula.
    aten._fused_rms_norm.default: functools.partial(composite, aten._fused_rms_norm.default),
    aten.ldexp.Tensor: _ldexp,
    aten.ldexp_.default: lambda x, n: _ldexp(x, n, x),
    aten.ldexp.out: _ldexp,
    aten.trace.default: _trace,
}


def each(op: Any) -> Callable[..., Any]:
    """A `_foreach_` operator, one tensor at a time."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")
    single = torch.linalg.vector_norm if name == "norm" else getattr(aten, name, None)
    if single is None or op._overloadname.endswith("out"):
        raise UnsupportedError("the engine has no rule for it")

    def loop(*args: Any, **kwargs: Any) -> Any:
        results = []
        lengths = {len(x) for x in args if isinstance(x, list | tuple)}
        if len(lengths) > 1 or 0 in lengths:
            raise RuntimeError(
                "Tensor lists must have the same number of tensors, and at least one"
            )
        for i in range(*lengths):
            given = [x[i] if isinstance(x, list | tuple) else x for x in args]
            if name.startswith("addc") and len(given) == 4:
                value = given.pop()
                kwargs["value"] = value[i].item() if isinstance(value, torch.Tensor) else value
            results.append(single(*given, **kwargs))
        if not name.endswith("_"):
            return results
        # Autograd counts the writes of other operators itself, before they reach a mode.
        torch.autograd.graph.increment_version(args[0])
        return None

    return loop


WITHOUT_GRADIENT: dict[Any, Callable[..., Any]] = {
    aten.equal.default: lambda a, b: a.shape == b.shape and bool((a == b).all()),
    aten.allclose.default: lambda *args, **kwargs: bool(torch.isclose(*args, **kwargs).all()),
}
