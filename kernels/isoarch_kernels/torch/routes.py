"""One route for each of PyTorch's composite operators.

PyTorch chooses among kernels and formulas by the build, the device and the layout, and a compiler
chooses others again. While a block is open these are ours, or are turned off.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch._subclasses import fake_tensor
from torch.optim import optimizer
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch import adam, powers
from isoarch_kernels.torch.rules.table import RULES

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class _State(threading.local):
    device: str | None = None  # that of this thread's innermost block


state = _State()


class Mode(TorchDispatchMode):  # type: ignore[misc]
    """Unlike `state`, a mode follows the backward pass to autograd's own threads."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device


def running_on() -> str | None:
    """The device of the innermost mode, if one is active."""
    modes = [x for x in _get_current_dispatch_mode_stack() if isinstance(x, Mode)]
    return modes[-1].device if modes else None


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


OURS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.dropout.default: _dropout,
    aten.lstm.input: _lstm,
}


def _truncated_normal(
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


def composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own formula, from C++."""
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def _in_blocks(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        is_inside = state.device or running_on()
        return ours(*args, **kwargs) if is_inside else theirs(*args, **kwargs)

    return kernel


def _hide_tracing_formulas(stack: contextlib.ExitStack) -> None:
    """While it traces, PyTorch replaces some operators that we have rules for by other formulas."""
    names = [name for name in RULES if "upsample" in name and "backward" not in name]
    names += ["dropout", "lstm", "gru", "rnn_relu", "rnn_tanh", "hardshrink", "softshrink"]
    packets = [getattr(aten, name) for name in names]
    for op in (getattr(packet, form) for packet in packets for form in packet.overloads()):
        stack.callback(op._dispatch_cache.clear)
        op._dispatch_cache.clear()
        for key in (torch._C.DispatchKey.Autograd, _COMPOSITE):
            if key in op.py_kernels:
                stack.callback(op.py_kernels.__setitem__, key, op.py_kernels.pop(key))


def _replace(stack: contextlib.ExitStack, module: Any, name: str, value: object) -> None:
    stack.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)


def _install(stack: contextlib.ExitStack) -> None:
    library = torch.library.Library("aten", "IMPL")
    stack.callback(library._destroy)
    for op, ours in OURS.items():
        for key in ("AutogradCPU", "AutogradCUDA"):
            library.impl(op, _in_blocks(ours, functools.partial(composite, op)), key)
    _hide_tracing_formulas(stack)
    for read, write in [
        (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
        (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
        (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    ]:
        stack.callback(write, read())
        write(False)
    # Otherwise the compiler works out `torch.exp(torch.tensor(0.3)).item()` with its own kernels.
    _replace(stack, fake_tensor, "CONSTANT_NUMEL_LIMIT", -1)
    for name in adam.LOOPS:
        _replace(stack, adam.MODULE, name, adam.fusing(getattr(adam.MODULE, name), running_on))
    drawing = _in_blocks(_truncated_normal, torch.nn.init._no_grad_trunc_normal_)
    _replace(stack, torch.nn.init, "_no_grad_trunc_normal_", drawing)
    stack.enter_context(optimizer.register_optimizer_step_pre_hook(_before_step))
    stack.enter_context(optimizer.register_optimizer_step_post_hook(_after_step))


def _before_step(stepping: Any, *_: Any) -> None:
    if state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, powers.Exact)


def _after_step(stepping: Any, *_: Any) -> None:
    if state.device and not torch.compiler.is_compiling():
        powers.convert_betas(stepping, float)


_lock = threading.Lock()
_open_blocks: list[str] = []
_installed = contextlib.ExitStack()


@contextlib.contextmanager
def pinned(device: str) -> Iterator[None]:
    """PyTorch's switches belong to the process, so they stay set until its last block ends."""
    outer = state.device
    try:
        with _lock:
            _open_blocks.append(device)
            if len(_open_blocks) == 1:
                _install(_installed)
        state.device = device
        yield
    finally:
        state.device = outer
        with _lock:
            _open_blocks.pop()
            if not _open_blocks:
                _installed.close()
