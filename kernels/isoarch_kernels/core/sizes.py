"""Sizes that are bound at the call.

A `Size` acts as the int that it has in the call being traced, and its `Scope` records the
arithmetic that made it. Each decision that depends on one is recorded as a guard. Whatever was
traced and planned with them then holds for any other sizes that pass the guards, and binding
those only replays the arithmetic. Code that needs a real int gets one, with a guard on its value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from isoarch_kernels.core.dtypes import Array

_Operation = Callable[[int, int], int]


class Scope:
    """Every size of one trace. The first `inputs` values are given by the call."""

    def __init__(self, given: Sequence[int]) -> None:
        self.values = list(given)
        self.inputs = [cast(int, Size(self, i, value)) for i, value in enumerate(given)]
        self.is_open = True
        # Once the user's code has run, sizes are compared only to find savings.
        self.is_planning = False
        self._steps: list[tuple[int, _Operation, int, int]] = []
        self._known: dict[Any, Size] = {}
        self._guards: dict[tuple[_Operation, int, int], bool] = {}
        # The inputs that calls have changed so far, and the steps and guards that depend on them.
        self._changing: tuple[set[int], list[Any], list[Any]] = set(), [], []

    def _number(self, x: Any) -> int:
        if type(x) is Size and x.scope is self:
            return x.number
        value = int(x)
        if value not in self._known:
            self._known[value] = Size(self, len(self.values), value)
            self.values.append(value)
        return self._known[value].number

    def compute(self, operation: _Operation, a: Any, b: Any) -> Size:
        key = operation, self._number(a), self._number(b)
        if key not in self._known:
            value = operation(self.values[key[1]], self.values[key[2]])
            self._known[key] = Size(self, len(self.values), value)
            self._steps.append((len(self.values), *key))
            self.values.append(value)
        return self._known[key]

    def decide(self, comparison: _Operation, a: Any, b: Any) -> bool:
        i, j = self._number(a), self._number(b)
        outcome = bool(comparison(self.values[i], self.values[j]))
        # Two sizes that turn out equal in a later call are only a saving missed.
        missed = self.is_planning and comparison is operator.eq and type(b) is Size and not outcome
        if i != j and not missed:
            self._guards[comparison, i, j] = outcome
        return outcome

    def _depending_on(self, inputs: set[int]) -> tuple[set[int], list[Any], list[Any]]:
        reached, steps = set(inputs), []
        for step in self._steps:
            if step[2] in reached or step[3] in reached:
                reached.add(step[0])
                steps.append(step)
        guards = [(*key, x) for key, x in self._guards.items() if not reached.isdisjoint(key[1:])]
        return inputs, steps, guards

    def bind(self, given: Sequence[int]) -> Binding | None:
        """None if a guard fails. Most sizes, such as the weights', stay as they were traced."""
        assert not self.is_open
        values, (inputs, steps, guards) = self.values.copy(), self._changing
        changed = {i for i, n in enumerate(given) if n != values[i]}
        if not changed <= inputs:
            self._changing = _, steps, guards = self._depending_on(changed | inputs)
        values[: len(given)] = given
        try:
            for number, operation, i, j in steps:
                values[number] = operation(values[i], values[j])
        except ZeroDivisionError:
            return None
        for comparison, i, j, outcome in guards:
            if comparison(values[i], values[j]) != outcome:
                return None
        return Binding(values)


class Binding:
    """The value of each size in one call."""

    def __init__(self, values: list[int]) -> None:
        self.values = values

    def __call__(self, x: int) -> int:
        return self.values[x.number] if type(x) is Size else x  # type: ignore[comparison-overlap]


class Words:
    """64-bit words, some of which are sizes."""

    def __init__(self, words: Sequence[Any]) -> None:
        self._fixed = np.array([0 if type(x) is Size else x for x in words], np.int64)
        self._places = np.array([i for i, x in enumerate(words) if type(x) is Size], np.intp)
        numbers = np.array([words[i].number for i in self._places.tolist()], np.intp)
        distinct, self._which = np.unique(numbers, return_inverse=True)
        self._numbers: list[int] = distinct.tolist()

    def bound(self, binding: Binding) -> Array:
        words, values = self._fixed.copy(), binding.values
        words[self._places] = np.array([values[n] for n in self._numbers], np.int64)[self._which]
        return words


