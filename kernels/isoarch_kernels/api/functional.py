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

from isoarch_kernels.api.compiler import jit
from isoarch_kernels.api.tensor import current_trace, emit, emit_formula
from isoarch_kernels.api.tracing import Traced, state
from isoarch_kernels.core import dtypes
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.locations import located
from isoarch_kernels.core.shapes import broadcast, resized
from isoarch_kernels.errors import DTypeError, KernelError, ShapeError, TraceError
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.checks import integer, normal_axis

MAX_KEPT = 512
_SEQUENCES = (list, tuple)
_jitted: dict[str, Callable[..., Any]] = {}


def apply(name: str, *operands: Any, out: Any = None, **attrs: Any) -> Any:
    if state.trace is not None:
        if out is not None:
            raise located(TraceError("out= can't be used in a traced function"), name)
        return emit(name, *operands, **attrs)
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
        fixed = copy.deepcopy(settings)

        def bound(*given: Any) -> Any:
            return fn(*given, **fixed)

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


def named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[..., Any]:
    return named(lambda x, *, out=None: apply(name, x, out=out), name, doc)


def _binary(name: str, doc: str) -> Callable[..., Any]:
    return named(lambda a, b, *, out=None: apply(name, a, b, out=out), name, doc)


def _reduction(name: str, op: str, doc: str) -> Callable[..., Any]:
    def function(x: Any, axis: Any = None, keepdims: bool = False, *, out: Any = None) -> Any:
        return apply(op, x, axis=axis, keepdims=keepdims, out=out)

    return named(function, name, doc)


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
erf = _unary("erf", "The error function, within 2 ULP.")
sin = _unary("sin", "The sine, within 1 ULP however large x is.")
cos = _unary("cos", "The cosine, within 1 ULP however large x is.")
pow = _binary("pow", "a to the b, within 2 ULP, with the special cases of C's pow.")
floor = _unary("floor", "The greatest whole number that is not above x.")
round = _unary("round", "The nearest whole number, ties to even.")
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
    if isinstance(x, int) and -(2**63) <= x < 2**63 and state.trace is None:
        x = np.array(x)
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


def permute(x: Any, axes: Any) -> Any:
    """The axes in another order."""
    return apply("permute", x, dims=axes)


def compose(name: str, function: Callable[..., Any], *operands: Any, **settings: Any) -> Any:
    """Run or emit a function of tensors. Its settings are fixed."""
    if state.trace is None:
        return run_now(name, operands, settings, functools.partial(compose, name, function))
    return function(*(x if x is None else emit("alias", x) for x in operands), **settings)


def of_terms(name: str, function: Callable[..., Any], *operands: Any, **settings: Any) -> Any:
    if state.trace is None:
        return run_now(name, operands, settings, functools.partial(of_terms, name, function))
    return emit_formula(name, functools.partial(function, **settings), *operands)


def cumsum(x: Any, axis: Any = None) -> Any:
    """The running totals, added one term at a time."""
    return compose("cumsum", lambda x, axis: x.cumsum(axis), x, axis=axis)


def argmax(x: Any, axis: Any = None) -> Any:
    """The position of the first greatest element, or of the first NaN."""
    return compose("argmax", lambda x, axis: x.argmax(axis), x, axis=axis)


def _argsort(x: Term, axis: int, descending: bool) -> Term:
    return formulas.argsort(x, axis, descending)


def argsort(x: Any, axis: int = -1, descending: bool = False) -> Any:
    """The positions in sorted order. Equal values keep their order, and NaN is greatest."""
    return of_terms("argsort", _argsort, x, axis=axis, descending=descending)


def _arange(start: int, stop: int, step: int, dtype: Any) -> Term:
    start, stop, step = (integer(n, "a bound or step") for n in (start, stop, step))
    if step == 0:
        raise ShapeError("the step can't be 0")
    length = (stop - start + (step - 1 if step > 0 else step + 1)) // step
    numbers = current_trace("arange").builder.arange(length if length > 0 else 0, start, step)
    return numbers.astype(dtypes.named(dtype))


def arange(start: int, stop: int | None = None, step: int = 1, dtype: Any = "int64") -> Any:
    """The integers of Python's `range`, cast to a dtype."""
    start, stop = (0, start) if stop is None else (start, stop)
    return of_terms("arange", _arange, start=start, stop=stop, step=step, dtype=dtype)


def _pad(x: Any, value: Any, widths: Any) -> Any:
    pairs = widths if isinstance(widths, _SEQUENCES) else (widths, widths)
    if not any(isinstance(pair, _SEQUENCES) for pair in pairs):
        pairs = [pairs] * x.ndim
    if not all(isinstance(pair, _SEQUENCES) and len(pair) == 2 for pair in pairs):
        raise located(ShapeError(f"the widths must be pairs, not {widths!r}"), "pad")
    before, after = ([pair[side] for pair in pairs] for side in (0, 1))
    is_whole = isinstance(value, int | np.integer) and x.term.dtype.is_integer
    if is_whole and not x.term.dtype.limits[0] <= value <= x.term.dtype.limits[1]:
        raise located(DTypeError(f"{value} does not fit {x.term.dtype}"), "pad")
    fill = emit("to", value, dtype=x.dtype)
    return emit("pad", x, fill, before=before, after=after, steps=(1,) * x.ndim)


def pad(x: Any, widths: Any, value: Any = 0) -> Any:
    """Surround with a value. The widths are a number, a (before, after), or one for each axis."""
    if state.trace is None:
        return run_now("pad", (x, value), {"widths": widths}, _pad)
    return _pad(emit("alias", x), value, widths)


def _take(x: Term, index: Term, axis: int) -> Term:
    dim = normal_axis(axis, x.shape)
    return formulas.take(x, formulas.checked(index, x.shape[dim]), dim)


def _index(index: Any) -> Any:
    return np.array(index) if isinstance(index, int | np.integer) else index


def take(x: Any, index: Any, axis: int = 0) -> Any:
    """The slices along an axis at these positions: `x[index]`, for axis 0."""
    return of_terms("take", _take, x, _index(index), axis=axis)


def _take_along_axis(x: Term, index: Term, axis: int) -> Term:
    dim = normal_axis(axis, x.shape)
    if index.ndim != x.ndim:
        raise ShapeError(f"the index needs as many axes as the shape {x.shape}, not {index.shape}")
    lines = broadcast(resized(x.shape, dim, 1), resized(index.shape, dim, 1))
    places = formulas.checked(index, x.shape[dim]).expand(resized(lines, dim, index.shape[dim]))
    return x.expand(resized(lines, dim, x.shape[dim])).apply("gather", places, dim=dim)


def take_along_axis(x: Any, index: Any, axis: int = -1) -> Any:
    """From each line along an axis, the elements at its own positions."""
    return of_terms("take_along_axis", _take_along_axis, x, index, axis=axis)


def _scatter_add(x: Term, index: Term, updates: Term, axis: int) -> Term:
    selection = formulas.Selection(x.shape, {normal_axis(axis, x.shape): index})
    return selection.write(x, updates.astype(x.dtype) if updates.weak else updates, True)


def scatter_add(x: Any, index: Any, updates: Any, axis: int = 0) -> Any:
    """x, with each update added to the slice that `take` would read, in the index's order."""
    return of_terms("scatter_add", _scatter_add, x, _index(index), updates, axis=axis)
