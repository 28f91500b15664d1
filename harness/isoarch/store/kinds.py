"""The kinds of value: how each is written, read back and compared. A new kind is a row here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from isoarch.comparison.values.arrays import Arrays, compare_arrays
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.text import compare_text
from isoarch.comparison.values.trace import compare_traces
from isoarch.errors import InputError, NewerFormat
from isoarch.record.values import Check, Value
from isoarch.store import array_format, text_format, trace_format
from isoarch.store.envelope import Damaged, Envelope, conflict
from isoarch.verdict import Verdict

if TYPE_CHECKING:
    from isoarch.comparison.result import Comparison
    from isoarch.ir import Document


@dataclass(frozen=True)
class Kind:
    open: Callable[[Value], Any]
    """What was recorded, in the form that `compare` takes. Raises InputError."""
    write: Callable[[Any], Iterable[bytes]]
    """The body of its golden."""
    read: Callable[[Envelope], Any]
    """A golden, in the form that `compare` takes. Raises InputError."""
    compare: Callable[[Any, Any, Check], Finding]
    """Takes the expected one first."""
    as_stored: Callable[[Any], Any] = lambda opened: opened
    """What `read` would give after `write`."""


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


# The graph code is imported on first use, which keeps it out of runs that record no graph.
def _read_dump(data: bytes, origin: str) -> Document:
    from isoarch.readers import read

    return read(data, origin)


def _open_graph(value: Value) -> Document:
    data = value.read()
    # ONNX would read external data, by its "location", from beside the origin. What lies there
    # now is no part of the recording.
    return _read_dump(data, f"{value.origin} (recorded)" if b"location" in data else value.origin)


def _write_graph(document: Document) -> list[bytes]:
    from isoarch.comparison.canonical import golden_text

    return [golden_text(document).encode()]


def _read_graph(envelope: Envelope) -> Document:
    try:
        return _read_dump(envelope.text, envelope.origin)
    except NewerFormat:
        raise
    except InputError as error:
        found = conflict(envelope.text, envelope.origin)
        raise found or Damaged(error.cause, error.file, error.line) from None


def _compare_graphs(expected: Document, actual: Document, check: Check) -> Finding:
    from isoarch.comparison.graphs import compare_with_golden

    comparison = compare_with_golden(expected, actual, ignore_hidden=check.ignore_hidden)
    return graph_finding(comparison, check.level)


KINDS = {
    "graph": Kind(
        open=_open_graph,
        write=_write_graph,
        read=_read_graph,
        compare=_compare_graphs,
        as_stored=lambda document: _read_dump(_write_graph(document)[0], "<golden>"),
    ),
    "array": Kind(
        open=lambda value: Arrays(value.leaves, value.read()),
        write=array_format.write,
        read=array_format.read,
        compare=compare_arrays,
    ),
    "text": Kind(
        open=Value.read,
        write=text_format.write,
        read=text_format.read,
        compare=lambda expected, actual, check: compare_text(expected, actual),
    ),
    "trace": Kind(
        open=trace_format.open_value,
        write=trace_format.write,
        read=trace_format.read,
        compare=lambda expected, actual, check: compare_traces(expected, actual),
    ),
}


def kind_named(name: str, origin: str) -> Kind:
    if name not in KINDS:
        raise NewerFormat(f"this release knows no value of kind {name!r}. Upgrade isoarch.", origin)
    return KINDS[name]