class Operand:
    """The base of traced values, whose own operators take a size beside them."""

    __slots__ = ()


def _arithmetic(operation: _Operation, neutral: int | None, reflected: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        kind = type(other)
        if self.scope.is_open and (kind is int or kind is Size):
            if kind is int and other == neutral:
                return self
            if kind is int and other == 0 and operation is operator.mul:
                return 0
            a, b = (other, self) if reflected else (self, other)
            return self.scope.compute(operation, a, b)
        return on_int(self, other)

    on_int = _on_int(operation, reflected)
    return method


def _on_int(operation: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: Size, *others: Any) -> Any:
        if others and isinstance(others[0], Operand):
            return NotImplemented
        return operation(*others, int(self)) if reflected else operation(int(self), *others)

    return method


def _comparison(comparison: _Operation) -> Any:
    def method(self: Size, other: Any) -> Any:
        if self.scope.is_open and type(other) in (int, Size):
            return self.scope.decide(comparison, self, other)
        return NotImplemented if other is None else on_int(self, other)

    on_int = _on_int(comparison)
    return method


class Size:
    """It is no subclass of int, since C code would read such an int without a guard."""

    __slots__ = ("hint", "number", "scope")

    def __init__(self, scope: Scope, number: int, hint: int) -> None:
        self.scope, self.number, self.hint = scope, number, hint

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(n, int)` holds in the user's code."""
        return int

    def __index__(self) -> int:
        if self.scope.is_open:
            self.scope.decide(operator.eq, self, self.hint)
        return self.hint

    def __hash__(self) -> int:
        # A lookup that misses compares nothing, so the user's needs a guard of its own.
        return hash(self.hint if self.scope.is_planning else int(self))

    def __bool__(self) -> bool:
        return not self == 0  # noqa: SIM201

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return not equal if type(equal) is bool else _on_int(operator.ne)(self, other)

    def __neg__(self) -> Any:
        return 0 - self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(int(self), dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return int, (int(self),)

    def __getattr__(self, name: str) -> Any:
        getattr(0, name)
        return getattr(int(self), name)

    __int__ = __index__
    __add__ = __radd__ = _arithmetic(operator.add, 0)
    __mul__ = __rmul__ = _arithmetic(operator.mul, 1)
    __sub__, __rsub__ = _arithmetic(operator.sub, 0), _arithmetic(operator.sub, None, True)
    __floordiv__ = _arithmetic(operator.floordiv, 1)
    __rfloordiv__ = _arithmetic(operator.floordiv, None, True)
    __mod__, __rmod__ = _arithmetic(operator.mod, None), _arithmetic(operator.mod, None, True)
    __eq__ = _comparison(operator.eq)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __truediv__, __rtruediv__ = _on_int(operator.truediv), _on_int(operator.truediv, True)
    __pow__, __rpow__ = _on_int(pow), _on_int(pow, True)
    __divmod__, __rdivmod__ = _on_int(divmod), _on_int(divmod, True)
    __lshift__, __rlshift__ = _on_int(operator.lshift), _on_int(operator.lshift, True)
    __rshift__, __rrshift__ = _on_int(operator.rshift), _on_int(operator.rshift, True)
    __and__ = __rand__ = _on_int(operator.and_)
    __or__ = __ror__ = _on_int(operator.or_)
    __xor__ = __rxor__ = _on_int(operator.xor)
    __abs__, __pos__, __invert__ = _on_int(abs), _on_int(operator.pos), _on_int(operator.invert)
    __float__, __round__, __trunc__ = _on_int(float), _on_int(round), _on_int(int)
    __repr__, __format__ = _on_int(repr), _on_int(format)


def is_size(x: object) -> bool:
    return type(x) is Size and x.scope.is_open


def hint(x: Any) -> int:
    """The value in the call being traced, with no guard: for choices that can't be wrong."""
    return cast(int, x.hint if type(x) is Size else x)


def _choice(operation: _Operation) -> _Operation:
    def choose(a: Any, b: Any) -> int:
        sizes = [x for x in (a, b) if is_size(x)]
        return cast(int, sizes[0].scope.compute(operation, a, b) if sizes else operation(a, b))

    return choose


# `max` and `min`, with no guard.
greater, lesser = _choice(max), _choice(min)
