"""A block as a decorator, also for functions whose body runs after the call has returned."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch.utils._contextlib import context_decorator

Enter = Callable[[], contextlib.AbstractContextManager[None]]
Function = Callable[..., Any]


def _coroutine(enter: Enter, function: Function) -> Function:
    async def run(*args: Any, **kwargs: Any) -> Any:
        with enter():
            return await function(*args, **kwargs)

    return run


def _generator(enter: Enter, function: Function) -> Function:
    """Each step enters anew, so any thread may take it, and the consumer stays outside."""

    def run(*args: Any, **kwargs: Any) -> Any:
        return (yield from function(*args, **kwargs))

    stepped: Function = context_decorator(enter, run)
    return stepped


def _async_generator(enter: Enter, function: Function) -> Function:
    async def run(*args: Any, **kwargs: Any) -> Any:
        items = function(*args, **kwargs)
        step = items.asend(None)
        while True:
            try:
                with enter():
                    item = await step
            except StopAsyncIteration:
                return
            try:
                step = items.asend((yield item))
            except BaseException as error:
                step = items.athrow(error)

    return run


_KINDS: list[tuple[Function, Function, Callable[[Enter, Function], Function]]] = [
    (inspect.iscoroutinefunction, inspect.iscoroutine, _coroutine),
    (inspect.isgeneratorfunction, inspect.isgenerator, _generator),
    (inspect.isasyncgenfunction, inspect.isasyncgen, _async_generator),
]


def decorated(enter: Enter, function: Function) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        with enter():
            result = function(*args, **kwargs)
        # Another decorator may have hidden the function's kind.
        for _, is_kind, wrap in _KINDS:
            if is_kind(result):
                return wrap(enter, lambda: result)()
        return result

    wrappers = (wrap(enter, function) for has_kind, _, wrap in _KINDS if has_kind(function))
    return functools.update_wrapper(next(wrappers, run), function)
