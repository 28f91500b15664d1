"""Many steps of a recurrent cell as one node of autograd, with the bits of its separate operators.

Each step is one kernel. A backward pass that is out of the ordinary takes PyTorch's own steps, and
every gradient's terms are added up in PyTorch's order.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from isoarch_kernels.torch import deferred, scope
from isoarch_kernels.torch.cells import Formula, added, joined, turned_twice
from isoarch_kernels.torch.loops import Loop, are_plain, lone_mode

# A backward pass by PyTorch's steps holds a gradient of the weight for each step of a node.
MOST_BYTES = 32 << 20
# From this many steps on, it pays to transpose the weight beforehand.
MANY_STEPS = 4


def device_for(
    formula: Formula, given: Any, state: Sequence[Any], weights: Sequence[Any]
) -> str | None:
    """Where the engine computes, or None if these steps can't be fused."""
    mode, others = lone_mode(), [*(state[i] for i in formula.feeds), *weights]
    if mode is None or not are_plain([given, *others]):
        return None
    if given.ndim > 2 and state[0].shape != state[-1].shape:
        return None
    return mode.device if formula.is_exact(given.shape[-2:], *[x.shape for x in others]) else None


def steps(
    formula: Formula,
    device: str,
    given: Any,
    state: Sequence[Any],
    weights: Sequence[Any],
    order: int,
) -> tuple[list[Any], tuple[Any, ...]]:
    """Matrices of one or more steps' outputs, and the last state.

    `given` is a matrix, or one for each step. With an `order` of -1, the last comes first.
    """
    count, outputs = len(given) if given.ndim > 2 else 1, []
    most = max(MOST_BYTES // weights[0].nbytes, 1)
    with scope.Aside():
        for part in given.split(most)[::order] if count > most else [given]:
            span = _Span(formula, device, len(part) if count > 1 else 1, order)
            early, state = _apply(span, part, state, weights)
            outputs += [state[0]] if early is None else [early.flatten(0, 1), state[0]]
    return outputs, tuple(state)


class _Span(NamedTuple):
    """A node's steps. Each output has a tensor for the last step, and one for the early ones."""

    formula: Formula
    device: str
    length: int
    order: int
    keeps_values: bool = True


def _apply(
    span: _Span, given: Any, state: Sequence[Any], weights: Sequence[Any]
) -> tuple[Any, tuple[Any, ...]]:
    inputs = given, *(state[i] for i in span.formula.feeds)
    if torch.is_grad_enabled() and any(x.requires_grad for x in (*inputs, *weights)):
        # Each step gives a weight a term of its own.
        early, *last = _Node.apply(span, *inputs, *tuple(weights) * span.length)
    else:
        (early, *_), last = _forward(span._replace(keeps_values=False), inputs, weights)
    return early, tuple(last[: len(state)])


def _series(loop: Loop, span: _Span, early: Any, last: Any) -> list[Any]:
    if early is None:
        return [loop.row(last)]
    return [*loop.rows(early, span.length - 1)[:: span.order], loop.row(last)]


def _forward(
    span: _Span, inputs: Sequence[Any], weights: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    formula, (given, *state), (weight, *bias) = span.formula, inputs, weights
    loop, shape, count = Loop(given, span.device), state[0].shape, span.length
    numbers = formula.outputs if span.keeps_values else formula.results
    early = [loop.empty(count - 1, *shape) if count > 1 else None for _ in numbers]
    last = [loop.empty(*shape) for _ in numbers]
    made = [_series(loop, span, *pair) for pair in zip(early, last, strict=True)]
    is_turned = count >= MANY_STEPS
    weights = [weight.t() if is_turned else weight, *bias]
    columns = [
        loop.rows(given, count)[:: span.order],
        *([loop.row(x), *made[i][:-1]] for x, i in zip(state, formula.feeds, strict=True)),
        *([loop.row(x)] * count for x in weights),
    ]
    shapes = given.shape[-2:], *[x.shape for x in (*state, *weights)]
    loop.run(loop.kernel(formula.forward, (is_turned, len(numbers)), shapes), *columns, *made)
    return early, last


class _Saved(NamedTuple):
    state: Sequence[Any]
    weight: Any
    early: Sequence[Any]
    last: Sequence[Any]


class _Node(torch.autograd.Function):  # type: ignore[misc]
    """It gives the first result's early values, and then each output's last one."""

    @staticmethod
    def forward(context: Any, span: _Span, given: Any, *rest: Any) -> Any:
        count = len(span.formula.feeds)
        state, weights = rest[:count], rest[count : span.formula.inputs - 1]
        early, last = _forward(span, (given, *state), weights)
        context.span, context.shape, context.opened, context.later = span, given.shape, None, {}
        context.set_materialize_grads(False)
        # PyTorch saves a view of the weight, which keeps its values if `.data` is then replaced.
        context.save_for_backward(*state, weights[0].detach(), *early, *last)
        return early[0], *last

    @staticmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def backward(context: Any, of_early: Any, *of_last: Any) -> Any:
        span, count = context.span, len(context.span.formula.feeds)
        with scope.Aside():
            kept = context.saved_tensors
        size = len(of_last)
        saved = _Saved(kept[:count], kept[count], kept[count + 1 : -size], kept[-size:])
        later = context.later.pop(torch._C._current_graph_task_id(), None)
        mode = None if torch.is_grad_enabled() or later else lone_mode()
        if (
            mode is None
            or of_last[0] is None
            or any(x is not None for x in of_last[len(span.formula.results) :])
            or not are_plain([x for x in (of_early, *of_last) if x is not None])
        ):
            return None, *_by_operators(context, saved, of_early, of_last, later)
        with scope.Aside():
            return None, *_by_kernels(context, saved, of_early, of_last, mode.device)


def _by_kernels(
    context: Any, saved: _Saved, of_early: Any, of_last: Sequence[Any], device: str
) -> list[Any]:
    span: _Span = context.span
    formula, count, loop = span.formula, span.length, Loop(saved.weight, device)
    shape, wide = saved.state[0].shape, context.shape[-2:]
    made = [_series(loop, span, *pair) for pair in zip(saved.early, saved.last, strict=True)]
    state = [[loop.row(x), *made[i][:-1]] for x, i in zip(saved.state, formula.feeds, strict=True)]
    # Adding this changes no bit, so one kernel serves every step.
    nothing = loop.row(loop.empty(*shape).fill_(-0.0))
    outside = [nothing] * (count - 1) + [loop.row(of_last[0])]
    if of_early is not None:
        outside = _series(loop, span, of_early, of_last[0])
    of_state, given_back, taken = [], [], []
    for i, x in zip(formula.feeds, saved.state, strict=True):
        of_state.append(loop.empty(*x.shape))
        turns = itertools.cycle(loop.rows(loop.empty(2, *x.shape), 2) if count > 1 else ())
        given_back.append([loop.row(of_state[-1]), *itertools.islice(turns, count - 1)])
        ending = loop.row(of_last[i]) if i and of_last[i] is not None else nothing
        taken.append([*given_back[-1][1:], ending])
    inputs = [[loop.row(saved.weight)] * count, outside, *state, *made, *taken]
    shapes = saved.weight.shape, shape, *[x.shape for x in saved.state]
    shapes += (shape,) * (len(made) + len(taken))
    kernel = loop.kernel(formula.step_back, (), shapes)
    # Those of the input's product and of the state's, unless they are one.
    of_products = [loop.empty(*context.shape) for _ in kernel.results[len(state) :]]
    products = [loop.rows(x, count)[:: span.order] for x in of_products]
    loop.run(kernel, *[x[::-1] for x in (*inputs, *given_back, *products)])
    factors = (products[-1][::-1], wide), (state[-1][::-1], saved.state[-1].shape)
    weights = formula.inputs - 1 - len(state)
    of_weights: list[Any] = [None] * (weights * count)
    for i in range(weights):
        if context.needs_input_grad[2 + len(state) + i]:
            add = functools.partial(_add_terms, loop, formula, i == 1, factors)
            of_weights[i] = add(slice(1), None)
            if count > 1:
                rest = functools.partial(add, slice(1, None))
                of_weights[weights + i] = deferred.Terms(of_weights[i], rest)
    return [of_products[0], *of_state, *of_weights]


def _add_terms(
    loop: Loop, formula: Formula, is_bias: bool, factors: Sequence[Any], chosen: slice, total: Any
) -> Any:
    """Add these steps' terms of the weight's gradient, or of the bias's, in turn."""
    columns, shapes = [rows[chosen] for rows, _ in factors], tuple(x for _, x in factors)
    with scope.Aside():
        if len(columns[0]) == 1 and total is None:
            kernel = loop.kernel(formula.weight_term, (is_bias,), shapes)
            total = loop.empty(*kernel.results[0].shape)
            loop.run(kernel, *columns, [loop.row(total)])
            return total
        shape = (shapes[0][1],) if is_bias else (shapes[0][1], shapes[1][1])
        total = loop.empty(*shape).fill_(-0.0) if total is None else total.resolve_neg()
        kernel = loop.kernel(formula.weight_term, (is_bias,), (*shapes, shape), donated=(2,))
        totals = [loop.empty(*shape) for _ in range(1 if kernel.reuse else 2)]
        written = [*itertools.islice(itertools.cycle(map(loop.row, totals)), len(columns[0]))]
        loop.run(kernel, *columns, [loop.row(total), *written[:-1]], written)
        return totals[(len(written) - 1) % len(totals)]


def _values(span: _Span, saved: _Saved) -> list[Any]:
    """Each early step's outputs, and then the weight for each step."""
    early = [x.detach().unbind()[:: span.order] for x in saved.early if x is not None]
    weights = [saved.weight.detach() for _ in range(span.length)]
    return [*itertools.chain(*zip(*early, strict=True)), *weights]


class _Opened(torch.autograd.Function):  # type: ignore[misc]
    """A node's inner values, for a second derivative. Their gradients meet and wait here."""

    @staticmethod
    def forward(context: Any, link: Any, node: Any, saved: _Saved) -> Any:
        values = _values(node.span, saved)
        node.opened, context.later = weakref.ref(context), node.later
        context.set_materialize_grads(False)
        context.save_for_backward(*values)
        return tuple(values)

    @staticmethod
    def backward(context: Any, *grads: Any) -> Any:
        context.later[torch._C._current_graph_task_id()] = grads
        return None, None, None


def _opened(context: Any, saved: _Saved) -> Sequence[Any]:
    with scope.Aside(), temporarily_clear_interpreter_stack():
        if not torch.is_grad_enabled():
            return _values(context.span, saved)
        if opened := context.opened and context.opened():
            # Unless a backward pass has freed them.
            with contextlib.suppress(RuntimeError):
                return list(opened.saved_tensors)
        return list(_Opened.apply(saved.last[0], context, saved))


def _by_operators(
    context: Any, saved: _Saved, of_early: Any, of_last: Sequence[Any], later: Any
) -> list[Any]:
    span: _Span = context.span
    formula, count, size = span.formula, span.length, len(of_last)
    values, weight = _opened(context, saved), 1 + len(formula.feeds)
    later = later or [None] * len(values)

    def by_step(items: Sequence[Any], last: Sequence[Any]) -> list[list[Any]]:
        """Each step's outputs, and then its weight."""
        early = [items[t * size : (t + 1) * size] for t in range(count - 1)]
        return [[*x, w] for x, w in zip([*early, last], items[-count:], strict=True)]

    made, grads = by_step(values, saved.last), by_step(later, of_last)
    for t, outside in enumerate(() if of_early is None else of_early.unbind()[:: span.order]):
        grads[t][0] = added(grads[t][0], outside)
    numbers, found = [*formula.outputs, weight], []
    for t in reversed(range(count)):
        state = [made[t - 1][i] for i in formula.feeds] if t else saved.state
        known = dict(enumerate(state, 1)) | dict(zip(numbers, made[t], strict=True))
        totals = formula.backward(known, dict(zip(numbers, grads[t], strict=True)))
        if totals[weight] is not None:
            totals[weight] = turned_twice(totals[weight])
        found.append([totals.get(n) for n in range(formula.inputs)])
        for i, term in zip(formula.feeds if t else (), found[-1][1:], strict=False):
            grads[t - 1][i] = added(grads[t - 1][i], term)
    of_given = [x[0] for x in found][:: -span.order]
    whole = (
        joined(of_given, 0).view(context.shape) if any(x is not None for x in of_given) else None
    )
    return [whole, *found[-1][1:weight], *(term for x in found for term in x[weight:])]
