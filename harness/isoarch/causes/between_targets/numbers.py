"""The numbers in which two values differ, whether they are arrays or text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np

from isoarch.comparison.values.floats import FORMATS, real_type
from isoarch.record.values import Leaf, Value
from isoarch.store.kinds import kind_named

MAX_PAIRS = 4096
MAX_TEXT_BYTES = 1 << 22
_Arrays = Sequence[tuple[Leaf, bytes | memoryview]]
_NUMBER = re.compile(
    r"(?<![\w.])([-+]?(?:0x[0-9a-f]+(?:\.[0-9a-f]*)?(?:p[-+]?\d{1,3})?|[0-9a-f]{16}\b|[0-9a-f]{8}\b(?!\.)"
    r"|\d{1,400}(?:\.\d*)?(?:e[-+]?\d+)?|nan\b|inf\b))",
    re.IGNORECASE,
)


class Pair(NamedTuple):
    a: int | float
    b: int | float
    dtype: str = ""
    """Empty for a number in a text."""


def printed_epsilon(pairs: Iterable[Pair]) -> float:
    """A text gives no type. Its numbers are doubles if any has digits that no float32 has."""
    single = all(_is_single(number) for pair in pairs for number in (pair.a, pair.b))
    return 2.0**-23 if single else 2.0**-52


def _is_single(number: float) -> bool:
    digits = len(Decimal(repr(number)).normalize().as_tuple().digits)
    with np.errstate(over="ignore"):
        nearest = float(np.float32(number))
    return number in (nearest, float(f"{nearest:.{digits}g}"))


def differing(a: Value, b: Value, nan_bits: bool) -> list[Pair]:
    """The first few thousand. Empty if the values differ in anything but numbers."""
    kind = kind_named(a.kind, a.name)
    if a.kind != b.kind or kind.arrays is None:
        return in_texts(a.read(), b.read()) if a.kind == b.kind and kind.textual else []
    return in_arrays([*kind.arrays(a)], [*kind.arrays(b)], nan_bits)


def in_arrays(ours: _Arrays, theirs: _Arrays, nan_bits: bool) -> list[Pair]:
    if [leaf for leaf, _ in ours] != [leaf for leaf, _ in theirs]:
        return []
    pairs: list[Pair] = []
    for (leaf, x), (_, y) in zip(ours, theirs, strict=True):
        if x != y and not (real_type(leaf.dtype) in FORMATS or "int" in leaf.dtype):
            return []
        found = (p for p in _in_leaf(leaf, x, y) if nan_bits or p.a == p.a or p.b == p.b)
        pairs += islice(found, MAX_PAIRS) if x != y else ()
    return pairs


def _in_leaf(leaf: Leaf, a: bytes | memoryview, b: bytes | memoryview) -> Iterator[Pair]:
    dtype = real_type(leaf.dtype)
    width = leaf.itemsize // (1 if dtype == leaf.dtype else 2)
    code = f"<{'i' if dtype.startswith('int') else 'u'}{width}"
    x, y = np.frombuffer(a, code), np.frombuffer(b, code)
    for index in np.flatnonzero(x != y):
        bits = int(x[index]), int(y[index])
        if dtype in FORMATS:
            form = FORMATS[dtype]
            yield Pair(float(form.value(bits[0])), float(form.value(bits[1])), dtype)
        else:
            yield Pair(*bits, dtype)


def in_texts(a: bytes, b: bytes) -> list[Pair]:
    if max(len(a), len(b)) > MAX_TEXT_BYTES:
        return []
    ours, theirs = (_NUMBER.split(text.decode(errors="replace")) for text in (a, b))
    # Padding follows a number's width.
    if [part.strip() for part in ours[::2]] != [part.strip() for part in theirs[::2]]:
        return []
    words = ((x, y) for x, y in zip(ours[1::2], theirs[1::2], strict=True) if x != y)
    try:
        return [Pair(_number(x, y), _number(y, x)) for x, y in islice(words, MAX_PAIRS)]
    except (ValueError, OverflowError):
        return []


def _number(word: str, counterpart: str) -> int | float:
    word = word.lower()
    if "0x" in word:
        return float.fromhex(word) if "p" in word or "." in word else int(word, 16)
    both = word + counterpart.lower()
    if len(both) in (16, 32) and re.fullmatch("[0-9a-f]*[a-df][0-9a-f]*", both):
        return int(word, 16)
    return int(word) if word.lstrip("+-").isdecimal() else float(word)
