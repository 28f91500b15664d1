"""Running one operator in the engine.

PyTorch itself checks the call and says what the results are like, by running it on meta tensors.
That is done once for each signature, and the graph is built once for any sizes.
"""

from __future__ import annotations

import array
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Source, Type
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.runtime.devices import GPUS, INTERPRETERS
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Built, Specializer
from isoarch_kernels.schedule.in_place import Update
from isoarch_kernels.torch import metas, replays, tensors, trials
from isoarch_kernels.torch.replays import MAX_SIGNATURES
from isoarch_kernels.torch.rules import parts, table
from isoarch_kernels.torch.rules.table import Expected, Operator

Tensor = torch.Tensor
# Their result may share no memory with an operand, but for the one that they update in place.
_TAKE_NO_ALIAS = {
    *("index_put", "_index_put_impl", "index_add", "index_copy", "index_select", "index", "put"),
    *("take", "gather", "scatter", "scatter_add", "scatter_reduce"),
}


class _Slot(NamedTuple):
    """Stands for a tensor, or for a number that is an input of the graph."""

    position: int
    is_number: bool = False


class _Prepared(NamedTuple):
    executable: Executable
    place: Any
    # For each result: None if PyTorch gives none, or else its shape, strides and dtype.
    layouts: list[tuple[Shape, Shape, Any] | None]
    is_single: bool
    updated: list[tuple[int, tuple[Any, ...]]]  # the arguments written besides the results
    trial: trials.Trial | None


_slot = functools.cache(_Slot)


def draw_key(generator: Any) -> int:
    """PyTorch's CPU generator gives the same integers everywhere. No mode may be active."""
    if generator is not None and generator.device.type != "cpu":
        raise UnsupportedError("random numbers follow a CPU generator, even for tensors on a GPU")
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def _with_key(launch: Callable[..., object], place: int, addresses: tuple[int, ...]) -> None:
    """A call that names a generator is never repeated, so this is for the default one."""
    key = array.array("q", [draw_key(None)])
    launch((*addresses[:place], key.buffer_info()[0], *addresses[place:]))


def _described(x: Any, found: list[Any]) -> Any:
    if isinstance(x, Tensor):
        found.append(tensors.resolved(x))
        return _Slot(len(found) - 1)
    if isinstance(x, list | tuple):
        return tuple([_described(item, found) for item in x])
    # Equal numbers of other types, and the two zeros, are other arguments.
    return _Number(repr(x), x) if type(x) in (float, bool, complex) else x


class _Number(NamedTuple):
    text: str
    value: Any


def _restored(x: Any, found: Sequence[Any], numbers: Sequence[Any]) -> Any:
    if type(x) is _Slot:
        return (numbers if x.is_number else found)[x.position]
    if type(x) is _Number:
        return x.value
    return [_restored(item, found, numbers) for item in x] if type(x) is tuple else x


