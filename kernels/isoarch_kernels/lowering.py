"""From a traced graph to a plan."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from isoarch_kernels import dispatch
from isoarch_kernels.graph import CONSTANT, Graph, Shape, Value, verify
from isoarch_kernels.ops.base import Kind
from isoarch_kernels.passes import fusion
from isoarch_kernels.passes.simplify import legalize, simplify
from isoarch_kernels.plan import Buffer, Plan, Planner, View
from isoarch_kernels.pointwise import lower_group


def optimize(graph: Graph, table: dispatch.Table, device: str, fuse: bool = True) -> Graph:
    graph = verify(simplify(legalize(graph, table, device)))
    return verify(fusion.fuse(graph)) if fuse else graph


def lower(graph: Graph, strides: Sequence[Shape], table: dispatch.Table, device: str) -> Plan:
    """Plan an optimised graph, for inputs with these strides."""
    planner = Planner()
    kernel = functools.partial(table.kernel, device=device)
    views: dict[Value, View] = {
        value: View(Buffer(value.type.dtype, value.type.size), value.type.shape, steps)
        for value, steps in zip(graph.inputs, strides, strict=True)
    }
    returned = Counter(graph.outputs)
    spares: dict[Value, list[View]] = {value: [] for value in graph.outputs}
    for node in graph.nodes:
        if node.op == CONSTANT:
            results = [planner.empty(node.outputs[0].type, node.attrs["value"])]
        elif node.body or dispatch.operations()[node.op].kind is Kind.ELEMENTWISE:
            # A value that is returned twice is stored twice, which is cheaper than copying it.
            again = [v for v in node.outputs for _ in range(returned[v] - 1)]
            stored = lower_group(
                planner, node.body or [node], [*node.outputs, *again], views, kernel
            )
            results = stored[: len(node.outputs)]
            for value, view in zip(again, stored[len(node.outputs) :], strict=True):
                spares[value].append(view)
        else:
            result = kernel(node.op)(planner, *(views[v] for v in node.inputs), **node.attrs)
            results = result if isinstance(result, list) else [result]
        views.update(zip(node.outputs, results, strict=True))
    results = [spares[v].pop(0) if spares[v] else views[v] for v in graph.outputs]
    outputs = _own_buffers(planner, results)
    return Plan(tuple(views[value] for value in graph.inputs), tuple(planner.steps), outputs)


def _own_buffers(planner: Planner, results: Sequence[View]) -> tuple[View, ...]:
    """Copy each result that is an input, a constant, part of a buffer, or another result."""
    unclaimed = {view.buffer for step in planner.steps for view in step.writes}
    outputs = []
    for view in results:
        own = view if view.buffer in unclaimed and view.fills_buffer else planner.copy(view)
        unclaimed.discard(own.buffer)
        outputs.append(own)
    return tuple(outputs)
