"""From a way to build a graph to an executable for each signature, with few builds.

A graph is built and planned with symbolic sizes. A later signature that passes its guards only
has its sizes bound.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.core.plan import Plan
from isoarch_kernels.core.shapes import Shape, row_major
from isoarch_kernels.core.sizes import Binding, Scope, hint
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.routines import base as routines
from isoarch_kernels.runtime import cpu, cuda, devices, stages
from isoarch_kernels.runtime.executable import Executable
from isoarch_kernels.schedule.in_place import Update
from isoarch_kernels.schedule.lowering import may_overwrite

MAX_VARIANTS = 16


class Spec(NamedTuple):
    """All about an input but its values."""

    dtype: DType
    shape: Shape
    strides: Shape | None = None  # in elements; None for row-major order


class Built(NamedTuple):
    graph: Graph
    device: str
    single: bool = False  # a call gives the only result, and no tuple
    strided: bool = True  # else the front end makes the inputs contiguous
    donated: Sequence[int] = ()
    details: Any = None
    updates: Sequence[Update] = ()  # only for a front end that calls `launch`


class _Variant(NamedTuple):
    scope: Scope
    kernels: cpu.Kernels | cuda.Kernels | devices.Interpreted | stages.Staged
    device: str
    results: tuple[Type, ...]
    reuse: dict[int, int]
    constants: list[Any]
    details: Any
    in_place: Mapping[int, int] = {}

    def bound(self, binding: Binding) -> Executable:
        results = tuple(Type(t.dtype, tuple(map(binding, t.shape))) for t in self.results)
        call, launch = self.kernels.bind(binding, results)
        rest = self.reuse, self.constants, binding, self.details, self.in_place
        return Executable(self.device, call, launch, results, *rest)


def _is_fixed(n: int) -> bool:
    """These sizes and strides change what broadcasts, and which loops there are."""
    return -1 <= n <= 1


class Specializer:
    """`build` takes the inputs' types and the call's own integers."""

    def __init__(
        self,
        build: Callable[[list[Type], list[int]], Built],
        fuse: bool = True,
        symbolic: bool = True,
    ) -> None:
        self.build, self.fuse, self.symbolic = build, fuse, symbolic
        self._variants: dict[Hashable, list[_Variant]] = {}

    def get(self, specs: Sequence[Spec], integers: Sequence[int] = ()) -> Executable:
        numbers = [n for spec in specs for n in (*spec.shape, *(spec.strides or ()))]
        numbers += integers
        ranks = tuple([(spec.dtype, len(spec.shape), spec.strides is None) for spec in specs])
        key = ranks, tuple([n if _is_fixed(n) else None for n in numbers])
        variants = self._variants.get(key, [])
        for variant in variants:
            if binding := variant.scope.bind(numbers):
                with contextlib.suppress(OverflowError):
                    return variant.bound(binding)
        with ieee_modes():
            made = self._symbolic(specs, numbers) if self.symbolic else None
            if made:
                self._variants[key] = [made, *variants[: MAX_VARIANTS - 1]]
            else:
                types, strides, rest = _unpacked(specs, iter(numbers))
                made = self._variant(Scope([]), self.build(types, rest), strides)
                self.symbolic = False
        return made.bound(Binding(made.scope.values))

    def _symbolic(self, specs: Sequence[Spec], numbers: list[int]) -> _Variant | None:
        scope = Scope(numbers)
        sizes = (hint(n) if _is_fixed(hint(n)) else n for n in scope.inputs)
        try:
            types, strides, rest = _unpacked(specs, sizes)
            try:
                built = self.build(types, rest)
            except Exception:
                # The code needs real ints, or else it will fail with them too.
                return None
            if built.device in devices.INTERPRETERS:
                return None
            scope.is_planning = True
            return self._variant(scope, built, strides)
        finally:
            scope.is_open = False

    def _variant(self, scope: Scope, built: Built, strides: list[Shape]) -> _Variant:
        graph, device = built.graph, built.device
        results = tuple(value.type for value in graph.outputs)
        if device in devices.INTERPRETERS:
            interpreted = devices.Interpreted(graph, device, built.single)
            return _Variant(scope, interpreted, device, results, {}, [], built.details)
        if stages.has_routines(graph):
            run = functools.partial(_run_step, device)
            staged = stages.Staged(graph, device, built.single, self.fuse, run)
            return _Variant(scope, staged, device, results, {}, [], built.details)
        if not built.strided:
            strides = [row_major(value.type.shape) for value in graph.inputs]
        plan = devices.plan(graph, strides, device, self.fuse, built.updates)
        kernels = devices.load(plan, device, built.single)
        reuse = _pair_up(kernels.plan, results, built.donated)
        constants = [b.constant for b in kernels.plan.buffers() if b.constant is not None]
        return _Variant(
            scope, kernels, device, results, reuse, constants, built.details, plan.in_place
        )


@functools.cache
def _step_specializer(device: str, step: Any, settings: tuple[Any, ...]) -> Specializer:
    def build(kinds: list[Type], _: list[int]) -> Built:
        graph, is_single = dispatch.trace_step(step, kinds, dict(settings))
        return Built(graph, device, is_single)

    return Specializer(build)


@functools.lru_cache(1024)
def _bound_step(
    device: str, step: Any, settings: tuple[Any, ...], kinds: tuple[Type, ...]
) -> Executable:
    return _step_specializer(device, step, settings).get([Spec(*kind) for kind in kinds])


def _run_step(device: str, step: Any, *given: Any, **settings: Any) -> Any:
    arrays, kinds = routines.operands(given)
    results = _bound_step(device, step, tuple(settings.items()), kinds).call(arrays)
    assert results is not NotImplemented, "the arrays do not fit the plan that was made for them"
    return results


def _unpacked(
    specs: Sequence[Spec], numbers: Iterator[int]
) -> tuple[list[Type], list[Shape], list[int]]:
    types, strides = [], []
    for spec in specs:
        shape = tuple([next(numbers) for _ in spec.shape])
        types.append(Type(spec.dtype, shape))
        is_dense = spec.strides is None
        strides.append(row_major(shape) if is_dense else tuple([next(numbers) for _ in shape]))
    return types, strides, list(numbers)


def _pair_up(plan: Plan, results: Sequence[Type], donated: Sequence[int]) -> dict[int, int]:
    """Give each output the first donated input that it can overwrite."""
    free = [i for i in donated if plan.inputs[i].fills_buffer]
    reuse = {}
    for output, kind in enumerate(results):
        for i in free:
            is_alike = Type(plan.inputs[i].dtype, plan.inputs[i].shape) == kind
            if is_alike and may_overwrite(plan, output, i):
                reuse[output] = i
                free.remove(i)
                break
    return reuse
