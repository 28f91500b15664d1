"""Compare two runs of bytes that are in no known format."""

from __future__ import annotations

from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.comparison.values.text import first_difference
from isoarch.verdict import Verdict

_ROW = 16
_PIECE = 1 << 20
_SHOWN = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))


def compare_bytes(expected: bytes, actual: bytes) -> Finding:
    """It shows the rows around the first difference, as `hexdump -C` would."""
    if expected == actual:
        return IDENTICAL
    first = first_difference(expected, actual)
    if len(expected) == len(actual):
        extent = f"{_unlike(expected, actual, first):,} of {len(actual):,} differ"
    else:
        extent = f"{len(actual):,} bytes, against {len(expected):,}"
    start, lines = max(first // _ROW - 1, 0) * _ROW, []
    for at in range(start, start + 3 * _ROW, _ROW):
        old, new = expected[at : at + _ROW], actual[at : at + _ROW]
        for sign, row in [(" ", old)] if old == new else [("-", old), ("+", new)]:
            text = row.translate(_SHOWN).decode()
            lines += [f"{sign} {at:08x}  {row.hex(' '):{3 * _ROW}} |{text}|"] if row else []
    summary = f"the bytes differ from offset {first:,} ({first:#x}): {extent}"
    return Finding(Verdict.DIFFERENT, False, summary, tuple(lines))


def _unlike(a: bytes, b: bytes, start: int) -> int:
    count = 0
    for at in range(start, len(a), _PIECE):
        if (x := a[at : at + _PIECE]) != (y := b[at : at + _PIECE]):
            changed = int.from_bytes(x) ^ int.from_bytes(y)
            count += len(x) - changed.to_bytes(len(x)).count(0)
    return count
