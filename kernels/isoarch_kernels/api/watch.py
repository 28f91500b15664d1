"""Whether a function's traces still hold: all that it read is known to be safe, and is unchanged.

Before each line runs, we follow what it names: globals, closures, defaults, attributes and
items. Each must be watchable, or be listed in `safe`. Anything else is a doubt: no trace is kept.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import operator
import re
import sys
import threading
import types
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api import bytecode, safe
from isoarch_kernels.api.bytecode import Use
from isoarch_kernels.api.captured import Captured

_MISSING = object()
_SELF_CHANGING = "it changes something that it also reads"
# One expression, since a loop would take a fifth of a short call's time. Its text has only
# numbered names: all that came from the user is in their values.
_CHANGED = """
def changed():
    try:
        return {}
    except (KeyError, ValueError):  # an entry or a cell's value was deleted
        return True
"""
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    operator.itemgetter: (),
}


class Watch:
    def __init__(self) -> None:
        self.doubt: str | None = None
        self.arrays = Captured()
        self._lock = threading.RLock()
        self._tests: dict[str, None] = {}
        self._sinks: dict[object, object] = {}  # what was only added to, and so was not noted
        self._values: dict[str, Any] = {"missing": _MISSING}
        self._seen: dict[int, object] = {}
        self._pending: list[Any] = []
        self._functions: dict[int, list[types.FunctionType]] = {}  # by each block of their code
        self._done: dict[tuple[int, int | None], int] = {}  # how many of them, for each line
        self._attributes: bytecode.Uses = {}
        self._ran: set[int] = set()  # the functions
        self._strings: set[str] = set()
        self._holders: list[Callable[[], None]] = []  # each follows one object's attributes

    @contextlib.contextmanager
    def tracing(self, *roots: Any) -> Iterator[None]:
        """A value is noted before code that names it runs, so the function's own writes show."""
        with self._lock:
            self.arrays.before_trace()
            self._pending += roots
            self._follow()
        with bytecode.before_lines(self._functions, self._run, self._blinded):
            yield

    def _blinded(self) -> None:
        self.doubt = "a debugger or a profiler hides what it calls"

    def settle(self, lifted: Sequence[Any]) -> Callable[[], bool] | None:
        """After a trace: a test of whether anything has changed, or None if nothing can."""
        with self._lock:
            self.arrays.after_trace(lifted, self._seen)
            for check in self.arrays.checks:
                self._test("not {}()", check)
            if self._strings & safe.DATES:
                self.doubt = "it uses numpy.datetime64"
            text = " or ".join(self._tests) if not self.doubt else "True"
            exec(_CHANGED.format(text or False), self._values)
            changed: Callable[[], bool] = self._values.pop("changed")
            if changed():
                self.doubt = self.doubt or _SELF_CHANGING
                return lambda: True
            return changed if text else None

    def _test(self, form: str, *values: Any) -> None:
        names = [f"v{id(x)}" for x in values]
        self._values.update(zip(names, values, strict=True))
        self._tests[form.format(*names)] = None

    def _watch(self, form: str, *where: Any, value: Any, use: Use | frozenset[str]) -> None:
        place = id(where[0]), *where[1:]
        if use is Use.ADDS_TO and safe.is_sink(value):
            self._sinks[place if type(value) is int else id(value)] = value
            return
        if place in self._sinks:
            self.doubt = _SELF_CHANGING
        if not safe.is_fixed_module(value):
            self._test(form + " is not {}", *where, value)
        if isinstance(use, frozenset) and type(value) is dict and id(value) not in self._sinks:
            for key in use:
                self._entry(value, key)
        elif use is not Use.IDENTIFIES:
            self._pending.append(value)

    def _entry(
        self, space: Mapping[str, Any], name: str, use: Use | frozenset[str] = Use.READS
    ) -> None:
        if name in space:
            self._watch("{}[{}]", space, name, value=space[name], use=use)
        else:
            self._test("{} in {}", name, space)

    def _fields(self, x: Any, *names: str) -> None:
        for name in names:
            self._test(f"{{}}.{name} is not {{}}", x, getattr(x, name))

    def _follow(self) -> None:
        count = -1
        while count != len(self._seen) and not self.doubt:
            count = len(self._seen)
            for follow_attributes in self._holders:
                follow_attributes()
            while self._pending and not self.doubt:
                self._visit(self._pending.pop())

    def _run(self, code: types.CodeType, number: int | None) -> None:
        """Several closures may share the code, and a frame does not say which one it runs."""
        functions, key = self._functions[id(code)], (id(code), number)
        if self._done.get(key) != len(functions):
            with self._lock:
                new = functions[self._done.get(key, 0) :]
                for fn in new:
                    self._note_line(fn, bytecode.lines(code).get(number) or bytecode.Line())
                self._follow()
                self._done[key] = self._done.get(key, 0) + len(new)

    def _note_line(self, fn: types.FunctionType, line: bytecode.Line) -> None:
        if id(fn) not in self._ran:
            self._ran.add(id(fn))
            # With no defaults the call gave every argument, so new ones would change nothing.
            given = [name for name in ("__defaults__", "__kwdefaults__") if getattr(fn, name)]
            self._fields(fn, "__code__", *given)
            self._pending += [fn.__defaults__, fn.__kwdefaults__]
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            if name in line.cells and cell == types.CellType():
                self.doubt = f"{name} has no value yet"
            elif name in line.cells:
                self._watch(
                    "{}.cell_contents", cell, value=cell.cell_contents, use=line.cells[name]
                )
        for name, use in line.globals.items():
            self._entry(fn.__globals__, name, use)
            self._pending += [] if name in fn.__globals__ else [getattr(builtins, name, None)]
        for name, use in line.attributes.items():
            bytecode.note(self._attributes, name, use)
            if name.startswith("__") and name not in safe.SPECIAL_NAMES:
                self.doubt = f"it reads {name}"
        for name in line.imports:
            if name not in sys.modules:
                self.doubt = f"it imports {name}"
            self._pending += [sys.modules.get(name), sys.modules.get(name.partition(".")[0])]
        self._strings |= line.strings
        self.arrays.may_be_read |= not (
            line.is_blind and safe.REVEALING.isdisjoint(line.attributes)
        )

    def _visit(self, x: Any) -> None:
        if id(x) in self._seen:
            return
        self._seen[id(x)], kind = x, type(x)
        if id(x) in self._sinks:
            self.doubt = _SELF_CHANGING
        elif kind is str:
            self._strings.update(re.findall(r"\w+", x))
        elif safe.is_pure(x):
            self.arrays.may_be_read |= id(x) not in safe.BLIND
            self._attributes |= {"__dict__": Use.READS} if id(x) in safe.REFLECTIVE else {}
        elif safe.is_constant(x):
            pass
        elif safe.is_annotation(x):
            self._pending += [getattr(x, name, None) for name in ("__origin__", "__value__")]
        elif kind in (np.ndarray, np.memmap) and not x.dtype.hasobject:
            # A new shape changes one of these.
            self._test("{0}.size != {1} or {0}.strides != {2}", x, x.size, x.strides)
            self._fields(x, "dtype")
            self.arrays.add(x)
        elif kind in _WRAPPERS:
            self._pending += [getattr(x, name) for name in _WRAPPERS[kind]]
        elif kind is types.BuiltinMethodType and not isinstance(
            x.__self__, types.ModuleType | None
        ):
            # By way of its class, since `"{0.scale}".format` reads attributes.
            self._pending += [x.__self__, vars(str).get(x.__name__)]
            self.arrays.may_be_read = True
        elif kind is types.FunctionType and safe.is_engines(x.__globals__.get("__name__")):
            self._pending.append(vars(x).get("__wrapped__"))
        elif kind is types.FunctionType:
            for block in bytecode.blocks(x.__code__):
                self._functions.setdefault(id(block), []).append(x)
            self._hold(x)
        elif kind is types.ModuleType:
            self._hold(x)
        elif issubclass(kind, type) and safe.is_pythons(x):
            self._pending += [kind, *x.__bases__]
            self._fields(x, "__bases__")
            self._hold(x)
        elif kind is functools._lru_cache_wrapper:
            self._watch_items(functools.partial(_remembered, x))
        elif all(id(base) in safe.TRANSPARENT or safe.is_pythons(base) for base in kind.__mro__):
            self._visit_instance(x)
        else:
            self.doubt = f"it uses {safe.describe(x)}"

    def _visit_instance(self, x: Any) -> None:
        if id(type(x)) not in safe.TRANSPARENT or type(x) is types.SimpleNamespace:
            self._pending.append(type(x))
            self._test("type({}) is not {}", x, type(x))
            self._fields(x, *["__dict__"] * hasattr(x, "__dict__"))
            self._hold(x)
        if isinstance(x, dict | types.MappingProxyType):
            self._pending.append(x.default_factory if isinstance(x, defaultdict) else None)
            self._watch_items(x.keys)
            self._watch_items(x.values)
        elif isinstance(x, tuple | frozenset):
            self._pending += x
        elif isinstance(x, safe.CONTAINERS):
            self._watch_items(lambda: x)

    def _watch_items(self, read: Callable[[], Any]) -> None:
        items = list(read())
        self._test("not {}({}(), {})", _holds, read, items)
        self._pending += items

    def _hold(self, x: Any) -> None:
        """Follow its attributes as lines name them. A method may also run without being named."""
        own, is_class = getattr(x, "__dict__", {}), isinstance(x, type)
        is_function, is_fixed = type(x) is types.FunctionType, safe.is_fixed_module(x)
        slots = set() if is_class or is_function else _slots(type(x))
        count, done = len(own), {"__dict__"}
        unnamed = {n: v for n, v in own.items() if safe.may_run_unnamed(x, n, v)}
        self._pending += unnamed.values()

        def follow() -> None:
            uses = self._attributes
            for name, method in unnamed.items() if not is_fixed else ():
                if name.startswith("__") or id(getattr(method, "fget", method)) in self._ran:
                    self._test("{}[{}] is not {}", own, name, method)
            if "__dict__" in uses:
                every = own.keys() & self._strings if is_fixed else {*own, *slots}
                uses = uses | {name: Use.READS for name in every if not name.startswith("__")}
            if hasattr(x, "__dict__") and not is_fixed and ("__dict__" in uses or not is_function):
                self._test("len({}) != {}", own, count)
            for name in (own.keys() & uses.keys() | slots & uses.keys()) - done:
                if is_fixed:
                    self._pending.append(own[name])
                elif name in slots:
                    value = getattr(x, name, _MISSING)
                    self._watch("getattr({}, {}, missing)", x, name, value=value, use=uses[name])
                else:
                    self._entry(own, name, uses[name])
                if uses[name] is Use.READS:
                    done.add(name)

        self._holders.append(follow)


def _slots(kind: type) -> set[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return {name for name, x in members if type(x) is types.MemberDescriptorType}


def _remembered(cached: Any) -> list[Any]:
    """The function of an `lru_cache`, and its results."""
    held = [
        x for x in gc.get_referents(cached) if x is not vars(cached) and not isinstance(x, type)
    ]
    table = next(x for x in reversed(held) if type(x) is dict)
    results = table.values() if cached.cache_info().maxsize is None else ()
    return sorted([*(x for x in held if x is not table), *results], key=id)


def _holds(container: Any, items: list[Any]) -> bool:
    return len(container) == len(items) and all(map(operator.is_, container, items))
