"""The reference interpreter: one operation at a time, in numpy. It is the specification."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from isoarch_kernels.core import storage
from isoarch_kernels.core.dtypes import Array, canonical, to_compute
from isoarch_kernels.core.graph import Graph, leaves, prune
from isoarch_kernels.core.locations import prefixed
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.nodes import Kind, Node, Type, Value
from isoarch_kernels.core.scalar import Assembler
from isoarch_kernels.errors import BoundsError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.contraction import MATMUL, PRODUCTS, as_matrices
from isoarch_kernels.primitives.routines import base as routines
from isoarch_kernels.reference import exact
from isoarch_kernels.reference.meanings import MEANINGS


class Arithmetic(NamedTuple):
    """The two operations that numpy lacks, and so is slow at."""

    fma: Callable[[Array, Array, Array], Array]
    matmul: Callable[[Array, Array], Array]


NUMPY = Arithmetic(exact.fma, exact.matmul)


def steps(
    graph: Graph, inputs: Sequence[Array], arithmetic: Arithmetic = NUMPY
) -> Iterator[tuple[Node, list[Array]]]:
    """Each operation that a result needs, groups inlined, with the arrays that it gives."""
    known: dict[Value, Array] = dict(zip(graph.inputs, inputs, strict=True))
    nodes = prune(list(leaves(graph.nodes)), graph.outputs)
    last_use = {value: node for node in nodes for value in node.inputs}
    for node in nodes:
        with np.errstate(all="ignore"), ieee_modes():
            try:
                result = _evaluate(node, [known[value] for value in node.inputs], arithmetic)
            except BoundsError as error:
                raise prefixed(error, node.source) from None
            found = zip(result if isinstance(result, list) else [result], node.outputs, strict=True)
            arrays = [canonical(x, value.type.dtype) for x, value in found]
        for x, value in zip(arrays, node.outputs, strict=True):
            assert (x.dtype, x.shape) == (value.type.dtype.host, value.type.shape), node.primitive
            known[value] = x
        for value in node.inputs:
            if last_use[value] is node:
                known.pop(value, None)
        yield node, arrays


@lru_cache(256)
def _traced(step: Any, kinds: tuple[Type, ...], settings: tuple[Any, ...]) -> tuple[Graph, bool]:
    return dispatch.trace_step(step, kinds, dict(settings))


def _run_step(arithmetic: Arithmetic, step: Any, *given: Any, **settings: Any) -> Any:
    arrays, kinds = routines.operands(given)
    graph, is_single = _traced(step, kinds, tuple(settings.items()))
    results = interpret(graph, arrays, arithmetic)
    return results[0] if is_single else results


def _evaluate(node: Node, operands: list[Array], arithmetic: Arithmetic) -> Array | list[Array]:
    op, kind = node.primitive, node.outputs[0].type
    if node.is_constant:
        return np.asarray(node.attrs["value"]).view(kind.dtype.host)
    if op.routine:
        made = op.routine(partial(_run_step, arithmetic), *operands, **node.attrs)
        return list(made) if op.gives_many else np.asarray(made)
    if op.kind is Kind.SHORTCUT:
        assert op.composite is not None
        inputs = tuple(Value(value.type) for value in node.inputs)
        nodes = dispatch.expand(replace(node, inputs=inputs), op.composite)
        return interpret(Graph(inputs, tuple(nodes), node.outputs), operands, arithmetic)
    if op in PRODUCTS:
        (a, b), (left, right) = operands, as_matrices(*(x.shape for x in operands))
        multiply = arithmetic.matmul if op is MATMUL else partial(exact.blocked, arithmetic.matmul)
        return multiply(a.reshape(left), b.reshape(right)).reshape(kind.shape)
    if op.kind is not Kind.ELEMENTWISE:
        if op.kind is Kind.CONTRACTION:
            operands = [to_compute(operands[0], node.inputs[0].type.dtype)]
        result: Array | list[Array] = MEANINGS[op.name](*operands, **node.attrs)
        return result
    assert op.kernel is not None
    assembler = Assembler()
    lanes = [storage.load(assembler, i, value.type.dtype) for i, value in enumerate(node.inputs)]
    lane = storage.rounded(op.kernel(*lanes, **node.attrs), kind.dtype)
    program = assembler.finish(storage.encode(lane, kind.dtype))
    (stored,) = exact.evaluate(program, operands, arithmetic.fma)
    return np.broadcast_to(stored.view(kind.dtype.host), kind.shape)


def interpret(graph: Graph, inputs: Sequence[Array], arithmetic: Arithmetic = NUMPY) -> list[Array]:
    known, wanted = dict(zip(graph.inputs, inputs, strict=True)), set(graph.outputs)
    for node, arrays in steps(graph, inputs, arithmetic):
        known.update((v, x) for v, x in zip(node.outputs, arrays, strict=True) if v in wanted)
    return [canonical(known[value], value.type.dtype) for value in graph.outputs]
