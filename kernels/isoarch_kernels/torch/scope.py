"""Which threads are in the engine, and changes to the process that last while any is."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class State(threading.local):
    # That of this thread's innermost block. The launcher sets it on the class, for every thread.
    device: str | None = None

    def __init__(self) -> None:
        self.blocks: set[object] = set()  # those that the program itself opened on this thread


state = State()


class Mode(TorchDispatchMode):  # type: ignore[misc]
    """Unlike `state`, a mode follows the backward pass to autograd's own threads."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device, self.is_closed = device, False
        self.undo = contextlib.ExitStack()  # closed with the last block that shares the mode

    # PyTorch's own methods also save and restore global flags, which threads would race for.
    def __enter__(self) -> Mode:
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def open(self) -> None:
        """Beneath the thread's other modes, which pop whatever is on top when they end."""
        _restack([self])

    def close(self) -> None:
        """If it is out of reach, on another thread's stack, it lets operators by from now on."""
        self.is_closed = True
        _restack([])
        self.undo.close()


class Aside:
    """Meanwhile the thread has no modes. PyTorch's own way takes as long as a small kernel."""

    def __enter__(self) -> None:
        self.modes = _popped()

    def __exit__(self, *_: object) -> None:
        for mode in reversed(self.modes):
            torch._C._push_on_torch_dispatch_stack(mode)


def _popped() -> list[Any]:
    count = torch._C._len_torch_dispatch_stack()
    return [torch._C._pop_torch_dispatch_stack(None) for _ in range(count)]


def _restack(lowest: list[Mode]) -> None:
    for mode in [*lowest, *reversed(_popped())]:
        if not (isinstance(mode, Mode) and mode.is_closed):
            torch._C._push_on_torch_dispatch_stack(mode)


@contextlib.contextmanager
def choosing(
    owner: State | Mode, device: str | None, after_last: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Set the owner's device. Tasks and generators end in any order, and the latest left wins."""
    own, key = vars(owner), object()
    chosen = own.setdefault("chosen", {None: owner.device})
    chosen[key] = own["device"] = device
    try:
        yield
    finally:
        del chosen[key]
        own["device"] = next(reversed(chosen.values()))
        if len(chosen) == 1:
            after_last()


def active_mode() -> Mode | None:
    for i in range(torch._C._len_torch_dispatch_stack()):
        if isinstance(mode := torch._C._get_dispatch_stack_at(i), Mode) and not mode.is_closed:
            return mode
    return None


def device() -> str | None:
    """Where the engine computes for this thread, or None if the thread is outside it."""
    mode = active_mode()
    return mode.device if mode else state.device


def inside(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is `ours` for threads in the engine, and `theirs` for the rest."""
    return lambda *args, **kwargs: (ours if state.device or active_mode() else theirs)(
        *args, **kwargs
    )


def replace(stack: contextlib.ExitStack, owner: Any, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def wrap(stack: contextlib.ExitStack, owner: Any, name: str, ours: Callable[..., Any]) -> None:
    """In the engine, `ours` takes the calls, with the original first. The name may be absent."""
    if theirs := getattr(owner, name, None):
        wrapper = inside(functools.partial(ours, theirs), theirs)
        replace(stack, owner, name, functools.update_wrapper(wrapper, theirs))


class Shared:
    """Changes to the process, which are made for the first holder and undone after the last."""

    def __init__(self, install: Callable[[contextlib.ExitStack], None]) -> None:
        self._install, self._undo = install, contextlib.ExitStack()
        self._lock, self._holders = threading.RLock(), 0
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                with contextlib.ExitStack() as stack:
                    self._install(stack)
                    self._undo = stack.pop_all()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()
