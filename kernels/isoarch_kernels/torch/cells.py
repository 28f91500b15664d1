"""A recurrent cell's operators as a list, from which its kernels and its gradient are made.

The gradient takes PyTorch's own steps in PyTorch's order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from isoarch_kernels.core.builder import Term
from isoarch_kernels.torch.rules import table

aten = torch.ops.aten


class _Step(NamedTuple):
    """Values are numbered, the inputs first."""

    op: Any
    reads: tuple[int, ...]
    writes: tuple[int, ...]


class _Traced:
    """It stands for a tensor, and has the operators that a formula may use."""

    def __init__(self, formula: Formula) -> None:
        self.formula, self.number = formula, formula.count
        formula.count += 1

    def _record(self, op: Any, *others: _Traced, results: int = 1) -> list[_Traced]:
        made = [_Traced(self.formula) for _ in range(results)]
        reads = tuple(x.number for x in (self, *others))
        self.formula.steps.append(_Step(op, reads, tuple(x.number for x in made)))
        return made

    def __add__(self, other: _Traced) -> _Traced:
        return self._record(aten.add.Tensor, other)[0]

    def __sub__(self, other: _Traced) -> _Traced:
        return self._record(aten.sub.Tensor, other)[0]

    def __mul__(self, other: _Traced) -> _Traced:
        return self._record(aten.mul.Tensor, other)[0]

    def sigmoid(self) -> _Traced:
        return self._record(aten.sigmoid.default)[0]

    def tanh(self) -> _Traced:
        return self._record(aten.tanh.default)[0]

    def relu(self) -> _Traced:
        return self._record(aten.relu.default)[0]

    def linear(self, *weights: _Traced) -> _Traced:
        return self._record(aten.linear.default, *weights)[0]

    def chunk(self, count: int, dim: int) -> list[_Traced]:
        assert dim == -1
        return self._record(aten.chunk, results=count)


# The operator that gives the gradient from the result, and its other arguments.
_BY_RESULT = {
    aten.sigmoid.default: (aten.sigmoid_backward.default,),
    aten.tanh.default: (aten.tanh_backward.default,),
    aten.relu.default: (aten.threshold_backward.default, 0),
}


def _call(op: Any, *operands: Any) -> Any:
    """On tensors, or by the operator's rule on terms."""
    first = operands[0]
    if not isinstance(first, Term):
        return op(*operands)
    found, expected = table.operator(op), [table.Expected(first.dtype, 2)]
    return table.apply(first.builder, found, found.arguments(operands, {}), expected)[0][0]


def turned_twice(x: Any) -> Any:
    """It stands where PyTorch has a transpose, at which some gradients meet before the rest."""
    return x.transpose(0, 0)


def joined(parts: Sequence[Any], axis: int) -> Any:
    """The gradient of a chunk's operand."""
    some = next(x for x in parts if x is not None)
    if isinstance(some, Term):
        return some.builder.cat([some.zeros() if x is None else x for x in parts], axis)
    return torch.cat([torch.zeros_like(some) if x is None else x for x in parts], axis)


def added(total: Any, term: Any) -> Any:
    """Either may be None."""
    if total is None or term is None:
        return term if total is None else total
    return _call(aten.add.Tensor, total, term)


def _weight_term(is_bias: bool, grad: Any, x: Any) -> Any:
    if is_bias:
        return _call(aten.sum.dim_IntList, grad, [0])
    return turned_twice(_call(aten.mm.default, grad.mT, x))


def _linear_terms(grad: Any, x: Any, weight: Any, has_bias: bool) -> list[Any]:
    """`mm` makes the weight's first, and `addmm` x's. A second derivative shows which."""
    of_weight = None if has_bias else _weight_term(False, grad, x)
    of_x = _call(aten.mm.default, grad, turned_twice(weight))
    if not has_bias:
        return [of_x, of_weight]
    return [of_x, _weight_term(False, grad, x), _weight_term(True, grad, x)]


