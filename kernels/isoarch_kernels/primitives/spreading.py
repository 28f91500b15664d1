"""A transposed convolution, which is also the gradient of a convolution's input."""

from __future__ import annotations

import math
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.nodes import Checked, Kind, Primitive, Type
from isoarch_kernels.core.plan import Overlap, Spread
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.sizes import greater
from isoarch_kernels.core.views import View
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives.checks import carried, float_dtype, integers, natural
from isoarch_kernels.primitives.layout import overlap_add

_LEAST = {"steps": 1, "dilations": 1, "before": 0, "sizes": 0}
_ONE_ROW = Overlap(windows=1, taps=1, step=1, dilation=1, before=0, size=1)


def _check(x: Type, weight: Type, *, groups: int, **given: Any) -> Checked:
    attrs: dict[str, Any] = {
        name: tuple(natural(n, name, least) for n in integers(given[name], name))
        for name, least in _LEAST.items()
    }
    groups = natural(groups, "the number of groups", 1)
    ranks = {len(x.shape) - 2, len(weight.shape) - 2, *map(len, attrs.values())}
    if len(ranks) > 1 or 0 in ranks or x.shape[1] != weight.shape[0] or x.shape[1] % groups:
        raise ShapeError(f"can't spread the shape {x.shape} by {weight.shape} in {groups} groups")
    shape = (x.shape[0], weight.shape[1] * groups, *attrs["sizes"])
    return [Type(float_dtype(x, weight), shape)], {**attrs, "groups": groups}


def _axes(x: Shape, weight: Shape, **attrs: Shape) -> list[Overlap]:
    return list(map(Overlap, x[2:], weight[2:], *(attrs[name] for name in _LEAST)))


def _as_matrices(x: Shape, weight: Shape, groups: int) -> tuple[Shape, Shape]:
    depth = x[1] // groups
    return (groups, depth, math.prod(weight[1:])), (x[0], groups, depth, math.prod(x[2:]))


def _formula(x: Term, weight: Term, groups: int, **attrs: Shape) -> Term:
    """One product, and then the windows of one axis at a time, from the last."""
    rank, (left, right) = x.ndim - 2, _as_matrices(x.shape, weight.shape, groups)
    terms = weight.reshape(left).mT.apply("blocked_matmul", x.reshape(right))
    terms = terms.reshape((x.shape[0], weight.shape[1] * groups, *weight.shape[2:], *x.shape[2:]))
    terms = terms.permute([0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    for dim, axis in reversed(list(enumerate(_axes(x.shape, weight.shape, **attrs), 2))):
        terms = overlapped(terms, dim, axis)
    return terms


def overlapped(terms: Term, dim: int, axis: Overlap) -> Term:
    """Add up the windows on this axis, whose taps are on the last."""
    extent = (axis.windows - 1) * axis.step + (axis.taps - 1) * axis.dilation + 1
    total = greater(extent, axis.before + axis.size)
    terms = overlap_add(terms, dim, total, axis.step, axis.dilation)
    return terms.narrow(dim, axis.before, axis.size)


def _suits(x: Type, weight: Type, sizes: Shape, groups: int, **attrs: Shape) -> bool:
    """One or two axes, no empty array, and no setting so large that a position could overflow."""
    is_small = all(n < 1 << 20 for values in attrs.values() for n in values)
    return len(sizes) <= 2 and all([x.size, weight.size, *sizes]) and is_small


def _kernel(planner: Planner, x: View, weight: View, groups: int, **attrs: Shape) -> View:
    kind = Type(x.dtype, (x.shape[0], weight.shape[1] * groups, *attrs["sizes"]))
    left, right = _as_matrices(x.shape, weight.shape, groups)
    *_, down, across = _ONE_ROW, *_axes(x.shape, weight.shape, **attrs)
    reads = planner.reshape(weight, left).swap(1, 2), planner.reshape(x, right)
    result = planner.empty(kind)
    planner.steps.append(Spread(reads, (result,), (down, across)))
    return result


PRIMITIVES = (
    Primitive(
        "spread",
        Kind.SHORTCUT,
        _check,
        kernel=_kernel,
        composite=_formula,
        suits=_suits,
        widens=carried,
        namespace="isoarch",
    ),
)
