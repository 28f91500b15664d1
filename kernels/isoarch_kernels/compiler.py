"""Tracing a function, and calling its compiled form."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isoarch_kernels import dispatch, lowering, tree
from isoarch_kernels.autodiff import lift
from isoarch_kernels.errors import KernelError, TraceError
from isoarch_kernels.graph import Graph, Shape, Type, Value, trim_groups, verify
from isoarch_kernels.plan import row_major
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.devices import Device, Runner
from isoarch_kernels.tracing import ESCAPED, Traced, as_array, located, recording, state

MAX_SIGNATURES = 256
# Arguments of these types are part of the signature: the function sees them as they are.
_STATIC = (int, str, type, np.dtype, enum.Enum, type(...), range)


@dataclass(frozen=True)
class Call:
    """A call's arguments: the arrays, and the signature, which decides what is traced."""

    structure: tuple[bool, Hashable]  # whether there are keywords, and the tree
    signature: tuple[Hashable, ...]
    arrays: tuple[Any, ...]

    @classmethod
    def of(cls, fn: Any, args: Sequence[Any], kwargs: dict[str, Any], strided: bool) -> Call:
        leaves, structure = tree.flatten((args, kwargs) if kwargs else args)
        signature: list[Hashable] = []
        arrays = []
        for leaf in leaves:
            if isinstance(leaf, _STATIC) or callable(leaf):
                signature.append(_Static(type(leaf), leaf))
                continue
            try:
                array = _argument(leaf, strided)
            except KernelError as error:
                raise located(error, getattr(fn, "__name__", "jit")) from None
            strides = array.strides if strided and not array.flags.c_contiguous else None
            signature.append((array.dtype, array.shape, strides, type(leaf) is float))
            arrays.append(array)
        return cls((bool(kwargs), structure), tuple(signature), tuple(arrays))

    def strides(self) -> list[Shape]:
        return [
            row_major(x.shape)
            if isinstance(x, DeviceArray) or x.flags.c_contiguous
            else tuple(stride // x.itemsize for stride in x.strides)
            for x in self.arrays
        ]

    def trace(self, fn: Callable[..., Any]) -> tuple[Graph, Hashable]:
        """The function's graph, and the structure of its result."""
        inputs: list[Value] = []
        with recording() as recorder:

            def stand_in(entry: Any) -> Any:
                if isinstance(entry, _Static):
                    return entry.value
                dtype, shape, _, weak = entry
                inputs.append(Value(Type(dtype.name, shape)))
                return recorder.tensor(inputs[-1], weak)

            has_keywords, structure = self.structure
            given = tree.unflatten(structure, list(map(stand_in, self.signature)))
            args, kwargs = given if has_keywords else (given, {})
            results, result_structure = tree.flatten(fn(*args, **kwargs))
            name = f"the result of {getattr(fn, '__name__', 'the function')}"
            outputs = tuple(lift(recorder, x, name).value for x in results)
        nodes = trim_groups(recorder.nodes, outputs)
        return verify(Graph(tuple(inputs), tuple(nodes), outputs)), result_structure


@dataclass(frozen=True)
class _Static:
    kind: type
    value: Any


def _argument(leaf: Any, strided: bool) -> Any:
    if isinstance(leaf, DeviceArray) and not strided:
        return leaf
    if isinstance(leaf, Traced):
        raise TraceError(ESCAPED)
    array = as_array(leaf)
    return array if strided else np.asarray(array, order="C")


@dataclass(frozen=True)
class _Compiled:
    run: Runner
    structure: Hashable  # of the result, or None if `run` returns it whole

    def __call__(self, arrays: tuple[Any, ...]) -> Any:
        results = self.run(arrays)
        assert results is not None, "the arrays do not fit the plan that was made for them"
        return results if self.structure is None else tree.unflatten(self.structure, results)


def _is_flat(structure: Any) -> bool:
    return bool(structure) and structure[0] is tuple and all(c is None for c in structure[2])


def _compile(fn: Callable[..., Any], call: Call, device: Device) -> _Compiled:
    graph, structure = call.trace(fn)
    run = device.load(graph, call.strides(), single=structure is None)
    return _Compiled(run, None if _is_flat(structure) else structure)


def _no_match(args: tuple[Any, ...]) -> None:
    return None


def jit(fn: Callable[..., Any], device: str = "cpu", *, fuse: bool = True) -> Callable[..., Any]:
    """Compile a function of arrays. It is traced once for each signature that it is called with.

    The devices are "cpu", "cuda", "cuda-simulated" (the CUDA kernels, run on the host) and
    "reference" (the interpreter). All give the same bits, with or without `fuse`.
    """
    if not callable(fn):
        raise located(TraceError(f"takes a function, not a {type(fn).__name__}"), "jit")
    target = Device(device, fuse)
    known: dict[Hashable, _Compiled] = {}
    # The last plan that took bare arrays. It checks them itself, far faster than Python could.
    latest: Runner = _no_match

    def look_up(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal latest
        call = Call.of(fn, args, kwargs, strided=target.is_cpu)
        key = call.structure, call.signature
        compiled = known.get(key)
        if compiled is None:
            if len(known) >= MAX_SIGNATURES:
                known.clear()
            compiled = known[key] = _compile(fn, call, target)
        bare = not kwargs and all(type(arg) is np.ndarray for arg in args)
        if bare and target.is_cpu and compiled.structure is None:
            latest = compiled.run
        return compiled(call.arrays)

    @functools.wraps(fn, updated=())
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if state.recorder is not None:
            return fn(*args, **kwargs)
        result = None if kwargs else latest(args)
        return look_up(args, kwargs) if result is None else result

    return jitted


def trace(fn: Callable[..., Any], *args: Any, optimize: bool = True, **kwargs: Any) -> Graph:
    """The graph of fn(*args), which is the same for every device. `str` prints it.

    With optimize=False it is as traced, with a gradient's prim::DifferentiableGraph nodes and
    prim::GradOf blocks.
    """
    graph, _ = Call.of(fn, args, kwargs, strided=False).trace(fn)
    return lowering.optimize(graph, dispatch.default_table(), "cpu") if optimize else graph
