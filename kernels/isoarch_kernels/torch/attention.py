"""`scaled_dot_product_attention`: a formula of PyTorch's operators, or one operator with its bits.

That operator never holds all the scores, and its gradient computes them again.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

from isoarch_kernels.torch import scope, tensors

aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_is_compiling = contextvars.ContextVar("is_compiling", default=False)

_LIBRARY = torch.library.Library("isoarch", "FRAGMENT")
_SETTINGS = "Tensor? mask, bool is_causal, float scale, int[] order"
_OPERANDS = "Tensor query, Tensor key, Tensor value"
_LIBRARY.define(f"attention({_OPERANDS}, {_SETTINGS}) -> Tensor")
_LIBRARY.define(
    f"attention_backward(Tensor grad, {_OPERANDS}, {_SETTINGS}) -> (Tensor, Tensor, Tensor)"
)


def _empty(model: Any, width: int, order: Sequence[int]) -> Any:
    shape = (*model.shape[:-1], width)
    return torch.empty_permuted(shape, order, dtype=model.dtype, device=model.device)


_LIBRARY.impl("attention", lambda q, k, v, *rest: _empty(q, v.size(-1), rest[-1]), "Meta")
_LIBRARY.impl(
    "attention_backward",
    lambda _, *given: tuple(_empty(x, x.size(-1), given[-1]) for x in given[:3]),
    "Meta",
)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Meanwhile what is traced is for our back end, which knows these operators."""
    token = _is_compiling.set(True)
    try:
        yield
    finally:
        _is_compiling.reset(token)


def _is_unwatched(*given: Any) -> bool:
    """Whether the engine alone will see the operator: no other tracer, transform or subclass."""
    if _is_compiling.get():
        is_ours = all(type(x) in (*_PLAIN, FakeTensor, FunctionalTensor) for x in given)
    else:
        is_alone = torch._C._len_torch_dispatch_stack() == 1 and scope.active_mode() is not None
        is_ours = is_alone and all(type(x) in _PLAIN and not x.is_nested for x in given)
    return is_ours and not (
        torch._C._are_functorch_transforms_active()
        or any(map(torch._C._functorch.is_legacy_batchedtensor, given))
        or forward_ad._current_level >= 0
        or torch._C._get_tracing_state()
        or torch.is_autocast_enabled(given[0].device.type)
    )


def _fits(query: Any, key: Any, value: Any, mask: Any, is_grouped: bool) -> bool:
    """Whether the query is not broadcast. The formula reports any other wrong call."""
    given = [x for x in (query, key, value, mask) if x is not None]
    if not (
        query.is_floating_point()
        and query.dtype.itemsize > 1
        and query.ndim == key.ndim == value.ndim >= 2 + is_grouped
        and all(x.numel() and x.device == query.device and not x.is_meta for x in given)
        and _is_unwatched(*given)
    ):
        return False
    batch = query.shape[:-2]
    if is_grouped and query.size(-3) % key.size(-3) == 0:
        batch = (*batch[:-1], key.size(-3))
    # With three axes, a product may merge the batch into its rows, and so reorder a gradient.
    may_broadcast = not is_grouped and (query.ndim > 3 or not _needs_gradient(query, key, value))
    if key.shape[-2:] != (value.size(-2), query.size(-1)) or not all(
        n == m or (may_broadcast and n == 1)
        for x in (key, value)
        for n, m in zip(x.shape, batch, strict=False)
    ):
        return False
    scores = (*query.shape[:-1], key.size(-2))
    return mask is None or (
        mask.dtype in (torch.bool, torch.float32, query.dtype)
        and not _needs_gradient(mask)
        and mask.ndim <= query.ndim
        and all(n == m or n == 1 for n, m in zip(mask.shape[::-1], scores[::-1], strict=False))
    )


def _needs_gradient(*given: Any) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in given)


def _masked(x: Any, mask: Any, is_causal: bool, fill: float) -> Any:
    if is_causal:
        rows, columns = (torch.arange(n, device=x.device) for n in x.shape[-2:])
        x = torch.where(rows[:, None] >= columns, x, fill)
    return x if mask is None or mask.dtype != torch.bool else torch.where(mask, x, fill)


def _weights(query: Any, key: Any, mask: Any, is_causal: bool, scale: float) -> Any:
    scores = _masked(query @ key.mT * scale, mask, is_causal, -math.inf)
    is_added = mask is not None and mask.dtype != torch.bool
    return aten._safe_softmax(scores + mask if is_added else scores, -1)


