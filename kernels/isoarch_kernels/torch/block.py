"""Entering the engine: for a block, for a thread that starts in one, and for a whole process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from torch.utils._python_dispatch import _disable_current_modes

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.runtime.devices import check_device
from isoarch_kernels.torch import decorating, routes, scope, tensors, user_code
from isoarch_kernels.torch.guards import children, compilers, extensions, kernels, threads
from isoarch_kernels.torch.maths import library
from isoarch_kernels.torch.mode import SameBits
from isoarch_kernels.torch.releases import refusal
from isoarch_kernels.torch.startup import isoarch_maths

_F = TypeVar("_F", bound=Callable[..., Any])


def _guard(stack: contextlib.ExitStack) -> None:
    stack.enter_context(routes.FORMULAS.held())
    stack.enter_context(refusal.GUARD.held())
    threads.install(stack, _entered)
    children.install(stack)
    compilers.install(stack)
    extensions.install(stack)
    user_code.install(stack)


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
        # A thread's blocks share one mode, which lasts until the last of them closes.
        mode = scope.active_mode() or _new_mode(device, may_be_idle)
        stack.enter_context(scope.choosing(mode, device, mode.close))
        if not may_be_idle and getattr(mode, "on_first", None):
            scope.replace(stack, mode, "on_first", None)
        yield


def _new_mode(device: str, may_be_idle: bool) -> SameBits:
    mode = SameBits(device)
    hold = functools.cache(lambda shared: mode.undo.enter_context(shared.held()))
    mode.on_first = functools.partial(hold, routes.SWITCHES) if may_be_idle else None
    mode.on_subclass = functools.partial(hold, kernels.GUARD)
    mode.open()
    return mode


@contextlib.contextmanager
def _block(device: str) -> Iterator[None]:
    blocks, key = scope.state.blocks, object()
    with _entered(check_device(device)):
        blocks.add(key)
        try:
            yield
        finally:
            blocks.remove(key)
    if blocks is not scope.state.blocks and scope.device() is None:
        cause = (
            "another thread resumed the generator, and ran it outside the engine. "
            "Put @same_bits() on the generator's function, in place of the block."
        )
        raise tensors.located(UnsupportedError(cause), "same_bits")


class same_bits:
    """Inside the block, each of PyTorch's operators runs in the engine, or only moves data.

    Any other raises UnsupportedError. The same holds for threads and processes that start inside
    the block, and for work that it hands to a thread pool. `device` is where the engine computes
    for CPU tensors. Tensors on a GPU are computed there. It is also a decorator.
    """

    def __init__(self, device: str = "cpu") -> None:
        self._enter = functools.partial(_block, device)
        self._block = self._enter()

    def __enter__(self) -> None:
        self._block.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._block.__exit__(*error)

    def __call__(self, function: _F) -> _F:
        return cast(_F, decorating.decorated(self._enter, function))


def enter_for_good(device: str) -> None:
    """Put every thread of this process in the engine, and its children."""
    if isoarch_maths.VARIABLE in os.environ:
        library.install()
    stack = contextlib.ExitStack()
    stack.enter_context(same_bits(device))
    stack.enter_context(kernels.GUARD.held())
    scope.State.device = device
    os.environ.update(children.environment(os.environ, device))
    # Never freed, since that would close the block while the interpreter still runs finalisers.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(stack))
