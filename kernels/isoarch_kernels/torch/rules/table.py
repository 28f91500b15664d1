"""Finding an operator's rule, and applying it with PyTorch's type promotion."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    DTYPES,
    FLOAT64,
    INT32,
    INT64,
    DType,
)
from isoarch_kernels.core.shapes import Shape, broadcast
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import cast, together, widened
from isoarch_kernels.torch.rules import (
    complexes,
    distances,
    grids,
    layers,
    matrices,
    movement,
    parts,
    pointwise,
    positions,
    reductions,
    sampling,
    sequences,
    special,
    windows,
)
from isoarch_kernels.torch.rules.base import Call, Promote, Rule

RULES = {
    name: rule
    for module in (
        *(pointwise, special, reductions, layers, windows, grids, movement, positions),
        *(sampling, complexes, matrices, distances, sequences),
    )
    for name, rule in module.RULES.items()
}
TO_TORCH = {x: getattr(torch, x.name) for x in (*DTYPES.values(), COMPLEX64, COMPLEX128)}
FROM_TORCH = {theirs: ours for ours, theirs in TO_TORCH.items()}
# The result's dtype and layout come from PyTorch, so rules don't see these arguments.
_DROPPED = {"dtype", "layout", "device", "pin_memory", "memory_format", "generator", "non_blocking"}
# These numbers take the dtype of the other operands, and have no say in it.
_COEFFICIENTS = {"alpha", "value", "scale"}
# Beside float16 or bfloat16, a number stays in float32. But these jump where their operands meet,
# so as in PyTorch it is first rounded: `x == 0.1` then holds of an x that was made from 0.1.
_ROUNDING = {
    *("eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor"),
    *("fmod", "remainder", "heaviside", "hardshrink", "hardshrink_backward"),
    "softshrink_backward",
}
_COMPLEX_THEMSELVES = {*complexes.RULES, "_linalg_eigvals"}
_SEARCHES = {"isin", "bucketize", "searchsorted"}
_NORMS = {name for name in layers.RULES if "native_" in name and "backward" not in name}


def dtype_of(dtype: Any) -> DType:
    if dtype not in FROM_TORCH:
        raise UnsupportedError(f"the engine has no {dtype}")
    return FROM_TORCH[dtype]


class Parameter(NamedTuple):
    name: str
    is_keyword: bool
    is_operand: bool  # a tensor or a number
    default: Any


class Operator(NamedTuple):
    """An overload, as the rules see it."""

    op: Any
    name: str  # that of its functional form
    rule: Rule | None
    parameters: tuple[Parameter, ...]  # all but `out`
    written: tuple[str, ...]  # the arguments that take its results

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        rest = self.parameters[len(args) :]
        return [*args, *[kwargs.get(p.name, p.default) for p in rest]]


def functional_name(name: str) -> str:
    if name in ("__ilshift__", "__irshift__"):
        name = name.replace("__i", "__")
    name = name if name.endswith("__") else name.removesuffix("_")
    return name if name in RULES else name.removesuffix("_copy")


@functools.cache
def operator(op: Any) -> Operator:
    schema = op._schema
    name = functional_name(op.overloadpacket.__name__) if op.namespace == "aten" else str(op)
    parameters = tuple(
        Parameter(
            a.name,
            a.kwarg_only,
            str(a.type).removeprefix("Optional[").rstrip("]") in ("Tensor", "number"),
            a.default_value,
        )
        for a in schema.arguments
        if not a.is_out
    )
    written = [r.alias_info for r in schema.returns if r.alias_info and r.alias_info.is_write]
    names = [
        a.name
        for alias in written
        for a in schema.arguments
        if a.alias_info and a.alias_info.before_set == alias.before_set
    ]
    return Operator(op, name, RULES.get(name), parameters, tuple(names))


class Expected(NamedTuple):
    """What PyTorch says of one result. `order` lists its axes from the outermost in memory."""

    dtype: DType
    rank: int
    order: Shape | None = None


def result_dtype(found: Operator, position: int, dtype: Any) -> DType:
    """A norm's saved statistics stay in float32. PyTorch rounds them on some devices."""
    is_statistic = position in (1, 2) and found.name in _NORMS
    return dtype_of(dtype).compute if is_statistic else dtype_of(dtype)


def _category(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype is not BOOL)


def _promoted(operands: Iterable[Any]) -> DType:
    """Tensors with axes count first, then those without, then numbers, unless of a higher kind."""
    groups: list[list[DType]] = [[], [], []]
    for x in operands:
        if isinstance(x, Term) and not x.weak:
            groups[0 if x.ndim else 1].append(x.dtype)
        elif x is not None:
            is_float = x.dtype.is_float if isinstance(x, Term) else isinstance(x, float)
            whole = BOOL if isinstance(x, bool) else INT64
            groups[2].append(dtype_of(torch.get_default_dtype()) if is_float else whole)
    found = [functools.reduce(torch.promote_types, map(TO_TORCH.get, g)) for g in groups if g]
    return max(map(dtype_of, found), key=_category)


def _as_operand(builder: Builder, x: Any, common: DType, compute: DType, rounds: bool) -> Term:
    if isinstance(x, Term):
        x = cast(x, common) if x.ndim else x
    elif compute.is_float:
        x = builder.number(x, compute)
    else:
        x = builder.number(x, FLOAT64 if isinstance(x, float) else INT64)
    if rounds and common.is_float and not x.ndim:
        x = cast(Term(builder, cast(x, compute).value), common)
    return Term(builder, cast(x, compute).value)