class Runner:
    """One overload. Its calls are many and short, so they do as little as they can."""

    def __init__(self, found: Operator) -> None:
        rule = found.rule
        assert rule is not None
        self.found, self.is_random = found, rule.random
        # Numbers in these places are inputs of the graph, so that no value is compiled in.
        self.varying = {
            place
            for i, p in enumerate(found.parameters)
            if rule.promote and p.is_operand and p.name not in rule.fixed
            for place in (i, p.name)
        }
        self.checks_overlap = bool(rule.promote) or found.name in _TAKE_NO_ALIAS
        self.outs = set(found.written) - {p.name for p in found.parameters}
        self.prepared: dict[Hashable, _Prepared] = {}
        self.replays = replays.Replays(self.varying)

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any], device: str) -> Any:
        inputs: list[Any] = []
        numbers: list[Any] = []
        pattern: list[Any] = []
        for place, x in (*enumerate(args), *kwargs.items()) if kwargs else enumerate(args):
            kind = type(x)
            if isinstance(x, Tensor) and place not in self.outs:
                pattern.append(_slot(len(inputs)))
                inputs.append(tensors.resolved(x))
            elif (kind is float or (kind is int and x != 1)) and place in self.varying:
                pattern.append(kind)
                numbers.append(x)
            elif place == "generator" or place in self.outs:
                pattern.append(None)
            else:
                pattern.append(_described(x, inputs))
        written = self.found.written
        targets = [kwargs.get(name, args and args[0]) for name in written] if written else []
        given = [*inputs, *targets] if self.outs else inputs
        try:
            layouts = [(x.dtype, x.shape, x.stride(), x.is_cpu or x.device) for x in given]
        except RuntimeError:
            raise UnsupportedError("the engine has no sparse or nested tensors") from None
        key = device, torch.get_default_dtype(), *kwargs, *pattern, *layouts
        prepared = self.prepared.get(key)
        if prepared is None:
            if len(self.prepared) >= MAX_SIGNATURES:
                self.prepared.clear()
            slots = iter(range(len(numbers)))
            filled = [_Slot(next(slots), True) if x is float or x is int else x for x in pattern]
            named = dict(zip(kwargs, filled[len(args) :], strict=True))
            defaults = {p.name: _described(p.default, []) for p in self.found.parameters}
            whole = tuple(self.found.arguments(filled[: len(args)], defaults | named))
            where = _place(given, kwargs)
            if where.type == "meta":
                return self.found.op(*args, **kwargs)
            used = tensors.engine_device(where, device)
            prepared = _prepare(self.found, whole, inputs, numbers, targets, where, used)
            self.prepared[key] = prepared
        if numbers and prepared.trial:
            prepared.trial.check(numbers)
        if targets and self.checks_overlap:
            others = inputs if self.outs else inputs[1:]
            tensors.check_overlap(targets, others, self.found.name not in _TAKE_NO_ALIAS)
        if not (self.outs or prepared.updated) and any(prepared.layouts):
            self._remember((args, kwargs, device), prepared, [*inputs, *numbers])
        if self.is_random:
            numbers.append(draw_key(kwargs.get("generator")))
        return _execute(prepared, inputs, numbers, targets, args)

    def _remember(self, call: replays.Call, prepared: _Prepared, inputs: list[Any]) -> None:
        executable, trial, layouts = prepared.executable, prepared.trial, prepared.layouts
        outputs: list[replays.Output] = list(filter(None, layouts))
        if self.found.written:
            if not ((executable.reuse or executable.in_place) and inputs[0] is call[0][0]):
                return
            outputs = [0]
        if self.is_random and executable.launch:
            launch = functools.partial(_with_key, executable.launch, len(inputs))
            executable = executable._replace(launch=launch)
        made = itertools.count()
        finish = replays.spread([x and next(made) for x in layouts])
        finish = operator.itemgetter(0) if prepared.is_single else finish
        limits = (trial.low, trial.high) if trial else (-math.inf, math.inf)
        self.replays.remember(call, executable, inputs, outputs, finish, limits)


