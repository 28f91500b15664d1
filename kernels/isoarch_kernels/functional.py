"""The operations as functions.

Inside a traced function they add a node. Outside one they run at once on numpy arrays, and
`out=` names an array to fill.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from isoarch_kernels.compiler import jit
from isoarch_kernels.errors import DTypeError, KernelError, ShapeError, TraceError
from isoarch_kernels.locations import located
from isoarch_kernels.tracing import Traced, record, state

MAX_KEPT = 512
_SEQUENCES = (list, tuple)
_jitted: dict[str, Callable[..., Any]] = {}


def apply(name: str, *operands: Any, out: Any = None, **attrs: Any) -> Any:
    if state.recorder is not None:
        if out is not None:
            raise located(TraceError("out= can't be used in a traced function"), name)
        return record(state.recorder, name, operands, attrs)
    result = run_now(name, operands, attrs, functools.partial(apply, name))
    if out is None:
        return result
    try:
        _check_out(out, result)
    except KernelError as error:
        raise located(error, name) from None
    # The result is complete before the copy, so `out` may overlap an operand.
    np.copyto(out, result)
    return out


def run_now(
    name: str, operands: Iterable[Any], settings: dict[str, Any], fn: Callable[..., Any]
) -> Any:
    """Call `jit(fn)`, which is kept for the next call with this name and these settings."""
    # By their text, since settings may hold lists, and since 1 == 1.0 == True.
    key = f"{name} {settings!r}" if settings else name
    jitted = _jitted.get(key)
    if jitted is None:
        if len(_jitted) >= MAX_KEPT:
            _jitted.clear()
        # A copy, since a later shape is traced later, when the caller may have changed a list.
        bound: Any = functools.partial(fn, **copy.deepcopy(settings))
        bound.__name__ = name
        jitted = _jitted[key] = jit(bound)
    return jitted(*[np.asarray(x) if isinstance(x, _SEQUENCES) else x for x in operands])


def _check_out(out: Any, result: Any) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise DTypeError("out= must be a writable numpy array")
    if out.dtype.name != result.dtype.name:
        raise DTypeError(f"out= is {out.dtype.name}, but the result is {result.dtype.name}")
    if out.shape != result.shape:
        raise ShapeError(f"out= has the shape {out.shape}, but the result has {result.shape}")


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[..., Any]:
    return _named(lambda x, *, out=None: apply(name, x, out=out), name, doc)


def _binary(name: str, doc: str) -> Callable[..., Any]:
    return _named(lambda a, b, *, out=None: apply(name, a, b, out=out), name, doc)


def _reduction(name: str, op: str, doc: str) -> Callable[..., Any]:
    def function(x: Any, axis: Any = None, keepdims: bool = False, *, out: Any = None) -> Any:
        return apply(op, x, axis=axis, keepdims=keepdims, out=out)

    return _named(function, name, doc)


add = _binary("add", "a + b.")
sub = _binary("sub", "a - b.")
mul = _binary("mul", "a * b.")
div = _binary("div", "a / b.")
matmul = _binary("matmul", "a @ b, as in numpy: one fma for each k, in order.")
maximum = _binary("maximum", "The greater; NaN if either is. +0 is greater than -0.")
minimum = _binary("minimum", "The lesser; NaN if either is. -0 is less than +0.")
neg = _unary("neg", "-x.")
abs = _unary("abs", "|x|.")
sqrt = _unary("sqrt", "The square root, correctly rounded.")
exp = _unary("exp", "e to the x, within 2 ULP.")
log = _unary("log", "The natural logarithm, within 2 ULP.")
tanh = _unary("tanh", "The hyperbolic tangent, within 2 ULP.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)), within 4 ULP.")
silu = _unary("silu", "x * sigmoid(x), within 4 ULP.")
relu = _unary("relu", "+0 where x <= 0, and x elsewhere.")
detach = _unary("detach", "x, with no gradient.")
sum = _reduction("sum", "sum", "The sum over an axis, a tuple of axes, or all, in a fixed order.")
mean = _reduction("mean", "mean", "The sum, divided by the number of terms.")
max = _reduction("max", "amax", "The greatest element; NaN if any is. Ties share the gradient.")


def silu_backward(grad: Any, x: Any, *, out: Any = None) -> Any:
    """grad * s * (1 + x * (1 - s)), where s = sigmoid(x)."""
    return apply("silu_backward", grad, x, out=out)


def fma(a: Any, b: Any, c: Any, *, out: Any = None) -> Any:
    """a * b + c, rounded once. The engine never contracts `a * b + c` by itself."""
    return apply("fma", a, b, c, out=out)


def where(condition: Any, a: Any, b: Any, *, out: Any = None) -> Any:
    """a where the condition holds, and b elsewhere."""
    return apply("where", condition, a, b, out=out)


def cast(x: Any, dtype: Any, *, out: Any = None) -> Any:
    """Convert. To an integer, a float is truncated and saturates, and NaN gives zero."""
    return apply("to", x, dtype=dtype, out=out)


def chunk(x: Any, n: int, axis: int = 0) -> Any:
    """A tuple of n pieces. If n does not divide the axis, they are cut as PyTorch cuts them."""
    return apply("chunk", x, chunks=n, dim=axis)


def cat(xs: Iterable[Any], axis: int = 0, *, out: Any = None) -> Any:
    """Join arrays along an axis."""
    if isinstance(xs, Traced | np.ndarray):
        raise located(ShapeError("takes a sequence of arrays, not one array"), "cat")
    if not np.iterable(xs):
        raise located(DTypeError(f"takes a sequence of arrays, not {xs!r}"), "cat")
    return apply("cat", *xs, dim=axis, out=out)


def reshape(x: Any, shape: Any) -> Any:
    """The same elements, in row-major order, in another shape. One size may be -1."""
    return apply("reshape", x, shape=shape)


def expand(x: Any, shape: Any) -> Any:
    """Broadcast to a shape. A size of -1 keeps that axis."""
    return apply("expand", x, shape=shape)


def transpose(x: Any, i: int, j: int) -> Any:
    """Swap two axes."""
    return apply("transpose", x, dim0=i, dim1=j)


def zeros(shape: Any, dtype: Any) -> Any:
    return expand(np.zeros((), dtype), shape)
