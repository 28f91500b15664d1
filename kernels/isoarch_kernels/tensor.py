"""The stand-in for an array while a function is traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from isoarch_kernels.errors import KernelError, TraceError
from isoarch_kernels.graph import Shape
from isoarch_kernels.indexing import select
from isoarch_kernels.locations import located
from isoarch_kernels.operands import is_number
from isoarch_kernels.tracing import ESCAPED, Traced, record, state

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
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
}
_UNSUPPORTED = "not supported on a traced value"
_UNKNOWN = "a traced value is not known until the graph runs"


class _NoSuchMethod(TraceError, AttributeError):
    pass


def _apply(name: str, *operands: Any, **attrs: Any) -> Tensor:
    if state.recorder is None:
        raise located(TraceError(ESCAPED), name)
    result: Tensor = record(state.recorder, name, operands, attrs)
    return result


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
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("logical_not")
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
    __floordiv__ = __rfloordiv__ = _refusal("//")
    __mod__ = __rmod__ = _refusal("%")
    __xor__ = __rxor__ = _refusal("^")
    __rpow__ = _refusal("**", "a traced exponent is not supported. Use ik.exp and ik.log.")
    __round__ = _refusal("round")

    @property
    def shape(self) -> Shape:
        return self.value.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.value.type.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.value.type.size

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

    def sum_to_size(self, shape: Shape) -> Tensor:
        """Undo broadcasting from `shape`, with one sum."""
        if self.shape == shape:
            return self
        padded = (1,) * (self.ndim - len(shape)) + shape
        axes = [i for i, size in enumerate(padded) if size != self.shape[i]]
        return (self.sum(axes) if axes else self).reshape(shape)

    def __pow__(self, exponent: Any) -> Tensor:
        if is_number(exponent) and exponent == 0.5:
            return _apply("sqrt", self)
        if not is_number(exponent) or exponent % 1 != 0:
            cause = "the exponent must be a fixed whole number or 0.5. Use ik.exp and ik.log."
            raise located(TraceError(cause), "**")
        n = int(exponent)
        if n < 0:
            return 1 / self**-n
        if n == 0:
            one = 1.0 if self.weak else np.ones((), self.dtype)
            return _apply("expand_as", one, self)
        if n == 1:
            return self
        half = self ** (n // 2)
        return half * half * self if n % 2 else half * half

    def __getitem__(self, key: Any) -> Tensor:
        try:
            spans, shape = select(key, self.shape)
        except KernelError as error:
            raise located(error, "indexing") from None
        result = self
        for axis, (start, length) in enumerate(spans):
            if length != self.shape[axis]:
                result = result.narrow(axis, start, length)
        return result.reshape(shape)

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
        return f"<traced {self.value.type}>"
