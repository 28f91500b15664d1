"""One route for each of PyTorch's composite operators.

PyTorch chooses among kernels and formulas by the build, the device and the layout, and a compiler
chooses others again. While a block is open these are ours, or are turned off.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch.optim import optimizer
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from isoarch_kernels.torch import adam, composites, powers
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


def composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own formula, from C++."""
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def _in_blocks(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: (ours if state.device or running_on() else theirs)(
        *args, **kwargs
    )


def _overriding(ours: Callable[..., Any], kernel: Any) -> Callable[..., Any]:
    return _in_blocks(lambda keys, *args, **kwargs: ours(*args, **kwargs), kernel.call_boxed)


def _forget_kernels(stack: contextlib.ExitStack, op: Any) -> None:
    """The tracer remembers which kernel it chose, and the choice must not cross a block's edge."""
    op._dispatch_cache.clear()
    stack.callback(op._dispatch_cache.clear)


def _hide_tracing_formulas(stack: contextlib.ExitStack) -> None:
    """While it traces, PyTorch replaces some operators that we have rules for by other formulas."""
    names = [name for name in RULES if "upsample" in name and "backward" not in name]
    names += ["dropout", "lstm", "gru", "rnn_relu", "rnn_tanh", "hardshrink", "softshrink"]
    packets = [getattr(aten, name) for name in names]
    for op in (getattr(packet, form) for packet in packets for form in packet.overloads()):
        _forget_kernels(stack, op)
        for key in (torch._C.DispatchKey.Autograd, _COMPOSITE):
            if key in op.py_kernels:
                stack.callback(op.py_kernels.__setitem__, key, op.py_kernels.pop(key))
    # PyTorch 2.9 takes these apart by a formula in C++, unless one in Python declines to.
    for op in (aten.silu_backward.default, aten.mish_backward.default):
        _forget_kernels(stack, op)
        op.py_kernels[_COMPOSITE] = lambda *_: NotImplemented
        stack.callback(op.py_kernels.pop, _COMPOSITE)


def _replace(stack: contextlib.ExitStack, module: Any, name: str, value: object) -> None:
    stack.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)


def _install(stack: contextlib.ExitStack) -> None:
    library = torch.library.Library("aten", "IMPL")
    stack.callback(library._destroy)
    for op, ours in (composites.OURS | composites.WITH_OUR_GRADIENT).items():
        _forget_kernels(stack, op)
        for key in ("AutogradCPU", "AutogradCUDA"):
            library.impl(
                op, _overriding(ours, torch.library.get_kernel(op, key)), key, with_keyset=True
            )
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
    drawing = _in_blocks(composites.truncated_normal, torch.nn.init._no_grad_trunc_normal_)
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
