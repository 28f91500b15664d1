"""The reference interpreter: one operation at a time, in numpy. It is the specification."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from isoarch_kernels import dispatch, exact
from isoarch_kernels.graph import CONSTANT, Array, Graph, Node, Value, leaves


def steps(graph: Graph, inputs: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
    """Each operation, groups inlined, with the arrays that it gives."""
    known: dict[Value, Array] = dict(zip(graph.inputs, inputs, strict=True))
    for node in leaves(graph.nodes):
        with np.errstate(all="ignore"):
            arrays = _evaluate(node, [known[value] for value in node.inputs])
        known.update(zip(node.outputs, arrays, strict=True))
        yield node, arrays


def _evaluate(node: Node, operands: list[Array]) -> list[Array]:
    if node.op == CONSTANT:
        return [node.attrs["value"]]
    result = dispatch.operations()[node.op].reference(*operands, **node.attrs)
    arrays = [exact.canonical(x) for x in (result if isinstance(result, list) else [result])]
    assert [(x.dtype.name, x.shape) for x in arrays] == [value.type for value in node.outputs]
    return arrays


def interpret(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    known = dict(zip(graph.inputs, inputs, strict=True))
    for node, arrays in steps(graph, inputs):
        known.update(zip(node.outputs, arrays, strict=True))
    return [exact.canonical(known[value]) for value in graph.outputs]
