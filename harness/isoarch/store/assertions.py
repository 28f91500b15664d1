"""What one line's assertions were handed in one test, and comparing that between targets.

For each call, the bytes hold its arrays, each after a line that `record.assertions` words, and
then an empty line. Only values whose digests differ are ever taken apart.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from isoarch.comparison.values.arrays import Arrays, compare_arrays, describe
from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.errors import InputError
from isoarch.record.assertions import END_OF_CALL, leaf_of
from isoarch.record.values import Check, Leaf
from isoarch.verdict import Verdict

_Call = list[tuple[Leaf, bytes]]


def compare(expected: bytes, actual: bytes, check: Check) -> Finding:
    if expected == actual:
        return IDENTICAL
    pairs = itertools.zip_longest(_calls(expected), _calls(actual))
    for number, (a, b) in enumerate(pairs, 1):
        if a is None or b is None:
            more = number + sum(1 for _ in pairs)
            counts = (number - 1, more) if a is None else (more, number - 1)
            summary = "it was reached {1:,} times here, against {0:,}".format(*counts)
            return Finding(Verdict.DIFFERENT, False, summary)
        if [leaf for leaf, _ in a] != [leaf for leaf, _ in b]:
            ours, theirs = (Arrays(tuple(leaf for leaf, _ in call), b"") for call in (a, b))
            found = compare_arrays(ours, theirs, check)
            return dataclasses.replace(found, summary=f"{found.summary}, in call {number:,}")
    found = compare_arrays(joined(expected), joined(actual), check)
    if found.passed or number == 1 or not isinstance(found.evidence, tuple):
        return found
    worst = found.evidence[0]
    call, leaf = _holder(expected, worst.leaf, worst.first)
    note = f"{number:,} calls are joined; the first to differ is call {call:,}, {describe(leaf)}"
    return dataclasses.replace(found, detail=(*found.detail, note))


def joined(data: bytes) -> Arrays:
    """The arrays of one name and dtype, end to end. One that is alone keeps its shape."""
    parts: dict[tuple[str, str, int], tuple[Leaf, bytearray]] = {}
    for call in _calls(data):
        for leaf, content in call:
            parts.setdefault(_group(leaf), (leaf, bytearray()))[1].extend(content)
    leaves = [
        leaf
        if leaf.size == len(content)
        else dataclasses.replace(leaf, shape=(len(content) // leaf.itemsize,))
        for leaf, content in parts.values()
    ]
    return Arrays(tuple(leaves), b"".join(content for _, content in parts.values()))


def _group(leaf: Leaf) -> tuple[str, str, int]:
    return leaf.path, leaf.dtype, leaf.itemsize


def _holder(data: bytes, whole: Leaf, index: int) -> tuple[int, Leaf]:
    """The call, and its array, that an element of a joined array came from."""
    for number, call in enumerate(_calls(data), 1):
        for leaf, _ in call:
            index -= leaf.count if _group(leaf) == _group(whole) else 0
            if index < 0:
                return number, leaf
    raise IndexError(index)


def _calls(data: bytes) -> Iterator[_Call]:
    call: _Call = []
    at = 0
    while at < len(data):
        if data.startswith(END_OF_CALL, at):
            yield call
            call, at = [], at + len(END_OF_CALL)
            continue
        start = data.find(b"\n", at) + 1
        leaf = leaf_of(data[at:start])
        if leaf is None or start + leaf.size >= len(data):
            raise InputError("the operands of an assertion are damaged", "<recording>")
        at = start + leaf.size
        call.append((leaf, data[start:at]))
