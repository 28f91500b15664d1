"""Calling a function in its compiled form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api import forms
from isoarch_kernels.api.donation import donating
from isoarch_kernels.api.forms import Form
from isoarch_kernels.api.tensor import Tensor
from isoarch_kernels.api.tracing import Trace, state
from isoarch_kernels.api.watch import Watch
from isoarch_kernels.core import tree
from isoarch_kernels.core.arrays import numpy_dtype, public
from isoarch_kernels.core.dtypes import BFLOAT16
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.locations import located
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.errors import DeviceError, DTypeError, ShapeError, TraceError
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.devices import GPUS, INTERPRETERS, check_device
from isoarch_kernels.runtime.executable import Executable, Runner
from isoarch_kernels.runtime.specialize import Built, Spec, Specializer

MAX_SIGNATURES = 256
_SLOW_BYTES = 64 << 20


def _no_match(arrays: tuple[Any, ...]) -> Any:
    return NotImplemented


def device_of(trace: Trace) -> str:
    """That of the jitted functions which the traced one called."""
    if len(trace.devices) > 1:
        cause = f"it calls functions on {' and '.join(trace.devices)}. Give it a device of its own."
        raise located(DeviceError(cause), "jit")
    return next(iter(trace.devices), "cpu")


class _Compiled:
    """A function's executables for one form of call."""

    def __init__(self, owner: _Cache, form: Form) -> None:
        self.owner, self.form = owner, form
        self.specializer = Specializer(self._build, owner.fuse, owner.device not in INTERPRETERS)
        self.known: dict[tuple[Spec, ...], tuple[str, Runner]] = {}
        self.latest: Runner = _no_match

    def _build(self, kinds: list[Type], _: list[int]) -> Built:
        owner = self.owner
        graph, structure, trace = owner.record(self.form, kinds)
        device = owner.device or device_of(trace)
        numbered, _ = self.form.arguments([_Input(i) for i in range(len(kinds))])  # type: ignore[assignment]
        given = tree.flatten([numbered[i] for i in owner.donate if i < len(numbered)])[0]
        donated = [x.number for x in given if isinstance(x, _Input)]
        return Built(graph, device, structure is None, device not in GPUS, donated, structure)

    def call(self, given: tuple[Any, ...]) -> Any:
        arrays, specs = forms.prepared(self.owner.fn, given)
        found = self.known.get(specs)
        if found is None:
            if len(self.known) >= MAX_SIGNATURES:
                self.known.clear()
            executable = self.specializer.get(specs)
            found = self.known[specs] = executable.device, _runner(executable)
        device, run = found
        if device not in GPUS:
            arrays = tuple([x.stored() if isinstance(x, DeviceArray) else x for x in arrays])
        # A CPU plan checks its own arrays, far faster than Python could. It would take any
        # uint16 for bfloat16, and it is bypassed when memory is donated.
        if (
            device == "cpu"
            and not self.owner.donate
            and all(s.dtype is not BFLOAT16 for s in specs)
        ):
            self.latest = run
            if self.form == forms.bare_form(len(arrays)):
                self.owner.latest_bare = run
        result = run(arrays)
        assert result is not NotImplemented, "the arrays do not fit the plan that was made for them"
        return result


class _Input:
    def __init__(self, number: int) -> None:
        self.number = number


def _runner(executable: Executable) -> Runner:
    structure, kinds = executable.details, [kind.dtype for kind in executable.results]
    run = donating(executable, single=structure is None) if executable.reuse else executable.call
    needs_view = BFLOAT16 in kinds
    if needs_view and executable.device not in GPUS:
        numpy_dtype(BFLOAT16)
    if not needs_view and (structure is None or structure == tree.of_tuple(len(kinds))):
        return run

    def run_and_unflatten(arrays: tuple[Any, ...]) -> Any:
        results = run(arrays)
        if results is NotImplemented:
            return results
        if needs_view:
            results = map(public, [results] if structure is None else results, kinds)
        return tree.unflatten(structure, results)

    return run_and_unflatten


class _Cache:
    """All that is compiled for a function. It is replaced when what the function reads changes."""

    __slots__ = ("changed", "compiled", "device", "donate", "fn", "fuse", "latest_bare", "watch")

    def __init__(
        self, fn: Callable[..., Any], device: str | None, fuse: bool, donate: Sequence[int]
    ) -> None:
        self.fn, self.device, self.fuse, self.donate = fn, device, fuse, donate
        self.compiled: dict[Form, _Compiled] = {}
        self.latest_bare: Runner = _no_match
        self.watch = Watch()
        self.changed: Callable[[], bool] | None = None

    def record(self, form: Form, kinds: list[Type]) -> forms.Recorded:
        watch = self.watch
        lifted: list[Any] = []
        try:
            with watch.tracing(self.fn, form.structure, *form.fixed):
                recorded = forms.record(self.fn, form, kinds, binds=True)
            lifted = recorded.trace.lifted
        finally:
            self.changed = watch.settle(lifted)
        if watch.arrays.checked_bytes > _SLOW_BYTES and not watch.doubt:
            _say_once(
                "a jitted function captures large arrays that its Python code may read, so each "
                "call checks them for changes. Pass them as arguments to save that time."
            )
        return recorded

    def of(self, form: Form) -> _Compiled:
        try:
            found = self.compiled.get(form)
        except TypeError as error:
            cause = f"a callable argument is fixed for the trace, so it must be hashable: {error}"
            raise located(TraceError(cause), forms.name_of(self.fn)) from None
        if found is None:
            found = self.compiled[form] = _Compiled(self, form)
        return found


