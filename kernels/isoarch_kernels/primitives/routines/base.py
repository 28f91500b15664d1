"""What a routine is.

Most are procedures, which a device runs whole: see language.py and work.py. Python drives the
others. Such a routine takes `run` and its operands as numpy arrays, which it must not change. It
may slice, copy and count, and branch on what it sees. For arithmetic it calls `run(step, *arrays)`,
where a step is a function of terms that the device compiles once, for all sizes. So a routine has
the same bits on every device, and costs a few kernels however long it loops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isoarch_kernels.core.dtypes import BOOL, FLOAT64, INT64, Array, DType
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Type
from isoarch_kernels.core.shapes import Shape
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


def until_done(
    run: Run, step: Callable[..., Any], state: Sequence[Array], fixed: Sequence[Array], most: int
) -> tuple[Array, Array]:
    """Repeat `step(turn, *state, *fixed)` on vectors, and give the first and the last of the state.

    The last says which elements are done, and then the first no longer changes. Whenever half are
    done, those are left out.
    """
    results, are_done = state[0].copy(), state[-1].copy()
    places: Any = slice(None)
    for turn in range(most + 1):
        left = len(state[-1]) - np.count_nonzero(state[-1])
        if left <= len(state[-1]) // 2 or turn == most:
            results[places], are_done[places] = state[0], state[-1]
            if not left or turn == most:
                break
            # A step would be compiled anew for one element, so one that is done stays with it.
            kept = np.flatnonzero(~state[-1]) if left > 1 else np.argsort(state[-1])[:2]
            places = kept if isinstance(places, slice) else places[kept]
            state, fixed = [x[kept] for x in state], [x[kept] if x.ndim else x for x in fixed]
        state = run(step, turn, *state, *fixed)
    return results, are_done
