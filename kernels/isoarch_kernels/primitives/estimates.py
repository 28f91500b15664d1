"""Shortcuts for the float32 functions whose formulas take long in float64.

An estimate comes within ERROR of the formula's float64. So if both ends of that range round alike,
the formula does too, and a CPU runs it for only about one element in a thousand. The polynomials
are Chebyshev fits, with the constant term first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from isoarch_kernels.core import storage
from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import FLOAT32, FLOAT64
from isoarch_kernels.core.nodes import Kind, Primitive, Source, Type
from isoarch_kernels.core.planner import Planner
from isoarch_kernels.core.scalar import Assembler, Lane, Program, fma, select
from isoarch_kernels.core.shapes import broadcast
from isoarch_kernels.core.views import View
from isoarch_kernels.primitives import elementwise, layout, mathlib
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.mathlib import horner

ERROR = 2.0**-36
# With fewer elements, it is worth more that the formula fuses with its neighbours.
FEWEST = 1 << 12

_FORM = mathlib.FORMATS[FLOAT64]
_HALF_PI = 1.5707963267948966, 6.123233995736766e-17
# fmt: off
# 2**r, for |r| <= 1/2
_EXP2 = (1.0, 0.69314718055683, 0.24022650695889, 0.055504109063259, 0.0096181291352361,
         0.0013333478473685, 0.00015403475186531, 1.5303700711366e-05, 1.3250805517502e-06)
# atan(r) / r in r², for r <= tan(π/8)
_ATAN = (0.99999999999924, -0.33333333276865, 0.19999993047558, -0.14285386322017,
         0.11103452683649, -0.089925136547891, 0.069740180276106, -0.037651893081283)
# erfc(x) exp(x²) / t in t - 1/5, where t = 1 / (x + 3) and x <= 10.5
_ERFC = (1.2769783815505, 6.9646658238141, 29.062484119401, 89.952829496131, 187.56884441656,
         176.06007629872, -273.28295473314, -959.95651930344, 153.80645570443, 4034.3390385136,
         583.69889837251, -18232.622166927, -1354.6907731273, 70186.053074881)
# erfinv(x) / x in w - 3, where w = -log(1 - x²) is below 6
_ERFINV = (1.6235420064648, 0.24163040416064, -0.0057381352199645, -0.00083618174750023,
           0.00019506131884128, -1.2716468315017e-05, -1.7479933587746e-06, 4.5001723156334e-07,
           -2.3694913722038e-08, -5.4788933979435e-09, 1.1131399560943e-09, -2.8991774207414e-11,
           -1.78382853769e-11, 2.4151650716445e-12, 7.092913220752e-14, -3.6249992767187e-14,
           1.726000464724e-15)
# fmt: on
# Padé's tan(r) / r, in r²
_TAN = (135135, -17325, 378, -1), (135135, -62370, 3150, -28)


def _only(serves: Lane, estimate: Lane) -> Lane:
    """A NaN leaves the element to the formula."""
    return select(serves, estimate, estimate.like(math.nan))


def _binade(x: Lane, factor: float) -> tuple[Lane, Lane]:
    """The whole number n that is nearest to x * factor, and 2**n."""
    shifted = fma(x, factor, _FORM.shifter + _FORM.bias)
    return shifted - (_FORM.shifter + _FORM.bias), (shifted.bits() << 52).bitcast(FLOAT64)


def _exp2(x: Lane) -> Lane:
    x = x.at_least(-200).at_most(200)
    n, scale = _binade(x, 1)
    return horner(x - n, _EXP2) * scale


def _expm1(x: Lane) -> Lane:
    clamped = x.at_least(-40).at_most(100)
    n, scale = _binade(clamped, mathlib.LOG2_E)
    r = fma(n, -mathlib.LN2, clamped)
    # The sum has x's sign already, unless x is -0.
    return fma(horner(r, _FORM.exp) * r, scale, scale - 1).with_sign_of(x)


def _sinh(x: Lane) -> Lane:
    t = _expm1(abs(x))
    return ((t + t / (t + 1)) * 0.5).with_sign_of(x)


def _tan(x: Lane) -> Lane:
    shifted = fma(x, 1 / _HALF_PI[0], _FORM.shifter)
    turns = shifted - _FORM.shifter
    r = fma(turns, -_HALF_PI[1], fma(turns, -_HALF_PI[0], x))
    sine, cosine = horner(r * r, _TAN[0]) * r, horner(r * r, _TAN[1])
    is_even = (shifted.bits() & 1).eq(0)
    return _only(abs(x) < 2.0**24, select(is_even, sine, -cosine) / select(is_even, cosine, sine))


def _atan2(y: Lane, x: Lane) -> Lane:
    a, b = abs(y), abs(x)
    small, large = select(a > b, b, a), select(a > b, a, b)
    is_turned = small > large * 0.41421356
    r = select(is_turned, small - large, small) / select(is_turned, small + large, large)
    angle = fma(horner(r * r, _ATAN), r, select(is_turned, math.pi / 4, r.like(0)))
    angle = select(a > b, math.pi / 2 - angle, angle)
    return select(x < 0, math.pi - angle, angle).with_sign_of(y)


def _other_side(x: Lane) -> Lane:
    return ((1 - x) * (x + 1)).apply("sqrt")


def _erfc(x: Lane) -> Lane:
    a = abs(x).at_most(10.5)
    t = 1 / (a + 3)
    tail = horner(t - 0.2, _ERFC) * t * _exp2(a * a * -mathlib.LOG2_E)
    return select(x < 0, 2 - tail, tail)


def _erfinv(x: Lane) -> Lane:
    w = -mathlib.log((1 - x) * (x + 1))
    return _only(w < 6, horner(w - 3, _ERFINV) * x)


def _inlined(formula: Callable[..., Term], operands: list[Lane]) -> Lane:
    """An elementwise formula, as instructions."""
    known = {op.name: op for op in (*elementwise.PRIMITIVES, *layout.PRIMITIVES)}
    builder, assembler = Builder(known, Source("a formula", 0)), operands[0].assembler
    inputs = [builder.input(Type(x.dtype, ())) for x in operands]
    result = formula(*inputs)
    lanes = {term.value: x for term, x in zip(inputs, operands, strict=True)}
    for node in builder.nodes:
        given, (made,) = [lanes[value] for value in node.inputs], node.outputs
        if node.is_constant:
            lanes[made] = storage.constant(assembler, node.attrs["value"], made.type.dtype)
        elif node.primitive.kernel and node.primitive.kind is Kind.ELEMENTWISE:
            lanes[made] = node.primitive.kernel(*given, **node.attrs)
        else:
            (lanes[made],) = given  # a view of one element
    return lanes[result.value]


def _row(name: str, formula: Callable[..., Term], estimate: Callable[..., Lane]) -> Primitive:
    @functools.cache
    def program(count: int) -> Program:
        assembler = Assembler()
        operands = [assembler.load(i, FLOAT32) for i in range(count)]
        near = estimate(*(x.convert(FLOAT64) for x in operands))
        low, high = ((near * (1 + side * ERROR)).convert(FLOAT32) for side in (-1, 1))
        return assembler.finish(select(low.eq(high), low, _inlined(formula, operands)))

    def kernel(planner: Planner, *operands: View) -> View:
        result = planner.empty(Type(FLOAT32, broadcast(*(x.shape for x in operands))))
        planner.map(program(len(operands)), [x.broadcast(result.shape) for x in operands], [result])
        return result

    return Primitive(
        name,
        Kind.SHORTCUT,
        elementwise.check_floats,
        elementwise.BINARY if name == "atan2" else elementwise.UNARY,
        kernel=kernel,
        composite=formula,
        suits=lambda *types: types[0].dtype is FLOAT32 and any(x.size >= FEWEST for x in types),
    )


# By the name of its formula, in functions.py.
ESTIMATES: dict[str, Callable[..., Lane]] = {
    "exp2": _exp2,
    "expm1": _expm1,
    "sinh": _sinh,
    "tan": _tan,
    "atan2": _atan2,
    "asin": lambda x: _atan2(x, _other_side(x)),
    "acos": lambda x: _atan2(_other_side(x), x),
    "erfc": _erfc,
    "erfinv": _erfinv,
}
PRIMITIVES = tuple(_row(name, getattr(f, name), estimate) for name, estimate in ESTIMATES.items())
