"""Applying a rule where an operand or a result is complex."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.utils._pytree import tree_leaves

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64, DType
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import cast
from isoarch_kernels.torch.rules import complexes

REFUSAL = "the engine has no rule for it on complex numbers. Use torch.view_as_real."
_FACTORS = ("alpha", "value")


def has_complex(values: Sequence[Any]) -> bool:
    return any(isinstance(x, Complex | complex) for x in tree_leaves(values))


def taken(x: Term, is_complex: bool) -> Term | Complex:
    """A graph's input. A complex tensor comes as a real one, with a last axis of two."""
    return Complex.from_pairs(x) if is_complex else x


def given(x: Term | Complex) -> Term:
    return x.pairs() if isinstance(x, Complex) else x


def _part(x: Any, is_real: bool) -> Any:
    if isinstance(x, list | tuple):
        return [_part(item, is_real) for item in x]
    if isinstance(x, Complex):
        return x.re if is_real else x.im
    if isinstance(x, Term):
        return x if is_real else Term(x.builder, x.zeros().value, x.weak)
    return x if x is None else x.real if is_real else x.imag


def on_each(function: Callable[..., Any], *args: Any) -> Any:
    """For a function that moves data, or else tells of a layout."""
    re, im = (
        function(*(_part(x, is_real) if isinstance(x, Complex) else x for x in args))
        for is_real in (True, False)
    )
    return Complex(re, im) if isinstance(re, Term) else re


def by_parts(
    name: str, named: Mapping[str, Any], rule: Callable[[list[Any]], Any]
) -> list[Complex]:
    """The real rule, on each part."""
    is_linear = name in complexes.LINEAR and named.get("reduce") in (None, "add")
    if not is_linear or has_complex([x for key, x in named.items() if key not in complexes.DATA]):
        raise UnsupportedError(REFUSAL)
    # Only in a range are these numbers, and not positions.
    data = complexes.DATA - (set() if name == "linspace" else {"start", "end"})
    re, im = (
        rule([_part(x, is_real) if key in data else x for key, x in named.items()])
        for is_real in (True, False)
    )
    return list(map(Complex.of, re) if name in complexes.REAL else map(Complex, re, im))


def _common(operands: Sequence[Any], result: DType) -> DType:
    """The dtype of the parts: the result's, or for a comparison that of the tensors."""
    if result.part.is_float:
        return result.part
    terms = [
        x.re if isinstance(x, Complex) else x for x in operands if isinstance(x, Complex | Term)
    ]
    floats = [x for x in terms if x.dtype.is_float and not x.weak]
    deciding = [x for x in floats if x.ndim] or floats
    return FLOAT64 if any(x.dtype is FLOAT64 for x in deciding) else FLOAT32


def promoted(builder: Builder, named: Mapping[str, Any], result: DType) -> list[Any]:
    """A pointwise operator's operands, as complex numbers of one dtype."""
    dtype = _common(list(named.values()), result)

    def operand(name: str, x: Any) -> Any:
        if isinstance(x, Complex | Term):
            return Complex.of(x).each(lambda part: Term(builder, cast(part, dtype).value))
        if x is None or name == "exponent" or (name in _FACTORS and x == 1):
            return x
        return Complex(builder.full((), x.real, dtype), builder.full((), x.imag, dtype))

    return [operand(name, x) for name, x in named.items()]
