"""Compare arrays, or nests of them, by their bits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from isoarch.comparison.values.finding import IDENTICAL, Evidence, Finding
from isoarch.record.values import Check, Leaf
from isoarch.verdict import Verdict

if TYPE_CHECKING:
    from isoarch.comparison.values.distance import ArrayDifference

MAX_SHOWN = 6


@dataclass(frozen=True)
class ArrayDifferences(Evidence):
    arrays: tuple[ArrayDifference, ...]
    """Those beyond the tolerance come first."""
    gap: float | None = None
    """For an assertion with a tolerance, the largest share of it that lies between the sides."""


@dataclass(frozen=True)
class Arrays:
    leaves: tuple[Leaf, ...]
    data: bytes | bytearray

    def __iter__(self) -> Iterator[tuple[Leaf, memoryview]]:
        offset = 0
        for leaf in self.leaves:
            yield leaf, memoryview(self.data)[offset : offset + leaf.size]
            offset += leaf.size


def describe(leaf: Leaf) -> str:
    """Its type as a golden states it. Only a type whose name doesn't give a width states one."""
    width = f"/{leaf.itemsize}" if leaf.itemsize != implied_size(leaf.dtype) else ""
    return f"{leaf.dtype}{width} [{', '.join(map(str, leaf.shape))}]"


_SIZES = {"bool": 1, "bfloat16": 2} | {
    f"{kind}{bits}": bits // 8
    for kind in ("int", "uint", "float", "complex")
    for bits in (8, 16, 32, 64, 128)
}


def implied_size(dtype: str) -> int | None:
    return _SIZES.get(dtype)


def compare_arrays(expected: Arrays, actual: Arrays, check: Check) -> Finding:
    if expected.leaves != actual.leaves:
        return _unlike(expected.leaves, actual.leaves)
    if expected.data == actual.data:
        return IDENTICAL
    # Imported here, since a run whose values all match has no need of numpy.
    from isoarch.comparison.values.distance import measure

    pairs = zip(expected, actual, strict=True)
    differences = [found for (leaf, a), (_, b) in pairs if (found := measure(leaf, a, b, check))]
    if not differences:
        return IDENTICAL
    differences.sort(key=lambda difference: not difference.beyond)
    passed = not differences[0].beyond
    lines = [line for difference in differences[:MAX_SHOWN] for line in difference.lines()]
    if len(differences) > MAX_SHOWN:
        lines.append(f"and {len(differences) - MAX_SHOWN} more arrays")
    verdict = Verdict.CLOSE if passed else Verdict.DIFFERENT
    evidence = ArrayDifferences(tuple(differences))
    return Finding(verdict, passed, lines[0], tuple(lines[1:]), evidence=evidence)


def _unlike(expected: tuple[Leaf, ...], actual: tuple[Leaf, ...]) -> Finding:
    lines = []
    for sign, these, those in (("-", expected, set(actual)), ("+", actual, set(expected))):
        only = [leaf for leaf in these if leaf not in those][:MAX_SHOWN]
        lines += [f"{sign} {describe(leaf)} {leaf.path}".rstrip() for leaf in only]
    what = "nesting"
    if [leaf.path for leaf in expected] == [leaf.path for leaf in actual]:
        same_shapes = all(a.shape == b.shape for a, b in zip(expected, actual, strict=True))
        what = "dtype" if same_shapes else "shape"
    return Finding(Verdict.DIFFERENT, False, f"the {what} differs", tuple(lines))
