"""A few operators as one kernel and one node of autograd, with the bits of them all.

The backward pass takes PyTorch's own steps in PyTorch's order. The values that it saves are results
of the node too, so that a second derivative's terms are also added up in the usual order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.core.shapes import Shape, row_major
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.runtime.devices import INTERPRETERS
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer
from isoarch_kernels.torch import scope, tensors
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

    def linear(self, weight: _Traced, bias: _Traced) -> _Traced:
        return self._record(aten.linear.default, weight, bias)[0]

    def chunk(self, count: int, dim: int) -> list[_Traced]:
        assert dim == -1
        return self._record(aten.chunk, results=count)


def linear(x: Any, weight: Any, bias: Any) -> Any:
    """For a formula to use."""
    return (
        x.linear(weight, bias)
        if type(x) is _Traced
        else torch.nn.functional.linear(x, weight, bias)
    )


_BY_RESULT = {
    aten.sigmoid.default: aten.sigmoid_backward.default,
    aten.tanh.default: aten.tanh_backward.default,
}


def _call(op: Any, *operands: Any) -> Any:
    """On tensors, or by the operator's rule on terms."""
    first = operands[0]
    if not isinstance(first, Term):
        return op(*operands)
    found, expected = table.operator(op), [table.Expected(first.dtype, 2)]
    return table.apply(first.builder, found, found.arguments(operands, {}), expected)[0][0]


def _turned_twice(x: Any) -> Any:
    """It stands where PyTorch has a transpose, at which some gradients meet before the rest."""
    return x.transpose(0, 0)


def _joined(parts: Sequence[Any]) -> Any:
    """The gradient of a chunk's operand."""
    some = next(x for x in parts if x is not None)
    if isinstance(some, Term):
        return some.builder.cat([some.zeros() if x is None else x for x in parts], -1)
    return torch.cat([torch.zeros_like(some) if x is None else x for x in parts], -1)


class Formula:
    """A function that uses each input once, on operands that need no broadcasting."""

    def __init__(self, function: Callable[..., Sequence[Any]], inputs: int) -> None:
        self.function, self.inputs, self.count = function, inputs, 0
        self.steps: list[_Step] = []
        self.results = [x.number for x in function(*[_Traced(self) for _ in range(inputs)])]
        saved = [n for step in self.steps if step.op is aten.mul.Tensor for n in step.reads]
        self.products = [step.reads for step in self.steps if step.op is aten.linear.default]
        saved += [n for reads in self.products for n in reads[:2]]
        saved += [step.writes[0] for step in self.steps if step.op in _BY_RESULT]
        self.saved = list(dict.fromkeys(saved))
        self.outputs = list(dict.fromkeys([*self.results, *(n for n in saved if n >= inputs)]))

    def forward(self, *inputs: Term) -> list[Term]:
        values = list(inputs)
        for op, reads, writes in self.steps:
            if op is aten.chunk:
                values += inputs[0].builder.apply(
                    "chunk", values[reads[0]], chunks=len(writes), dim=-1
                )
            elif op is aten.linear.default:
                x, weight, bias = (values[n] for n in reads)
                values.append(_call(aten.addmm.default, bias, x, weight.mT))
            else:
                values.append(_call(op, *(values[n] for n in reads)))
        return [values[n] for n in self.outputs]

    def backward(self, *given: Any) -> list[Any]:
        """From the saved values, and then the outputs' gradients, of which any may be None."""
        values = dict(zip(self.saved, given, strict=False))
        totals = dict(zip(self.outputs, given[len(self.saved) :], strict=True))
        for op, reads, writes in reversed(self.steps):
            grads: list[Any] = [totals.get(n) for n in writes]
            grad = grads[0]
            if all(x is None for x in grads):
                continue
            if op is aten.chunk:
                terms = [_joined(grads)]
            elif op is aten.mul.Tensor:
                terms = [_call(op, grad, values[n]) for n in reads][::-1]
            elif op is aten.linear.default:
                terms = [_call(aten.mm.default, grad, _turned_twice(values[reads[1]]))]
                terms.append(_turned_twice(_call(aten.mm.default, grad.mT, values[reads[0]])))
                terms.append(_call(aten.sum.dim_IntList, grad, [0]))
            elif op in _BY_RESULT:
                terms = [_call(_BY_RESULT[op], grad, values[writes[0]])]
            else:
                terms = [grad, _call(aten.neg.default, grad) if op is aten.sub.Tensor else grad]
            for n, term in zip(reads, terms, strict=True):
                old = totals.get(n)
                totals[n] = term if old is None else _call(aten.add.Tensor, old, term)
        return [totals.get(n) for n in range(self.inputs)]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        mode = _lone_mode()
        if (
            mode is None
            or not _are_plain(inputs)
            or not _is_exact(self, *[x.shape for x in inputs])
        ):
            return self.function(*inputs)
        with scope.Aside():
            given = list(inputs)
            for _, n, _ in self.products:
                given[n] = _turned_twice(given[n])
            made: Sequence[Any] = _Node.apply(self, mode.device, *given)
        return made[: len(self.results)]