class Formula:
    """A cell, which takes the input's product, the state's product and the state.

    Its inputs are the input's product, a part of the state for each position in `feeds`, the
    weight, and maybe a bias. The cell uses each once. The last of those parts goes to the product.
    """

    def __init__(self, cell: Callable[..., Sequence[Any]], feeds: Sequence[int], has_bias: bool):
        self.feeds, self.inputs, self.count = feeds, 2 + len(feeds) + has_bias, 0
        self.steps: list[_Step] = []
        given, *rest = [_Traced(self) for _ in range(self.inputs)]
        product = _Traced.linear(*rest[len(feeds) - 1 :])
        self.product = product.number
        state = dict(zip(feeds[:-1], rest, strict=False))
        self.results = [x.number for x in cell(given, product, state)]
        saved = [n for step in self.steps if step.op is aten.mul.Tensor for n in step.reads]
        saved += [step.writes[0] for step in self.steps if step.op in _BY_RESULT]
        # The results, and then the other values that the gradient needs.
        self.outputs = list(dict.fromkeys([*self.results, *(n for n in saved if n >= self.inputs)]))
        self.is_exact = functools.lru_cache(1 << 10)(self._is_exact)

    def _is_exact(self, *given: Any) -> bool:
        """Whether the operands are matrices and biases, with no broadcasting or uneven chunk."""
        shapes = list(given)
        for op, reads, writes in self.steps:
            shape, *others = (shapes[n] for n in reads)
            if len(shape) != 2:
                return False
            wanted = [shape] * len(others)
            if op is aten.linear.default:
                wanted = [(*others[0][:1], shape[1]), others[0][:1]][: len(others)]
                shape = shape[0], *others[0][:1]
            if others != wanted or shape[-1] % len(writes):
                return False
            shapes += [(*shape[:-1], shape[-1] // len(writes))] * len(writes)
        return all(shapes[n] == given[1] for n in self.outputs)

    def forward(self, is_turned: bool, count: int, *inputs: Term) -> list[Term]:
        """This many of the outputs. The weight may come transposed."""
        values = list(inputs)
        for op, reads, writes in self.steps:
            x, *others = (values[n] for n in reads)
            if op is aten.chunk:
                values += x.builder.apply("chunk", x, chunks=len(writes), dim=-1)
            elif op is aten.linear.default:
                weight, *bias = others
                product = aten.addmm.default if bias else aten.mm.default
                values.append(_call(product, *bias, x, weight if is_turned else weight.mT))
            else:
                values.append(_call(op, x, *others))
        return [values[n] for n in self.outputs[:count]]

    def backward(self, values: dict[int, Any], totals: dict[int, Any]) -> dict[int, Any]:
        """Add to the gradients so far, by each value's number."""
        for op, reads, writes in reversed(self.steps):
            grads: list[Any] = [totals.get(n) for n in writes]
            grad = grads[0]
            if all(x is None for x in grads):
                continue
            if op is aten.chunk:
                terms = [joined(grads, -1)]
            elif op is aten.mul.Tensor:
                terms = [_call(op, grad, values[n]) for n in reads][::-1]
            elif op is aten.linear.default:
                terms = _linear_terms(grad, values[reads[0]], values[reads[1]], len(reads) > 2)
            elif op in _BY_RESULT:
                backward, *settings = _BY_RESULT[op]
                terms = [_call(backward, grad, values[writes[0]], *settings)]
            else:
                terms = [grad, _call(aten.neg.default, grad) if op is aten.sub.Tensor else grad]
            for n, term in zip(reads, terms, strict=True):
                totals[n] = added(totals.get(n), term)
        return totals

    def step_back(self, weight: Term, outside: Term, *rest: Term) -> list[Term]:
        """The gradients of the state's inputs, and then of the two products, which may be one.

        `outside` is that of the first result, from beyond the layer. The rest are the state's
        inputs, the outputs, and what the next step gave back.
        """
        count = len(self.feeds)
        state = range(1, 1 + count)
        values = dict(zip([*state, *self.outputs], rest, strict=False)) | {1 + count: weight}
        totals = {self.results[0]: outside}
        for i, term in zip(self.feeds, rest[-count:], strict=True):
            totals[self.results[i]] = added(totals.get(self.results[i]), term)
        totals = self.backward(values, totals)
        products = {totals[n].value: totals[n] for n in (0, self.product)}
        return [*(totals[n] for n in state), *products.values()]

    @staticmethod
    def weight_term(is_bias: bool, grad: Term, x: Term, total: Term | None = None) -> list[Term]:
        return [added(total, _weight_term(is_bias, grad, x))]
