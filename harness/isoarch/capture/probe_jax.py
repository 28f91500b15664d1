"""What a prober needs of JAX: name stacks, float64 runs, and putting in another result."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from isoarch.capture.prober import FrameworkCall, StepContext
from isoarch.capture.raw import host_order
from isoarch.record.probes import Arrays


def operation(
    eqn: Any, values: Sequence[Any], bind: Callable[..., Any], options: Any
) -> StepContext:
    jax, numpy = sys.modules["jax"], sys.modules["numpy"]

    def is_narrow(item: Any) -> bool:
        dtype = item if isinstance(item, numpy.dtype) else getattr(item, "dtype", None)
        return (
            dtype is not None
            and jax.dtypes.issubdtype(dtype, numpy.floating)
            and dtype != "float64"
        )

    def precise() -> list[Any]:
        if not any(map(is_narrow, values)):
            return []
        enable = getattr(jax, "enable_x64", None) or import_module("jax.experimental").enable_x64
        with enable(True):
            wide = (
                numpy.asarray(v, "float64") if is_narrow(v) or type(v) is float else v
                for v in values
            )
            changed = {k: numpy.dtype("float64") for k, v in options.items() if is_narrow(v)}
            return list(jax.tree_util.tree_leaves(bind(*wide, **options | changed)))

    def written(item: Any) -> Any:
        if isinstance(item, numpy.dtype):
            return {"code": f"jax.numpy.dtype({item.name!r})"}
        if isinstance(item, enum.Enum):
            return {"code": f"jax.lax.{type(item).__name__}.{item.name}"}
        if hasattr(item, "_fields"):
            return {"code": f"jax.lax.{item!r}"}
        if isinstance(item, tuple):
            return list(map(written, item))
        return item if type(item) is int else {"code": repr(item)}

    def calls() -> list[FrameworkCall]:
        inputs = [
            jax.numpy.asarray(v, atom.aval.dtype)
            for v, atom in zip(values, eqn.invars, strict=True)
        ]
        return [
            FrameworkCall(
                f"primitives.{eqn.primitive.name}_p.bind",
                [{"input": index} for index in range(len(inputs))],
                {name: written(item) for name, item in options.items()},
                inputs,
                [list(range(each.ndim)) for each in inputs],
            )
        ]

    return StepContext("jax", str(eqn.source_info.name_stack), precise, calls)


def replaced(values: Sequence[Any], imposed: Arrays) -> list[Any]:
    jax, numpy, results = sys.modules["jax"], sys.modules["numpy"], []
    for value, (leaf, data) in zip(values, imposed, strict=True):
        dtype = jax.numpy.dtype(leaf.dtype)
        raw = host_order(data, dtype.itemsize, dtype.kind == "c")
        plain = getattr(value, "dtype", dtype) == dtype
        results.append(
            jax.numpy.asarray(numpy.frombuffer(raw, dtype).reshape(leaf.shape)) if plain else value
        )
    return results