def _place(given: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Beside a tensor on a GPU, one of no axes may lie on the CPU."""
    if kwargs.get("device") is not None:
        return kwargs["device"]
    place = next((x.device for x in given if not x.is_cpu), tensors.CPU)
    if place is not tensors.CPU and any(
        x.device != place and x.ndim and x.is_floating_point() for x in given
    ):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found {place} and another"
        )
    return place


def _execute(
    prepared: _Prepared,
    inputs: list[Any],
    numbers: list[Any],
    targets: list[Any],
    values: Sequence[Any],
) -> Any:
    executable, place = prepared.executable, prepared.place
    if executable.in_place:
        inputs = tensors.set_apart(inputs, [0])
        tensors.run(executable, place, inputs, numbers, inputs[:1])
        return targets[0] if inputs[0] is targets[0] else targets[0].copy_(inputs[0])
    if executable.reuse and _is_alone(targets[0], inputs):
        tensors.run(executable, place, inputs, numbers, targets)
        return targets[0]
    results: list[Any] = [x and tensors.empty(*x, place) for x in prepared.layouts]
    updates = [torch.empty(x[0], dtype=x[1], device=place) for _, x in prepared.updated]
    tensors.run(executable, place, inputs, numbers, [x for x in results if x is not None] + updates)
    # Nothing is written until all has been computed, so an error leaves the tensors as they were.
    for (position, _), new in zip(prepared.updated, updates, strict=True):
        values[position].copy_(new)
    for i, target in enumerate(targets):
        if target.shape != results[i].shape:
            target.resize_(results[i].shape).as_strided_(results[i].shape, results[i].stride())
        results[i] = target.copy_(results[i])
    return results[0] if prepared.is_single else tuple(results)


def _is_alone(target: Any, inputs: Sequence[Any]) -> bool:
    """Whether the first input is the target, and no other lies in its storage."""
    start = target.untyped_storage().data_ptr()
    return inputs[0] is target and all(x.untyped_storage().data_ptr() != start for x in inputs[1:])


def _prepare(
    found: Operator,
    pattern: tuple[Any, ...],
    inputs: list[Any],
    numbers: list[Any],
    targets: list[Any],
    place: Any,
    device: str,
) -> _Prepared:
    specs = [*map(tensors.spec, inputs), *(tensors.NUMBER_SPECS[type(x)] for x in numbers)]
    trial = None
    if place.type == "cpu" and trials.is_tried(found, inputs):
        trial = trials.Trial(found, functools.partial(_restored, pattern), inputs, targets)
        trial.run(*numbers)
    made = metas.results(found, _restored(pattern, inputs, numbers), targets)
    results = list(made) if isinstance(made, list | tuple) else [made]
    expected = tuple(
        None
        if x is None
        else Expected(
            table.result_dtype(found, i, x.dtype), x.ndim, tensors.order_of(x.shape, x.stride())
        )
        for i, x in enumerate(results)
    )
    if found.rule and found.rule.random:
        specs.append(tensors.NUMBER_SPECS[int])
    is_direct = (place.type == "cpu") == (device == "cpu")
    are_complex = tuple([x.is_complex() for x in inputs])
    how = are_complex, len(targets) == 1 and is_direct, is_direct, torch.get_default_dtype()
    executable = _specializer(found.op, pattern, expected, device, *how).get(specs)
    layouts: list[Any] = []
    kinds = iter(executable.results)
    for x, wanted in zip(results, expected, strict=True):
        if wanted is None:
            layouts.append(None)
            continue
        shape = tuple(x.shape[i] for i in wanted.order or range(x.ndim))
        if next(kinds).shape != shape + (2,) * wanted.dtype.is_complex:
            raise UnsupportedError(f"the engine's rule does not give the shape {tuple(x.shape)}")
        strides = tuple(tensors.strides_in(wanted.order, x.shape))
        layouts.append((tuple(x.shape), strides, table.TO_TORCH[wanted.dtype]))
    written = [(kind.shape, table.TO_TORCH[kind.dtype]) for kind in kinds]
    updated = list(zip(executable.details, written, strict=True))
    return _Prepared(executable, place, layouts, not isinstance(made, list | tuple), updated, trial)


@functools.lru_cache(MAX_SIGNATURES)
def _specializer(
    op: Any,
    pattern: tuple[Any, ...],
    expected: tuple[Expected | None, ...],
    device: str,
    are_complex: tuple[bool, ...],
    may_overwrite: bool,
    is_direct: bool,
    default_dtype: Any,
) -> Specializer:
    found, count = table.operator(op), len(are_complex)

    def build(kinds: list[Type], _: list[int]) -> Built:
        builder = dispatch.builder(Source(str(op), 0))
        inputs = [builder.input(kind, weak=i >= count) for i, kind in enumerate(kinds)]
        values = _restored(pattern, list(map(parts.taken, inputs, are_complex)), inputs[count:])
        key = Term(builder, inputs[-1].value) if found.rule and found.rule.random else None
        results, updates = table.apply(builder, found, values, expected, key)
        outputs = [parts.given(x) for x in results if x is not None] + [x for _, x in updates]
        is_plain = len(outputs) == 1 and not any(x and x.order for x in expected)
        donated = [0] if may_overwrite and is_plain and count else []
        strided = is_direct or device not in GPUS
        graph = builder.finish(inputs, outputs)
        is_in_place = may_overwrite and len(outputs) == 1 and found.written == ("self",)
        own = [Update(0, 0, x.order) for x in expected if x and is_in_place]
        return Built(graph, device, False, strided, donated, [i for i, _ in updates], own)

    return Specializer(build, symbolic=device not in INTERPRETERS)
