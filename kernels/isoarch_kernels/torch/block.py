"""Entering the engine: for a block, for a thread that starts in one, and for a whole process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator

from torch.utils._python_dispatch import _disable_current_modes

from isoarch_kernels.runtime.devices import check_device
from isoarch_kernels.torch import routes, scope
from isoarch_kernels.torch.guards import children, compilers, extensions, kernels, threads
from isoarch_kernels.torch.mode import SameBits
from isoarch_kernels.torch.releases import refusal


def _guard(stack: contextlib.ExitStack) -> None:
    stack.enter_context(routes.FORMULAS.held())
    stack.enter_context(refusal.GUARD.held())
    threads.install(stack, _entered)
    children.install(stack)
    compilers.install(stack)
    extensions.install(stack)


_GUARDS = scope.Shared(_guard)


@contextlib.contextmanager
def _entered(device: str | None, may_be_idle: bool = False) -> Iterator[None]:
    """With no device, the thread leaves the engine for the time being.

    A thread that may be idle, such as a progress bar's, holds PyTorch's switches only from its
    first operator on. So it doesn't keep them off after its block.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(_GUARDS.held())
        stack.enter_context(routes.pinned(device))
        if device is None:
            stack.enter_context(_disable_current_modes())
            yield
            return
        if not may_be_idle:
            stack.enter_context(routes.SWITCHES.held())
        # One mode to a thread, or the outer one would compute the inner one's random keys.
        if mode := scope.active_mode():
            scope.replace(stack, mode, "device", device)
            scope.replace(stack, mode, "on_first", None)
        else:
            later = stack.enter_context(contextlib.ExitStack())
            hold = functools.cache(lambda shared: later.enter_context(shared.held()))
            on_first = functools.partial(hold, routes.SWITCHES) if may_be_idle else None
            stack.enter_context(SameBits(device, on_first, functools.partial(hold, kernels.GUARD)))
        yield


@contextlib.contextmanager
def same_bits(device: str = "cpu") -> Iterator[None]:
    """Inside the block, each of PyTorch's operators runs in the engine, or only moves data.

    Any other raises UnsupportedError. The same holds for threads and processes that start inside
    the block, and for work that it hands to a thread pool. `device` is where the engine computes
    for CPU tensors. Tensors on a GPU are computed there.
    """
    with _entered(check_device(device)):
        yield


def enter_for_good(device: str) -> None:
    """Put every thread of this process in the engine, and its children."""
    stack = contextlib.ExitStack()
    stack.enter_context(same_bits(device))
    stack.enter_context(kernels.GUARD.held())
    scope.State.device = device
    os.environ.update(children.environment(os.environ, device))
    # Never freed, since that would close the block while the interpreter still runs finalisers.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(stack))
