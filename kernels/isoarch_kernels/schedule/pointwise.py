"""Turn a fusion group into scalar programs.

Chunks and concatenations cost nothing: they only move the window of elements that is being
computed. Each result is cut into pieces, none of which straddles a concatenation, and pieces of
one shape share a loop. So `chunk(a + b, 4)` reads a and b at four offsets, and a concatenated
gradient is written in place, a quarter at a time.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from isoarch_kernels.core import storage
from isoarch_kernels.core.nodes import Node, Value
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Assembler, Lane
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.views import View
from isoarch_kernels.primitives.layout import CAT, CHUNK

# The start and the length on each axis.
Window: TypeAlias = tuple[tuple[int, int], ...]

MAX_PIECES_IN_A_LOOP = 32


def lower_group(
    planner: Planner,
    nodes: Sequence[Node],
    outputs: Sequence[Value],
    views: Mapping[Value, View],
    body_of: Callable[[str], Callable[..., Any]],
    homes: Mapping[Value, View],
) -> list[View]:
    """`homes` has the results that already have a place."""
    results = [homes.get(value) or planner.empty(value.type) for value in outputs]
    cuts = _find_cuts(nodes)
    by_shape: dict[Shape, list[tuple[Value, Window, View]]] = {}
    for value, result in zip(outputs, results, strict=True):
        for window in _pieces(value, cuts):
            target = _through(result, window)
            by_shape.setdefault(target.shape, []).append((value, window, target))
    made_by = {value: node for node in nodes for value in node.outputs}
    for shape, pieces in by_shape.items():
        for start in range(0, len(pieces), MAX_PIECES_IN_A_LOOP):
            batch = pieces[start : start + MAX_PIECES_IN_A_LOOP]
            loop = _Loop(shape, made_by, views, body_of)
            lanes = [storage.encode(loop.lane(v, window), v.type.dtype) for v, window, _ in batch]
            program = loop.assembler.finish(*lanes)
            planner.map(program, list(loop.reads), [target for _, _, target in batch])
    return results


def _through(view: View, window: Window) -> View:
    for axis, (start, length) in enumerate(window):
        view = view.narrow(axis, start, length)
    return view


def _spans(values: Sequence[Value], axis: int) -> Iterator[tuple[Value, int, int]]:
    """Where each value starts and ends when they are laid end to end."""
    start = 0
    for value in values:
        yield value, start, start + value.type.shape[axis]
        start += value.type.shape[axis]


# For each value, the places where a concatenation joins it: (axis counted from the end, index).
_Cuts: TypeAlias = dict[Value, set[tuple[int, int]]]


def _find_cuts(nodes: Sequence[Node]) -> _Cuts:
    cuts: _Cuts = {}
    for node in nodes:
        result = node.outputs[0]
        dim = node.attrs.get("dim", 0) - len(result.type.shape)
        if node.primitive is CHUNK:
            for part, start, _ in _spans(node.outputs, dim):
                cuts[part] = _shifted(cuts.get(node.inputs[0], ()), dim, -start)
        elif node.primitive is CAT:
            cuts[result] = set()
            for part, start, _ in _spans(node.inputs, dim):
                cuts[result] |= {(dim, start), *_shifted(cuts.get(part, ()), dim, start)}
        else:
            cuts[result] = {cut for value in node.inputs for cut in cuts.get(value, ())}
        for value in node.outputs:
            cuts[value] = {(a, at) for a, at in cuts[value] if 0 < at < value.type.shape[a]}
    return cuts


def _shifted(cuts: Iterable[tuple[int, int]], dim: int, by: int) -> set[tuple[int, int]]:
    return {(axis, at + by if axis == dim else at) for axis, at in cuts}


def _pieces(value: Value, cuts: _Cuts) -> Iterator[Window]:
    shape = value.type.shape
    spans = []
    for axis in range(-len(shape), 0):
        edges = sorted({0, shape[axis], *(at for a, at in cuts[value] if a == axis)})
        spans.append([(start, end - start) for start, end in itertools.pairwise(edges)])
    return itertools.product(*spans)


class _Loop:
    """The scalar program of one loop, built by asking for values through windows."""

    def __init__(
        self,
        shape: Shape,
        made_by: Mapping[Value, Node],
        views: Mapping[Value, View],
        body_of: Callable[[str], Callable[..., Any]],
    ) -> None:
        self.shape, self.made_by, self.views, self.body_of = shape, made_by, views, body_of
        self.assembler = Assembler()
        self.reads: dict[View, int] = {}
        self.known: dict[tuple[Value, Window], Lane] = {}

    def lane(self, value: Value, window: Window) -> Lane:
        if (value, window) not in self.known:
            node = self.made_by.get(value)
            lane = self._compute(node, value, window) if node else self._load(value, window)
            self.known[value, window] = lane
        return self.known[value, window]

    def _load(self, value: Value, window: Window) -> Lane:
        view = _through(self.views[value], window).broadcast(self.shape)
        constant = view.buffer.constant
        if isinstance(constant, np.ndarray) and constant.size == 1:
            return storage.constant(self.assembler, constant, value.type.dtype)
        operand = self.reads.setdefault(view, len(self.reads))
        return storage.load(self.assembler, operand, value.type.dtype)

    def _compute(self, node: Node, value: Value, window: Window) -> Lane:
        if node.is_constant:
            return storage.constant(self.assembler, node.attrs["value"], value.type.dtype)
        if node.primitive is CHUNK:
            dim = node.attrs["dim"]
            start = next(start for part, start, _ in _spans(node.outputs, dim) if part is value)
            return self.lane(node.inputs[0], _moved(window, dim, start))
        if node.primitive is CAT:
            dim = node.attrs["dim"]
            first, _ = window[dim]
            part, start = next((x, at) for x, at, end in _spans(node.inputs, dim) if first < end)
            return self.lane(part, _moved(window, dim, -start))
        operands = [self.lane(x, _before_broadcast(window, x.type.shape)) for x in node.inputs]
        result = self.body_of(node.primitive.name)(*operands, **node.attrs)
        return storage.rounded(result, value.type.dtype)


def _moved(window: Window, axis: int, by: int) -> Window:
    start, length = window[axis]
    return (*window[:axis], (start + by, length), *window[axis + 1 :])


def _before_broadcast(window: Window, shape: Shape) -> Window:
    trailing = window[len(window) - len(shape) :]
    return tuple((0, 1) if n == 1 else span for n, span in zip(shape, trailing, strict=True))
