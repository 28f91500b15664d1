"""What one line's assertions were handed in one test, and comparing that between targets.

For each call, the bytes hold its arrays, each after a line that `record.assertions` words, and
then an empty line. A large array that is repeated points back to its bytes. Only values whose
digests differ are ever taken apart.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
import struct
from collections.abc import Iterable, Iterator

from isoarch.comparison.values.arrays import ArrayDifferences, Arrays, compare_arrays, describe
from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.errors import InputError
from isoarch.record.assertions import END_OF_CALL, REPEAT, is_desired, leaf_of, line_of
from isoarch.record.values import MAX_VALUE_BYTES, Check, Leaf
from isoarch.verdict import Verdict
from isoarch.wording import counted

_Call = list[tuple[Leaf, bytes]]
_WIDER = {"int32": "int64", "uint32": "uint64"}
_REPEAT = re.compile(REPEAT + rb"(\d{1,19}) ")


def compare(expected: bytes, actual: bytes, check: Check) -> Finding:
    """Calls with the same dtypes and shapes on both sides are compared, and any others counted."""
    if expected == actual:
        return IDENTICAL
    counts = [sum(1 for _ in calls_in(data)) for data in (expected, actual)]
    if counts[0] != counts[1]:
        summary = f"it was reached {counts[1]:,} times here, against {counts[0]:,}"
        return Finding(Verdict.DIFFERENT, False, summary)
    if check.short_words:
        expected, actual = _widened(expected, actual), _widened(actual, expected)
    unlike: dict[int, Finding] = {}
    singles: dict[int, list[int]] = {}
    for number, (a, b) in enumerate(
        zip(_kept(expected, check), _kept(actual, check), strict=True), 1
    ):
        ours, theirs = (Arrays(tuple(leaf for leaf, _ in call), b"") for call in (a, b))
        if ours.leaves != theirs.leaves:
            unlike[number] = next(iter(unlike.values()), None) or compare_arrays(
                ours, theirs, check
            )
        elif narrow := [i for i, (leaf, x) in enumerate(a) if _are_singles(leaf, x, b[i][1])]:
            singles[number] = narrow

    def alike(data: bytes) -> Iterator[_Call]:
        for number, call in enumerate(_kept(data, check), 1):
            yield [] if number in unlike else _narrowed(call, singles.get(number, ()))

    found = compare_arrays(_joined(alike(expected)), _joined(alike(actual)), check)
    if not found.passed and counts[0] > 1 and isinstance(found.evidence, ArrayDifferences):
        array = found.evidence.arrays[0]
        call, leaf = _holder(alike(expected), array.leaf, array.first)
        note = f"{counts[0]:,} calls are joined; the first to differ is call {call:,}"
        found = dataclasses.replace(found, detail=(*found.detail, f"{note}, {describe(leaf)}"))
    for number, first in itertools.islice(unlike.items(), 1):
        summary = f"{first.summary} in {counted(len(unlike), 'call')}, from call {number:,}"
        if found.passed:
            return dataclasses.replace(first, summary=summary)
        return dataclasses.replace(found, detail=(*found.detail, f"also, {summary}", *first.detail))
    if found.passed or not check.gauge:
        return found
    from isoarch.comparison.values.margins import judged

    return judged(found, _kept(expected, check), _kept(actual, check), check)


def _widened(data: bytes, other: bytes) -> bytes:
    """With each array of 32-bit integers as one of 64, where `other` has that."""
    import numpy as np

    parts = []
    for call, theirs in zip(calls_in(data), calls_in(other), strict=True):
        there = {(leaf.path, leaf.dtype) for leaf, _ in theirs}
        for leaf, content in call:
            if (leaf.path, wide := _WIDER.get(leaf.dtype, "")) in there:
                content = np.frombuffer(content, f"<{wide[0]}4").astype(f"<{wide[0]}8").tobytes()
                leaf = dataclasses.replace(leaf, dtype=wide, itemsize=8)
            parts += [line_of(leaf), content]
        parts.append(END_OF_CALL)
    return b"".join(parts)


def _are_singles(leaf: Leaf, a: bytes, b: bytes) -> bool:
    """Whether float32 results were handed over as doubles, and then differ as float32s would."""
    # A float32 leaves a double's last three bytes empty.
    if leaf.dtype != "float64" or a == b or any(a[:3] + b[:3]):
        return False
    import numpy as np

    x, y = np.frombuffer(a, "<f8"), np.frombuffer(b, "<f8")
    with np.errstate(all="ignore"):
        fit = all(np.array_equal(v, v.astype("<f4"), equal_nan=True) for v in (x, y))
        # Small whole numbers and exact zeros fit too, but they differ by far more.
        return fit and bool(np.allclose(x, y, rtol=2.0**-12, atol=0, equal_nan=True))


def _narrowed(call: _Call, singles: Iterable[int]) -> _Call:
    for index in singles:
        leaf, data = call[index]
        narrow = struct.pack(f"<{leaf.count}f", *struct.unpack(f"<{leaf.count}d", data))
        call[index] = Leaf(f"{leaf.path} (as float32)", "float32", leaf.shape, 4), narrow
    return call


def joined(data: bytes) -> Arrays:
    return _joined(calls_in(data))


def _kept(data: bytes, check: Check) -> Iterator[_Call]:
    for call in calls_in(data):
        yield [each for each in call if not (check.actual_only and is_desired(each[0]))]


def _joined(calls: Iterable[_Call]) -> Arrays:
    """The arrays of one name and dtype, end to end. One that is alone keeps its shape."""
    parts: dict[tuple[str, str, int], tuple[Leaf, bytearray]] = {}
    for call in calls:
        for leaf, content in call:
            parts.setdefault(_group(leaf), (leaf, bytearray()))[1].extend(content)
    ordered = sorted(parts.values(), key=lambda part: is_desired(part[0]))
    leaves = [
        dataclasses.replace(
            leaf,
            shape=leaf.shape if leaf.size == len(content) else (len(content) // leaf.itemsize,),
        )
        for leaf, content in ordered
    ]
    return Arrays(tuple(leaves), b"".join(content for _, content in ordered))


def _group(leaf: Leaf) -> tuple[str, str, int]:
    return leaf.path, leaf.dtype, leaf.itemsize


def _holder(calls: Iterable[_Call], whole: Leaf, index: int) -> tuple[int, Leaf]:
    """The call, and its array, that an element of a joined array came from."""
    for number, call in enumerate(calls, 1):
        for leaf, _ in call:
            index -= leaf.count if _group(leaf) == _group(whole) else 0
            if index < 0:
                return number, leaf
    raise IndexError(index)


def calls_in(data: bytes) -> Iterator[_Call]:
    call: _Call = []
    at = repeated = 0
    while at < len(data):
        if data.startswith(END_OF_CALL, at):
            yield call
            call, at = [], at + len(END_OF_CALL)
            continue
        end = data.find(b"\n", at) + 1
        back = _REPEAT.match(data, at)
        leaf = leaf_of(data[back.end() if back else at : end])
        size, start = leaf.size if leaf else 0, int(back[1]) if back else end
        at, repeated = (end, repeated + size) if back else (end + size, repeated)
        if leaf is None or not start + size <= at < len(data) or repeated > MAX_VALUE_BYTES:
            raise InputError("the operands of an assertion are damaged", "<recording>")
        call.append((leaf, data[start : start + size]))
