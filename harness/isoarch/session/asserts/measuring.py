"""How much of its tolerance an assertion uses, by each library's own formula.

A function here takes the two operands and then the rest of what its library's does. It may raise
on operands that it can't read, and the assertion then counts as exact.
"""

from __future__ import annotations

import functools
import math
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from isoarch.record.tolerances import ACTUAL, BOUND, DESIRED, FACTOR, Setting
from isoarch.session.asserts.contents import is_approximation, unwatched

Reading = tuple[float, Setting, float, float, bool]
"""A margin, and the tolerance as the test gave it and as `Tolerance` has it."""
Formula = Callable[..., list[Reading]]
EXACT: Reading = (-1.0, (), 0.0, 0.0, True)
"""Stands for floats that are compared with no tolerance, beside others that have one."""
_OPERAND_NAMES = (
    (ACTUAL, "x", "a", "first", "input", "left"),
    (DESIRED, "expected", "y", "b", "second", "other", "right"),
)
FAR = sys.float_info.max
_SCALARS = (float, int, complex)


def _numbers(value: Any) -> Any:
    """A Python number, or an array of doubles or wider. A masked element is a NaN."""
    if (kind := type(value)) in _SCALARS:
        return value
    if isinstance(value, float):
        return float(value)
    if kind.__name__ == "ndarray" and value.dtype.char == "d" and value.ndim:
        return value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        with unwatched():
            dense = (value.dequantize() if value.is_quantized else value).detach().cpu().to_dense()
            wide = dense.to(torch.complex128 if dense.is_complex() else torch.float64)
            return wide.resolve_conj().resolve_neg().numpy()
    if isinstance(value, numbers.Number) and kind.__module__ != "numpy":
        return float(value)  # type: ignore[arg-type]
    numpy = sys.modules["numpy"]
    array = numpy.asarray(value)
    if array.dtype.kind not in "biufcO":
        raise TypeError(array.dtype)
    wide = float if array.dtype.kind == "O" else numpy.promote_types(array.dtype, float)
    array = array.astype(wide, copy=False)
    if kind is not numpy.ndarray and isinstance(value, numpy.ma.MaskedArray):
        return numpy.where(numpy.ma.getmaskarray(value), math.nan, array)
    return array if array.ndim or array.dtype.char in "gG" else array.item()


def _larger(a: Any, b: Any) -> Any:
    return max(a, b) if type(a) in _SCALARS and type(b) in _SCALARS else _numpy().maximum(a, b)


def _least(value: Any) -> float:
    least = value if type(value) in _SCALARS else _numpy().fmin.reduce(value, None, initial=FAR)
    return min(float(least), FAR)


def _numpy() -> Any:
    return sys.modules["numpy"]


def _share(actual: Any, desired: Any, allowed: Callable[[Any, Any], Any]) -> float:
    """Equal elements use none of it, and nor do two NaNs."""
    a, b = _numbers(actual), _numbers(desired)
    if type(a) in _SCALARS and type(b) in _SCALARS:
        if a == b or (a != a and b != b):
            return 0.0
        room = allowed(a, b)
        share = abs(a - b) / room if room else FAR
        return float(share) if share <= FAR else FAR
    numpy = _numpy()
    with numpy.errstate(all="ignore"):
        error = abs(a - b)
        shares = error / allowed(a, b)
        if not (worst := numpy.maximum.reduce(shares, None, initial=0)) <= FAR:
            spared = (a == b) | ((a != a) & (b != b))
            for mask in (getattr(each, "_mask", False) for each in (actual, desired)):
                spared = spared | mask
            worst = numpy.where(spared, 0, shares).max()
    return float(worst) if worst <= FAR else FAR


def _sum(a: Any, b: Any, rtol: Any, atol: Any) -> list[Reading]:
    rtol, atol = _numbers(rtol), _numbers(atol)
    if type(rtol) in _SCALARS and type(atol) in _SCALARS and not (rtol or atol):
        return [EXACT]
    share = _share(a, b, lambda _, b: atol + rtol * abs(b))
    least = _least(rtol), _least(atol)
    return [(share, (("rtol", least[0]), ("atol", least[1])), *least, True)]


def _absolute(a: Any, b: Any, room: float, name: str, given: float) -> list[Reading]:
    if not 0 < room < math.inf:
        return []
    return [(_share(a, b, lambda *_: room), ((name, float(given)),), 0.0, float(room), True)]


def _symmetric(a: Any, b: Any, rtol: float, atol: float, names: tuple[str, str]) -> list[Reading]:
    if not (rtol or atol):
        return [EXACT]
    share = _share(a, b, lambda a, b: _larger(rtol * _larger(abs(a), abs(b)), atol))
    rtol, atol = _least(float(rtol)), _least(float(atol))
    return [(share, ((names[0], rtol), (names[1], atol)), rtol, atol, False)]


