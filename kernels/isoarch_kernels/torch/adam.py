"""Adam's and AdamW's update of a weight as one kernel, with the bits of its separate operators."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.formulas import cast
from isoarch_kernels.runtime.devices import INTERPRETERS
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer
from isoarch_kernels.torch import replays, scope, tensors
from isoarch_kernels.torch.powers import Exact
from isoarch_kernels.torch.rules.table import RULES, dtype_of

# The package hides its module of this name.
MODULE = importlib.import_module("torch.optim.adam")
_NUMBERS = ("lr", "beta1", "beta2", "eps", "weight_decay")
_SWITCHES = ("amsgrad", "maximize", "decoupled_weight_decay")
_COEFFICIENTS = 7


class _Form(NamedTuple):
    amsgrad: bool
    maximize: bool
    is_decoupled: bool
    decays: bool


def step(loop: Callable[..., None], *columns: list[Any], **settings: Any) -> None:
    """`loop` is PyTorch's, which still takes any weights that are out of the ordinary."""
    mode = None if torch.compiler.is_compiling() else scope.active_mode()
    if mode and _is_ordinary(settings):
        lr, beta1, beta2, eps, decay = (float(settings[name]) for name in _NUMBERS)
        amsgrad, maximize, is_decoupled = (bool(settings[name]) for name in _SWITCHES)
        form = _Form(amsgrad, maximize, is_decoupled, decay != 0)
        # Most weights have taken as many steps as each other.
        after = functools.cache(
            functools.partial(_coefficients, form, lr, beta1, beta2, eps, decay)
        )
        rows = enumerate(zip(*filter(None, columns), strict=True))
        with scope.Aside():
            left = [i for i, row in rows if not _update(row, form, after, mode.device)]
        columns = tuple([[x[i] for i in left] if x else x for x in columns])
    if columns[0]:
        loop(*columns, **settings)


def _is_ordinary(settings: dict[str, Any]) -> bool:
    """Any other setting must be off, such as `capturable`, or one that a later PyTorch adds."""
    others = settings.keys() - {*_NUMBERS, *_SWITCHES}
    return all(isinstance(settings[name], int | float) for name in _NUMBERS) and all(
        settings[name] is None or settings[name] is False for name in others
    )


def _coefficients(
    form: _Form, lr: float, beta1: float, beta2: float, eps: float, decay: float, steps: float
) -> list[float]:
    size, root = lr / (1 - Exact(beta1) ** steps), (1 - Exact(beta2) ** steps) ** 0.5
    decay = 1 - lr * decay if form.is_decoupled else decay
    return [decay, 1 - beta1, beta2, 1 - beta2, float(root), eps, -size]


def _update(
    row: Sequence[Any], form: _Form, after: Callable[[float], list[float]], device: str
) -> bool:
    weight, gradient, *moments, count = row
    if not count.is_cpu:
        return False
    # Counting is exact everywhere.
    steps, written = count + 1, [weight, *moments]
    given, numbers = [*written, gradient], after(steps.item())
    call: replays.Call = [*given, *numbers], {}, device
    known = _replays(form)
    if known.run(*call) is replays.UNKNOWN:
        if not _are_alike(given):
            return False
        place = weight.device
        executable = _executable(
            form, weight.dtype, weight.shape, tensors.engine_device(place, device)
        )
        if executable.launch and executable.reuse != {i: i for i in range(len(written))}:
            return False
        tensors.run(executable, place, given, numbers, written)
        known.remember(call, executable, call[0], range(len(written)), tuple)
    count.copy_(steps)
    torch.autograd.graph.increment_version(written)
    return True


@functools.cache
def _replays(form: _Form) -> replays.Replays:
    first = 4 + form.amsgrad
    return replays.Replays(range(first, first + _COEFFICIENTS))


def _are_alike(given: Sequence[Any]) -> bool:
    first = given[0]
    kind = first.dtype, first.shape, first.device
    return (
        first.dtype in (torch.float32, torch.float64)
        and not first.is_meta
        and all(
            type(x) in (torch.Tensor, torch.nn.Parameter)
            and x.layout is torch.strided
            and (x.dtype, x.shape, x.device) == kind
            and x.is_contiguous()
            and not x.is_neg()
            for x in given
        )
        and len({x.untyped_storage().data_ptr() for x in given}) == len(given)
    )


@functools.lru_cache(1 << 12)
def _executable(form: _Form, dtype: Any, shape: Any, device: str) -> Executable:
    weight = Spec(dtype_of(dtype), tuple(shape))
    specs = [weight] * (4 + form.amsgrad) + [tensors.NUMBER_SPECS[float]] * _COEFFICIENTS
    return _specializer(form, device).get(specs)


@functools.cache
def _specializer(form: _Form, device: str) -> Specializer:
    def build(kinds: list[Type], _: list[int]) -> Built:
        builder = dispatch.builder(Source("Adam", 0))
        inputs = [builder.input(kind) for kind in kinds]
        weight, mean, square, *largest, gradient = inputs[:-_COEFFICIENTS]
        numbers = (cast(x, weight.dtype) for x in inputs[-_COEFFICIENTS:])
        decay, rest1, beta2, rest2, root, eps, size = numbers
        gradient = -gradient if form.maximize else gradient
        if form.decays and form.is_decoupled:
            weight = weight * decay
        elif form.decays:
            gradient = gradient + decay * weight
        mean = RULES["lerp"].function(mean, gradient, rest1)
        square = RULES["addcmul"].function(square * beta2, gradient, gradient, rest2)
        moments = [mean, square, *(x.maximum(square) for x in largest)]
        weight = RULES["addcdiv"].function(weight, mean, moments[-1].sqrt() / root + eps, size)
        graph = builder.finish(inputs, [weight, *moments])
        return Built(graph, device, donated=range(1 + len(moments)))

    return Specializer(build, symbolic=device not in INTERPRETERS)
