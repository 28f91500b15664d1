"""Reverse-mode differentiation, from graph to graph.

The nodes of a call are sliced into differentiable subgraphs, and walked backwards. Each rule's
nodes go in a prim::GradOf block. They are ordinary nodes, so gradients nest.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.graph import group, leaves, prune
from isoarch_kernels.core.nodes import GRAD_OF, Node, Value
from isoarch_kernels.passes.slicing import slice_differentiable
from isoarch_kernels.primitives import dispatch

# For each value, its gradient's terms, each with the position of the use that it comes from.
_Terms = dict[Value, list[tuple[int, Term]]]


class Tape:
    """One call, which can be pulled back any number of times."""

    def __init__(
        self, builder: Builder, call: Callable[[list[Term]], list[Term]], args: Iterable[Term]
    ) -> None:
        self.builder = builder
        # Fresh values, since one term may be passed twice, or be captured as well as passed.
        self.inputs = [x.apply("alias") for x in args]
        with builder.aside() as recorded:
            self.outputs = call(self.inputs)
        self.active = {x.value for x in self.inputs}
        nodes = self._activate(leaves(recorded))
        self.position = {node: i for i, node in enumerate(nodes)}
        self.nodes = slice_differentiable(nodes)
        builder.nodes += self.nodes

    def _activate(self, nodes: Iterable[Node]) -> list[Node]:
        """Find what depends on the inputs, and open each such operation that has no rule."""
        kept = []
        for node in nodes:
            floats = [value for value in node.outputs if value.type.dtype.is_float]
            if floats and not self.active.isdisjoint(node.inputs):
                if node.primitive.vjp is None:
                    formula = dispatch.default_table().composite(node.primitive.name)
                    kept += self._activate(dispatch.expand(node, formula))
                    continue
                self.active.update(floats)
            kept.append(node)
        return kept

    def pull_back(self, seeds: Sequence[Term]) -> list[Term]:
        terms: _Terms = {}
        for output, seed in zip(self.outputs, seeds, strict=True):
            terms.setdefault(output.value, []).append((len(self.position), seed))
        for node in reversed(list(leaves(self.nodes))):
            if any(value in terms and value in self.active for value in node.outputs):
                grads = [self._total(value, terms) for value in node.outputs]
                for value, term in self._grad_of(node, grads):
                    terms.setdefault(value, []).append((self.position[node], term))
        return [self._total(x.value, terms) for x in self.inputs]

    def _grad_of(self, node: Node, grads: list[Term]) -> list[tuple[Value, Term]]:
        op = node.primitive
        assert op.vjp is not None
        outs, operands = ([Term(self.builder, v) for v in vs] for vs in (node.outputs, node.inputs))
        given = (grads, outs) if op.gives_many else (grads[0], outs[0])
        with self.builder.aside() as recorded:
            results = op.vjp(*given, *operands, **node.attrs)
            found = [
                (value, term.sum_to_size(value.type.shape))
                for value, term in zip(node.inputs, results, strict=True)
                if term is not None and value in self.active
            ]
        if body := prune(recorded, [term.value for _, term in found]):
            self.builder.nodes.append(group(GRAD_OF, body, name=str(op)))
        return found

    def _total(self, value: Value, terms: _Terms) -> Term:
        """Add from the last use to the first, so that slicing has no say in the rounding."""
        if value not in terms:
            return Term(self.builder, value).zeros()
        ordered = [term for _, term in sorted(terms[value], key=lambda item: -item[0])]
        total: Term = functools.reduce(operator.add, ordered)
        return total
