"""What probed code calls. `f(x)` has become `after(before(site, f, x), thread.take()())`.

So the call is still made from the project's own frame, and warnings, logging and tracebacks say
what they always said.
"""

from __future__ import annotations

import _thread
import builtins
import itertools
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import GeneratorType, ModuleType
from typing import Any

from isoarch.session.probes import callees, mending, trees
from isoarch.session.probes.callees import GIVES, MAKES, POPS, PRINTS, TAKES_BYTES
from isoarch.session.probes.events import Event, Events
from isoarch.session.probes.plan import IDENTITY, Plan, Site, note

_SETS, _EXACT = (set, frozenset), frozenset({int, str, bool, bytes})
_MOST_BIRTHS = 2_000_000
_call = operator.call
Finish = Callable[[Any], Any] | None


class _Thread(_thread._local):
    def __init__(self) -> None:
        calls: list[Callable[[], Any]] = []
        self.leave, self.take = calls.append, calls.pop


class Hooks:
    """A hook that precedes a call stores it in `thread`, and returns a function for its result."""

    operator, builtins = operator, builtins

    def __init__(self, plan: Plan, folder: str, is_own: Callable[[str], bool]) -> None:
        self.thread, self._plan, self._folder, self._is_own = _Thread(), plan, folder, is_own
        self._events = Events(plan, folder, is_own)
        self._quiet, self._kind = self._events.quiet, callees.Callees(is_own, plan.reads).kind
        self.live, self._births = self._events.live, itertools.count()
        self._kept: dict[int, Any] = {}
        self._told: set[Site] = set()

    @staticmethod
    def after(finish: Finish, value: Any) -> Any:
        return value if finish is None else finish(value)

    def before(self, site: Site, callee: Any, /, *args: Any, **options: Any) -> Finish:
        finish: Finish = None
        if self._quiet[site]:
            finish = self._born if issubclass(type(callee), type) else None
        elif kind := self._kind(callee, args, options):
            if kind == MAKES:
                finish = self._born if issubclass(type(callee), type) else None
            elif kind == POPS:
                if order := self._events.order(site, callee.__self__):
                    callee, args, finish = callee.__self__.remove, order[:1], lambda _: order[0]  # type: ignore[assignment]
            elif kind == TAKES_BYTES:
                args = tuple(self._raw(site, each) for each in args)
                if callee.__name__ == "tofile" and len(args) == 1 and not options:
                    callee = getattr(self._raw(site, callees.receiver(callee)), "tofile", callee)
            elif kind == PRINTS:
                args = tuple(self._printed(site, each) for each in args)
            else:
                args = tuple([self.loop(site, each) for each in args])
                finish = self._watch(site, callee, args, options) if kind == GIVES else None
        self.thread.leave(partial(_call, callee, *args, **options))
        return finish

    def operate(self, site: Site, function: Any, a: Any, b: Any) -> Finish:
        finish = None
        if not (type(a) in _EXACT and type(b) in _EXACT) and not self._quiet[site]:
            if type(a) is list:
                b = self.loop(site, b)
            elif type(a) is str or (self._plan.wide and self._is_foreign(a, b)):
                event = self._events.begin(site, callees.OPERATOR, (a, b))
                finish = partial(self._result, event)
        self.thread.leave(partial(function, a, b))
        return finish

    def store(self, site: Site, value: Any, target: Any, index: Any) -> Finish:
        """An array casts what is stored in it."""
        finish = None
        if (
            type(target).__name__ == "ndarray"
            and target.dtype.kind in "iu"
            and not self._quiet[site]
        ):
            event = self._events.begin(site, callees.OPERATOR, (value, target.dtype.name))

            def finish(_: None) -> None:
                stored = target[index]
                if (other := self._events.settle(event, stored)) is not stored:
                    target[index] = other

        self.thread.leave(partial(operator.setitem, target, index, value))
        return finish

    def attribute(self, site: Site, owner: Any, name: str) -> Finish:
        finish = None
        if not self._quiet[site]:
            is_own = self._is_own(callees.home_of(owner))
            if self._plan.test or not is_own:
                finish = partial(self._loaded, site, () if is_own else (owner,))
        self.thread.leave(partial(getattr, owner, name))
        return finish

    def load(self, site: Site, value: Any) -> Any:
        return value if self._quiet[site] else self._loaded(site, (), value)

    def text(self, site: Site, value: Any, conversion: Any, spec: str) -> Finish:
        """A field of an f-string."""
        finish = None
        if (type(value) not in trees.SCALARS or spec[-1:] == "n") and not self._quiet[site]:
            event = self._events.begin(site, format, (value, spec))
            finish = partial(self._events.settle, event)
        if conversion:
            self.thread.leave(partial(conversion, value))
            return lambda text: self.after(finish, format(text, spec))
        self.thread.leave(partial(format, value, spec))
        return finish

    def loop(self, site: Site, items: Any) -> Any:
        if type(items) not in _SETS or self._quiet[site]:
            return items
        order = self._events.order(site, items)
        return mending.in_order(items, order) if order else items

    def identity(self, site: Site, value: Any) -> Any:
        """An object that is kept alive never passes its id on."""
        if self._plan.chosen is None and site not in self._told:
            self._told.add(site)
            note(self._folder, IDENTITY, site)
        elif self._plan.chosen and not self._quiet[site] and len(self._kept) < _MOST_BIRTHS:
            self._kept[id(value)] = value
        return value

    def _born(self, made: Any) -> Any:
        if len(trees.BIRTHS) < _MOST_BIRTHS and self._is_own(type(made).__module__):
            trees.BIRTHS[id(made)] = next(self._births)
        return made

    def _is_foreign(self, *operands: Any) -> bool:
        kinds = [type(each) for each in operands]
        if any(hasattr(kind, "__array_ufunc__") for kind in kinds):
            return True
        containers = (tuple, dict, *_SETS)
        return not any(issubclass(k, containers) or self._is_own(k.__module__) for k in kinds)

    def _printed(self, site: Site, value: Any) -> Any:
        if type(value) in trees.SCALARS:
            return value
        if type(value) in _SETS:
            return self.loop(site, value)
        return self._events.settle(self._events.begin(site, str, (value,)), str(value))

    def _raw(self, site: Site, array: Any) -> Any:
        """In its place, an array that has the donor's bytes."""
        if type(array).__name__ != "ndarray" or array.dtype.hasobject:
            return array
        own = array.tobytes()
        theirs = self._events.settle(self._events.begin(site, array.tobytes, (array,)), own)
        return array if theirs is own else type(array)(len(theirs), "u1", theirs)

    def _loaded(self, site: Site, owner: tuple[Any, ...], value: Any) -> Any:
        if callable(value) or type(value) is ModuleType:
            return value
        what = callees.STATE if self._plan.test and not owner else callees.ATTRIBUTE
        return self._events.settle(self._events.begin(site, what, owner), value)

    def _watch(
        self, site: Site, callee: Any, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Finish:
        given = (callees.receiver(callee), *args, *options.values())
        event = self._events.begin(site, callee, given)
        return partial(self._result, event) if event else None

    def _result(self, event: Event | None, value: Any) -> Any:
        if event is None:
            return value
        settle = self._events.settle
        if value is None:
            # It may have shuffled, sorted or filled something.
            for at, each in enumerate(event.given):
                if trees.tag(event.inputs[at]) in ("list", "array"):
                    settle(event._replace(inputs=(*event.inputs, at)), each, True)
            return None
        if hasattr(type(value), "__next__"):
            if callees.names(event.what)[0] in callees.LISTINGS:
                return _Items(value, iter(settle(event, list(value))))
            frame = value.gi_frame if type(value) is GeneratorType else None
            if frame and not self._is_own(frame.f_globals.get("__name__", "")):
                return _Items(
                    value, (e if self._quiet[event.site] else settle(event, e) for e in value)
                )
        return settle(event, value, any(value is each for each in event.given))


class _Items:
    """A library's iterator, with its items watched."""

    def __init__(self, original: Any, items: Iterator[Any]) -> None:
        self._original, self._items = original, items

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __iter__(self) -> _Items:
        return self

    def __next__(self) -> Any:
        return next(self._items)

    def __enter__(self) -> _Items:
        return self

    def __exit__(self, *_: object) -> None:
        self._original.close()
