"""Which calls can bring a difference into the project, and in what way."""

from __future__ import annotations

import collections
import itertools
import os
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

PLAIN, MAKES, ITERATES, GIVES, POPS, PRINTS, TAKES_BYTES = range(7)
"""The kinds of call. PLAIN can't bring in a difference. MAKES constructs one of the project's
objects. ITERATES follows the order of a set that it is given, and GIVES may also return another
result. POPS is `set.pop`, PRINTS is `print`, and TAKES_BYTES reads an array's raw bytes."""
SET, OPERATOR, ATTRIBUTE, STATE = "a set", "an operator", "an attribute", "global state"
"""What an origin is, if not a call."""
LISTINGS = frozenset({"scandir", "iterdir", "glob", "rglob", "as_completed", "imap_unordered"})
"""Their iterators are read to the end at once, so that the items can be put in another order."""


def _each(kind: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), kind)


OF_THE_PROCESS = _each(
    PLAIN,
    "pid getpid getppid getpgid getsid fork forkpty wait waitpid ident native_id get_ident open "
    "pipe dup fileno data data_ptr ptr addressof executable __array_interface__",
).keys()
"""They give process ids, file descriptors and addresses, which can't be taken from another run."""
_COLLECTED = frozenset({"getvalue", "getbuffer", "digest", "hexdigest", "tell"})
"""They only give back what other lines put in."""
_READS = frozenset({"read", "readline", "readlines", "read_text", "read_bytes"})
_HASHES = frozenset({"_hashlib", "_blake2", "hashlib"})
_CONTAINERS = (str, bytes, list, tuple, dict, set, frozenset, int, collections.deque)
_OF_CONTAINERS = _each(ITERATES, "join extend extendleft fromkeys") | _each(GIVES, "format sort")
_BUILTINS = _each(ITERATES, "list tuple dict iter enumerate zip map filter sum") | {"print": PRINTS}
_BUILTINS |= _each(GIVES, "id hash repr str ascii format bytes pow sorted min max next")
_MODULES = _each(ITERATES, "itertools collections _collections functools _functools heapq logging")
_MODULES |= _each(
    PLAIN,
    "isoarch pytest _pytest pluggy unittest typing warnings _warnings contextlib dataclasses "
    "importlib inspect traceback threading _thread re _sre abc enum signal socket _socket select "
    "gc copy weakref _weakref types asyncio _asyncio _operator _heapq",
)


class Callees:
    def __init__(self, is_own: Callable[[str], bool], reads: bool) -> None:
        self._is_own = is_own
        self._never = OF_THE_PROCESS | _COLLECTED | (frozenset() if reads else _READS)
        self._modules: dict[str, int] = {}

    def kind(self, callee: Any, args: tuple[Any, ...], options: dict[str, Any]) -> int:
        try:
            return self._kind(callee, args, options)
        except Exception:
            # Anything at all can be called, or tried.
            return PLAIN

    def _kind(self, callee: Any, args: tuple[Any, ...], options: dict[str, Any]) -> int:
        form = type(callee)
        if form is MethodType:
            if callee.__self__ is os.environ:
                return GIVES
            form = type(callee := callee.__func__)
        if form is FunctionType:
            module = callee.__globals__.get("__name__", "")
        elif form is BuiltinFunctionType:
            owner, name = callee.__self__, callee.__name__
            if issubclass(type(owner), _CONTAINERS) or owner is dict:
                if name == "pop" and type(owner) is set:
                    return POPS
                return _refined(name, _OF_CONTAINERS.get(name, PLAIN), args, options)
            module = callee.__module__ or home_of(owner)
            if self._is_own(module):
                return GIVES
        elif issubclass(form, type):
            if self._is_own(module := callee.__module__):
                return MAKES
        else:
            module = form.__module__
            if type(module) is not str or "cython" in form.__name__:
                module = callee.__module__
            return self._of_module(module) if module != "builtins" else PLAIN
        if module == "builtins":
            return _refined(callee.__name__, _BUILTINS.get(callee.__name__, PLAIN), args, options)
        if module in _HASHES or (module, callee.__name__) in (
            ("_io", "write"),
            ("numpy", "tofile"),
        ):
            return TAKES_BYTES
        kind = self._of_module(module)
        return PLAIN if kind and callee.__name__ in self._never else kind

    def _of_module(self, module: str) -> int:
        if (kind := self._modules.get(module)) is None:
            asserts = str(module).startswith(("numpy.testing", "torch.testing"))
            kind = _MODULES.get(str(module).partition(".")[0], GIVES)
            kind = self._modules[module] = PLAIN if asserts or self._is_own(module) else kind
        return kind


def _refined(name: str, kind: int, args: tuple[Any, ...], options: dict[str, Any]) -> int:
    if kind != GIVES or name in ("id", "hash", "pow"):
        return kind
    if name in ("sorted", "sort", "min", "max"):
        key = options.get("key")
        # A key in Python has sites of its own.
        return PLAIN if key is None else ITERATES if type(key) is FunctionType else GIVES
    if name == "next":
        return GIVES if args and type(args[0]) is itertools.count else PLAIN
    return (
        PLAIN
        if all(type(each) in (str, int, float) for each in (*args, *options.values()))
        else kind
    )


def home_of(value: Any) -> str:
    """The module that it is, or that its class is from."""
    if type(value) is ModuleType:
        return str(vars(value).get("__name__"))
    return str(getattr(value if issubclass(type(value), type) else type(value), "__module__", ""))


def receiver(callee: Any) -> Any:
    """The object whose state a call can read, if any."""
    if type(callee) in (MethodType, BuiltinFunctionType):
        return None if issubclass(type(callee.__self__), ModuleType) else callee.__self__
    return None if issubclass(type(callee), (type, FunctionType)) else callee


def names(callee: Any) -> tuple[str, str]:
    """Its own name, and the one that a user would look it up by."""
    try:
        return _names(callee)
    except Exception:
        return "", ""


def _names(callee: Any) -> tuple[str, str]:
    name = str(getattr(callee, "__name__", type(callee).__name__))
    owner = receiver(callee)
    module = getattr(callee, "__module__", None) or home_of(owner)
    top = str(module).partition(".")[0].lstrip("_").replace("posixpath", "os.path")
    top = {"posix": "os", "builtins": ""}.get(top, top)
    for public in (top, ".".join(str(module).split(".")[:2])):
        if top and getattr(sys.modules.get(public), "__dict__", {}).get(name) is callee:
            return name, f"{public}.{name}"
    return name, ".".join(filter(None, [top, str(getattr(callee, "__qualname__", name))]))
