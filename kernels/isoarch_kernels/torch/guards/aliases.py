"""Wrapping a function so that names which were bound to it earlier don't get round the wrapper."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch import scope, tensors

# Python's audit events for the built-in functions that `wrap_builtin` is used on.
_EVENTS = {"os.exec", "os.posix_spawn", "os.system"}
_EVENTS |= {"_thread.start_new_thread", "_thread.start_joinable_thread"}  # from Python 3.12


class _Call(threading.local):
    is_guarded = False  # set on the class while the wrappers are in place
    is_wrapped = False


_call = _Call()


def _refuse_unwrapped(event: str, _: object) -> None:
    if _call.is_wrapped or not _Call.is_guarded:
        return
    # The launcher covers the whole process, however a thread or a child is started.
    if scope.device() and not scope.State.device:
        cause = (
            "it was called by a name that was bound before the block, so what it starts would "
            "run outside the engine. Call it through its module."
        )
        raise tensors.located(UnsupportedError(cause), event)


@functools.cache
def _listen() -> None:
    """Python calls the hook for each `id()` too, for good, so other events must run no Python."""
    checks = {event: property(functools.partial(_refuse_unwrapped, event)) for event in _EVENTS}
    sys.addaudithook(functools.partial(getattr, type("Events", (), checks)()))


def wrap_builtin(
    stack: contextlib.ExitStack, module: Any, name: str, ours: Callable[..., Any]
) -> None:
    """Also where a module has imported the name. A call by any other name is refused."""

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as undo:
            scope.replace(undo, _call, "is_wrapped", True)
            return ours(*args, **kwargs)

    _listen()
    scope.replace(stack, _Call, "is_guarded", True)
    if theirs := getattr(module, name, None):
        for owner in list(sys.modules.values()):
            if type(owner) is types.ModuleType and owner.__dict__.get(name) is theirs:
                scope.wrap(stack, owner, name, wrapped)


def _passing_on(*args: Any, _isoarch_wrapper: Any, **kwargs: Any) -> Any:
    return _isoarch_wrapper(*args, **kwargs)


def wrap_method(
    stack: contextlib.ExitStack, kind: type, name: str, wrap: Callable[[Any], Any]
) -> None:
    """The function's own code is replaced, so this holds for methods that are bound already."""
    function = inspect.unwrap(getattr(kind, name))
    if type(function) is not types.FunctionType or function.__closure__:
        # Another library has replaced it, with something that can't take our code.
        scope.replace(stack, kind, name, wrap(getattr(kind, name)))
        return
    theirs = types.FunctionType(function.__code__, function.__globals__)
    theirs.__defaults__, theirs.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    defaults = (function.__kwdefaults__ or {}) | {"_isoarch_wrapper": wrap(theirs)}
    scope.replace(stack, function, "__kwdefaults__", defaults)
    scope.replace(stack, function, "__code__", _passing_on.__code__)
