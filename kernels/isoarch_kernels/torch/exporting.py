"""A model as a program that runs with no PyTorch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from isoarch_kernels.api.saving import Program
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.errors import KernelError, UnsupportedError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.torch import graphs, routes, scope, tensors
from isoarch_kernels.torch.leftovers import Leftovers
from isoarch_kernels.torch.releases import refusal
from isoarch_kernels.torch.rules import parts

_DATA_DEPENDENT = (
    DataDependentOutputException,
    DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)


def _refusal(cause: str) -> Exception:
    return tensors.located(UnsupportedError(cause), "export")


def export(
    model: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any] | None = None
) -> Program:
    """The graph of model(*args, **kwargs), for tensors of these shapes, with a copy of its weights.

    The program takes the tensors among the arguments, in order, as numpy arrays. It gives an array
    if the model gives a tensor, and otherwise a flat tuple of them. A complex tensor is a real
    array with a last axis of two.
    """
    leaves, structure = pytree.tree_flatten(
        ((args,) if torch.is_tensor(args) else args, kwargs or {})
    )
    examples = [x for x in leaves if torch.is_tensor(x)]
    is_single, device = [], scope.device() or "cpu"

    leftovers = Leftovers()

    def flat(*inputs: Any) -> list[Any]:
        unused = iter(inputs)
        filled = [next(unused) if torch.is_tensor(x) else x for x in leaves]
        given, options = pytree.tree_unflatten(filled, structure)
        try:
            result = model(*given, **options)
        finally:
            leftovers.note()
        is_single.append(torch.is_tensor(result))
        results = [x for x in pytree.tree_leaves(result) if x is not None]
        for x in results:
            if not torch.is_tensor(x):
                raise _refusal(f"the model must return tensors, and not a {type(x).__name__}")
        return results

    with (
        _disable_current_modes(),
        routes.SWITCHES.held(),
        routes.pinned(device),
        refusal.GUARD.held(),
        torch.no_grad(),
    ):
        # Each input is its own, even where one tensor is given twice.
        try:
            module = _traced(flat, [x.detach().clone() for x in examples])
        except Exception:
            # The first error is the one to report.
            with contextlib.suppress(KernelError):
                leftovers.fill(examples, device)
            raise
        leftovers.fill(examples, device)
        for node in filter(graphs.is_random, module.graph.nodes):
            raise _refusal(
                f"a program can't draw random numbers ({node.target}). Call model.eval()."
            )
        with ieee_modes():
            builder = dispatch.builder()
            inputs = [builder.input(Type(*tensors.spec(x)[:2])) for x in examples]
            given = [parts.taken(x, y.is_complex()) for x, y in zip(inputs, examples, strict=True)]
            known = graphs.lower(builder, module, given)
            outputs = [parts.given(known[node]) for node in list(module.graph.nodes)[-1].args[0]]
            return Program(builder.finish(inputs, outputs), single=is_single[0])


def _traced(function: Callable[..., Any], examples: Sequence[Any]) -> Any:
    options = {"tracing_mode": "fake", "_allow_non_fake_inputs": True}
    try:
        # The first trace has the writes in place, and the second turns them into new values.
        module = make_fx(function, **options)(*examples)
        return make_fx(torch.func.functionalize(_stateless(module)), **options)(*examples)
    except _DATA_DEPENDENT as error:
        raise _refusal("a shape or a branch in the model depends on a tensor's values") from error


def _stateless(module: Any) -> Any:
    """Refuse a model that changes its own tensors, since a program has no state."""
    held = {node for node in module.graph.nodes if node.op == "get_attr"}
    for node in filter(graphs.is_operator, module.graph.nodes):
        pairs = zip(node.target._schema.arguments, node.args, strict=False)
        written = [x for a, x in pairs if a.alias_info and a.alias_info.is_write]
        # This one's schema does not say that it writes.
        if node.target is torch.ops.aten.native_batch_norm.default and node.args[5]:
            written += node.args[3:5]
        if not held.isdisjoint(pytree.tree_leaves(written)):
            raise _refusal(f"the model writes to its own state ({node.target}). Call model.eval().")
        if node.target.is_view and node.args[0] in held:
            held.add(node)
    return module