def _pointwise(call: Call, found: Operator, rule: Rule, values: list[Any]) -> list[Any]:
    named = list(zip(found.parameters, values, strict=True))
    deciding = [
        x for p, x in named if p.is_operand and p.name not in {*_COEFFICIENTS, "mask", "condition"}
    ]
    common = _promoted(deciding)
    if rule.promote is Promote.FLOATS and not common.is_float:
        common = dtype_of(torch.get_default_dtype())
    is_counted = common is BOOL and rule.promote is not Promote.BITS
    compute = INT32 if is_counted else common.compute if common.is_float else common
    rounded = {p.name for p in found.parameters} if found.name in _ROUNDING else set()
    if found.name == "floor_divide" or any(p.name == "rounding_mode" and x for p, x in named):
        rounded = {"self"}
    return [
        _as_operand(call.builder, x, common, compute, p.name in rounded)
        if (p.is_operand or isinstance(x, Term)) and x is not None and p.name not in rule.fixed
        else x
        for p, x in named
    ]


def _compared(builder: Builder, values: list[Any]) -> list[Any]:
    """The first two arguments in one dtype, as a comparison of them would have."""
    common = _promoted(values[:2])
    compute = common.compute if common.is_float else common
    return [*(_as_operand(builder, x, common, compute, True) for x in values[:2]), *values[2:]]


def _widened(x: Any, rule: Rule) -> Any:
    if isinstance(x, list | tuple):
        return [_widened(item, rule) for item in x]
    if isinstance(x, Complex):
        return x.each(lambda part: _widened(part, rule))
    if not isinstance(x, Term):
        return x
    x = x.reshape((1,)) if rule.needs_axis and not x.ndim else x
    return x if rule.moves or rule.as_stored else widened(x)


def apply(
    builder: Builder,
    found: Operator,
    values: list[Any],
    expected: Sequence[Expected | None],
    key: Term | None = None,
) -> tuple[list[Any], list[tuple[int, Term]]]:
    """The results, with their axes in their `order`; and arguments' new values, by position."""
    rule = found.rule
    if rule is None:
        raise UnsupportedError("the engine has no rule for it")
    first = next((x for x in expected if x), Expected(INT64, 0))
    call = Call(builder, first.dtype, key)
    if parts.has_complex(values) or any(x and x.dtype.is_complex for x in expected):
        made = _on_complex(call, found, values, expected)
        return [_conformed(x, e) if e else None for x, e in zip(made, expected, strict=True)], []
    order = first.order if rule.promote and len(expected) == 1 else None
    if order:
        # Turning the operands spares a copy of the result.
        shape = broadcast(*(x.shape for x in values if isinstance(x, Term)))
        turn = [isinstance(x, Term) and x.ndim > 0 for x in values]
        values = [
            x.expand(shape).permute(order) if t else x for x, t in zip(values, turn, strict=True)
        ]
    values = _compared(builder, values) if found.name in _SEARCHES else values
    given = _pointwise(call, found, rule, values) if rule.promote else _widened(values, rule)
    results = _results(call, found, rule, given)
    turned = [e._replace(order=None) if e and order else e for e in expected]
    updates = [
        (i, cast(new, values[i].dtype))
        for old, new in call.updates
        for i, x in enumerate(given)
        if x is old
    ]
    return [_conformed(x, e) if e else None for x, e in zip(results, turned, strict=True)], updates


def _results(call: Call, found: Operator, rule: Rule, given: Sequence[Any]) -> list[Any]:
    named = [(p, x) for p, x in zip(found.parameters, given, strict=True) if p.name not in _DROPPED]
    args = [call] * rule.takes_call + [x for p, x in named if not p.is_keyword]
    made = rule.function(*args, **{p.name: x for p, x in named if p.is_keyword})
    return [made] if isinstance(made, Term | Complex) else list(made)


def _on_complex(
    call: Call, found: Operator, values: list[Any], expected: Sequence[Expected | None]
) -> Sequence[Any]:
    named = {p.name: x for p, x in zip(found.parameters, values, strict=True)}
    if function := complexes.POINTWISE.get(found.name):
        operands = parts.promoted(call.builder, named, call.result_dtype)
        return _results(call, found, Rule(function), operands)
    own = found.rule if found.name in _COMPLEX_THEMSELVES else None
    if rule := own or complexes.VARIANTS.get(found.name):
        return _results(call, found, rule, _widened(values, rule))
    real = [x and Expected(x.dtype.part, x.rank) for x in expected]
    return parts.by_parts(found.name, named, lambda part: apply(call.builder, found, part, real)[0])


def _conformed(x: Any, expected: Expected) -> Any:
    if expected.dtype.is_complex:
        real = expected._replace(dtype=expected.dtype.part)
        z = Complex.of(x)
        return Complex(*together(z.re, z.im)).each(lambda part: _conformed(part, real))
    # A complex operand may give a real result, as in `full_like(z, 1, dtype=torch.int64)`.
    x = x.re if isinstance(x, Complex) else x
    if x.ndim != expected.rank and hint(x.size) == 1:
        x = x.reshape((1,) * expected.rank)
    x = cast(Term(x.builder, x.value), expected.dtype)
    return x.permute(expected.order) if expected.order else x