def _lone_mode() -> scope.Mode | None:
    """The engine's mode, unless a tracer, a transform, autocast or a hook has a part too."""
    is_watched = (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() != 1
        or torch._C._len_torch_function_stack()
        or torch._C._get_tracing_state()
        or torch._C._is_any_autocast_enabled()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._autograd._top_saved_tensors_default_hooks(True)
    )
    return None if is_watched else scope.active_mode()


def _are_plain(given: Sequence[Any]) -> bool:
    dtype, place = given[0].dtype, given[0].device
    return (dtype.is_floating_point and place.type in ("cpu", "cuda")) and all(
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and (x.dtype, x.device) == (dtype, place)
        and torch._C._has_storage(x)
        and x.data_ptr()
        and not x.is_neg()
        for x in given
    )


@functools.lru_cache(1 << 10)
def _is_exact(formula: Formula, *given: Any) -> bool:
    """Whether the operands are matrices and biases, with no broadcasting and no uneven chunk."""
    shapes = list(given)
    for op, reads, writes in formula.steps:
        shape, *others = (shapes[n] for n in reads)
        if len(shape) != 2:
            return False
        wanted = [shape] * len(others)
        if op is aten.linear.default:
            wanted = [(*others[1], shape[1]), others[0][:1]]
            shape = shape[0], *others[1]
        if others != wanted or shape[-1] % len(writes):
            return False
        shapes += [(*shape[:-1], shape[-1] // len(writes))] * len(writes)
    return True


@functools.cache
def _specializer(function: Any, is_given: tuple[bool, ...], device: str) -> Specializer:
    def build(kinds: list[Type], _: list[int]) -> Built:
        builder = dispatch.builder(Source("a recurrent cell", 0))
        inputs = [builder.input(kind) for kind in kinds]
        left = iter(inputs)
        made = function(*(next(left) if flag else None for flag in is_given))
        outputs = list({x.value: x for x in made if x is not None}.values())
        places = {x.value: i for i, x in enumerate(outputs)}
        details = [None if x is None else places[x.value] for x in made]
        return Built(builder.finish(inputs, outputs), device, details=details)

    return Specializer(build, symbolic=device not in INTERPRETERS)


@functools.lru_cache(1 << 12)
def _prepared(
    function: Any, device: str, dtype: Any, place: Any, *shapes: Any
) -> tuple[Executable, list[tuple[Shape, Shape]]]:
    """The kernel, and each result's shape and strides."""
    specs = [Spec(table.dtype_of(dtype), tuple(shape)) for shape in shapes if shape]
    device = tensors.engine_device(place, device)
    executable = _specializer(function, tuple(map(bool, shapes)), device).get(specs)
    return executable, [(x.shape, row_major(x.shape)) for x in executable.results]


def _run(function: Any, given: Sequence[Any], device: str) -> list[Any]:
    """Of the same device and dtype. The first is no None."""
    dtype, place = given[0].dtype, given[0].device
    shapes = [None if x is None else x.shape for x in given]
    executable, layouts = _prepared(function, device, dtype, place, *shapes)
    made = [tensors.empty(shape, strides, dtype, place) for shape, strides in layouts]
    tensors.run(executable, place, [x.contiguous() for x in given if x is not None], (), made)
    return [None if i is None else made[i] for i in executable.details]


@functools.cache
def _only(formula: Formula, are_wanted: tuple[bool, ...]) -> Callable[..., list[Any]]:
    def backward(*given: Any) -> list[Any]:
        pairs = zip(formula.backward(*given), are_wanted, strict=True)
        return [x if is_wanted else None for x, is_wanted in pairs]

    return backward


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, formula: Formula, device: str, *inputs: Any) -> Any:
        made = _run(formula.forward, inputs, device)
        values = dict(enumerate(inputs)) | dict(zip(formula.outputs, made, strict=True))
        context.formula = formula
        context.set_materialize_grads(False)
        context.save_for_backward(*[values[n] for n in formula.saved])
        return tuple(made)

    @staticmethod
    def backward(context: Any, *grads: Any) -> Any:
        mode = None if torch.is_grad_enabled() else _lone_mode()
        given = [x for x in grads if x is not None]
        if mode is None or not given or not _are_plain(given):
            return None, None, *context.formula.backward(*context.saved_tensors, *grads)
        with scope.Aside():
            function = _only(context.formula, context.needs_input_grad[2:])
            return None, None, *_run(function, [*context.saved_tensors, *grads], mode.device)
