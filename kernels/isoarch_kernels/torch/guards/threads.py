"""Threads that start in the engine, and work that is handed to a pool from it."""

from __future__ import annotations

import _thread
import contextlib
import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any

import torch

from isoarch_kernels.torch import scope
from isoarch_kernels.torch.guards import aliases

Enter = Callable[[str | None, bool], contextlib.AbstractContextManager[None]]
# By Python's release, only some of these exist.
_STARTERS = {
    _thread: ("start_new_thread", "start_new", "start_joinable_thread"),
    threading: ("_start_new_thread", "_start_joinable_thread"),
}
# This thread only redraws progress bars, and never ends, so it would keep PyTorch changed for good.
# torch.compile starts it wherever tqdm is installed.
_MONITOR = ("tqdm._monitor", "TMonitor")
_HANDOVERS = {
    ThreadPoolExecutor: ("submit",),
    Future: ("add_done_callback",),
    ThreadPool: ("apply_async", "_map_async", "imap", "imap_unordered"),
}


def _carried(enter: Enter, may_be_idle: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, to be run by any thread as this one would run it now."""
    device = scope.device()

    def run(*args: Any, **kwargs: Any) -> Any:
        # A generator that the worker ran earlier may still have a block open.
        if device is None and (scope.device() is None or scope.state.blocks):
            return function(*args, **kwargs)
        with enter(device, may_be_idle):
            return function(*args, **kwargs)

    return run


def _start(enter: Enter, start: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    kind = type(getattr(function, "__self__", None))
    if callable(function) and (kind.__module__, kind.__qualname__) != _MONITOR:
        function = _carried(enter, True, function)
    return start(function, *args, **kwargs)


def _following(enter: Enter, attach: Any, future: Any, callback: Any) -> Any:
    return attach(future, _carried(enter, False, callback))


def _items(take: Callable[[], list[Any]]) -> Iterator[Any]:
    while taken := take():
        yield from taken


def _handing_over(enter: Enter, method: Callable[..., Any]) -> Callable[..., Any]:
    """Work follows whoever hands it over, and not the thread that happened to start the worker."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def hand_over(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(args[0], tuple(_HANDOVERS)):
            return method(*args, **kwargs)  # A pool of processes shares ThreadPool's methods.
        call = signature.bind(*args, **kwargs)
        for name, x in call.arguments.items():
            if name in ("fn", "func", "callback", "error_callback") and x is not None:
                call.arguments[name] = _carried(enter, False, x)
            elif name == "iterable" and method.__name__.startswith("imap"):
                # One of the pool's own threads runs a generator.
                take = functools.partial(lambda items: list(itertools.islice(items, 1)), iter(x))
                call.arguments[name] = _items(_carried(enter, False, take))
        return method(*call.args, **call.kwargs)

    return hand_over


def install(stack: contextlib.ExitStack, enter: Enter) -> None:
    for module, names in _STARTERS.items():
        for name in names:
            aliases.wrap_builtin(stack, module, name, functools.partial(_start, enter))
    # A future's callback runs on whichever thread completes it, which may be one of gloo's.
    for name in ("then", "add_done_callback"):
        scope.wrap(stack, torch._C.Future, name, functools.partial(_following, enter))
    for kind, names in _HANDOVERS.items():
        for name in names:
            aliases.wrap_method(stack, kind, name, functools.partial(_handing_over, enter))
