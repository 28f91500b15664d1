"""One route for each of PyTorch's composite operators.

PyTorch chooses among kernels and formulas by the build, the device and the layout, and a compiler
chooses others again. For threads in the engine these are ours, or are turned off.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._subclasses import fake_tensor

from isoarch_kernels.torch import composites, gradients, optimisers, scope
from isoarch_kernels.torch.rules.table import RULES

aten = torch.ops.aten
NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def override(
    stack: contextlib.ExitStack,
    functions: dict[str, Callable[..., Any]],
    keys: tuple[str, ...] = ("AutogradCPU", "AutogradCUDA"),
) -> None:
    """In the engine, each function takes its operator's calls, with PyTorch's kernel first."""
    libraries, kernels = {}, []
    for name, ours in functions.items():
        namespace = name.partition("::")[0]
        if namespace not in libraries:
            libraries[namespace] = torch.library.Library(namespace, "IMPL")
            stack.callback(libraries[namespace]._destroy)
        for key in keys:
            theirs = functools.partial(_call, name, torch.library.get_kernel(name, key))
            kernel = scope.inside(functools.partial(_with_theirs, ours, theirs), theirs)
            # At a graph break, Dynamo would otherwise try to compile the kernel itself.
            kernels.append((libraries[namespace], name, key, torch._disable_dynamo(kernel)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for library, name, key, kernel in kernels:
            # `Library.impl` would refuse to override one that it has overridden already.
            library.m.impl(name, key, kernel, True)


@functools.cache
def operator(name: str) -> Any:
    return torch._library.utils.lookup_op(name)


def with_tensors(op: Any, args: Sequence[Any]) -> Sequence[Any]:
    """PyTorch hands Python a number for a tensor that it made of one, but won't take it back."""
    other = next(filter(torch.is_tensor, args), None)

    def tensor(x: Any) -> Any:
        wide = torch.scalar_tensor(x, dtype=NUMBERS[type(x)], device="cpu")
        if other is None or torch.result_type(other, wide) is torch.result_type(other, x):
            return wide
        return torch.scalar_tensor(x, dtype=torch.result_type(other, x), device="cpu")

    return [
        tensor(x) if type(x) in NUMBERS and str(a.type) == "Tensor" else x
        for a, x in zip(op._schema.arguments, args, strict=False)
    ]


def _call(name: str, kernel: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    return kernel.call_boxed(keys, *with_tensors(operator(name), args), **kwargs)


def _with_theirs(ours: Any, theirs: Any, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    return ours(functools.partial(theirs, keys), *args, **kwargs)


def _instead(ours: Callable[..., Any], theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    return ours(*args, **kwargs)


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


def _has_fast_path() -> bool:
    """For `nn.MultiheadAttention`. TorchScript and Dynamo must be able to compile this."""
    if not torch.jit.is_scripting():
        device = scope.state.device if torch.compiler.is_compiling() else scope.device()
        return device is None and bool(torch.backends.mha._is_fastpath_enabled)
    return True


def _install(stack: contextlib.ExitStack) -> None:
    ours = {op: functools.partial(_instead, function) for op, function in composites.OURS.items()}
    ours |= gradients.OURS
    override(stack, {op.name(): function for op, function in ours.items()})
    for op in ours:
        _forget_kernels(stack, op)
    _hide_tracing_formulas(stack)
    # Otherwise the compiler works out `torch.exp(torch.tensor(0.3)).item()` with its own kernels.
    scope.replace(stack, fake_tensor, "CONSTANT_NUMEL_LIMIT", -1)
    drawing = functools.partial(_instead, composites.truncated_normal)
    scope.wrap(stack, torch.nn.init, "_no_grad_trunc_normal_", drawing)
    scope.replace(stack, torch.backends.mha, "get_fastpath_enabled", _has_fast_path)
    optimisers.install(stack)


def _turn_off_libraries(stack: contextlib.ExitStack) -> None:
    for read, write in [
        (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
        (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
    ]:
        stack.callback(write, read())
        write(False)


FORMULAS = scope.Shared(_install)
# These belong to the process, so they also affect threads outside the engine.
SWITCHES = scope.Shared(_turn_off_libraries)


@contextlib.contextmanager
def pinned(device: str | None) -> Iterator[None]:
    """This thread takes our routes, or with no device PyTorch's own."""
    with FORMULAS.held(), scope.choosing(scope.state, device):
        yield
