"""The stand-in for an array while a function is traced."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from isoarch_kernels.api import indexing
from isoarch_kernels.api.tracing import ESCAPED, Trace, Traced, check_exact, state
from isoarch_kernels.core.builder import Term, is_number
from isoarch_kernels.core.dtypes import BFLOAT16, INT64
from isoarch_kernels.core.locations import located
from isoarch_kernels.core.nodes import Kind
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.errors import KernelError, TraceError

# `array + tensor` reaches us as one of these numpy ufuncs.
_UFUNCS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "matmul": "matmul",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
    "power": "pow",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    **{name: name for name in ("floor_divide", "remainder")},
    **{name: name for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
}
# What the bit operations are on masks.
_LOGICAL = {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")}
_UNSUPPORTED = "not supported on a traced value"
_UNKNOWN = "a traced value is not known until the graph runs"


class _NoSuchMethod(TraceError, AttributeError):
    pass


def current_trace(operation: str) -> Trace:
    if state.trace is None:
        raise located(TraceError(ESCAPED), operation)
    return state.trace


def emit(name: str, *operands: Any, **attrs: Any) -> Any:
    """Add a primitive to the trace, and return its tensor or tensors."""
    trace = current_trace(name)
    try:
        given = [trace.operand(x) for x in operands]
        if name == "to" and is_number(given[0]) and isinstance(given[0], int | np.integer):
            given = (
                [trace.builder.number(given[0], INT64)] if -(2**63) <= given[0] < 2**63 else given
            )
    except KernelError as error:
        raise located(error, name) from None
    if name in _LOGICAL and not any(isinstance(x, Term) and x.dtype.is_integer for x in given):
        name = _LOGICAL[name]
    result = trace.builder.apply(name, *given, **attrs)
    if isinstance(result, Term) and result.weak:
        try:
            for x in given:
                check_exact(x)
        except KernelError as error:
            raise located(error, name) from None
    op = trace.builder.primitives[name]
    is_view = (op.kind is Kind.VIEW and name != "alias") or op.gives_many
    base = operands[0] if is_view and isinstance(operands[0], Traced) else None
    return tuple(Tensor(x, base) for x in result) if op.gives_many else Tensor(result, base)


def _formula(name: str, function: Callable[..., Term], *operands: Any) -> Tensor:
    result: Tensor = emit_formula(name, function, *operands)
    return result


def emit_formula(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    """Emit a function of terms, which gives one or a tuple. Its errors carry this name."""
    trace = current_trace(name)
    try:
        made = function(*(trace.term(x, name) for x in operands))
    except KernelError as error:
        raise located(error, name) from None
    return Tensor(made) if isinstance(made, Term) else tuple(map(Tensor, made))


def _apply(name: str, *operands: Any, **attrs: Any) -> Tensor:
    result: Tensor = emit(name, *operands, **attrs)
    return result


def _in_place(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """As in numpy, every name for the array sees the change. Other views of it become errors."""

    def method(self: Tensor, other: Any) -> Tensor:
        result = operator(self, other)
        if self.term.weak or result is self or result.term.value.type != self.term.value.type:
            return result
        if not self.shape:
            # An array of no axes would change, and a scalar would not. An input may be either.
            self.writes[0] += self.term.value in current_trace("").inputs
            return result
        self.writes[0] += 1
        self.term, self.seen = result.term, self.writes[0]
        return self

    return method


def _along(name: str, x: Term, axis: Any) -> Term:
    """With no axis, numpy takes the elements in row-major order."""
    return x.reshape((-1,)).apply(name, dim=0) if axis is None else x.apply(name, dim=axis)


def _operator(name: str) -> Callable[..., Tensor]:
    def method(self: Tensor, *others: Any) -> Tensor:
        return _apply(name, self, *others)

    return method


def _reflected(name: str) -> Callable[..., Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        return _apply(name, other, self)

    return method


def _refusal(operation: str, cause: str = _UNSUPPORTED) -> Callable[..., NoReturn]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> NoReturn:
        raise located(TraceError(cause), operation)

    return method


def _sizes(shape: tuple[Any, ...]) -> Any:
    """Take both `x.view(2, 3)` and `x.view((2, 3))`."""
    return shape[0] if len(shape) == 1 else shape


class Tensor(Traced):
    __slots__ = ()

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _operator("bitwise_left_shift"), _reflected("bitwise_left_shift")
    __rshift__, __rrshift__ = _operator("bitwise_right_shift"), _reflected("bitwise_right_shift")
    __rpow__ = _reflected("pow")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("bitwise_not")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __eq__: Any = _operator("eq")
    __ne__: Any = _operator("ne")
    __pos__, detach, t = _operator("alias"), _operator("detach"), _operator("t")
    view_as, reshape_as, expand_as = map(_operator, ("view_as", "reshape_as", "expand_as"))

    __bool__ = _refusal("bool", f"control flow can't depend on it: {_UNKNOWN}. Use ik.where.")
    __float__ = _refusal("float", f"{_UNKNOWN}. Use the ik functions, not those of math.")
    __int__ = __index__ = _refusal("int", _UNKNOWN)
    __array__ = _refusal("numpy.asarray", f"{_UNKNOWN}. Use the ik functions, not numpy's.")
    __setitem__ = _refusal("item assignment", f"{_UNSUPPORTED}. Use ik.where or ik.cat.")
    __round__ = _refusal("round")

    @property
    def shape(self) -> Shape:
        return self.term.value.type.shape

    @property
    def dtype(self) -> Any:
        """numpy's dtype, or `ik.bfloat16`, which numpy lacks."""
        return BFLOAT16 if self.term.dtype is BFLOAT16 else self.term.dtype.host

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.term.value.type.size

    @property
    def T(self) -> Tensor:
        return self.t()

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Tensor:
        return _apply("sum", self, axis=axis, keepdims=keepdims)

    def mean(self, axis: Any = None, keepdims: bool = False) -> Tensor:
        return _apply("mean", self, axis=axis, keepdims=keepdims)

    def max(self, axis: Any = None, keepdims: bool = False) -> Tensor:
        return _apply("amax", self, axis=axis, keepdims=keepdims)

    def astype(self, dtype: Any) -> Tensor:
        return _apply("to", self, dtype=dtype)

    def chunk(self, n: int, axis: int = 0) -> Any:
        return _apply("chunk", self, chunks=n, dim=axis)

    def view(self, *shape: Any) -> Tensor:
        return _apply("view", self, shape=_sizes(shape))

    def reshape(self, *shape: Any) -> Tensor:
        return _apply("reshape", self, shape=_sizes(shape))

    def expand(self, *shape: Any) -> Tensor:
        return _apply("expand", self, shape=_sizes(shape))

    def transpose(self, i: int, j: int) -> Tensor:
        return _apply("transpose", self, dim0=i, dim1=j)

    def narrow(self, axis: int, start: int, length: int) -> Tensor:
        return _apply("narrow", self, dim=axis, start=start, length=length)

    def permute(self, *axes: Any) -> Tensor:
        return _apply("permute", self, dims=_sizes(axes))

    def cumsum(self, axis: Any = None) -> Tensor:
        return _formula("cumsum", lambda x: _along("cumsum", x, axis), self)

    def argmax(self, axis: Any = None) -> Tensor:
        return _formula("argmax", lambda x: _along("argmax", x, axis), self)

    def __pow__(self, exponent: Any) -> Tensor:
        # A numpy scalar may have come from a captured array, so the trace must know of it.
        current_trace("pow").lifted += [exponent] if isinstance(exponent, np.generic) else []
        if is_number(exponent) and exponent == 0.5:
            return _apply("sqrt", self)
        if not is_number(exponent) or exponent % 1 != 0:
            return _apply("pow", self, exponent)
        n = int(exponent)
        if n < 0:
            return 1 / self**-n
        if n == 0:
            one = self.term.builder.number(1, self.term.dtype)
            return _apply("expand_as", Tensor(Term(one.builder, one.value, self.term.weak)), self)
        if n == 1:
            return +self
        half = self if n < 4 else self ** (n // 2)
        return half * half * self if n % 2 else half * half

    __iadd__, __isub__, __imul__ = map(_in_place, (__add__, __sub__, __mul__))
    __itruediv__, __imatmul__, __ipow__ = map(_in_place, (__truediv__, __matmul__, __pow__))
    __ifloordiv__, __imod__, __ixor__ = map(_in_place, (__floordiv__, __mod__, __xor__))
    __iand__, __ior__ = map(_in_place, (__and__, __or__))
    __ilshift__, __irshift__ = map(_in_place, (__lshift__, __rshift__))

    def __getitem__(self, key: Any) -> Tensor:
        items = key if isinstance(key, tuple) else (key,)
        lift = functools.partial(current_trace("indexing").term, operation="indexing")
        result = _formula("indexing", lambda x: indexing.select(x, items, lift), self)
        is_copy = any(map(indexing.is_array, items)) or not result.shape
        return result if is_copy else Tensor(result.term, self)

    def __copy__(self) -> Tensor:
        return +self

    def __len__(self) -> int:
        if not self.shape:
            raise located(TraceError("a scalar has no length"), "len")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[i] for i in range(len(self))])

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **kwargs: Any) -> Tensor:
        if ufunc.__name__ in _UFUNCS and method == "__call__" and not kwargs:
            return _apply(_UFUNCS[ufunc.__name__], *operands)
        return self.__array_function__(ufunc)

    def __array_function__(self, function: Any, *details: Any) -> NoReturn:
        cause = f"{_UNSUPPORTED}. Use the ik functions, not numpy's."
        raise located(TraceError(cause), f"numpy.{function.__name__}")

    def __getattr__(self, name: str) -> NoReturn:
        raise located(_NoSuchMethod(_UNSUPPORTED), f".{name}")

    def __repr__(self) -> str:
        return f"<traced {self.term.value.type}>"
