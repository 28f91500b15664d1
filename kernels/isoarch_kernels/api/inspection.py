"""A function's graph, and the value of each of its operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from isoarch_kernels.api import forms
from isoarch_kernels.core.arrays import public
from isoarch_kernels.core.dtypes import BFLOAT16, canonical, to_compute
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.nodes import Source, Type, Value
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.reference import interpreter
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.schedule import lowering


def snapshot(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> forms.Recorded:
    """A trace with fixed sizes, which has its own copy of every array that `fn` captures."""
    form, given = forms.split(args, kwargs)
    kinds = [Type(spec.dtype, spec.shape) for spec in forms.prepared(fn, given)[1]]
    with ieee_modes():
        return forms.record(fn, form, kinds, binds=False)


def trace(fn: Callable[..., Any], *args: Any, optimize: bool = True, **kwargs: Any) -> Graph:
    """The graph of fn(*args), which is the same for every device. `str` prints it.

    With optimize=False it is as traced, with a gradient's prim::DifferentiableGraph nodes and
    prim::GradOf blocks.
    """
    graph = snapshot(fn, args, kwargs).graph
    with ieee_modes():
        return lowering.optimize(graph, dispatch.default_table(), "cpu") if optimize else graph


class Step(NamedTuple):
    operation: str
    operands: tuple[int, ...]  # the numbers of earlier steps
    result: Any  # an array or a tuple of them, or a dict if callers know any by name
    source: Source | None = None


def steps(fn: Callable[..., Any], *args: Any) -> Iterator[Step]:
    """Run fn(*args) on the reference: each "argument", each operation, and then the "result".

    A bfloat16 array is shown as float32.
    """
    graph = trace(fn, *args)
    given = forms.prepared(fn, forms.split(args, {})[1])[0]
    arrays = [x.stored() if isinstance(x, DeviceArray) else x for x in given]
    known = {v: canonical(x, v.type.dtype) for v, x in zip(graph.inputs, arrays, strict=True)}
    numbers = {value: i for i, value in enumerate(graph.inputs)}

    def shown(value: Value) -> Any:
        dtype = value.type.dtype
        return to_compute(known[value], dtype) if dtype is BFLOAT16 else public(known[value], dtype)

    def keyed(values: Sequence[Value], keys: Mapping[int, str]) -> Any:
        if keys:
            return {keys.get(i, str(i)): shown(value) for i, value in enumerate(values)}
        return tuple(map(shown, values))

    for i, value in enumerate(graph.inputs):
        key = graph.input_keys.get(i)
        yield Step("argument", (), {key: shown(value)} if key else shown(value))
    for number, (node, results) in enumerate(interpreter.steps(graph, arrays), len(arrays)):
        known.update(zip(node.outputs, results, strict=True))
        result = shown(node.outputs[0]) if len(results) == 1 else keyed(node.outputs, {})
        operands = tuple(numbers[value] for value in node.inputs)
        yield Step(node.primitive.name, operands, result, node.source)
        numbers |= dict.fromkeys(node.outputs, number)
    operands = tuple(numbers[value] for value in graph.outputs)
    yield Step("result", operands, keyed(graph.outputs, graph.output_keys))
