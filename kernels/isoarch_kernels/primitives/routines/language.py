"""Procedures: loops that are written once, in a part of Python, and run whole on any device.

The reference interpreter runs a procedure as the Python that it is, on numpy arrays. For a CPU or
a GPU, translation.py makes C of it. Every operation is exactly rounded, so all give the same bits.

A procedure has int64 and float64 numbers, and arrays of them with one or two axes. It may assign,
slice, call, and use `if`, `while`, `break`, `for ... in range`, `len`, `abs`, `min` and `max`, and
end with `return`. A name for an array is assigned once. What is fast is in this module.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from isoarch_kernels.core.dtypes import FLOAT32, Array, canonical, named
from isoarch_kernels.core.procedure import BLOCK_TERMS, DOT_LANES
from isoarch_kernels.primitives.linalg import product
from isoarch_kernels.primitives.routines.base import Run
from isoarch_kernels.primitives.routines.symbols import Block, Kind, Number, Writer, code
from isoarch_kernels.primitives.routines.translation import inlined

_P = ParamSpec("_P")
_R = TypeVar("_R")
# What writes the C, or else what runs the reference's products.
MEANS: contextvars.ContextVar[Writer | Run] = contextvars.ContextVar("means")


def procedure(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A plain function serves too, if it has no `each` and takes no branch on a number."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        if isinstance(writer := MEANS.get(), Writer):
            return inlined(writer, function, *args, **kwargs)
        return function(*args, **kwargs)

    return call


def each(*ranges: range) -> Iterator[Any]:
    """`for i, j in each(...)` takes all its turns at once, with the last index in a vector's lanes.

    So no turn may read what another stores. The body may index, and use + - * / and abs.
    Read what is stored into by single elements, which numpy copies, and not through a slice.
    """
    if all(ranges):
        indices = np.ix_(*(np.arange(x.start, x.stop) for x in ranges))
        yield indices if len(indices) > 1 else indices[0]


def sqrt(x: Any) -> Any:
    if isinstance(x, Number):
        return x.writer.let(Kind.DOUBLE, f"sqrt_double({code(x, Kind.DOUBLE)})")
    return np.sqrt(x)


def binade(x: Any) -> Any:
    """The greatest normal power of two up to |x| or else the least. Of a NaN it is infinite."""
    if isinstance(x, Number):
        power = f"as_double(MAX(as_uint64_t({x.name}) & {0x7FF << 52}u, {1 << 52}u))"
        return x.writer.let(Kind.DOUBLE, power)
    bits = int(np.float64(x).view(np.int64)) & (0x7FF << 52)
    return np.int64(max(bits, 1 << 52)).view(np.float64)


def dot(a: Any, b: Any) -> Any:
    """Of contiguous vectors, with no fma. The lanes are then added by halves."""
    if isinstance(a, Block):
        assert a.strides == b.strides == (1,)
        return a.writer.let(Kind.DOUBLE, f"dot({a.address}, {b.address}, {code(a.shape[0])})")
    totals, terms = np.zeros(DOT_LANES), a * b
    for i in range(0, len(terms), DOT_LANES):
        totals[: len(terms) - i] += terms[i : i + DOT_LANES]
    while (half := len(totals) // 2) > 0:
        totals = totals[:half] + totals[half:]
    return totals[0]


def _write_call(name: str, arrays: list[Block], *numbers: Any) -> None:
    given = ", ".join([*(x.address for x in arrays), *map(code, numbers)])
    arrays[0].writer.lines.append(f"{name}({given});")


def transpose(target: Any, source: Any) -> None:
    """target = source.T. Either may be of float32, and a NaN is stored as the canonical one."""
    if isinstance(target, Block):
        kinds = "_".join("float" if x.dtype is FLOAT32 else "double" for x in (source, target))
        strides = target.strides[0], source.strides[0]
        _write_call(f"transpose_{kinds}", [target, source], *strides, *source.shape)
    else:
        target[...] = canonical(source.T.astype(target.dtype), named(target.dtype))


def subtract_product(c: Any, a: Any, b: Any, is_in_turn: Any = False) -> None:
    """c -= a @ b, a block of terms at a time, with one fma for each. a and b may be `.T`.

    Or else each term is subtracted in turn, with no fma.
    """
    if isinstance(c, Block):
        sizes = c.strides[0], *a.strides, *b.strides, *c.shape, a.shape[1]
        _write_call("SUBTRACT", [c, a, b], *sizes, is_in_turn)
        return
    run, terms = MEANS.get(), 1 if is_in_turn else BLOCK_TERMS
    assert not isinstance(run, Writer) and (len(a), a.shape[1], b.shape[1]) == (
        len(c),
        len(b),
        c.shape[1],
    )
    for k in range(0, len(b) if c.size else 0, terms):
        parts: tuple[Array, Array] = a[:, k : k + terms], b[k : k + terms]
        c -= parts[0] * parts[1] if is_in_turn else run(product, *parts)


@procedure
def fill(x: Array, value: float) -> None:
    for i, j in each(range(len(x)), range(x.shape[1])):
        x[i, j] = value


@procedure
def copy(target: Array, source: Array) -> None:
    """Of vectors."""
    for i in each(range(len(source))):
        target[i] = source[i]


@procedure
def swap(a: Array, b: Array) -> None:
    """Of vectors."""
    for i in each(range(len(a))):
        a[i], b[i] = b[i], a[i]


@procedure
def set_identity(x: Array) -> None:
    fill(x, 0.0)
    for i in each(range(min(len(x), x.shape[1]))):
        x[i, i] = 1.0


@procedure
def times(a: Array, factor: float) -> None:
    for i, j in each(range(len(a)), range(a.shape[1])):
        a[i, j] = a[i, j] * factor
