"""Reverse-mode differentiation, from graph to graph.

The function is traced, sliced into differentiable subgraphs, and walked backwards. Each rule's
nodes go in a prim::GradOf block. They are ordinary nodes, so gradients nest.
"""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels import dispatch, tree
from isoarch_kernels.compiler import freeze, jit
from isoarch_kernels.errors import DTypeError, ShapeError, TraceError
from isoarch_kernels.functional import apply, zeros
from isoarch_kernels.graph import CONSTANT, FLOATS, GRAD_OF, Node, Value, group, leaves, prune
from isoarch_kernels.locations import located
from isoarch_kernels.operands import is_number
from isoarch_kernels.passes.slicing import slice_differentiable
from isoarch_kernels.tensor import Tensor
from isoarch_kernels.tracing import Recorder, expand_composite, lift, state


class _Tape:
    """One traced call, which can be pulled back any number of times."""

    def __init__(self, recorder: Recorder, fn: Callable[..., Any], args: Sequence[Any]) -> None:
        self.recorder = recorder
        flat, self.structure = tree.flatten(tuple(args))
        # Fresh values, since one tensor may be passed twice, or be captured as well as passed.
        self.inputs: list[Tensor] = [apply("alias", _variable(recorder, x)) for x in flat]
        with recorder.aside() as recorded:
            result, self.result_structure = tree.flatten(
                fn(*tree.unflatten(self.structure, self.inputs))
            )
            self.outputs = [lift(recorder, x, "the result") for x in result]
        self.active = {x.value for x in self.inputs}
        nodes = self._activate(leaves(recorded))
        self.position = {node: i for i, node in enumerate(nodes)}
        self.nodes = slice_differentiable(nodes)
        recorder.nodes += self.nodes

    def _activate(self, nodes: Iterable[Node]) -> list[Node]:
        """Find what depends on the inputs, and open each such operation that has no rule."""
        kept = []
        for node in nodes:
            floats = [value for value in node.outputs if value.type.dtype in FLOATS]
            if floats and not self.active.isdisjoint(node.inputs):
                if dispatch.operations()[node.op].vjp is None:
                    formula = dispatch.default_table().composite(node.op)
                    kept += self._activate(expand_composite(node, formula))
                    continue
                self.active.update(floats)
            kept.append(node)
        return kept

    def pull_back(self, seeds: Sequence[Tensor]) -> Any:
        terms: dict[Value, list[tuple[int, Tensor]]] = {}
        for output, seed in zip(self.outputs, seeds, strict=True):
            terms.setdefault(output.value, []).append((len(self.position), seed))
        for node in reversed(list(leaves(self.nodes))):
            if node.op != CONSTANT and any(v in terms and v in self.active for v in node.outputs):
                grads = [_total(value, terms) for value in node.outputs]
                for value, term in self._grad_of(node, grads):
                    terms.setdefault(value, []).append((self.position[node], term))
        return tree.unflatten(self.structure, [_total(x.value, terms) for x in self.inputs])

    def _grad_of(self, node: Node, grads: list[Tensor]) -> list[tuple[Value, Tensor]]:
        op = dispatch.operations()[node.op]
        assert op.vjp is not None
        outs = [self.recorder.tensor(value) for value in node.outputs]
        given = (grads, outs) if op.gives_many else (grads[0], outs[0])
        with self.recorder.aside() as recorded:
            results = op.vjp(*given, *map(self.recorder.tensor, node.inputs), **node.attrs)
            found = [
                (value, term.sum_to_size(value.type.shape))
                for value, term in zip(node.inputs, results, strict=True)
                if term is not None and value in self.active
            ]
        if body := prune(recorded, [term.value for _, term in found]):
            self.recorder.nodes.append(group(GRAD_OF, body, name=f"{op.namespace}::{op.name}"))
        return found


def _total(value: Value, terms: dict[Value, list[tuple[int, Tensor]]]) -> Any:
    """Add from the last use to the first, so that slicing has no say in the rounding."""
    if value not in terms:
        return zeros(value.type.shape, value.type.dtype)
    ordered = [term for _, term in sorted(terms[value], key=lambda item: -item[0])]
    return functools.reduce(operator.add, ordered)


