"""From a traced graph to a plan."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from isoarch_kernels.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT64
from isoarch_kernels.core.graph import Graph, verify
from isoarch_kernels.core.nodes import Kind, Node, Type, Value
from isoarch_kernels.core.plan import Map, Plan
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.views import Buffer, View
from isoarch_kernels.passes.reshapes import move_reshapes
from isoarch_kernels.passes.simplify import legalize, simplify
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.indexing import CHECK_INDEX
from isoarch_kernels.primitives.layout import padded_room
from isoarch_kernels.schedule import fusion
from isoarch_kernels.schedule.gpu import for_gpu
from isoarch_kernels.schedule.in_place import Update, scatters_in_place
from isoarch_kernels.schedule.merging import merge_maps
from isoarch_kernels.schedule.order import may_store_over
from isoarch_kernels.schedule.pointwise import lower_group


def optimize(graph: Graph, table: dispatch.Table, device: str, fuse: bool = True) -> Graph:
    graph = verify(simplify(legalize(graph, table, device)))
    return verify(fusion.fuse(graph)) if fuse else graph


def optimize_further(graph: Graph, table: dispatch.Table, device: str) -> Graph:
    """What is run. `ik.trace` shows the result of `optimize`, which users keep as goldens."""
    graph = verify(move_reshapes(optimize(graph, table, device, fuse=False)))
    return verify(fusion.fuse(simplify(graph)))


def lower(
    graph: Graph,
    strides: Sequence[Shape],
    table: dispatch.Table,
    device: str,
    updates: Sequence[Update] = (),
) -> Plan:
    """Plan an optimised graph, for inputs with these strides."""
    planner = Planner()
    kernel = functools.partial(table.kernel, device=device)
    views: dict[Value, View] = {
        value: View(Buffer(value.type.dtype, value.type.size), value.type.shape, steps)
        for value, steps in zip(graph.inputs, strides, strict=True)
    }
    if checks := sum(node.primitive is CHECK_INDEX for node in graph.nodes):
        planner.faults = planner.zeros(Type(INT64, (checks,)))
    returned = Counter(graph.outputs)
    spares: dict[Value, list[View]] = {value: [] for value in graph.outputs}
    pads = _sole_pads(graph)
    in_place = scatters_in_place(graph, updates, views, kernel) if updates else {}
    scatters = {node.outputs[0] for nodes in in_place.values() for node in nodes}
    for node in _numbers_first(graph.nodes):
        planner.source, planner.is_in_place = node.source, node.outputs[0] in scatters
        if node.outputs[0] in views:
            continue
        if node.is_constant:
            results = [_constant(planner, node, in_place=device == "cpu")]
        elif node.body or node.primitive.kind is Kind.ELEMENTWISE:
            # A value that is only padded is stored straight into the padded array.
            homes: dict[Value, View] = {}
            for pad in (pads[v] for v in node.outputs if v in pads and pads[v].inputs[1] in views):
                x, fill = pad.inputs
                room = padded_room(planner, x.type, views[fill], **pad.attrs)
                views[pad.outputs[0]], homes[x] = room
            # A value that is returned twice is stored twice, which is cheaper than copying it.
            again = [v for v in node.outputs for _ in range(returned[v] - 1)]
            stored = lower_group(
                planner, node.body or [node], [*node.outputs, *again], views, kernel, homes
            )
            results = stored[: len(node.outputs)]
            for value, view in zip(again, stored[len(node.outputs) :], strict=True):
                spares[value].append(view)
            if _widens_a_half(node) and not homes:
                planner.origins[results[0].buffer] = views[node.inputs[0]]
        else:
            operands = [views[value] for value in node.inputs]
            result = kernel(node.primitive.name)(planner, *operands, **node.attrs)
            results = result if isinstance(result, list) else [result]
        views.update(zip(node.outputs, results, strict=True))
    results = [spares[v].pop(0) if spares[v] else views[v] for v in graph.outputs]
    inputs = tuple(views[value] for value in graph.inputs)
    homes_of = {update.output: update.given for update in in_place}
    outputs = _own_buffers(planner, results, inputs, homes_of)
    if planner.faults:
        outputs += (planner.faults,)
    steps = planner.needed_steps(outputs)
    plan = merge_maps(Plan(inputs, steps, outputs, tuple(planner.checks), homes_of))
    return for_gpu(plan) if device == "cuda" else plan


def _numbers_first(nodes: Sequence[Node]) -> list[Node]:
    """Scalars that depend on no input go first, so that a pad's fill is at hand in time."""
    known: set[Value] = set()
    for node in nodes:
        if known.issuperset(node.inputs) and not any(value.type.shape for value in node.outputs):
            known.update(node.outputs)
    return sorted(nodes, key=lambda node: node.outputs[0] not in known)


def _sole_pads(graph: Graph) -> dict[Value, Node]:
    """The values whose one use is to be padded, around their edges alone."""
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    return {
        node.inputs[0]: node
        for node in graph.nodes
        if node.primitive.name == "pad"
        and uses[node.inputs[0]] == 1
        and all(step == 1 for step in node.attrs["steps"])
    }


def _widens_a_half(node: Node) -> bool:
    if node.primitive.name != "to":
        return False
    given, made = (value.type.dtype for value in (*node.inputs, *node.outputs))
    return given in (BFLOAT16, FLOAT16) and made is FLOAT32


def _constant(planner: Planner, node: Node, in_place: bool) -> View:
    array = node.attrs["value"]
    view = planner.empty(node.outputs[0].type, array)
    if in_place and isinstance(array, np.ndarray) and not array.flags.c_contiguous:
        return replace(view, strides=tuple(n // array.itemsize for n in array.strides))
    return view


def _own_buffers(
    planner: Planner, results: Sequence[View], inputs: Sequence[View], unwritten: Container[int]
) -> tuple[View, ...]:
    """Copy each result that is an input, a constant, part of a buffer, or another result."""
    unclaimed = {view.buffer for step in planner.steps for view in step.writes}
    unclaimed -= {view.buffer for view in inputs}
    outputs = []
    for i, view in enumerate(results):
        if i in unwritten:
            outputs.append(planner.empty(Type(view.dtype, view.shape)))
            continue
        own = view if view.buffer in unclaimed and view.fills_buffer else planner.copy(view)
        unclaimed.discard(own.buffer)
        outputs.append(own)
    return tuple(outputs)


def may_overwrite(plan: Plan, output: int, given: int) -> bool:
    """Whether an output can lie in the memory of a contiguous input of its own type."""
    target, source = plan.outputs[output].buffer, plan.inputs[given].buffer
    writers = [i for i, s in enumerate(plan.steps) if any(v.buffer is target for v in s.writes)]
    if not writers or plan.checks:
        return False
    first = plan.steps[writers[0]]
    if any(v.buffer is source for step in plan.steps[writers[0] + 1 :] for v in step.reads):
        return False
    reads = {n: view for n, view in enumerate(first.reads) if view.buffer is source}
    if not reads or not isinstance(first, Map):
        return not reads
    writes = {n: view for n, view in enumerate(first.writes) if view.buffer is target}
    places = [(view.strides, view.offset) for view in (*reads.values(), *writes.values())]
    return may_store_over(first, reads, writes) and all(place == places[0] for place in places)