def _varying(share: float, setting: Setting, room: Any, at: Any) -> list[Reading]:
    """For a tolerance of any form: an absolute and a relative one that it is never below."""
    if type(room) in _SCALARS and type(at) in _SCALARS:
        return [(share, setting, _least(room / abs(at)) if at else 0.0, _least(room), False)]
    with _numpy().errstate(all="ignore"):
        try:
            relative = _least(room / abs(at))
        except ValueError:
            relative = 0.0
    return [(share, setting, relative if relative < FAR else 0.0, _least(room), False)]


def assert_allclose(
    a: Any, b: Any, /, rtol: Any = 1e-7, atol: Any = 0, *_: Any, **__: Any
) -> list[Reading]:
    return _sum(a, b, rtol, atol)


def allclose(
    a: Any, b: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, *_: Any, **__: Any
) -> list[Reading]:
    return _sum(a, b, rtol, atol)


def masked_allclose(
    a: Any, b: Any, /, masked_equal: bool = True, rtol: Any = 1e-5, atol: Any = 1e-8
) -> list[Reading]:
    return _sum(a, b, rtol, atol)


def isclose(a: Any, b: Any, /, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> list[Reading]:
    return _symmetric(a, b, rel_tol, abs_tol, ("rel_tol", "abs_tol"))


def decimals(default: int, of_scalars: float = 1.5) -> Formula:
    def formula(a: Any, b: Any, /, decimal: int = default, *_: Any, **__: Any) -> list[Reading]:
        arrays = isinstance(a, _numpy().ndarray) or isinstance(b, _numpy().ndarray)
        return _absolute(a, b, (1.5 if arrays else of_scalars) * 10.0**-decimal, "decimal", decimal)

    return formula


def masked_approx(a: Any, b: Any, /, decimal: int = 6, *_: Any, **__: Any) -> list[Reading]:
    share, _setting, *tolerance = _sum(a, b, 10.0**-decimal, 1e-8)[0]
    return [(share, (("decimal", float(decimal)),), *tolerance)]  # type: ignore[list-item]


def digits(a: Any, b: Any, /, significant: int = 7, *_: Any, **__: Any) -> list[Reading]:
    a, b = float(a), float(b)
    size = (abs(a) + abs(b)) / 2
    power = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    room = 10.0 ** (power + 1 - int(significant))
    return _varying(_share(a, b, lambda *_: room), (("significant", float(significant)),), room, b)


def ulps(name: str) -> Formula:
    def formula(a: Any, b: Any, /, *rest: Any, **options: Any) -> list[Reading]:
        count, numpy = float(options.get(name, rest[0] if rest else 1)), _numpy()
        dtype = options.get("dtype", rest[1] if rest[1:] else None)
        a, b = numpy.asarray(a, dtype), numpy.asarray(b, dtype)
        # One measures by the larger's spacing, and the other counts the numbers in between.
        pick = numpy.maximum if name == "nulp" else numpy.minimum
        with numpy.errstate(all="ignore"):
            room = count * _numbers(numpy.spacing(pick(abs(a), abs(b))))
        share = _share(a, b, lambda *_: room)
        return _varying(share, ((name, count),), room, _numbers(b)) if count else []

    return formula


def almost_equal(
    a: Any, b: Any, /, places: int | None = None, msg: Any = None, delta: Any = None
) -> list[Reading]:
    if delta is not None:
        return _absolute(a, b, float(delta), "delta", delta)
    places = 7 if places is None else places
    return _absolute(a, b, 0.5 * 10.0**-places, "places", places)


def _pairs(a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
    if issubclass(type(a), dict) and issubclass(type(b), dict):
        a, b = [dict.get(a, key) for key in dict.keys(b)], list(dict.values(b))
    if issubclass(type(a), list | tuple) and issubclass(type(b), list | tuple):
        for pair in zip(a, b, strict=True):
            yield from _pairs(*pair)
    else:
        yield a, b


def assert_close(a: Any, b: Any, /, rtol: Any = None, atol: Any = None, **_: Any) -> list[Reading]:
    torch, found = sys.modules["torch"], []

    def dtype(value: Any) -> Any:
        if type(value).__module__ == "numpy" and isinstance(value, _numpy().ndarray):
            return getattr(torch, value.dtype.name)
        kinds = ((numbers.Integral, torch.int64), (numbers.Number, torch.float64))
        return next((d for kind, d in kinds if isinstance(value, kind)), None) or value.dtype

    for x, y in _pairs(a, b):
        if x is not None and not isinstance(x, bool):
            usual = torch.testing._comparison.default_tolerances(dtype(x), dtype(y))
            if rtol is not None or any(usual):
                found += _sum(x, y, *(usual if rtol is None else (rtol, atol)))
    return found


def old_torch(
    a: Any, b: Any, /, rtol: Any = None, atol: Any = None, *_: Any, **__: Any
) -> list[Reading]:
    torch = sys.modules["torch"]
    usual = {torch.float16: (1e-3, 1e-3), torch.float32: (1e-4, 1e-5), torch.float64: (1e-5, 1e-8)}
    if rtol is None:
        dtypes = [each.dtype for each in (a, b) if isinstance(each, torch.Tensor)]
        dtypes += [] if isinstance(a, torch.Tensor) else [torch.tensor(a).dtype]
        rtol, atol = map(max, zip(*(usual.get(each, (0, 0)) for each in dtypes), strict=True))
    return _sum(a, b, rtol, atol)


def tables(exact: bool) -> Formula:
    def formula(a: Any, b: Any, /, *rest: Any, **options: Any) -> list[Reading]:
        # Where the options stand among the arguments has changed from release to release.
        if len(rest) > 1 or options.get("check_exact", exact) is True:
            return []
        rtol, atol = options.get("rtol", 1e-5), options.get("atol", 1e-8)
        a = a.reindex_like(b) if options.get("check_like") else a
        columns = zip(_float_columns(a), _float_columns(b), strict=True)
        pairs = [(x, y) for x, y in columns if x is not None and y is not None]
        return [each for x, y in pairs for each in _symmetric(x, y, rtol, atol, ("rtol", "atol"))]

    return formula


def _float_columns(table: Any) -> Iterator[Any]:
    is_frame = hasattr(table, "columns")
    for column in (c for _, c in table.items()) if is_frame else [table]:
        if not hasattr(column, "to_numpy"):
            yield column
        elif column.dtype.kind in "fc":
            yield column.to_numpy(complex if column.dtype.kind == "c" else float, na_value=math.nan)
        else:
            yield None


def equality(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    """`a == b`, where either may be or hold a `pytest.approx`."""
    found = []
    for x, y in _pairs(a, b):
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
        _share(x, y, lambda _, b: _larger(rtol * abs(b), atol))
        for x, y in _pairs(actual, wanted)
        if not (y is None or isinstance(y, str | bool))
    )
    return [(max(shares), (("rel", rtol), ("abs", atol)), rtol, atol, False)]


def below(error: Any, bound: Any, divisor: Any = 1.0, at: Any = 0.0) -> list[Reading]:
    """`error < bound`, where the error is a difference from `at`, over `divisor`."""
    error, bound = _numbers(error), _numbers(bound)
    if not (_least(bound) > 0 or _numpy().any(bound > 0)):
        return []
    share = _share(_larger(error, 0.0), 0.0, lambda *_: bound)
    setting = ((BOUND, float(bound)),) if type(bound) in _SCALARS else ((FACTOR, 1.0),)
    if divisor is None:
        return [(share, setting, _least(bound), 0.0, False)]
    return _varying(share, setting, bound * abs(_numbers(divisor)), _numbers(at))


def less(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    return below(a, b)


def greater(a: Any, b: Any, /, *_: Any, **__: Any) -> list[Reading]:
    return below(b, a)


def between(low: Any, value: Any, high: Any) -> list[Reading]:
    half = (float(high) - float(low)) / 2
    return _absolute(value, float(low) + half, half, BOUND, half)


_OF_NUMPY: dict[str, Formula] = {"allclose": allclose, "isclose": allclose}
FORMULAS: dict[str, dict[str, Formula]] = {
    # By the start of a function's module, the more particular first.
    "numpy.ma": {
        "allclose": masked_allclose,
        "assert_almost_equal": decimals(7, of_scalars=0.5),
        "assert_array_almost_equal": decimals(6),
        "assert_array_approx_equal": masked_approx,
    },
    "numpy": {
        **_OF_NUMPY,
        "assert_allclose": assert_allclose,
        "assert_almost_equal": decimals(7),
        "assert_array_almost_equal": decimals(6),
        "assert_approx_equal": digits,
        "assert_array_almost_equal_nulp": ulps("nulp"),
        "assert_array_max_ulp": ulps("maxulp"),
    },
    "torch": {**_OF_NUMPY, "assert_close": assert_close, "assert_allclose": old_torch},
    "jax": _OF_NUMPY,
    "math": {"isclose": isclose},
    "cmath": {"isclose": isclose},
    "unittest": {"assertAlmostEqual": almost_equal},
    "pandas": {
        **dict.fromkeys(("assert_frame_equal", "assert_series_equal"), tables(exact=False)),
        **dict.fromkeys(("assert_extension_array_equal", "assert_almost_equal"), tables(False)),
        "assert_index_equal": tables(exact=True),
    },
}
BOUNDS: dict[str, Formula] = {
    **dict.fromkeys(("assertLess", "assertLessEqual", "assert_array_less"), less),
    **dict.fromkeys(("assertGreater", "assertGreaterEqual"), greater),
}
"""These have a tolerance only where they are handed an error."""


def formula_of(function: Any) -> Formula | None:
    # A tensor's method has no module.
    owner = type(getattr(function, "__self__", None)).__mro__[-2]
    module = getattr(function, "__module__", None) or owner.__module__
    return _formula(str(module), str(getattr(function, "__name__", "")))


@functools.cache
def _formula(module: str, name: str) -> Formula | None:
    rows = (row for start, row in FORMULAS.items() if f"{module}.".startswith(f"{start}."))
    return next(rows, {}).get(name)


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
