"""Stand-ins for a procedure's numbers and arrays. Operating on them writes C."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from isoarch_kernels.core.dtypes import FLOAT64, INT64, DType
from isoarch_kernels.core.scalar import bits_of


class Kind(enum.Enum):
    """The C types, each of which can stand for those before it."""

    WORD = "word"
    DOUBLE = "double"
    LANES = "lanes"


_ORDER = list(Kind)
_LITERALS = {bool: Kind.WORD, int: Kind.WORD, float: Kind.DOUBLE}
_ELEMENTS = {INT64: Kind.WORD, FLOAT64: Kind.DOUBLE}


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.is_in_lanes = False
        self._names = itertools.count()

    def name(self) -> str:
        return f"v{next(self._names)}"

    def let(self, kind: Kind, code: str, step: Any = 0) -> Number:
        self.lines.append(f"const {kind.value} {(name := self.name())} = {code};")
        return Number(self, kind, name, step)

    def variable(self, kind: Kind) -> Number:
        self.variables.append(f"{kind.value} {(name := self.name())} = 0;")
        return Number(self, kind, name)


def kind_of(*numbers: Any) -> Kind:
    kinds = [x.kind if isinstance(x, Number) else _LITERALS[type(x)] for x in numbers]
    return max(kinds, key=_ORDER.index)


def code(x: Any, kind: Kind = Kind.WORD) -> str:
    """A number in C, as this type."""
    own = kind_of(x)
    assert _ORDER.index(own) <= _ORDER.index(kind), f"a {own.value} where a {kind.value} is needed"
    if own is not kind and kind is Kind.LANES:
        return f"as_lanes({code(x, Kind.DOUBLE)})"
    if isinstance(x, Number):
        assert own is kind or is_uniform(x), "a lane's index is only for indexing"
        return x.name if own is kind else f"(double){x.name}"
    return f"({int(x)})" if kind is Kind.WORD else f"as_double({bits_of(x, FLOAT64):#x}u)"


def _step(x: Any) -> Any:
    return x.step if isinstance(x, Number) else 0


def is_uniform(x: Any) -> bool:
    return isinstance(_step(x), int) and _step(x) == 0


def _step_after(sign: str, a: Any, b: Any) -> Any:
    if is_uniform(a) and is_uniform(b):
        return 0
    if sign in "+-":
        return _step(a) + _step(b) if sign == "+" else _step(a) - _step(b)
    assert sign == "*" and (is_uniform(a) or is_uniform(b)), "lanes must be evenly spaced"
    return _step(a) * b if is_uniform(b) else a * _step(b)


def _operator(sign: str, name: str = "", reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, other: Any) -> Number:
        a, b = (other, self) if reflected else (self, other)
        kind = kind_of(a, b, *[0.0] * (name == "div"))
        if kind is Kind.WORD:
            return self.writer.let(kind, f"{code(a)} {sign} {code(b)}", _step_after(sign, a, b))
        return self.writer.let(kind, f"{name}_{kind.value}({code(a, kind)}, {code(b, kind)})")

    return method


def _comparison(sign: str) -> Callable[..., Any]:
    def method(self: Number, other: Any) -> Number:
        kind = kind_of(self, other)
        assert kind is not Kind.LANES and is_uniform(self) and is_uniform(other)
        return self.writer.let(Kind.WORD, f"{code(self, kind)} {sign} {code(other, kind)}")

    return method


@dataclass(frozen=True, eq=False)
class Number:
    """A word that differs among lanes is the first lane's, and goes up by `step` in each next."""

    writer: Writer
    kind: Kind
    name: str
    step: Any = 0

    __add__, __radd__ = _operator("+", "add"), _operator("+", "add", True)
    __sub__, __rsub__ = _operator("-", "sub"), _operator("-", "sub", True)
    __mul__, __rmul__ = _operator("*", "mul"), _operator("*", "mul", True)
    __truediv__, __rtruediv__ = _operator("/", "div"), _operator("/", "div", True)
    # Python and C agree on the first two only for integers that are not negative.
    __floordiv__, __mod__, __and__ = _operator("/"), _operator("%"), _operator("&")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __neg__(self) -> Number:
        return self.writer.let(self.kind, f"-{self.name}", -self.step)

    def __abs__(self) -> Number:
        kind = kind_of(self, 0.0)
        return self.writer.let(kind, f"abs_{kind.value}({code(self, kind)})")

    def __bool__(self) -> bool:
        raise AssertionError("only a procedure's own `if` and `while` can branch on a number")

    def kept(self) -> Number:
        """Its value now, whatever a variable is set to later."""
        return self.writer.let(self.kind, self.name, self.step)


def extreme(macro: str, a: Any, b: Any) -> Any:
    """MIN or MAX, with Python's choice where the two are equal or unordered: the first."""
    if not isinstance(a, Number) and not isinstance(b, Number):
        return (min if macro == "MIN" else max)(a, b)
    kind, writer = kind_of(a, b), (a if isinstance(a, Number) else b).writer
    return writer.let(kind, f"{macro}({code(b, kind)}, {code(a, kind)})")


@dataclass(frozen=True, eq=False)
class Block:
    """An array, indexed as in numpy. But nothing in an index may be negative."""

    writer: Writer
    dtype: DType
    base: str
    offset: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]

    @property
    def T(self) -> Block:
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    @property
    def address(self) -> str:
        return f"{self.base} + {code(self.offset)}"

    def _part(self, key: Any) -> Block:
        axes, offset, kept = iter(zip(self.shape, self.strides, strict=True)), self.offset, []
        for index in key if isinstance(key, tuple) else (key,):
            size, stride = (1, 1) if index is None else next(axes)
            if index is None:
                kept.append((size, stride))
                continue
            if isinstance(index, slice):
                step = index.step or 1
                stop = size if index.stop is None else extreme("MIN", index.stop, size)
                index = 0 if index.start is None else index.start
                size = extreme("MAX", stop - index, 0)
                kept.append(
                    (size, stride) if step == 1 else ((size + step - 1) // step, stride * step)
                )
            offset = offset + index * stride
        kept += axes
        shape, strides = (tuple(axis[i] for axis in kept) for i in range(2))
        return replace(self, offset=offset, shape=shape, strides=strides)

    def __getitem__(self, key: Any) -> Any:
        part = self._part(key)
        if part.shape:
            return part
        if is_uniform(part.offset):
            kind = _ELEMENTS[self.dtype]
            return self.writer.let(kind, f"*({part.address})")
        assert self.dtype is FLOAT64
        return self.writer.let(Kind.LANES, f"LOAD({part.address}, {code(part.offset.step)})")

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self._part(key)
        assert not part.shape and is_uniform(part.offset) != self.writer.is_in_lanes
        if self.writer.is_in_lanes:
            assert self.dtype is FLOAT64
            line = f"STORE({part.address}, {code(part.offset.step)}, {code(value, Kind.LANES)});"
        else:
            kind = _ELEMENTS[self.dtype]
            line = f"SET({part.address}, {code(value, kind)});"
        self.writer.lines.append(line)