class _Unwatched(_Cache):
    def record(self, form: Form, kinds: list[Type]) -> forms.Recorded:
        return forms.record(self.fn, form, kinds, binds=True)


def call_once(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`jit(fn)(*args, **kwargs)`, which keeps nothing and so has nothing to watch."""
    form, arrays = forms.split(args, kwargs)
    return _Unwatched(fn, None, True, ()).of(form).call(arrays)


@functools.lru_cache(MAX_SIGNATURES)
def _say_once(message: str) -> None:
    import logging

    logging.getLogger("isoarch_kernels").warning(message)


def jit(
    fn: Callable[..., Any] | Graph,
    device: str | None = None,
    *,
    fuse: bool = True,
    donate: int | Iterable[int] = (),
) -> Callable[..., Any]:
    """Compile a function of arrays, or a graph.

    The devices are "cpu", "cuda", "cuda-simulated" (the CUDA kernels, run on the host),
    "reference" (the interpreter) and "oracle" (the same, with its products in plain C). All give
    the same bits, with or without `fuse`. By default it is that of the jitted functions which `fn`
    calls, or else "cpu". Results may take the memory of the arguments at the positions `donate`.
    """
    function: Any = fn
    if isinstance(fn, Graph):
        function = as_function(fn, None if len(fn.outputs) == 1 else tree.of_tuple(len(fn.outputs)))
    if not callable(function):
        raise located(TraceError(f"takes a function, not a {type(fn).__name__}"), "jit")
    positions = list(donate) if isinstance(donate, Iterable) else [donate]
    if not all(isinstance(i, int | np.integer) and i >= 0 for i in positions):
        raise located(TraceError(f"donate takes positions of arguments, not {donate!r}"), "jit")
    settings = function, device if device is None else check_device(device), fuse, positions
    current, doubts = _Cache(*settings), 0

    def renew() -> _Cache:
        nonlocal current, doubts
        # One doubt is usual, where a function fills a table as it first runs.
        doubts = doubts + 1 if current.watch.doubt else 0
        if doubts == 2:
            cause = f"is traced at every call, which is slow, because {current.watch.doubt}"
            _say_once(f"{forms.name_of(function)} {cause}. Pass such values as arguments.")
        current = _Cache(*settings)
        return current

    @functools.wraps(function, updated=())
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if state.trace is not None:
            return _inline(state.trace, function, device, args, kwargs)
        cache = current
        changed = cache.changed
        if changed and changed():
            cache = renew()
        # First try the latest plan that took bare arrays, and then the latest for this form.
        latest = cache.latest_bare
        if not kwargs and (result := latest(args)) is not NotImplemented:
            return result
        form, arrays = forms.split(args, kwargs)
        if len(cache.compiled) > MAX_SIGNATURES:
            cache = renew()
        compiled = cache.of(form)
        if (result := compiled.latest(arrays)) is not NotImplemented:
            return result
        return compiled.call(arrays)

    return jitted


def _inline(
    trace: Trace, fn: Callable[..., Any], device: str | None, args: Any, kwargs: Any
) -> Any:
    outer = dict(trace.devices)
    result = fn(*args, **kwargs)
    if device is not None:
        trace.devices = outer | {device: None}
    return result


def as_function(graph: Graph, structure: Hashable) -> Callable[..., Any]:
    """A function that emits the graph's operations, and gives its results in this structure."""

    def replayed(*given: Any) -> Any:
        trace = state.trace
        assert trace is not None
        inputs = [trace.term(x, "graph") for x in tree.flatten(given)[0]]
        if len(inputs) != len(graph.inputs):
            cause = f"takes {len(graph.inputs)} arrays, not {len(inputs)}"
            raise located(TraceError(cause), "graph")
        for i, (x, value) in enumerate(zip(inputs, graph.inputs, strict=True)):
            if x.weak and value.type.dtype.is_float and x.dtype is not value.type.dtype:
                inputs[i] = x = x.astype(value.type.dtype)
            if x.value.type != value.type:
                kind = ShapeError if x.dtype is value.type.dtype else DTypeError
                raise located(kind(f"input {i} must be {value.type}, not {x.value.type}"), "graph")
        return tree.unflatten(structure, map(Tensor, trace.builder.replay(graph, inputs)))

    return replayed
