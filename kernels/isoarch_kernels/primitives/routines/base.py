"""What a routine is.

A routine takes `run` and its operands as numpy arrays, which it must not change. It may slice,
copy and count, and branch on what it sees. For arithmetic it calls `run(step, *arrays)`, where a
step is a function of terms that the device compiles once, for all sizes. So a routine has the same
bits on every device, and costs a few kernels however long it loops.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import BOOL, FLOAT64, INT64, Array, DType
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Type
from isoarch_kernels.core.shapes import Shape, resized
from isoarch_kernels.errors import DTypeError, ShapeError

# `run(step, *arrays, **settings)` gives an array, or a tuple if the step does. An int is an int64.
Run = Callable[..., Any]
_BY_KIND = {"f": FLOAT64, "i": INT64, "b": BOOL}


def operands(given: Sequence[Any]) -> tuple[tuple[Array, ...], tuple[Type, ...]]:
    """What `run` was given, as contiguous arrays, and their types."""
    arrays = tuple([np.asarray(x, np.int64 if type(x) is int else None, "C") for x in given])
    return arrays, tuple([Type(_BY_KIND[x.dtype.kind], x.shape) for x in arrays])


def row(
    name: str,
    routine: Callable[..., Any],
    check: Callable[..., Checked],
    vjp: Callable[..., Any] | None = None,
    gives_many: bool = False,
) -> Primitive:
    traits: dict[str, Any] = {"namespace": "isoarch", "gives_many": gives_many}
    return Primitive(name, Kind.ROUTINE, check, routine=routine, vjp=vjp, **traits)


def expect(x: Type, shape: Shape, dtype: DType = FLOAT64) -> None:
    if x.dtype is not dtype:
        raise DTypeError(f"takes {dtype}, not {x.dtype}")
    if x.shape != shape:
        raise ShapeError(f"needs the shape {shape}, not {x.shape}")


def matrices(x: Type, square: bool = False) -> tuple[Shape, int, int]:
    """The batch's shape, the rows and the columns."""
    expect(x, x.shape)
    if len(x.shape) < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ShapeError(f"takes {'square ' * square}matrices, not the shape {x.shape}")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def check_square(a: Type) -> Checked:
    matrices(a, square=True)
    return [a], {}


def batched(routine: Callable[..., Any]) -> Callable[..., Any]:
    """It gets copies of its operands, with one axis for the batch of matrices."""

    def on_any_batch(run: Run, *arrays: Array, **attrs: Any) -> Any:
        batch = arrays[0].shape[:-2]
        flat = [x.reshape(math.prod(batch), *x.shape[len(batch) :]).copy() for x in arrays]
        made = routine(run, *flat, **attrs)
        if isinstance(made, np.ndarray):
            return made.reshape(*batch, *made.shape[1:])
        return [x.reshape((*batch, *x.shape[1:])) for x in made]

    return on_any_batch


def until_done(
    run: Run, step: Callable[..., Any], state: Sequence[Array], fixed: Sequence[Array], most: int
) -> Sequence[Array]:
    """Repeat `step(turn, *state, *fixed)`. The last of the state says which elements are done."""
    for turn in range(most):
        if state[-1].all():
            break
        state = run(step, turn, *state, *fixed)
    return state


def pick(x: Term, position: Term, dim: int) -> Term:
    """The slice at a position that is known only when the step runs. Its axis is kept."""
    return x.apply("gather", position.expand(resized(x.shape, dim, 1)), dim=dim)
