"""grad, value_and_grad and vjp."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api.compiler import as_function, call_once, device_of, jit
from isoarch_kernels.api.inspection import snapshot
from isoarch_kernels.api.tensor import Tensor
from isoarch_kernels.api.tracing import Trace, Traced, state
from isoarch_kernels.core import tree
from isoarch_kernels.core.builder import Term, is_number
from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import DTypeError, ShapeError, TraceError
from isoarch_kernels.passes.autodiff import Tape


class _Call:
    """A tape, with the structures of the function's arguments and of its result."""

    def __init__(self, trace: Trace, fn: Callable[..., Any], args: Sequence[Any]) -> None:
        flat, self.structure = tree.flatten(tuple(args))
        self.result_structure: Hashable = None

        def call(inputs: list[Term]) -> list[Term]:
            result = fn(*tree.unflatten(self.structure, map(Tensor, inputs)))
            leaves, self.result_structure = tree.flatten(result)
            return [trace.term(x, "the result") for x in leaves]

        self.tape = Tape(trace.builder, call, (_variable(trace, x) for x in flat))

    def pull_back(self, seeds: Sequence[Term]) -> Any:
        return tree.unflatten(self.structure, map(Tensor, self.tape.pull_back(seeds)))


def _variable(trace: Trace, x: Any) -> Term:
    term = trace.term(x, "grad")
    if not term.dtype.is_float:
        raise located(DTypeError(f"can't differentiate with respect to {term.dtype}"), "grad")
    return term


def vjp(fn: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return fn(*args), and a function from the result's gradient to a tuple of the arguments'."""
    trace = state.trace
    if trace is None:
        return _vjp_now(fn, args)
    call = _Call(trace, fn, args)
    outputs = call.tape.outputs
    result = tree.unflatten(call.result_structure, map(Tensor, outputs))

    def pull_back(grads: Any) -> Any:
        try:
            flat = tree.flatten(tree.ordered_like(grads, result))[0]
        except ShapeError as error:
            raise located(error, "vjp") from None
        if len(flat) != len(outputs):
            raise located(
                ShapeError(f"got {len(flat)} gradients for {len(outputs)} results"), "vjp"
            )
        return call.pull_back([_seed(trace, g, y) for g, y in zip(flat, outputs, strict=True)])

    return result, pull_back


def _vjp_now(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Callable[[Any], Any]]:
    # The caller may change an array, or a variable that fn captures, before pulling back.
    flat, structure = tree.flatten(args)
    kept = tree.unflatten(structure, map(_snapshot, flat))
    graph, result_structure, trace = snapshot(fn, kept, {})
    replayed = as_function(graph, result_structure)
    device = device_of(trace) if trace.devices else None

    def frozen(*given: Any) -> Any:
        return replayed([x for x in tree.flatten(given)[0] if isinstance(x, Traced)])

    def backward(grads: Any, *args: Any) -> Any:
        return vjp(frozen, *args)[1](grads)

    return jit(frozen, device)(*kept), lambda grads: jit(backward, device)(grads, *kept)


def _snapshot(x: Any) -> Any:
    if isinstance(x, memoryview):
        return np.array(x)
    # A trace would fix an int, and so lose its gradient.
    return float(x) if isinstance(x, int) and is_number(x) else copy.copy(x)


def _seed(trace: Trace, grad: Any, output: Term) -> Term:
    seed = trace.term(grad, "vjp")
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
        trace = state.trace
        if trace is None:
            # Traced afresh, so that a call outside jit sees what fn's closure holds now.
            return call_once(differentiated, args, kwargs)
        chosen = _positions(argnums, len(args))

        def of_chosen(*variables: Any) -> Any:
            replaced = dict(zip(chosen, variables, strict=True))
            return fn(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        call = _Call(trace, of_chosen, [args[i] for i in chosen])
        value = _scalar_result(call)
        grads = call.pull_back([Term(trace.builder, trace.builder.number(1, value.dtype).value)])
        return Tensor(value), grads if isinstance(argnums, Sequence) else grads[0]

    return differentiated


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The gradient of a function that returns a scalar: one for an int, a tuple for a tuple."""
    both = value_and_grad(fn, argnums)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        if state.trace is None:
            return call_once(gradient, args, kwargs)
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


def _scalar_result(call: _Call) -> Term:
    if call.result_structure is not None:
        raise located(TraceError("the function must return one scalar. See ik.vjp."), "grad")
    value = call.tape.outputs[0]
    if value.shape or not value.dtype.is_float:
        kind = ShapeError if value.shape else DTypeError
        cause = f"the function must return a float scalar, not {value.value.type}"
        raise located(kind(cause), "grad")
    return value
