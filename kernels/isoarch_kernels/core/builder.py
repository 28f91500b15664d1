"""Building a graph. Front ends, derivative rules and composite formulas all emit through this."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isoarch_kernels.core import dtypes
from isoarch_kernels.core.arrays import freeze
from isoarch_kernels.core.dtypes import BOOL, FLOAT64, Array, DType
from isoarch_kernels.core.graph import Graph, leaves, trim_groups, verify
from isoarch_kernels.core.locations import RULES, find_source, located
from isoarch_kernels.core.nodes import CONSTANT, Kind, Node, Primitive, Source, Type, Value
from isoarch_kernels.core.shapes import Shape, along
from isoarch_kernels.core.sizes import Operand, hint, is_size
from isoarch_kernels.errors import DTypeError, KernelError, ShapeError

# More than any machine can address.
MAX_BYTES = 1 << 56
MAX_RANK = 32


def is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.integer | np.floating) and not isinstance(x, bool)


class Builder:
    """The nodes of a graph in the making. An operand is a `Term` or a number."""

    def __init__(self, primitives: Mapping[str, Primitive], source: Source | None = None) -> None:
        self.primitives = primitives
        self.nodes: list[Node] = []
        self.fixed_source = source

    @contextlib.contextmanager
    def aside(self) -> Iterator[list[Node]]:
        """Collect what is emitted in a list of its own."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def input(self, kind: Type, weak: bool = False) -> Term:
        return Term(self, Value(kind), weak)

    def finish(self, inputs: Sequence[Term], outputs: Sequence[Term]) -> Graph:
        results = tuple(x.value for x in outputs)
        nodes = tuple(trim_groups(self.nodes, results))
        return verify(Graph(tuple(x.value for x in inputs), nodes, results))

    def _add(
        self, op: Primitive, inputs: Sequence[Term], types: Sequence[Type], attrs: dict[str, Any]
    ) -> tuple[Value, ...]:
        outputs = tuple(map(Value, types))
        source = self.fixed_source or find_source(RULES)
        self.nodes.append(Node(op, tuple([x.value for x in inputs]), outputs, attrs, source))
        return outputs

    def bound(self, array: Any, dtype: DType, weak: bool = False) -> Term:
        """A constant that is read from this very array whenever the graph runs."""
        (value,) = self._add(CONSTANT, (), [Type(dtype, array.shape)], {"value": array})
        return Term(self, value, weak)

    def constant(self, array: Array, dtype: DType | None = None, weak: bool = False) -> Term:
        dtype = dtype or dtypes.named(array.dtype)
        copy = dtypes.canonical(array, dtype)
        freeze(copy)
        return self.bound(copy, dtype, weak)

    def number(self, x: Any, dtype: DType = FLOAT64) -> Term:
        if dtype.is_integer and not dtype.limits[0] <= x <= dtype.limits[1]:
            raise DTypeError(f"{x} does not fit {dtype}")
        if is_size(x):
            value = self.apply("size", value=x).astype(dtype).value
            return Term(self, value, weak=dtype is FLOAT64)
        x = int(x) if isinstance(x, int | np.integer) else float(x)
        if isinstance(x, int) and abs(x) > sys.float_info.max:
            raise DTypeError("an integer is too large for float64")
        return self.constant(dtypes.from_number(x, dtype), dtype, weak=dtype is FLOAT64)

    def lift(self, x: Any) -> Term:
        """A number with no array beside it is float64, unless numpy gave it a narrower float."""
        if isinstance(x, Term):
            return x
        if isinstance(x, bool):
            return self.number(x, BOOL)
        return self.number(x, _own_dtype(x) or FLOAT64)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Term:
        return Term(self, self.number(value, dtype).value).expand(shape)

    def arange(self, length: int, start: int = 0, step: int = 1) -> Term:
        result: Term = self.apply("arange", start=start, step=step, length=length)
        return result

    def cat(self, parts: Sequence[Term], dim: int) -> Term:
        result: Term = self.apply("cat", *parts, dim=dim)
        return result

    def apply(self, name: str, *operands: Any, **attrs: Any) -> Any:
        """Check a primitive, add its node, and return its term or terms."""
        op = self.primitives[name]
        try:
            if op.promotes is None:
                terms = [self.lift(x) for x in operands]
                weak = op.kind is Kind.VIEW and terms[0].weak
            else:
                terms, weak = self._promote(operands, op.promotes)
            types, attrs = op.check(*[x.value.type for x in terms], **attrs)
            for kind in types:
                _check_size(kind)
        except KernelError as error:
            raise located(error, name) from None
        if op.widens and (widened := op.widens(terms[0].dtype))[0] is not terms[0].dtype:
            wide, final = widened
            terms = [x.astype(wide) if x.dtype is terms[0].dtype else x for x in terms]
            result = self.apply(name, *terms, **attrs)
            return result.astype(final) if final and final is not result.dtype else result
        values = self._add(op, terms, types, attrs)
        results = tuple([Term(self, v, weak and v.type.dtype.is_float) for v in values])
        return results if op.gives_many else results[0]

    def _promote(self, operands: Sequence[Any], first: int) -> tuple[list[Term], bool]:
        """Give the operands from `first` on one dtype, if they can adapt. Also: is it weak?"""
        items = [x if is_number(x) else self.lift(x) for x in operands]
        conditions = [self.lift(x) for x in items[:first]]
        dtype, weak = _common_dtype(items[first:])
        return conditions + [self._adapted(x, dtype) for x in items[first:]], weak

    def _adapted(self, x: Any, dtype: DType) -> Term:
        """What can't take the dtype keeps its own, for the primitive's check to refuse."""
        if not isinstance(x, Term):
            fits = dtype.is_float or isinstance(x, int | np.integer)
            return self.number(x, dtype if fits else FLOAT64)
        adapts = x.dtype is BOOL or (x.weak and dtype.is_float)
        return x.astype(dtype) if adapts and x.dtype is not dtype else x

    def replay(self, graph: Graph, inputs: Sequence[Term]) -> list[Term]:
        """Emit a graph's operations again, on these inputs."""
        copies = dict(zip(graph.inputs, (x.value for x in inputs), strict=True))
        for node in leaves(graph.nodes):
            copies |= {value: Value(value.type) for value in node.outputs}
            operands = tuple(copies[value] for value in node.inputs)
            results = tuple(copies[value] for value in node.outputs)
            self.nodes.append(replace(node, inputs=operands, outputs=results))
        return [Term(self, copies[value]) for value in graph.outputs]


