"""A graph golden's body. The graph code loads on first use, so runs with no graph are spared it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isoarch.comparison.values.finding import Finding
from isoarch.errors import InputError, NewerFormat
from isoarch.record.values import Check, Value
from isoarch.store.envelope import Damaged, Envelope, conflict
from isoarch.verdict import Verdict

if TYPE_CHECKING:
    from isoarch.comparison.result import Comparison
    from isoarch.ir import Document

_MEANINGS = {
    Verdict.RENAMED: "only names differ",
    Verdict.REORDERED: "the same operations in another order",
    Verdict.COMMUTED: "operands are swapped where that keeps the bits",
    Verdict.REASSOCIATED: "rounding changes",
}


def graph_finding(comparison: Comparison, level: str) -> Finding:
    verdict, detail = comparison.verdict, tuple(comparison.explain())
    summary = _MEANINGS.get(verdict, "")
    return Finding(verdict, verdict.within(level), summary, detail, comparison.warnings, comparison)


def read_dump(data: bytes, origin: str) -> Document:
    from isoarch.readers import read as read_any

    # What lies beside the origin now is no part of a recording or a golden.
    return read_any(data, origin, external_files=False)


def open_value(value: Value) -> Document:
    return read_dump(value.read(), value.origin)


def write(document: Document) -> list[bytes]:
    from isoarch.comparison.canonical import golden_text

    return [golden_text(document).encode()]


def read(envelope: Envelope) -> Document:
    try:
        return read_dump(envelope.text, envelope.origin)
    except NewerFormat:
        raise
    except InputError as error:
        found = conflict(envelope.text, envelope.origin)
        raise found or Damaged(error.cause, error.file, error.line) from None


def as_stored(document: Document) -> Document:
    return read_dump(write(document)[0], "<golden>")


def compare(expected: Document, actual: Document, check: Check) -> Finding:
    from isoarch.comparison.graphs import compare_with_golden

    comparison = compare_with_golden(expected, actual, ignore_hidden=check.ignore_hidden)
    return graph_finding(comparison, check.level)
