"""`--rtol` and `--atol` for the numbers in a text. All else in it must be equal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.comparison.values.text import (
    MAX_SHOWN,
    TextDifference,
    compare_text,
    shared_from,
    window,
)
from isoarch.record.values import Check
from isoarch.verdict import Verdict
from isoarch.wording import counted, percent

# Not a part of a name, a digest, a version or an address. A unit may follow a decimal point.
_NUMBER = re.compile(
    rb"( *[-+]?(?<![\w.])(?:0[xX][\da-fA-F]++(?:\.[\da-fA-F]*+)?[pP][-+]?\d{1,4}+(?![\d.])"
    rb"|(?>(?:\d++\.\d*+|\.\d++)(?:[eEdD][-+]?\d{1,4}+)?)(?!\.?\d)"
    rb"|\d++(?>(?:[eE][-+]?\d{1,3}+)?)(?![^\Wij]|[ij]\w|\.\d)) *)"
)
# With no digit after it, a point may end a sentence.
_INTEGER = re.compile(rb" *[-+]?\d+\.? *")


class Line(NamedTuple):
    number: int
    expected: bytes
    actual: bytes
    numbers: int = 0
    """How many differ, if the tolerance covers them all."""
    share: float = 0.0
    """The most of the tolerance that one of them uses."""
    fault: str = ""
    """What the tolerance does not cover."""


def compare_printed(expected: bytes, actual: bytes, check: Check, lines_above: int = 0) -> Finding:
    if not (check.rtol or check.atol):
        return compare_text(expected, actual, lines_above)
    count, worst, faults = 0, None, list[Line]()
    for line in differing_lines(expected, actual, check, lines_above):
        count += line.numbers
        worst = line if worst is None or line.share > worst.share else worst
        faults += [line] if line.fault else []
        if len(faults) >= MAX_SHOWN // 3:
            break
    if worst is None:
        return IDENTICAL
    if not faults:
        summary = f"the tolerance covers {counted(count, 'number')}, which use up to"
        return Finding(
            Verdict.CLOSE, True, f"{summary} {percent(worst.share)} of it", _shown(worst)
        )
    first = faults[0]
    summary = f"the text differs from line {first.number:,}: {first.fault}"
    # After an added or removed line, the later ones are no longer aligned.
    shown = faults if expected.count(b"\n") == actual.count(b"\n") else faults[:1]
    evidence = TextDifference(first.number, window(first.expected), window(first.actual))
    detail = tuple(text for line in shown for text in _shown(line))
    return Finding(Verdict.DIFFERENT, False, summary, detail, evidence=evidence)


def _shown(line: Line) -> tuple[str, ...]:
    return compare_text(line.expected, line.actual, line.number - 1).detail


def differing_lines(expected: bytes, actual: bytes, check: Check, above: int = 0) -> Iterator[Line]:
    """Paired one for one. It ends with the first that one text lacks."""
    rtol, atol = Decimal(repr(check.rtol)), Decimal(repr(check.atol))
    i = j = 0
    while (same := shared_from(expected, i, actual, j)) < max(len(expected) - i, len(actual) - j):
        start = expected.rfind(b"\n", i, i + same) + 1 or i
        above += expected.count(b"\n", i, start) + 1
        i, j = start, j + start - i
        old = expected[i : expected.find(b"\n", i) + 1 or len(expected)]
        new = actual[j : actual.find(b"\n", j) + 1 or len(actual)]
        yield Line(above, old, new, *_compared(old, new, rtol, atol))
        if not (old and new):
            return
        i, j = i + len(old), j + len(new)


def _compared(old: bytes, new: bytes, rtol: Decimal, atol: Decimal) -> tuple[int, float, str]:
    ours, theirs = _NUMBER.split(old), _NUMBER.split(new)
    if ours[::2] != theirs[::2]:
        return 0, 0.0, "more than its numbers differs"
    count, worst, padding = 0, 0.0, False
    for a, b in zip(ours[1::2], theirs[1::2], strict=True):
        if (x := a.strip()) == (y := b.strip()):
            padding |= a != b
            continue
        said = f"{y.decode()[:40]} against {x.decode()[:40]}"
        if _INTEGER.fullmatch(x) and _INTEGER.fullmatch(y):
            return 0, 0.0, f"an integer differs, which no tolerance covers: {said}"
        error, allowed = abs(_value(x) - _value(y)), atol + rtol * abs(_value(x))
        if error > allowed:
            return 0, 0.0, f"a number is beyond the tolerance: {said}"
        count, worst = count + 1, max(worst, float(error / allowed) if error else 0.0)
    # A column's padding may change only if a number on the line did.
    return (0, 0.0, "its spaces differ") if padding and not count else (count, worst, "")


def _value(number: bytes) -> Decimal:
    text = number.decode().lower()
    if "x" not in text:
        return Decimal(text.replace("d", "e"))
    digits, _, power = text.partition("p")
    whole, _, fraction = digits.partition(".")
    return int(whole + fraction, 16) * Decimal(2) ** (int(power) - 4 * len(fraction))
