"""The `isoarch` back end of torch.compile."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import OutputType, SubclassCreationMeta
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.runtime.devices import GPUS, INTERPRETERS
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer
from isoarch_kernels.schedule.in_place import Update
from isoarch_kernels.torch import attention, eager, graphs, replays, scope, tensors
from isoarch_kernels.torch.rules import parts, table

MAX_SIGNATURES = 2048
_OUTSIDE = (
    "the isoarch back end works only inside `with isoarch_kernels.torch.same_bits():`, "
    "since PyTorch's own kernels would run at each graph break"
)


def backend(module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    _device()
    for node in module.graph.nodes:
        if "/torch/optim/" in (node.meta.get("stack_trace") or ""):
            return _refuse_optimiser
    if _caches_casts(module, example_inputs):
        return functools.partial(_uncompiled, module)
    with attention.compiling():
        inference = functools.partial(_Compiled, is_inference=True)
        compiler = aot_autograd(fw_compiler=_Compiled, inference_compiler=inference)
        compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


def _caches_casts(module: Any, inputs: Sequence[Any]) -> bool:
    """Autocast casts a weight once for all its uses, so their gradients add up in half precision.

    A traced graph casts at each use, and can't share a cast with what runs before and after it.
    """
    enters = any(node.target is torch.amp._enter_autocast for node in module.graph.nodes)
    is_on = enters or torch._C._is_any_autocast_enabled()
    return bool(
        is_on and torch.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in inputs)
    )


def _device() -> str:
    device = scope.device()
    if device is None:
        raise tensors.located(UnsupportedError(_OUTSIDE), "torch.compile")
    return device


def _uncompiled(module: Any, *args: Any) -> Any:
    _device()
    return module(*args)


def _refuse_optimiser(*args: Any) -> NoReturn:
    cause = "PyTorch's compiled optimisers have other arithmetic. Call step() uncompiled."
    raise tensors.located(UnsupportedError(cause), "torch.compile")


def _is_view(node: Node) -> bool:
    return graphs.is_operator(node) and node.target.is_view and torch.is_tensor(node.meta["val"])


def _base(x: Any) -> Any:
    return _base(x.args[0]) if isinstance(x, Node) and _is_view(x) else x


def _new_values(placeholders: Sequence[Node], outputs: Sequence[Any]) -> dict[Node, int]:
    """The outputs that AOTAutograd only copies into an input, each with that input's position.

    Given the input itself, it copies nothing, and still counts a new version.
    """
    facts = torch._guards.TracingContext.get().fw_metadata
    written = facts.mutated_inp_runtime_indices
    if (
        facts.tokens
        or any(isinstance(x, SubclassCreationMeta) for x in facts.subclass_inp_meta)
        or len(placeholders) != len(facts.input_info)
        or len(outputs) != len(written) + len(facts.output_info)
    ):
        return {}
    # In place of an output that is an input, it returns the input.
    returned = zip(outputs[len(written) :], facts.output_info, strict=True)
    used = [x for x, info in returned if info.output_type is not OutputType.is_input]
    uses = Counter(x for x in map(_base, [*outputs[: len(written)], *used]) if isinstance(x, Node))
    return {
        node: i
        for node, i in zip(outputs, written, strict=False)
        if (uses[node], uses[placeholders[i]]) == (1, 0)
        and not (
            facts.input_info[i].mutates_metadata or facts.input_info[i].mutates_storage_metadata
        )
    }


def _role(x: Any) -> Any:
    if type(x) is tuple:
        return Complex if x[0].is_complex else Term
    return int if type(x) is int else x


@functools.lru_cache(MAX_SIGNATURES)
def _spec(dtype: Any, shape: Shape, strides: Shape) -> Spec:
    return tensors.spec(torch.empty_strided(shape, strides, dtype=dtype, device="meta"))


class _Bound(NamedTuple):
    executable: Executable
    layouts: list[tuple[Shape, Shape, Any]]
    numbers: tuple[Any, ...]


class _Compiled:
    """A forward or backward graph.

    A result that is a view is left to PyTorch, so that a transposed weight which is kept for the
    backward pass is not copied.
    """

    def __init__(
        self, module: Any, example_inputs: Sequence[Any], is_inference: bool = False
    ) -> None:
        self._boxed_call = True  # AOTAutograd then passes one list
        self.module = module
        nodes = list(module.graph.nodes)
        self.placeholders = [node for node in nodes if node.op == "placeholder"]
        self.outputs = nodes[-1].args[0]
        # A graph with gradients may keep an input's old or new value for the backward pass.
        self.new_values = _new_values(self.placeholders, self.outputs) if is_inference else {}
        self.draws = sum(map(graphs.is_random, nodes))
        needed = {x for x in self.outputs if isinstance(x, Node)}
        for node in reversed(nodes):
            needed.update(node.all_input_nodes if node in needed and _is_view(node) else ())
        made = [node for node in nodes if node in needed and node.op != "placeholder"]
        self.views = list(filter(_is_view, made))
        self.numbers = [node for node in made if not torch.is_tensor(self._value(node))]
        # Each result that the engine computes, with the order in memory that PyTorch expects.
        self.computed = {
            node: tensors.order_of(*graphs.example_layout(value))
            for node in made
            if torch.is_tensor(value := self._value(node)) and not _is_view(node)
        }
        values = [self._value(node) for node in nodes[:-1]]
        places = [x.device for x in values if torch.is_tensor(x) and x.device.type != "cpu"]
        self.place = places[0] if places else tensors.CPU
        self.specializers: dict[Any, Specializer] = {}
        self.known: dict[Any, _Bound] = {}
        order = [*self.placeholders, *self.computed, *self.numbers, *self.views]
        self.positions = {node: i for i, node in enumerate(order)}
        # A random operator's key follows the arguments.
        count = len(self.placeholders)
        self.replays = replays.Replays(range(count, count + self.draws))

    def _value(self, node: Node) -> Any:
        return getattr(self.module, node.target) if node.op == "get_attr" else node.meta.get("val")

    def _build(
        self, args: Sequence[Any], device: str, kinds: list[Type], sizes: list[int]
    ) -> Built:
        builder = dispatch.builder()
        inputs = [builder.input(kind) for kind in kinds]
        terms, integers = iter(inputs), iter(sizes)
        given = [
            parts.taken(next(terms), x is Complex)
            if x is Term or x is Complex
            else next(integers)
            if x is int
            else x
            for x in args
        ]
        known = graphs.lower(builder, self.module, given, list(terms))
        outputs = [
            parts.given(known[n].permute(order) if order else known[n])
            for n, order in self.computed.items()
        ]
        strided = self.place.type == "cuda" or device not in GPUS
        numbers = [known[node] for node in self.numbers]
        is_direct = (self.place.type == "cpu") == (device == "cpu")
        updates = [
            Update(i, sum(x is Term or x is Complex for x in args[: self.new_values[node]]), order)
            for i, (node, order) in enumerate(self.computed.items())
            if is_direct and node in self.new_values and self._value(node).device == self.place
        ]
        return Built(builder.finish(inputs, outputs), device, False, strided, (), numbers, updates)

    def _bind(self, args: Sequence[Any], device: str) -> _Bound:
        """A tensor comes as its dtype, shape and strides."""
        roles = tuple(map(_role, args))
        specializer = self.specializers.get((roles, device))
        if specializer is None:
            specializer = self.specializers[roles, device] = Specializer(
                lambda *given: self._build(roles, device, *given),
                symbolic=device not in INTERPRETERS,
            )
        specs = [_spec(*x) for x in args if type(x) is tuple]
        specs += [tensors.NUMBER_SPECS[int]] * self.draws
        executable = specializer.get(specs, [x for x in args if type(x) is int])
        layouts = []
        for kind, (node, order) in zip(executable.results, self.computed.items(), strict=True):
            if (value := self._value(node)).is_complex():
                kind = Type(table.dtype_of(value.dtype), kind.shape[:-1])
            shape = [kind.shape[order.index(i)] for i in range(len(order))] if order else kind.shape
            strides = tuple(tensors.strides_in(order, shape))
            layouts.append((tuple(shape), strides, table.TO_TORCH[kind.dtype]))
        numbers = map_aggregate(executable.details, executable.binding)
        return _Bound(executable, layouts, tuple(numbers))

    def __call__(self, args: list[Any]) -> list[Any]:
        device = _device()
        with scope.Aside():
            return self._run(args, tensors.engine_device(self.place, device))

    def _run(self, args: list[Any], device: str) -> list[Any]:
        keys = [eager.draw_key(None) for _ in range(self.draws)]
        call: replays.Call = [*args, *keys], {}, device
        made = self.replays.run(*call)
        values = [*args, *(self._launch(args, keys, call) if made is replays.UNKNOWN else made)]
        args.clear()
        positions = self.positions
        for node in self.views:
            given, options = map_arg((node.args, node.kwargs), lambda x: values[positions[x]])
            values.append(node.target._op(*given, **options))
        return [values[positions[x]] if isinstance(x, Node) else x for x in self.outputs]

    def _launch(self, args: list[Any], keys: list[int], call: replays.Call) -> Sequence[Any]:
        """The tensors that the engine computes, and then the numbers."""
        place, device = self.place, call[-1]
        inputs, signature = [], []
        for x in args:
            if isinstance(x, torch.Tensor):
                inputs.append(x := tensors.resolved(x))
                x = x.dtype, x.shape, x.stride()
            signature.append(x)
        key = device, *signature
        bound = self.known.get(key)
        if bound is None:
            if len(self.known) >= MAX_SIGNATURES:
                self.known.clear()
            bound = self.known[key] = self._bind(signature, device)
        executable, layouts, numbers = bound
        outputs = [executable.in_place.get(i, x) for i, x in enumerate(layouts)]
        apart = tensors.set_apart(inputs, executable.in_place.values())
        results = [apart[x] if isinstance(x, int) else tensors.empty(*x, place) for x in outputs]
        tensors.run(executable, place, apart, keys, results)
        if place.type == "cpu":
            self.replays.remember(call, executable, inputs + keys, outputs, lambda x: x + numbers)
        else:
            results = [
                x.to(self._value(n).device) for x, n in zip(results, self.computed, strict=True)
            ]
        return *results, *numbers