def _variable(recorder: Recorder, x: Any) -> Tensor:
    tensor = lift(recorder, x, "grad")
    if tensor.dtype.name not in FLOATS:
        raise located(DTypeError(f"can't differentiate with respect to {tensor.dtype}"), "grad")
    return tensor


def vjp(fn: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return fn(*args), and a function from the result's gradient to a tuple of the arguments'."""
    recorder = state.recorder
    if recorder is None:
        return _vjp_now(fn, args)
    tape = _Tape(recorder, fn, args)
    result = tree.unflatten(tape.result_structure, tape.outputs)

    def pull_back(grads: Any) -> Any:
        try:
            flat = tree.flatten(tree.ordered_like(grads, result))[0]
        except ShapeError as error:
            raise located(error, "vjp") from None
        if len(flat) != len(tape.outputs):
            cause = f"got {len(flat)} gradients for {len(tape.outputs)} results"
            raise located(ShapeError(cause), "vjp")
        return tape.pull_back(
            [_seed(recorder, g, y) for g, y in zip(flat, tape.outputs, strict=True)]
        )

    return result, pull_back


def _vjp_now(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Callable[[Any], Any]]:
    # The caller may change an array, or a variable that fn captures, before pulling back.
    flat, structure = tree.flatten(args)
    kept = tree.unflatten(structure, map(_snapshot, flat))
    frozen = freeze(fn, *kept)

    def backward(grads: Any, *args: Any) -> Any:
        return vjp(frozen, *args)[1](grads)

    return jit(frozen)(*kept), lambda grads: jit(backward)(grads, *kept)


def _snapshot(x: Any) -> Any:
    if isinstance(x, memoryview):
        return np.array(x)
    # A trace would fix an int, and so lose its gradient.
    return float(x) if isinstance(x, int) and is_number(x) else copy.copy(x)


def _seed(recorder: Recorder, grad: Any, output: Tensor) -> Tensor:
    seed = lift(recorder, grad, "vjp")
    if seed.weak:
        seed = seed.astype(output.dtype)
    if seed.value.type != output.value.type:
        kind = ShapeError if seed.dtype == output.dtype else DTypeError
        raise located(kind(f"a gradient is {seed.value.type}, not {output.value.type}"), "vjp")
    return seed


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """Like `grad`, but the function returns (fn's value, the gradient)."""

    @functools.wraps(fn, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        recorder = state.recorder
        if recorder is None:
            # Traced afresh, so that a call outside jit sees what fn's closure holds now.
            return jit(differentiated)(*args, **kwargs)
        chosen = _positions(argnums, len(args))

        def of_chosen(*variables: Any) -> Any:
            replaced = dict(zip(chosen, variables, strict=True))
            return fn(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        tape = _Tape(recorder, of_chosen, [args[i] for i in chosen])
        value = _scalar_result(tape)
        grads = tape.pull_back([recorder.constant(np.ones((), value.dtype))])
        return value, grads if isinstance(argnums, Sequence) else grads[0]

    return differentiated


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The gradient of a function that returns a scalar: one for an int, a tuple for a tuple."""
    both = value_and_grad(fn, argnums)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        if state.recorder is None:
            return jit(gradient)(*args, **kwargs)
        return both(*args, **kwargs)[1]

    return gradient


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    asked = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(i, int | np.integer) and -count <= i < count for i in asked):
        raise located(
            TraceError(f"argnums is {argnums}, but the call has {count} arguments"), "grad"
        )
    chosen = [i % count for i in asked]
    if len(set(chosen)) < len(chosen):
        raise located(TraceError(f"argnums {argnums} repeats an argument"), "grad")
    return chosen


def _scalar_result(tape: _Tape) -> Tensor:
    if tape.result_structure is not None:
        raise located(TraceError("the function must return one scalar. See ik.vjp."), "grad")
    value = tape.outputs[0]
    if value.shape or value.dtype.name not in FLOATS:
        kind = ShapeError if value.shape else DTypeError
        cause = f"the function must return a float scalar, not {value.value.type}"
        raise located(kind(cause), "grad")
    return value