def _check_size(kind: Type) -> None:
    if len(kind.shape) > MAX_RANK:
        raise ShapeError(f"an array has at most {MAX_RANK} axes, not {len(kind.shape)}")
    if math.prod([hint(n) or 1 for n in kind.shape]) * kind.dtype.itemsize > MAX_BYTES:
        raise ShapeError(f"an array of the shape {kind.shape} is too large")


def _own_dtype(x: Any) -> DType | None:
    is_narrow = isinstance(x, np.floating) and x.itemsize < 8
    return dtypes.named(x.dtype) if is_narrow else None


def _common_dtype(items: Sequence[Any]) -> tuple[DType, bool]:
    """The first array's dtype, and whether there is none but that of Python's numbers."""
    for x in items:
        if isinstance(x, Term) and not x.weak and x.dtype is not BOOL:
            return x.dtype, False
    for dtype in filter(None, map(_own_dtype, items)):
        return dtype, False
    if all(isinstance(x, Term) and x.dtype is BOOL for x in items):
        return BOOL, False
    return FLOAT64, True


def _operator(name: str, reflected: bool = False) -> Callable[..., Term]:
    def method(self: Term, *others: Any) -> Term:
        operands = (*others, self) if reflected else (self, *others)
        result: Term = self.builder.apply(name, *operands)
        return result

    return method


def _bit_operator(name: str) -> Callable[..., Term]:
    def method(self: Term, *others: Any) -> Term:
        return self.apply(f"{'logical' if self.dtype is BOOL else 'bitwise'}_{name}", *others)

    return method


class Term(Operand):
    """A value, and the builder that its operators emit to.

    It is weak if it stands for a Python number, which has no dtype yet.
    """

    __slots__ = ("builder", "value", "weak")

    def __init__(self, builder: Builder, value: Value, weak: bool = False) -> None:
        self.builder, self.value, self.weak = builder, value, weak

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __lshift__, __rshift__ = _operator("bitwise_left_shift"), _operator("bitwise_right_shift")
    __and__, __or__, __xor__, __invert__ = map(_bit_operator, ("and", "or", "xor", "not"))
    __matmul__, __neg__, __abs__ = _operator("matmul"), _operator("neg"), _operator("abs")
    __lt__, __le__, __gt__, __ge__, eq, ne = map(_operator, ("lt", "le", "gt", "ge", "eq", "ne"))
    exp, log, sqrt, tanh, sigmoid = map(_operator, ("exp", "log", "sqrt", "tanh", "sigmoid"))
    maximum, minimum, fma, floor = map(_operator, ("maximum", "minimum", "fma", "floor"))
    where = _operator("where")  # `condition.where(yes, no)`

    def __bool__(self) -> bool:
        raise AssertionError("a term has no value until the graph runs")

    @property
    def shape(self) -> Shape:
        return self.value.type.shape

    @property
    def dtype(self) -> DType:
        return self.value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.value.type.size

    @property
    def mT(self) -> Term:
        return self.transpose(-2, -1)

    def apply(self, name: str, *others: Any, **attrs: Any) -> Term:
        result: Term = self.builder.apply(name, self, *others, **attrs)
        return result

    def astype(self, dtype: DType) -> Term:
        return self.apply("to", dtype=dtype)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Term:
        return self.apply("sum", axis=axis, keepdims=keepdims)

    def max(self, axis: Any = None, keepdims: bool = False) -> Term:
        return self.apply("amax", axis=axis, keepdims=keepdims)

    def reshape(self, shape: Sequence[int]) -> Term:
        return self.apply("reshape", shape=shape)

    def expand(self, shape: Sequence[int]) -> Term:
        return self.apply("expand", shape=shape)

    def transpose(self, i: int, j: int) -> Term:
        return self.apply("transpose", dim0=i, dim1=j)

    def permute(self, axes: Sequence[int]) -> Term:
        return self.apply("permute", dims=axes)

    def narrow(self, axis: int, start: int, length: int) -> Term:
        return self.apply("narrow", dim=axis, start=start, length=length)

    def flip(self, axis: int) -> Term:
        size = self.shape[axis]
        return self.apply("slice", dim=axis, start=size - 1, length=size, step=-1)

    def positions(self, axis: int) -> Term:
        """0, 1, 2 ... along an axis, in a shape that broadcasts with this one."""
        size = self.shape[axis]
        return self.builder.arange(size).reshape(along(axis % self.ndim, self.ndim, size))

    def zeros(self, shape: Shape | None = None) -> Term:
        return self.builder.full(self.shape if shape is None else shape, 0, self.dtype)

    def sum_to_size(self, shape: Shape) -> Term:
        """Undo broadcasting from `shape`, with one sum."""
        if self.shape == shape:
            return self
        padded = (1,) * (self.ndim - len(shape)) + shape
        axes = [i for i, size in enumerate(padded) if size != self.shape[i]]
        return (self.sum(axes) if axes else self).reshape(shape)
