"""The tolerance of a comparison: `==` with `pytest.approx`, a bound, or a call of `allclose`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from isoarch.record.tolerances import ACTUAL, BOUND, DESIRED, FACTOR
from isoarch.session.asserts.contents import is_approximation
from isoarch.session.asserts.formulas import almost_equal, formula_of
from isoarch.session.asserts.shares import (
    EXACT,
    SCALARS,
    Formula,
    Reading,
    absolute,
    as_numbers,
    larger,
    least_of,
    loaded_numpy,
    pairs_in,
    share_of,
    varying,
)

_NEVER_ROUNDED = (int, bool, str, bytes)
_OPERAND_NAMES = (
    (ACTUAL, "x", "a", "first", "input", "left"),
    (DESIRED, "expected", "y", "b", "second", "other", "right"),
)


def equality(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    """`a == b`, where either may be or hold a `pytest.approx`."""
    if type(a) in _NEVER_ROUNDED and type(b) in _NEVER_ROUNDED:
        return []
    found = []
    for x, y in pairs_in(a, b):
        x, y = (y, x) if is_approximation(x) else (x, y)
        if is_approximation(y):
            found += _approximately(x, y)
        elif not (x is None or issubclass(type(x), str | bytes | int)):
            found.append(EXACT)
    return found


def _approximately(actual: Any, approx: Any) -> list[Reading]:
    atol = 1e-12 if approx.abs is None else float(approx.abs)
    rtol = float(approx.rel) if approx.rel is not None else 1e-6 if approx.abs is None else 0.0
    if not (rtol or atol):
        return [EXACT]
    wanted = approx.expected
    if isinstance(wanted, Sequence) and len(actual) == len(wanted):
        actual, wanted = list(actual), list(wanted)
    shares = (
        share_of(x, y, lambda _, b: larger(rtol * abs(b), atol))
        for x, y in pairs_in(actual, wanted)
        if not (y is None or isinstance(y, str | bool))
    )
    return [(max(shares), (("rel", rtol), ("abs", atol)), rtol, atol, False)]


def below(error: Any, bound: Any, divisor: Any = 1.0, at: Any = 0.0) -> list[Reading]:
    """`error < bound`, where the error is a difference from `at`, over `divisor`."""
    error, bound = as_numbers(error), as_numbers(bound)
    if not (least_of(bound) > 0 or loaded_numpy().any(bound > 0)):
        return []
    share = share_of(larger(error, 0.0), 0.0, lambda *_: bound)
    setting = ((BOUND, float(bound)),) if type(bound) in SCALARS else ((FACTOR, 1.0),)
    if divisor is None:
        return [(share, setting, least_of(bound), 0.0, False)]
    return varying(share, setting, bound * abs(as_numbers(divisor)), as_numbers(at))


def less(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    return below(a, b)


def greater(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    return below(b, a)


def between(low: Any, value: Any, high: Any) -> list[Reading]:
    half = (float(high) - float(low)) / 2
    return absolute(value, float(low) + half, half, BOUND, half)


BOUNDS: dict[str, Formula] = {
    **dict.fromkeys(("assertLess", "assertLessEqual", "assert_array_less"), less),
    **dict.fromkeys(("assertGreater", "assertGreaterEqual"), greater),
}
"""These have a tolerance only where the source shows that they bound an error."""


def split(args: Sequence[Any], options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A call's two operands by their roles, and its other keywords."""
    if len(args) > 1:
        return {ACTUAL: args[0], DESIRED: args[1]}, options
    operands, others = dict(zip((ACTUAL, DESIRED), args, strict=False)), dict(options)
    for names in _OPERAND_NAMES[len(operands) :]:
        if given := next((name for name in names if name in others), None):
            operands[names[0]] = others.pop(given)
    return operands, others


def of_call(function: Any, args: Sequence[Any], options: dict[str, Any]) -> list[Reading]:
    """Of a call such as `np.allclose(a, b)` or `a.allclose(b)`."""
    if (formula := formula_of(function)) is None:
        return [EXACT]
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType | type):
        args = (owner, *args)
    operands, others = split(args, options)
    return formula(operands[ACTUAL], operands[DESIRED], *args[2:], **others)


def _of_held_call(held: dict[str, Any]) -> list[Reading]:
    function, args, options = held.pop("()"), list[Any](), {}
    del held["answer"]
    for key, value in held.items():
        if key.startswith("**"):
            options.update(value)
        elif key.isidentifier():
            options[key] = value
        else:
            # An iterator has been used up by now.
            args += value if key.startswith("*") else [value]
    return of_call(function, args, options)


def _scaled(held: dict[str, Any]) -> list[Reading]:
    return [(share, ((FACTOR, 1.0),), *rest) for share, _, *rest in below(**held)]  # type: ignore[misc]


def _rounded(error: Any, places: int) -> list[Reading]:
    return almost_equal(error, 0.0, places)


PLAIN: dict[str, Callable[[dict[str, Any]], list[Reading]]] = {
    # By the form that `bounds` found. Each takes the values that were held for it.
    "below": lambda held: below(**held),
    "scaled": _scaled,
    "relative": lambda held: below(**held, divisor=None),
    "between": lambda held: between(*held.values()),
    "rounded": lambda held: _rounded(*held.values()),
    "equality": lambda held: equality(*held.values()),
    "predicate": _of_held_call,
}
