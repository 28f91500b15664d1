"""Making an assertion's row, and comparing a value with one that may hold only digests."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace

from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.record.assertions import END_OF_CALL, line_of
from isoarch.record.values import Check, Value
from isoarch.store import assertions, sheets
from isoarch.store.envelope import Damaged
from isoarch.store.sheets import Row
from isoarch.verdict import Verdict
from isoarch.wording import percent

_FLOATS = {"float16": "<f2", "float32": "<f4", "float64": "<f8"}
_FLOATS |= {"complex64": "<f4", "complex128": "<f8"}


def digest_of(value: Value) -> str:
    return sheets.short(value.sha256 or hashlib.sha256(value.read()).hexdigest())


def row_of(value: Value, reason: str | None) -> Row:
    """Without its operands."""
    from isoarch.store.sketch import sketch

    digest, alias = digest_of(value), _alias(value.read(), widen=False)
    gauge = value.check.gauge
    sketched = sketch([*assertions.calls_in(value.read())], gauge) if gauge else b""
    return Row(digest, sheets.encoded(sketched), "" if alias == digest else alias, reason=reason)


def compare(row: Row, value: Value, origin: str, recorded: Callable[[], Value | None]) -> Finding:
    """`recorded` finds a value of this run with the row's digest, to supply its operands."""
    if row.digest == digest_of(value):
        return IDENTICAL
    data = value.read()
    if (expected := _operands(row, origin)) is None and (same := recorded()):
        expected = same.read()
    if expected is not None:
        return _within_its_margin(assertions.compare(expected, data, value.check), row, value.check)
    widths = {False, value.check.short_words}
    if any(_alias(data, widen=widen) == (row.alias or row.digest) for widen in widths):
        return IDENTICAL
    return _by_its_sketch(row, data, value.check)


def _within_its_margin(found: Finding, row: Row, check: Check) -> Finding:
    """The golden's side must have kept to `--margin` too."""
    if found.verdict is not Verdict.CLOSE or not check.gauge or check.margin is None:
        return found
    from isoarch.store.sketch import margin_in

    gap = found.evidence.gap if isinstance(found.evidence, ArrayDifferences) else None
    # The stored margin is a share of the old tolerance, which may have been widened since.
    stored = margin_in(sheets.decoded(row.sketch)) if row.sketch else math.inf
    then = min(stored, check.gauge.margin + (gap or 0.0))
    if then <= check.margin:
        return found
    said = f"its golden uses up to {percent(then)} of the tolerance"
    detail = (f"{said}; --margin allows {percent(check.margin)}", *found.detail)
    return replace(found, verdict=Verdict.DIFFERENT, passed=False, detail=detail)


def _by_its_sketch(row: Row, data: bytes, check: Check) -> Finding:
    from isoarch.store.sketch import bound

    found, gap, then = (f"found {sheets.remark(data)}",), math.inf, math.inf
    if row.sketch and check.gauge:
        gap, then = bound(sheets.decoded(row.sketch), [*assertions.calls_in(data)], check.gauge)
    if not check.gauge or gap == math.inf:
        summary = "its golden is only a digest, which can't tell by how much"
        return Finding(Verdict.DIFFERENT, False, summary, found)
    used = max(then, check.gauge.margin)
    summary = f"it uses up to {percent(used)} of its tolerance, and the gap at most {percent(gap)}"
    if check.margin is not None and max(used, gap) <= check.margin:
        return Finding(Verdict.CLOSE, True, summary, found)
    beyond = "" if check.margin is None else f"; --margin allows {percent(check.margin)}"
    return Finding(Verdict.DIFFERENT, False, summary + beyond, found)


def _operands(row: Row, origin: str) -> bytes | None:
    try:
        data = row.operands()
        if data is None or sheets.short(hashlib.sha256(data).hexdigest()) == row.digest:
            return data
    except ValueError:
        pass
    raise Damaged("a row's operands don't fit its digest. Restore it, or accept it again.", origin)


def _alias(data: bytes, *, widen: bool) -> str:
    """The digest with one spelling for every NaN, and perhaps with 32-bit integers as 64."""
    import numpy as np

    found = hashlib.sha256()
    for call in assertions.calls_in(data):
        for leaf, content in call:
            if code := _FLOATS.get(leaf.dtype):
                numbers = np.frombuffer(content, code)
                if np.count_nonzero(missing := np.isnan(numbers)):
                    content = np.where(missing, np.nan, numbers).astype(code).tobytes()
            elif widen and leaf.dtype in ("int32", "uint32"):
                sign = leaf.dtype[0]
                content = np.frombuffer(content, f"<{sign}4").astype(f"<{sign}8").tobytes()
                leaf = replace(leaf, dtype=leaf.dtype.replace("32", "64"), itemsize=8)
            found.update(line_of(leaf))
            found.update(content)
        found.update(END_OF_CALL)
    return sheets.short(found.hexdigest())
