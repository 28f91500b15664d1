"""Running a graph that has routines: compiled stages, with a routine's loop between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from isoarch_kernels.core.dtypes import Array, canonical
from isoarch_kernels.core.graph import Graph, free_values, leaves, prune
from isoarch_kernels.core.locations import prefixed
from isoarch_kernels.core.nodes import Node, Type, Value
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.core.sizes import Binding
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.primitives.routines.base import Run
from isoarch_kernels.runtime import cpu, cuda, devices
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.executable import Entries, Runner


def _is_driven(node: Node) -> bool:
    """A routine that has a kernel is a step of the plan, like any other operation."""
    return bool(node.primitive.routine) and not node.primitive.kernel


def has_routines(graph: Graph) -> bool:
    return any(_is_driven(node) for node in leaves(graph.nodes))


def _split(graph: Graph) -> Iterator[Graph | Node]:
    """The routines, and a graph for the nodes before each. The last graph gives the results."""
    nodes = prune(list(leaves(graph.nodes)), graph.outputs)
    constants = list({node.outputs: node for node in nodes if node.is_constant}.values())
    nodes = [node for node in nodes if not node.is_constant]
    at_hand, start = set(graph.inputs), 0
    for stop in [*(i for i, node in enumerate(nodes) if _is_driven(node)), len(nodes)]:
        routine = nodes[stop : stop + 1]
        later = [*graph.outputs, *(value for node in nodes[stop:] for value in node.inputs)]
        made = {value for node in nodes[start:stop] for value in node.outputs}
        # Each stage has the constants for itself, but a routine takes even those as arrays.
        wanted = [value for value in later if value in made]
        wanted += [v for v in (routine[0].inputs if routine else graph.outputs) if v not in at_hand]
        if outputs := tuple(dict.fromkeys(wanted)):
            body = prune([*constants, *nodes[start:stop]], outputs)
            yield Graph(free_values(body), tuple(body), outputs)
        yield from routine
        at_hand.update(outputs, *(node.outputs for node in routine))
        start = stop + 1


def _bound_type(value: Value, binding: Binding) -> Type:
    return Type(value.type.dtype, tuple(map(binding, value.type.shape)))


def _fits(x: Any, kind: Type) -> bool:
    if isinstance(x, DeviceArray):
        return x.type == kind
    return type(x) is np.ndarray and (x.dtype, x.shape) == (kind.dtype.host, kind.shape)


def _dense(x: Any) -> Array:
    array: Array = x.stored() if isinstance(x, DeviceArray) else x
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


class _Stage(NamedTuple):
    part: Graph | Node
    kernels: cpu.Kernels | cuda.Kernels | None


class Staged:
    """Between stages the arrays are on the host, so on a GPU each step copies its own."""

    def __init__(self, graph: Graph, device: str, single: bool, fuse: bool, run: Run) -> None:
        self.graph, self.device, self.single, self.run = graph, device, single, run
        self.stages = []
        for part in _split(graph):
            kernels = None
            if isinstance(part, Graph):
                strides = [row_major(value.type.shape) for value in part.inputs]
                kernels = devices.load(devices.plan(part, strides, device, fuse), device, False)
            self.stages.append(_Stage(part, kernels))

    def _runner(self, stage: _Stage, binding: Binding) -> Runner:
        part, kernels = stage
        if kernels:
            return kernels.bind(binding, [_bound_type(x, binding) for x in part.outputs]).call
        assert isinstance(part, Node)
        op, attrs = part.primitive, {name: binding(x) for name, x in part.attrs.items()}

        def loop(arrays: tuple[Any, ...]) -> Any:
            assert op.routine is not None
            try:
                made = op.routine(self.run, *arrays, **attrs)
            except BoundsError as error:
                raise prefixed(error, part.source) from None
            return made if op.gives_many else [made]

        return loop

    def bind(self, binding: Binding, results: Sequence[Type]) -> Entries:
        graph, kinds = self.graph, [_bound_type(value, binding) for value in self.graph.inputs]
        runners = [(stage.part, self._runner(stage, binding)) for stage in self.stages]
        last_use = {value: part for part, _ in runners for value in part.inputs}

        def call(arrays: tuple[Any, ...]) -> Any:
            if len(arrays) != len(kinds) or not all(map(_fits, arrays, kinds)):
                return NotImplemented
            known = dict(zip(graph.inputs, map(_dense, arrays), strict=True))
            for part, run in runners:
                made = run(tuple([known[value] for value in part.inputs]))
                known.update(zip(part.outputs, map(_dense, made), strict=True))
                for value in part.inputs:
                    if last_use[value] is part and value not in graph.outputs:
                        known.pop(value, None)
            # A copy, since a result may be an input, or be given twice.
            pairs = zip(graph.outputs, results, strict=True)
            found: list[Any] = [canonical(known[value], kind.dtype) for value, kind in pairs]
            if any(isinstance(x, DeviceArray) for x in arrays):
                upload = cuda.gpu(self.device).upload
                found = [upload(x, kind.dtype) for x, kind in zip(found, results, strict=True)]
            return found[0] if self.single else tuple(found)

        return Entries(call)
