"""Whether a function's traces still hold: all that it read is known to be safe, and is unchanged.

As each function starts, we follow what its code names: globals, closures, defaults, attributes and
items. Each must be watchable, or be listed in `safe`. Anything else is a doubt: no trace is kept.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import operator
import sys
import threading
import types
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api import bytecode, safe
from isoarch_kernels.api.captured import Captured

_MISSING = object()
_SELF_CHANGING = "it changes something that it also reads"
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
        self._waiting: dict[int, list[types.FunctionType]] = {}  # by the id of their code
        self._attributes: dict[str, bool] = {}
        self._strings: set[str] = set()
        self._holders: list[Callable[[], None]] = []  # each follows one object's attributes

    @contextlib.contextmanager
    def tracing(self, *roots: Any) -> Iterator[None]:
        """A value is noted before code that names it runs, so the function's own writes show."""

        def on_call(frame: types.FrameType, *_: Any) -> None:
            if id(frame.f_code) in self._waiting:
                with self._lock:
                    for fn in self._waiting.get(id(frame.f_code), [])[:]:
                        self._enter(fn)
                    self._waiting.pop(id(frame.f_code), None)
                    self._follow()

        def probe() -> None:
            """Python calls no hook from a debugger's prompt."""

        with self._lock:
            self.arrays.before_trace()
            self._pending += [*roots, probe]
            self._follow()
        # A debugger or a coverage tool may hold the first of Python's two hooks.
        get, put = (
            (sys.getprofile, sys.setprofile) if sys.gettrace() else (sys.gettrace, sys.settrace)
        )
        if not get():
            put(on_call)
        try:
            probe()
            yield
        finally:
            if get() is not on_call or id(probe.__code__) in self._waiting:
                self.doubt = "a debugger or a profiler hides what it calls"
            if get() is on_call:
                put(None)

    def settle(self, lifted: Sequence[Any]) -> Callable[[], bool] | None:
        """After a trace: a test of whether anything has changed, or None if nothing can."""
        with self._lock:
            self.arrays.after_trace(lifted, self._seen)
            for check in self.arrays.checks:
                self._test("not {}()", check)
            # One expression, since a loop would take a fifth of a short call's time. Its text has
            # only numbered names: all that came from the user is in their values.
            text = " or ".join(self._tests) if not self.doubt else "True"
            changed: Callable[[], bool] = eval(f"lambda: {text or False}", self._values)
            if changed():
                self.doubt = self.doubt or _SELF_CHANGING
                return lambda: True
            return changed if text else None

    def _test(self, form: str, *values: Any) -> None:
        self._values |= {f"v{id(x)}": x for x in values}
        self._tests[form.format(*(f"v{id(x)}" for x in values))] = None

    def _watch(self, form: str, *where: Any, value: Any, is_read: bool) -> None:
        place = id(where[0]), *where[1:]
        if not is_read and safe.is_sink(value):
            self._sinks[place if type(value) is int else id(value)] = value
            return
        if place in self._sinks:
            self.doubt = _SELF_CHANGING
        if not safe.is_fixed_module(value):
            self._test(form + " is not {}", *where, value)
        self._pending.append(value)

    def _entry(self, space: Mapping[str, Any], name: str, is_read: bool) -> None:
        value = space.get(name, _MISSING)
        self._watch("{}.get({}, missing)", space, name, value=value, is_read=is_read)

    def _follow(self) -> None:
        count = -1
        while count != len(self._seen) and not self.doubt:
            count = len(self._seen)
            for follow_attributes in self._holders:
                follow_attributes()
            while self._pending and not self.doubt:
                self._visit(self._pending.pop())

    def _enter(self, fn: types.FunctionType) -> None:
        uses = bytecode.uses(fn.__code__)
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            if cell == types.CellType():
                self.doubt = f"{name} has no value yet"
            elif name in uses.cells:
                value = cell.cell_contents
                self._watch("{}.cell_contents", cell, value=value, is_read=uses.cells[name])
        for name, is_read in uses.globals.items():
            if name in fn.__builtins__ and name not in fn.__globals__:
                self._pending.append(fn.__builtins__[name])
            else:
                self._entry(fn.__globals__, name, is_read)
        for name, is_read in uses.attributes.items():
            self._attributes[name] = is_read or self._attributes.get(name, False)
            if name.startswith("__") and name not in safe.SPECIAL_NAMES:
                self.doubt = f"it reads {name}"
        for name in uses.imports:
            if name not in sys.modules:
                self.doubt = f"it imports {name}"
            self._pending += [sys.modules.get(name), sys.modules.get(name.partition(".")[0])]
        self._pending += [fn.__defaults__, *(fn.__kwdefaults__ or {}).values()]
        self._strings |= uses.strings
        self.arrays.may_be_read |= not (
            uses.is_blind and safe.REVEALING.isdisjoint(uses.attributes)
        )

    def _visit(self, x: Any) -> None:
        if id(x) in self._seen:
            return
        self._seen[id(x)], kind = x, type(x)
        if id(x) in self._sinks:
            self.doubt = _SELF_CHANGING
        elif kind is str:
            self._strings.add(x)
        elif safe.is_pure(x):
            self.arrays.may_be_read |= id(x) not in safe.BLIND
            self._attributes |= {"__dict__": True} if id(x) in safe.REFLECTIVE else {}
        elif safe.is_constant(x):
            pass
        elif kind in (np.ndarray, np.memmap) and not x.dtype.hasobject:
            self.arrays.add(x)
        elif kind in _WRAPPERS:
            self._pending += [getattr(x, name) for name in _WRAPPERS[kind]]
        elif kind is types.BuiltinMethodType and not isinstance(
            x.__self__, types.ModuleType | None
        ):
            self._pending.append(x.__self__)
            self.arrays.may_be_read = True
        elif kind is types.FunctionType and safe.is_engines(x.__globals__.get("__name__")):
            self._pending.append(vars(x).get("__wrapped__"))
        elif kind is types.FunctionType:
            self._waiting.setdefault(id(x.__code__), []).append(x)
            self._hold(x)
        elif kind is types.ModuleType:
            self._hold(x)
        elif issubclass(kind, type) and safe.is_pythons(x):
            self._pending += [kind, *x.__bases__]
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
        own = getattr(x, "__dict__", {})
        slots = [] if issubclass(type(x), type | types.FunctionType) else _slots(type(x))
        self._holders.append(functools.partial(self._visit_attributes, x, own, slots, set()))
        if (
            hasattr(x, "__dict__")
            and type(x) is not types.FunctionType
            and not safe.is_fixed_module(x)
        ):
            self._test("len({}) != {}", own, len(own))

    def _visit_attributes(self, holder: Any, own: Any, slots: list[str], done: set[str]) -> None:
        is_fixed = safe.is_fixed_module(holder)
        for name in {*own, *slots} - done - {"__dict__"}:
            is_special = name.startswith("__") and name.endswith("__")
            is_any = "__dict__" in self._attributes and (not is_fixed or name in self._strings)
            is_read = (is_any and not is_special) or self._attributes.get(name)
            if is_read is None:
                # Python calls special methods without naming them.
                self._pending += [own[name]] if is_special and safe.is_method(own.get(name)) else []
            elif is_fixed:
                self._pending.append(own[name])
            elif name in slots:
                value = getattr(holder, name, _MISSING)
                self._watch("getattr({}, {}, missing)", holder, name, value=value, is_read=is_read)
            else:
                self._entry(own, name, is_read)
            if is_read:
                done.add(name)


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, x in members if type(x) is types.MemberDescriptorType]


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
