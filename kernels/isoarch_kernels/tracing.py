"""Recording operations as a function runs."""

from __future__ import annotations

import contextlib
import os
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
    ITEMSIZE,
    Array,
    Graph,
    Node,
    Source,
    Type,
    Value,
    leaves,
)
from isoarch_kernels.ops.base import Kind

if TYPE_CHECKING:
    from isoarch_kernels.tensor import Tensor

_PACKAGE = os.path.dirname(__file__) + os.sep
_RULES = (_PACKAGE + "ops" + os.sep, _PACKAGE + "autodiff.py")
_NUMPY = os.path.dirname(np.__file__) + os.sep
_PUBLIC_NAMES = {"amax": "max", "to": "cast"}
_NATIVE = "".join(np.dtype(name).char for name in ITEMSIZE)
_NUMBERS = (int, float, np.integer, np.floating)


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
        source = self.fixed_source or find_source(_RULES)
        self.nodes.append(Node(op, tuple(inputs), outputs, attrs, source))
        return outputs

    def constant(self, array: Array, weak: bool = False) -> Tensor:
        kind = Type(array.dtype.name, array.shape)
        return self.tensor(
            self.add(CONSTANT, (), [kind], {"value": exact.canonical(array)})[0], weak
        )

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
                return self.constant(np.array(float(x)).astype(dtype), dtype == "float64")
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


def find_source(also: tuple[str, ...] = ()) -> Source:
    """The innermost line outside the engine, or in one of its files that start with `also`."""
    frame = sys._getframe(1)
    while frame.f_back:
        file = frame.f_code.co_filename
        if file.startswith(also):
            return Source("isoarch_kernels/" + file.removeprefix(_PACKAGE), frame.f_lineno)
        if not file.startswith((_PACKAGE, _NUMPY)):
            break
        frame = frame.f_back
    return Source(os.path.basename(frame.f_code.co_filename), frame.f_lineno)


def located(error: KernelError, operation: str) -> KernelError:
    return type(error)(f"{find_source()}: {_PUBLIC_NAMES.get(operation, operation)}: {error}")


def lift(recorder: Recorder, x: Any, what: str) -> Tensor:
    try:
        return recorder.lift(x)
    except KernelError as error:
        raise located(error, what) from None


def is_number(x: Any) -> bool:
    return isinstance(x, _NUMBERS) and not isinstance(x, bool)


def as_array(x: Any) -> Array:
    """`x` as an aligned array in the machine's byte order, copied only if it must be."""
    if "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
        raise DTypeError("a masked array would lose its mask. Pass x.filled(...).")
    try:
        array = np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DTypeError(f"can't read a {type(x).__name__} as an array: {error}") from None
    if array.dtype.char in _NATIVE and array.dtype.byteorder in "=|" and array.flags.aligned:
        return array
    name = array.dtype.name
    if name not in ITEMSIZE:
        what = f"this {type(x).__name__}" if name == "object" else f"an array of {name}"
        raise DTypeError(f"can't take {what}. The dtypes are {', '.join(ITEMSIZE)}.")
    return array.astype(name, order="C").view(name)


def record(recorder: Recorder, name: str, operands: Sequence[Any], attrs: dict[str, Any]) -> Any:
    """Check an operation and add it to the trace. chunk gives a tuple; the others one tensor."""
    op = dispatch.operations()[name]
    try:
        if op.kind is Kind.ELEMENTWISE and name != "to" and not name.startswith("logical"):
            tensors, weak = _promote(recorder, operands, conditions=int(name == "where"))
        else:
            tensors = [recorder.lift(x) for x in operands]
            weak = op.kind is Kind.VIEW and tensors[0].weak
        types, attrs = op.check(*(t.value.type for t in tensors), **attrs)
    except KernelError as error:
        raise located(error, name) from None
    values = recorder.add(name, [t.value for t in tensors], types, attrs)
    results = tuple(recorder.tensor(v, weak and v.type.dtype in FLOATS) for v in values)
    return results if name == "chunk" else results[0]


def _promote(
    recorder: Recorder, operands: Sequence[Any], conditions: int
) -> tuple[list[Tensor], bool]:
    """Give numbers, weak tensors and masks the dtype of the float arrays beside them."""
    items = [x if is_number(x) else recorder.lift(x) for x in operands]
    tensors = [x for x in items[conditions:] if isinstance(x, Traced)]
    strong = [t.value.type.dtype for t in tensors if not t.weak and t.value.type.dtype != "bool"]
    dtype = strong[0] if strong else "float64"
    only_masks = len(tensors) == len(items[conditions:]) and not any(t.weak for t in tensors)

    def promoted(x: Any) -> Tensor:
        if is_number(x):
            whole = dtype in FLOATS or (isinstance(x, int) and abs(x) < 2**31)
            return recorder.lift(x, dtype if whole else "float64")
        adapts = x.weak or (x.dtype == "bool" and (strong or not only_masks))
        convert = adapts and dtype in FLOATS and x.dtype != dtype
        result: Tensor = record(recorder, "to", [x], {"dtype": dtype}) if convert else x
        return result

    masks = [recorder.lift(x) for x in items[:conditions]]
    return masks + [promoted(x) for x in items[conditions:]], not strong


def expand_composite(node: Node, formula: Callable[..., Any]) -> list[Node]:
    """Nodes that compute the same value as `node` by its composite formula."""
    with recording() as recorder:
        recorder.fixed_source = node.source
        result = formula(*map(recorder.tensor, node.inputs), **node.attrs)
    return [*recorder.nodes, Node("alias", (result.value,), node.outputs, {}, node.source)]