class _Filled(torch.autograd.Function):  # type: ignore[misc]
    """The weights themselves, whose gradient goes to their stand-in."""

    @staticmethod
    def forward(context: Any, stand_in: Any, *given: Any) -> Any:
        with torch.autocast(stand_in.device.type, enabled=False):
            return _weights(*given)

    @staticmethod
    def backward(context: Any, grad: Any) -> Any:
        return grad, *[None] * 5


def _filled(stand_in: Any, query: Any, key: Any, *rest: Any) -> Any:
    return _Filled.apply(stand_in, query.detach(), key.detach(), *rest)


class _StandIn(torch.autograd.Function):  # type: ignore[misc]
    """It has the weights' place in autograd's graph, and takes no memory.

    A second derivative reaches the weights by several paths. Those meet here, as in the formula,
    so they are added up in the same order.
    """

    @staticmethod
    def forward(context: Any, query: Any, key: Any, mask: Any, *settings: Any) -> Any:
        stand_in = query.new_empty_strided((*query.shape[:-1], key.size(-2)), [0] * query.ndim)
        context.settings = settings
        context.save_for_backward(stand_in, query, key, mask)
        context.set_materialize_grads(False)
        return stand_in

    @staticmethod
    def backward(context: Any, grad: Any) -> Any:
        if grad is None:
            return (None,) * 5
        stand_in, query, key, mask = context.saved_tensors
        is_causal, scale = context.settings
        weights = _filled(stand_in, query, key, mask, is_causal, scale)
        grad = aten._softmax_backward_data(grad, weights, -1, grad.dtype)
        grad = _masked(grad, mask, is_causal, 0) * scale
        by_key = (query.mT @ grad).mT
        return grad @ key, by_key, None, None, None


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, stand_in: Any, *given: Any) -> Any:
        context.settings, context.is_opened = given[4:], False
        context.save_for_backward(stand_in, *given[:4])
        return torch.ops.isoarch.attention.default(*given)

    @staticmethod
    def backward(context: Any, grad: Any) -> Any:
        stand_in, query, key, value, mask = context.saved_tensors
        context.is_opened |= torch.is_grad_enabled()
        if not context.is_opened and _is_unwatched(grad):
            given = grad, query, key, value, mask, *context.settings
            return None, *torch.ops.isoarch.attention_backward.default(*given), *[None] * 4
        weights, grad = _filled(stand_in, query, key, mask, *context.settings[:2]), _own(grad)
        by_value = weights.mT @ grad
        return grad @ value.mT, None, None, by_value, *[None] * 4


def _own(x: Any) -> Any:
    """Its gradients are added to each other first, and then to those of x's other uses."""
    return aten.alias(x)


def _widened(query: Any, key: Any, value: Any, is_grouped: bool) -> tuple[Any, Any, Any]:
    if query.dtype in _HALVES:
        query, key, value = query.float(), key.float(), value.float()
    if is_grouped:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    return query, key, value


def _broadcast(query: Any, *others: Any) -> list[Any]:
    batch = query.shape[:-2]
    return [x if x.shape[:-2] == batch else x.expand(*batch, -1, -1) for x in others]


def attention(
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
    order = _order(query, key, value, attn_mask, dropout_p, enable_gqa)
    scale = 1 / math.sqrt(int(query.size(-1)) or 1) if scale is None else scale
    settings = attn_mask, is_causal, scale
    if dropout_p or type(scale) is not float or not _fits(query, key, value, attn_mask, enable_gqa):
        query, key, value = _widened(query, key, value, enable_gqa)
        result = dropout(_weights(query, key, *settings), dropout_p, True) @ value
    elif _needs_gradient(query, key, value):
        query, key, value = _widened(query, key, value, enable_gqa)
        # In the order of the formula's own steps, since one tensor may be all three.
        key, query, value = map(_own, (key, query, value))
        key, value = _broadcast(query, key, value)
        stand_in = _own(_StandIn.apply(query, key, *settings))
        result = _Attention.apply(stand_in, query, key, value, *settings, _axes(query, order))
    else:
        with torch.no_grad():
            key, value = (key, value) if enable_gqa else _broadcast(query, key, value)
            given = query, key, value, *settings, _axes(query, order)
            return torch.ops.isoarch.attention.default(*given)
    result = result.to(dtype)
    if order is None:
        return result
    return result.permute(order).contiguous().permute([order.index(i) for i in range(4)])


def _axes(query: Any, order: Sequence[int] | None) -> Sequence[int]:
    return order or list(range(query.ndim))


def _order(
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


def dropout(x: Any, p: float, train: bool) -> Any:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    return aten.native_dropout(x, p, train)[0] if train and p else x
