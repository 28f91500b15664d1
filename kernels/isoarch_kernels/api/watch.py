"""What a traced function could have read besides its arguments, so that a change is noticed.

It follows closures, defaults, containers, and the globals and attributes that the code names.
The code of the standard library and of the array libraries is not followed.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from isoarch_kernels.api import bytecode
from isoarch_kernels.api.tracing import checksum
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.passes.simplify import MAX_COMPARED_BYTES

_LIBRARIES = {"isoarch_kernels", "numpy", "torch", "jax", "jaxlib", "ml_dtypes"}
_LIBRARIES |= sys.stdlib_module_names
_ATOMS = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, range)
# Code that names one of these can read any attribute.
_REFLECTION = {"getattr", "vars", "__dict__", "__getattr__", "asdict", "astuple", "attrgetter"}
# What these give can't be watched. Their classes' instances count too, such as an open file.
_RESTLESS = {"random", "numpy.random", "secrets", "uuid", "time", "datetime"}
_RESTLESS |= {"os", "posix", "io", "_io", "pathlib"}
_RESTLESS_IN_NUMPY = {"random", "load", "loadtxt", "genfromtxt", "fromfile"}
_COPIED_BYTES = 64 << 10
_SLOW_BYTES = 64 << 20
_MISSING = object()


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_library_module(x: object) -> bool:
    return isinstance(x, types.ModuleType) and _is_library(x.__name__)


def _is_other_librarys_code(x: object) -> bool:
    """numpy's or `math`'s, for example, which can turn an array into anything."""
    if isinstance(x, types.ModuleType):
        home = x.__name__
    elif callable(x) and not isinstance(x, functools.partial):
        home = getattr(x, "__module__", None) or type(x).__module__
    else:
        return False
    return _is_library(home) and not home.startswith("isoarch_kernels")


def _is_restless(x: object, names: set[str]) -> bool:
    """Whether code with these names reads a clock, a file or a random generator through `x`."""
    if x is np:
        return not _RESTLESS_IN_NUMPY.isdisjoint(names)
    x = x.__self__ if isinstance(x, types.MethodType | types.BuiltinMethodType) else x
    if isinstance(x, types.ModuleType):
        home = x.__name__
    else:
        home = (x if isinstance(x, type | types.FunctionType) else type(x)).__module__
    return f"{home}.".startswith(tuple(f"{name}." for name in _RESTLESS))


def _owner(array: Any) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)


def _attribute(holder: object, name: str) -> object:
    try:
        return getattr(holder, name)
    except (AttributeError, ValueError):
        return _MISSING


class Watch:
    """The state now. `lifted` are the arrays that tracing has made constants of."""

    def __init__(
        self, roots: Iterable[Any], lifted: Iterable[Any] = (), foreign: Iterable[Array] = ()
    ) -> None:
        self._entries: list[tuple[Mapping[str, Any], str, object]] = []
        self._cells: list[tuple[types.CellType, object]] = []
        self._checks: list[Callable[[], bool]] = []
        self._arrays: list[Array] = []
        self._scalars: set[int] = set()
        self._seen: dict[int, object] = {}
        self._names: set[str] = set()
        self._may_read = self._opens = False
        self._named: list[object] = []
        # Each object whose attributes matter, with the names that have been looked up in it.
        self._holders: list[tuple[Any, set[str]]] = []
        self._pending = [*roots, *foreign]
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            for holder, done in self._holders:
                self._visit_attributes(holder, done)
        self._may_read |= any(map(_is_other_librarys_code, self._named))
        if self._opens or any(_is_restless(x, self._names) for x in self._named):
            self._checks.append(lambda: False)
        self._watch_arrays(list(lifted))
        self.is_empty = not (self._entries or self._cells or self._checks)
        self.changed = self._compiled()
        del self._seen, self._holders, self._arrays, self._named

    def _compiled(self) -> Callable[[], bool]:
        """One expression, since a loop would take a fifth of a short call's time.

        Its text has only numbered names. All that came from the user is in their values.
        """
        names: dict[str, Any] = {"missing": _MISSING, "checks": self._checks}
        tests = ["not all(check() for check in checks)"] if self._checks else []
        for i, (namespace, name, value) in enumerate(self._entries):
            names |= {f"space{i}": namespace, f"name{i}": name, f"entry{i}": value}
            tests.append(f"space{i}.get(name{i}, missing) is not entry{i}")
        for i, (cell, value) in enumerate(self._cells):
            names |= {f"cell{i}": cell, f"content{i}": value}
            tests.append(f"cell{i}.cell_contents is not content{i}")
        changed: Callable[[], bool] = eval(f"lambda: {' or '.join(tests) or False}", names)
        return changed

    def _entry(self, namespace: Mapping[str, Any], name: str) -> None:
        value = namespace.get(name, _MISSING)
        self._named.append(value)
        if not _is_library_module(value):
            self._entries.append((namespace, name, value))
            self._pending.append(value)

    def _slot(self, holder: object, name: str) -> None:
        value = _attribute(holder, name)
        self._checks.append(lambda: _attribute(holder, name) is value)
        self._pending.append(value)

    def _visit(self, x: Any) -> None:
        if isinstance(x, np.generic):
            self._scalars.add(id(x))
        if isinstance(x, _ATOMS) or x is _MISSING or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, np.ndarray):
            self._arrays.append(x)
        elif isinstance(x, types.FunctionType):
            self._visit_function(x)
        elif isinstance(x, types.MethodType):
            self._pending += [x.__func__, x.__self__]
        elif isinstance(x, functools.partial):
            self._pending += [x.func, *x.args, *x.keywords.values()]
        elif isinstance(x, property):
            self._pending.append(x.fget)
        elif isinstance(x, types.ModuleType):
            self._holders += [] if _is_library(x.__name__) else [(x, set())]
        elif isinstance(x, type):
            self._visit_class(x)
        else:
            self._visit_contents(x)
            self._pending.append(type(x))
            self._holders.append((x, set()))
            if isinstance(x, staticmethod | classmethod | functools._lru_cache_wrapper):
                self._pending.append(x.__wrapped__)

    def _visit_function(self, fn: types.FunctionType) -> None:
        if _is_library(fn.__globals__.get("__name__")):
            self._pending.append(getattr(fn, "__wrapped__", None))
            return
        names = bytecode.names(fn.__code__)
        self._may_read |= bytecode.may_read_elements(fn.__code__)
        self._names |= names
        self._opens |= bytecode.opens_files(fn.__code__)
        for name in sorted(names & fn.__globals__.keys()):
            self._entry(fn.__globals__, name)
        for cell in fn.__closure__ or ():
            value = _attribute(cell, "cell_contents")
            self._named.append(value)
            if value is not _MISSING and not _is_library_module(value):
                self._cells.append((cell, value))
                self._pending.append(value)
        self._pending += [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
        self._holders.append((fn, set()))

    def _visit_class(self, kind: type) -> None:
        if hasattr(kind, "__getattr__") and not issubclass(kind, type):
            self._names.add("__getattr__")
        if not _is_library(kind.__module__):
            self._holders.append((kind, set()))
            # Python calls these without naming them. Those that make an object have run already.
            special = [
                n for n in vars(kind) if n.startswith("__") and n not in ("__init__", "__new__")
            ]
            self._pending += [vars(kind)[n] for n in special if callable(vars(kind)[n])]
            self._pending += kind.__bases__

    def _visit_contents(self, x: Any) -> None:
        if isinstance(x, tuple | frozenset):
            self._pending += x
        elif isinstance(x, dict | list | set | collections.deque):
            for part in (x.keys(), x.values()) if isinstance(x, dict) else (x,):
                items = list(part)
                self._checks.append(functools.partial(_holds, part, items))
                self._pending += items

    def _visit_attributes(self, holder: Any, done: set[str]) -> None:
        own = getattr(holder, "__dict__", {})
        is_code = isinstance(holder, type | types.ModuleType | types.FunctionType)
        # An instance may come to hide an attribute of its class.
        inherited = (
            {} if is_code else {n: v for c in type(holder).__mro__ for n, v in vars(c).items()}
        )
        known = (
            {*own, *inherited} if is_code or not _is_library(type(holder).__module__) else {*own}
        )
        if is_code or _REFLECTION.isdisjoint(self._names):
            known &= self._names
        for name in sorted(n for n in known - done if not n.startswith("__")):
            done.add(name)
            if isinstance(inherited.get(name), types.MemberDescriptorType):
                self._slot(holder, name)
            elif hasattr(holder, "__dict__"):
                self._entry(own, name)

    def _watch_arrays(self, lifted: list[Any]) -> None:
        """The kernels read a bound array afresh, but not what Python or numpy made of it."""
        arrays = [x for x in lifted if isinstance(x, np.ndarray)]
        bound = {_owner(x) for x in arrays if x.nbytes > MAX_COMPARED_BYTES}
        reached = {*map(_owner, self._arrays), *self._scalars}
        may_derive = self._may_read or any(_owner(x) not in reached for x in lifted)
        # An integer's elements can be sizes and positions, with no sign of it in the code.
        watched = [
            array
            for array in self._arrays
            if may_derive
            or _owner(array) not in bound
            or array.nbytes <= MAX_COMPARED_BYTES
            or array.dtype.kind in "iu"
        ]
        for array in watched:
            self._watch_array(array)
        if sum(array.nbytes for array in watched) > _SLOW_BYTES:
            _say_it_is_slow()
        for part in arrays:
            if part.nbytes <= MAX_COMPARED_BYTES and part.base is not None:
                self._watch_array(part)

    def _watch_array(self, array: Array) -> None:
        is_long = array.nbytes > _COPIED_BYTES and not array.dtype.hasobject
        read = functools.partial(checksum, array) if is_long else array.tobytes
        shape, data = array.shape, read()
        self._checks.append(lambda: array.shape == shape and read() == data)


@functools.cache
def _say_it_is_slow() -> None:
    import logging

    logging.getLogger("isoarch_kernels").warning(
        "a jitted function captures large arrays that its Python code may read, so each call "
        "checks them for changes. Pass them as arguments to save that time."
    )


def _holds(container: Any, items: list[Any]) -> bool:
    return len(container) == len(items) and all(map(operator.is_, container, items))
