"""The share of a tolerance that two operands use, for each form that a tolerance takes."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Iterator
from typing import Any

from isoarch.record.tolerances import Setting
from isoarch.session.asserts.contents import unwatched

Reading = tuple[float, Setting, float, float, bool]
"""The margin, the tolerance as the test gave it, and `Tolerance`'s `rtol`, `atol` and `adds`.

A plain tuple, since a child process sends it with `marshal`."""
Formula = Callable[..., list[Reading]]
EXACT: Reading = (-1.0, (), 0.0, 0.0, True)
"""Stands for floats that are compared with no tolerance, beside others that have one."""
FAR = sys.float_info.max
SCALARS = (float, int, complex)
_PIECE = 1 << 14
"""Larger arrays are measured a piece at a time, so that the temporaries stay in the cache."""


def as_numbers(value: Any) -> Any:
    """A Python number, or an array of doubles or wider. A masked element is a NaN."""
    if (kind := type(value)) in SCALARS:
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


def larger(a: Any, b: Any) -> Any:
    return max(a, b) if type(a) in SCALARS and type(b) in SCALARS else loaded_numpy().maximum(a, b)


def least_of(value: Any) -> float:
    least = (
        value if type(value) in SCALARS else loaded_numpy().fmin.reduce(value, None, initial=FAR)
    )
    return min(float(least), FAR)


def loaded_numpy() -> Any:
    return sys.modules["numpy"]


def share_of(actual: Any, desired: Any, allowed: Callable[[Any, Any], Any]) -> float:
    """The largest share of `allowed(a, b)`. Equal elements use none, and nor do two NaNs."""
    a, b = as_numbers(actual), as_numbers(desired)
    if type(a) in SCALARS and type(b) in SCALARS:
        if a == b or (a != a and b != b):
            return 0.0
        room = allowed(a, b)
        share = abs(a - b) / room if room else FAR
        return float(share) if share <= FAR else FAR
    numpy = loaded_numpy()
    with numpy.errstate(all="ignore"):
        is_large = max(getattr(a, "size", 1), getattr(b, "size", 1)) > 4 * _PIECE
        if is_large and not numpy.ndim(allowed(1.0, 1.0)):
            flags = ["external_loop", "buffered", "zerosize_ok"]
            pieces = numpy.nditer([a, b], flags, buffersize=_PIECE)
            worst = numpy.max([0, *((abs(x - y) / allowed(x, y)).max() for x, y in pieces)])
            if worst <= FAR:
                return float(worst)
        shares = abs(a - b) / allowed(a, b)
        if not (worst := numpy.maximum.reduce(shares, None, initial=0)) <= FAR:
            spared = (a == b) | ((a != a) & (b != b))
            for mask in (getattr(each, "_mask", False) for each in (actual, desired)):
                spared = spared | mask
            worst = numpy.where(spared, 0, shares).max()
    return float(worst) if worst <= FAR else FAR


def additive(a: Any, b: Any, rtol: Any, atol: Any) -> list[Reading]:
    """`atol + rtol * abs(b)`."""
    rtol, atol = as_numbers(rtol), as_numbers(atol)
    if type(rtol) in SCALARS and type(atol) in SCALARS and not (rtol or atol):
        return [EXACT]
    share = share_of(a, b, lambda _, b: atol + rtol * abs(b))
    least = least_of(rtol), least_of(atol)
    return [(share, (("rtol", least[0]), ("atol", least[1])), *least, True)]


def absolute(a: Any, b: Any, room: float, name: str, given: float) -> list[Reading]:
    if not 0 < room < math.inf:
        return []
    return [(share_of(a, b, lambda *_: room), ((name, float(given)),), 0.0, float(room), True)]


def symmetric(a: Any, b: Any, rtol: float, atol: float, names: tuple[str, str]) -> list[Reading]:
    """The larger of `atol` and `rtol` times the larger operand."""
    if not (rtol or atol):
        return [EXACT]
    share = share_of(a, b, lambda a, b: larger(rtol * larger(abs(a), abs(b)), atol))
    rtol, atol = least_of(float(rtol)), least_of(float(atol))
    return [(share, ((names[0], rtol), (names[1], atol)), rtol, atol, False)]


def varying(share: float, setting: Setting, room: Any, at: Any) -> list[Reading]:
    """For any other tolerance, which allows `room` at `at`: an `rtol` and `atol` below it."""
    if type(room) in SCALARS and type(at) in SCALARS:
        return [(share, setting, least_of(room / abs(at)) if at else 0.0, least_of(room), False)]
    with loaded_numpy().errstate(all="ignore"):
        try:
            relative = least_of(room / abs(at))
        except ValueError:
            relative = 0.0
    return [(share, setting, relative if relative < FAR else 0.0, least_of(room), False)]


def pairs_in(a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
    """The corresponding leaves of two nests of dicts, lists and tuples."""
    if issubclass(type(a), dict) and issubclass(type(b), dict):
        a, b = [dict.get(a, key) for key in dict.keys(b)], list(dict.values(b))
    if issubclass(type(a), list | tuple) and issubclass(type(b), list | tuple):
        for pair in zip(a, b, strict=True):
            yield from pairs_in(*pair)
    else:
        yield a, b
