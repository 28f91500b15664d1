"""Taking a call apart, and tracing a function for it."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isoarch_kernels.api.tensor import Tensor
from isoarch_kernels.api.tracing import ESCAPED, Trace, Traced, tracing
from isoarch_kernels.core import tree
from isoarch_kernels.core.arrays import stored
from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.locations import located
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.errors import KernelError, TraceError
from isoarch_kernels.runtime.device_array import DeviceArray
from isoarch_kernels.runtime.specialize import Spec

# The function sees an argument of these types, or a callable, as it is.
_STATIC = (int, str, np.dtype, DType, enum.Enum, type(...), range)
_BY_VALUE = {int, bool, str, np.str_, types.MethodType}
_ARRAY, _NUMBER = "array", "number"
_REWRITTEN = (
    "it changes a large array after using it, and so gives another graph at each run. "
    "Pass the array as an argument, and return its new value."
)


class Form(NamedTuple):
    """All about a call but its arrays."""

    has_keywords: bool
    structure: Hashable
    leaves: tuple[Any, ...]  # _ARRAY, _NUMBER, or a static argument, its type and its identity

    @property
    def fixed(self) -> list[Any]:
        return [leaf[0] for leaf in self.leaves if type(leaf) is tuple]

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        unused = iter(inputs)
        leaves = [leaf[0] if type(leaf) is tuple else next(unused) for leaf in self.leaves]
        given = tree.unflatten(self.structure, leaves)
        return given if self.has_keywords else (given, {})


@functools.cache
def bare_form(count: int) -> Form:
    """That of a call with nothing but arrays, by position."""
    return Form(has_keywords=False, structure=tree.of_tuple(count), leaves=(_ARRAY,) * count)


def split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Form, tuple[Any, ...]]:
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
            # Objects that are equal may still compute differently.
            by_value = kind in _BY_VALUE or isinstance(leaf, np.dtype)
            identity = repr(leaf) if kind is range else None if by_value else id(leaf)
            kinds.append((leaf, kind, identity))
    return Form(bool(kwargs), structure, tuple(kinds)), tuple(arrays)


def name_of(fn: Any) -> str:
    return getattr(fn, "__name__", "jit")


def prepared(fn: Any, given: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Spec, ...]]:
    """The arrays in a form that the engine can read, and what each one is."""
    arrays, specs = [], []
    try:
        for x in given:
            if isinstance(x, Traced):
                raise TraceError(ESCAPED)
            array, dtype = (x, x.type.dtype) if isinstance(x, DeviceArray) else stored(x)
            is_dense = isinstance(array, DeviceArray) or array.flags.c_contiguous
            strides = None if is_dense else tuple(n // dtype.itemsize for n in array.strides)  # type: ignore[union-attr]
            arrays.append(array)
            specs.append(Spec(dtype, array.shape, strides))
    except KernelError as error:
        raise located(error, name_of(fn)) from None
    return tuple(arrays), tuple(specs)


class Recorded(NamedTuple):
    graph: Graph
    structure: Hashable  # that of the result
    trace: Trace


def record(fn: Callable[..., Any], form: Form, kinds: Sequence[Type], binds: bool) -> Recorded:
    dynamic = [i for i, leaf in enumerate(form.leaves) if type(leaf) is not tuple]
    with tracing(binds) as trace:
        weak = [form.leaves[i] == _NUMBER for i in dynamic]
        inputs = list(map(trace.builder.input, kinds, weak))
        trace.inputs = {x.value for x in inputs}
        args, kwargs = form.arguments([Tensor(x) for x in inputs])
        results, structure = tree.flatten(fn(*args, **kwargs))
        what = f"the result of {getattr(fn, '__name__', 'the function')}"
        graph = trace.builder.finish(inputs, [trace.term(x, what) for x in results])
    if binds and trace.wrote_large_array():
        again = record(fn, form, kinds, binds=False)
        if again.trace.checksums != trace.checksums:
            raise located(TraceError(_REWRITTEN), name_of(fn))
        return again
    paths = tree.keys(form.structure)
    keys = {n: paths[i] for n, i in enumerate(dynamic) if i in paths}
    return Recorded(
        replace(graph, input_keys=keys, output_keys=tree.keys(structure)), structure, trace
    )
