"""Tracing a function, and calling its compiled form."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from isoarch_kernels import dispatch, lowering, tree
from isoarch_kernels.errors import KernelError, TraceError
from isoarch_kernels.graph import Graph, Shape, Type, Value, trim_groups, verify
from isoarch_kernels.locations import located
from isoarch_kernels.operands import as_array
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.devices import Device, Runner
from isoarch_kernels.shapes import row_major
from isoarch_kernels.tracing import ESCAPED, Traced, lift, recording, state

MAX_SIGNATURES = 256
# The function sees an argument of these types, or a callable, as it is.
_STATIC = (int, str, np.dtype, enum.Enum, type(...), range)
_ARRAY, _NUMBER = "array", "number"


class _Form(NamedTuple):
    """All about a call but its arrays."""

    has_keywords: bool
    structure: Hashable
    leaves: tuple[Any, ...]  # _ARRAY, _NUMBER, or a static argument's type and value


@functools.cache
def _bare_form(count: int) -> _Form:
    """That of a call with nothing but arrays, by position."""
    return _Form(has_keywords=False, structure=tree.of_tuple(count), leaves=(_ARRAY,) * count)


def _split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Form, tuple[Any, ...]]:
    leaves, structure = tree.flatten((args, kwargs) if kwargs else args)
    kinds: list[Any] = []
    arrays = []
    for leaf in leaves:
        kind = type(leaf)
        if kind is float:
            kinds.append(_NUMBER)
            arrays.append(np.array(leaf))
        elif kind is np.ndarray or not (isinstance(leaf, _STATIC) or callable(leaf)):
            kinds.append(_ARRAY)
            arrays.append(leaf)
        else:
            kinds.append((kind, leaf))
    return _Form(bool(kwargs), structure, tuple(kinds)), tuple(arrays)


def _prepared(fn: Any, arrays: tuple[Any, ...], strided: bool) -> tuple[Any, ...]:
    """The arrays in a form that the device can read."""

    def prepare(x: Any) -> Any:
        if isinstance(x, DeviceArray) and not strided:
            return x
        if isinstance(x, Traced):
            raise TraceError(ESCAPED)
        return as_array(x) if strided else np.asarray(as_array(x), order="C")

    try:
        return tuple(map(prepare, arrays))
    except KernelError as error:
        raise located(error, getattr(fn, "__name__", "jit")) from None


def _strides(x: Any) -> Shape | None:
    """In elements, or None for row-major order."""
    if isinstance(x, DeviceArray) or x.flags.c_contiguous:
        return None
    return tuple(stride // x.itemsize for stride in x.strides)


def _trace(fn: Callable[..., Any], form: _Form, arrays: tuple[Any, ...]) -> tuple[Graph, Hashable]:
    """The function's graph, and the structure of its result."""
    inputs = tuple(Value(Type(x.dtype.name, x.shape)) for x in arrays)
    with recording() as recorder:
        unused = iter(inputs)
        leaves = []
        for kind in form.leaves:
            if kind in (_ARRAY, _NUMBER):
                leaves.append(recorder.tensor(next(unused), weak=kind == _NUMBER))
            else:
                _, static = kind
                leaves.append(static)
        given = tree.unflatten(form.structure, leaves)
        args, kwargs = given if form.has_keywords else (given, {})
        results, structure = tree.flatten(fn(*args, **kwargs))
        name = f"the result of {getattr(fn, '__name__', 'the function')}"
        outputs = tuple(lift(recorder, x, name).value for x in results)
    nodes = trim_groups(recorder.nodes, outputs)
    return verify(Graph(inputs, tuple(nodes), outputs)), structure


def _compile(
    fn: Callable[..., Any], form: _Form, arrays: tuple[Any, ...], device: Device
) -> Runner:
    graph, structure = _trace(fn, form, arrays)
    strides = [_strides(x) or row_major(x.shape) for x in arrays]
    run = device.load(graph, strides, single=structure is None)
    if structure is None or structure == tree.of_tuple(len(graph.outputs)):
        return run

    def run_and_unflatten(arrays: tuple[Any, ...]) -> Any:
        results = run(arrays)
        return results if results is NotImplemented else tree.unflatten(structure, results)

    return run_and_unflatten


def _no_match(arrays: tuple[Any, ...]) -> Any:
    return NotImplemented


def jit(fn: Callable[..., Any], device: str = "cpu", *, fuse: bool = True) -> Callable[..., Any]:
    """Compile a function of arrays. It is traced once for each signature that it is called with.

    The devices are "cpu", "cuda", "cuda-simulated" (the CUDA kernels, run on the host) and
    "reference" (the interpreter). All give the same bits, with or without `fuse`.
    """
    if not callable(fn):
        raise located(TraceError(f"takes a function, not a {type(fn).__name__}"), "jit")
    target = Device(device, fuse)
    known: dict[Hashable, Runner] = {}
    # A CPU plan checks its own arrays, far faster than Python could. So first try the latest
    # plan that took bare arrays, and then the latest for this form of call.
    latest_bare: Runner = _no_match
    latest: dict[_Form, Runner] = {}

    def look_up(form: _Form, given: tuple[Any, ...]) -> Any:
        nonlocal latest_bare
        arrays = _prepared(fn, given, strided=target.is_cpu)
        key = form, *[(x.dtype, x.shape, _strides(x)) for x in arrays]
        run = known.get(key)
        if run is None:
            if len(known) >= MAX_SIGNATURES:
                known.clear()
                latest.clear()
            run = known[key] = _compile(fn, form, arrays, target)
        if target.is_cpu:
            latest[form] = run
            if form == _bare_form(len(arrays)):
                latest_bare = run
        result = run(arrays)
        assert result is not NotImplemented, "the arrays do not fit the plan that was made for them"
        return result

    @functools.wraps(fn, updated=())
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if state.recorder is not None:
            return fn(*args, **kwargs)
        if not kwargs and (result := latest_bare(args)) is not NotImplemented:
            return result
        form, arrays = _split(args, kwargs)
        if (result := latest.get(form, _no_match)(arrays)) is not NotImplemented:
            return result
        return look_up(form, arrays)

    return jitted


def freeze(fn: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """Trace fn(*args) now. Traced again, the result ignores what fn's closure has become."""
    form, arrays = _split(args, {})
    graph, structure = _trace(fn, form, _prepared(fn, arrays, strided=True))

    def frozen(*given: Any) -> Any:
        assert state.recorder is not None
        inputs = [x.value for x in tree.flatten(given)[0] if isinstance(x, Traced)]
        return tree.unflatten(structure, state.recorder.replay(graph, inputs))

    return frozen


def trace(fn: Callable[..., Any], *args: Any, optimize: bool = True, **kwargs: Any) -> Graph:
    """The graph of fn(*args), which is the same for every device. `str` prints it.

    With optimize=False it is as traced, with a gradient's prim::DifferentiableGraph nodes and
    prim::GradOf blocks.
    """
    form, arrays = _split(args, kwargs)
    graph, _ = _trace(fn, form, _prepared(fn, arrays, strided=False))
    return lowering.optimize(graph, dispatch.default_table(), "cpu") if optimize else graph
