"""Recording operations as a function runs."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from isoarch_kernels import dispatch, exact
from isoarch_kernels.errors import DTypeError, KernelError, TraceError
from isoarch_kernels.graph import (
    CONSTANT,
    FLOATS,
    Array,
    Graph,
    Node,
    Source,
    Type,
    Value,
    leaves,
)
from isoarch_kernels.locations import RULES, find_source, located
from isoarch_kernels.operands import as_array, is_number
from isoarch_kernels.ops.base import Kind

if TYPE_CHECKING:
    from isoarch_kernels.tensor import Tensor


class Recorder:
    """The nodes of the function that is being traced."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.fixed_source: Source | None = None

    @contextlib.contextmanager
    def aside(self) -> Iterator[list[Node]]:
        """Collect what is recorded in a list of its own."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def tensor(self, value: Value, weak: bool = False) -> Tensor:
        from isoarch_kernels.tensor import Tensor

        return Tensor(self, value, weak)

    def add(
        self, op: str, inputs: Sequence[Value], types: Sequence[Type], attrs: dict[str, Any]
    ) -> tuple[Value, ...]:
        outputs = tuple(map(Value, types))
        source = self.fixed_source or find_source(RULES)
        self.nodes.append(Node(op, tuple(inputs), outputs, attrs, source))
        return outputs

    def constant(self, array: Array, weak: bool = False) -> Tensor:
        kind = Type(array.dtype.name, array.shape)
        (value,) = self.add(CONSTANT, (), [kind], {"value": exact.canonical(array)})
        return self.tensor(value, weak)

    def lift(self, x: Any, dtype: str = "float64") -> Tensor:
        """A tensor of this trace. A Python number becomes a constant of `dtype`."""
        if isinstance(x, Traced):
            if x.recorder is not self:
                raise TraceError(ESCAPED)
            return self.tensor(x.value, x.weak)
        if is_number(x):
            if isinstance(x, int) and abs(x) > sys.float_info.max:
                raise DTypeError("an integer is too large for float64")
            with np.errstate(over="ignore"):
                return self.constant(np.array(float(x)).astype(dtype), weak=dtype == "float64")
        return self.constant(as_array(x))

    def replay(self, graph: Graph, inputs: Sequence[Value]) -> list[Tensor]:
        """Record a graph's operations again, on these inputs."""
        copies = dict(zip(graph.inputs, inputs, strict=True))
        for node in leaves(graph.nodes):
            copies |= {value: Value(value.type) for value in node.outputs}
            operands = tuple(copies[value] for value in node.inputs)
            results = tuple(copies[value] for value in node.outputs)
            self.nodes.append(replace(node, inputs=operands, outputs=results))
        return [self.tensor(copies[value]) for value in graph.outputs]


class Traced:
    """A value of the graph. It is weak if it stands for a Python number, which has no dtype yet."""

    __slots__ = ("recorder", "value", "weak")

    def __init__(self, recorder: Recorder, value: Value, weak: bool) -> None:
        self.recorder = recorder
        self.value = value
        self.weak = weak


ESCAPED = "a traced value outlived its trace. Return it from the function instead of keeping it."


class _State(threading.local):
    recorder: Recorder | None = None


state = _State()


@contextlib.contextmanager
def recording() -> Iterator[Recorder]:
    outer, state.recorder = state.recorder, Recorder()
    try:
        yield state.recorder
    finally:
        state.recorder = outer


def lift(recorder: Recorder, x: Any, what: str) -> Tensor:
    try:
        return recorder.lift(x)
    except KernelError as error:
        raise located(error, what) from None


def record(recorder: Recorder, name: str, operands: Sequence[Any], attrs: dict[str, Any]) -> Any:
    """Check an operation, add it to the trace, and return its tensor or tensors."""
    op = dispatch.operations()[name]
    try:
        if op.promotes is None:
            tensors = [recorder.lift(x) for x in operands]
            weak = op.kind is Kind.VIEW and tensors[0].weak
        else:
            tensors, weak = _promote(recorder, operands, op.promotes)
        types, attrs = op.check(*(t.value.type for t in tensors), **attrs)
    except KernelError as error:
        raise located(error, name) from None
    values = recorder.add(name, [t.value for t in tensors], types, attrs)
    results = tuple(recorder.tensor(v, weak and v.type.dtype in FLOATS) for v in values)
    return results if op.gives_many else results[0]


def _promote(recorder: Recorder, operands: Sequence[Any], first: int) -> tuple[list[Tensor], bool]:
    """Give the operands from `first` on one dtype, if they can adapt. Also: is the result weak?"""
    items = [x if is_number(x) else recorder.lift(x) for x in operands]
    conditions = [recorder.lift(x) for x in items[:first]]
    dtype, weak = _common_dtype(items[first:])
    return conditions + [_adapted(recorder, x, dtype) for x in items[first:]], weak


def _is_mask(x: Any) -> bool:
    return isinstance(x, Traced) and x.value.type.dtype == "bool"


def _common_dtype(items: Sequence[Any]) -> tuple[str, bool]:
    """The first array's dtype, and whether there is none but that of Python's numbers."""
    for x in items:
        if isinstance(x, Traced) and not x.weak and not _is_mask(x):
            return x.value.type.dtype, False
    if all(map(_is_mask, items)):
        return "bool", False
    return "float64", True


def _adapted(recorder: Recorder, x: Any, dtype: str) -> Tensor:
    """What can't take the dtype keeps its own, for the operation's check to refuse."""
    if is_number(x):
        fits = dtype in FLOATS or (isinstance(x, int | np.integer) and -(2**31) < x < 2**31)
        return recorder.lift(x, dtype if fits else "float64")
    tensor: Tensor = x
    if dtype in FLOATS and x.value.type.dtype != dtype and (x.weak or _is_mask(x)):
        tensor = record(recorder, "to", [x], {"dtype": dtype})
    return tensor


def expand_composite(node: Node, formula: Callable[..., Any]) -> list[Node]:
    """Nodes that compute the same value as `node` by its composite formula."""
    with recording() as recorder:
        recorder.fixed_source = node.source
        result = formula(*map(recorder.tensor, node.inputs), **node.attrs)
    return [*recorder.nodes, Node("alias", (result.value,), node.outputs, {}, node.source)]
