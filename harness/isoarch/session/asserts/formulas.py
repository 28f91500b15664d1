"""The tolerance of each library's assertions, by that library's own formula.

A formula takes the two operands, and then the rest of its function's arguments. It may raise on
operands that it can't read, and the assertion then counts as exact.
"""

from __future__ import annotations

import functools
import math
import numbers
import sys
from collections.abc import Iterator
from typing import Any

from isoarch.session.asserts.shares import (
    Formula,
    Reading,
    absolute,
    additive,
    as_numbers,
    loaded_numpy,
    pairs_in,
    share_of,
    symmetric,
    varying,
)


def assert_allclose(
    a: Any, b: Any, /, rtol: Any = 1e-7, atol: Any = 0, *_: Any, **__: Any
) -> list[Reading]:
    return additive(a, b, rtol, atol)


def allclose(
    a: Any, b: Any, /, rtol: Any = 1e-5, atol: Any = 1e-8, *_: Any, **__: Any
) -> list[Reading]:
    return additive(a, b, rtol, atol)


def masked_allclose(
    a: Any, b: Any, /, masked_equal: bool = True, rtol: Any = 1e-5, atol: Any = 1e-8
) -> list[Reading]:
    return additive(a, b, rtol, atol)


def isclose(a: Any, b: Any, /, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> list[Reading]:
    return symmetric(a, b, rel_tol, abs_tol, ("rel_tol", "abs_tol"))


def decimals(default: int, of_scalars: float = 1.5) -> Formula:
    def formula(a: Any, b: Any, /, decimal: int = default, *_: Any, **__: Any) -> list[Reading]:
        arrays = isinstance(a, loaded_numpy().ndarray) or isinstance(b, loaded_numpy().ndarray)
        return absolute(a, b, (1.5 if arrays else of_scalars) * 10.0**-decimal, "decimal", decimal)

    return formula


def masked_approx(a: Any, b: Any, /, decimal: int = 6, *_: Any, **__: Any) -> list[Reading]:
    share, _setting, *tolerance = additive(a, b, 10.0**-decimal, 1e-8)[0]
    return [(share, (("decimal", float(decimal)),), *tolerance)]  # type: ignore[list-item]


def digits(a: Any, b: Any, /, significant: int = 7, *_: Any, **__: Any) -> list[Reading]:
    a, b = float(a), float(b)
    size = (abs(a) + abs(b)) / 2
    power = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    room = 10.0 ** (power + 1 - int(significant))
    return varying(share_of(a, b, lambda *_: room), (("significant", float(significant)),), room, b)


def ulps(name: str) -> Formula:
    def formula(a: Any, b: Any, /, *rest: Any, **options: Any) -> list[Reading]:
        count, numpy = float(options.get(name, rest[0] if rest else 1)), loaded_numpy()
        dtype = options.get("dtype", rest[1] if rest[1:] else None)
        a, b = numpy.asarray(a, dtype), numpy.asarray(b, dtype)
        # One measures by the larger's spacing, and the other counts the numbers in between.
        pick = numpy.maximum if name == "nulp" else numpy.minimum
        with numpy.errstate(all="ignore"):
            room = count * as_numbers(numpy.spacing(pick(abs(a), abs(b))))
        share = share_of(a, b, lambda *_: room)
        return varying(share, ((name, count),), room, as_numbers(b)) if count else []

    return formula


def almost_equal(
    a: Any, b: Any, /, places: int | None = None, msg: Any = None, delta: Any = None
) -> list[Reading]:
    if delta is not None:
        return absolute(a, b, float(delta), "delta", delta)
    places = 7 if places is None else places
    return absolute(a, b, 0.5 * 10.0**-places, "places", places)


def assert_close(a: Any, b: Any, /, rtol: Any = None, atol: Any = None, **_: Any) -> list[Reading]:
    torch, found = sys.modules["torch"], []

    def dtype(value: Any) -> Any:
        if type(value).__module__ == "numpy" and isinstance(value, loaded_numpy().ndarray):
            return getattr(torch, value.dtype.name)
        kinds = ((numbers.Integral, torch.int64), (numbers.Number, torch.float64))
        return next((d for kind, d in kinds if isinstance(value, kind)), None) or value.dtype

    for x, y in pairs_in(a, b):
        if x is not None and not isinstance(x, bool):
            usual = torch.testing._comparison.default_tolerances(dtype(x), dtype(y))
            if rtol is not None or any(usual):
                found += additive(x, y, *(usual if rtol is None else (rtol, atol)))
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
    return additive(a, b, rtol, atol)


def tables(exact: bool) -> Formula:
    def formula(a: Any, b: Any, /, *rest: Any, **options: Any) -> list[Reading]:
        # Where the options stand among the arguments has changed from release to release.
        if len(rest) > 1 or options.get("check_exact", exact) is True:
            return []
        rtol, atol = options.get("rtol", 1e-5), options.get("atol", 1e-8)
        a = a.reindex_like(b) if options.get("check_like") else a
        columns = zip(_float_columns(a), _float_columns(b), strict=True)
        pairs = [(x, y) for x, y in columns if x is not None and y is not None]
        return [each for x, y in pairs for each in symmetric(x, y, rtol, atol, ("rtol", "atol"))]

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


def formula_of(function: Any) -> Formula | None:
    # A tensor's method has no module.
    owner = type(getattr(function, "__self__", None)).__mro__[-2]
    module = getattr(function, "__module__", None) or owner.__module__
    return _formula(str(module), str(getattr(function, "__name__", "")))


@functools.cache
def _formula(module: str, name: str) -> Formula | None:
    rows = (row for start, row in FORMULAS.items() if f"{module}.".startswith(f"{start}."))
    return next(rows, {}).get(name)
