"""The kinds of value: how each is written, read back and compared. A new kind is a row here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from isoarch.comparison.values.arrays import Arrays, compare_arrays
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.printed import compare_printed
from isoarch.comparison.values.trace import compare_traces
from isoarch.errors import NewerFormat
from isoarch.record.values import Check, Value
from isoarch.store import array_format, assertions, graph_format, outputs, text_format, trace_format
from isoarch.store.envelope import Envelope


@dataclass(frozen=True)
class ValueKind:
    shown: str
    """What reports call it."""
    open: Callable[[Value], Any]
    """What was recorded, in the form that `compare` takes. Raises InputError."""
    compare: Callable[[Any, Any, Check], Finding]
    """Takes the expected one first."""
    write: Callable[[Any], Iterable[bytes]] = text_format.write_any
    """The body of its golden."""
    read: Callable[[Envelope], Any] = text_format.read_any
    """A golden, in the form that `compare` takes. Raises InputError."""
    as_stored: Callable[[Any], Any] = lambda opened: opened
    """What `read` would give after `write`."""
    arrays: Callable[[Value], Arrays] | None = None
    """Its numbers, if it is made of them."""
    textual: bool = False
    """Its bytes are text, in which numbers may be looked for."""
    by_digest: bool = False
    """Equal bytes pass whatever they hold, so two values with one SHA-256 need not be read."""


def _arrays(value: Value) -> Arrays:
    return Arrays(value.leaves, value.read())


KINDS = {
    "graph": ValueKind(
        "graph",
        graph_format.open_value,
        graph_format.compare,
        graph_format.write,
        graph_format.read,
        graph_format.as_stored,
        textual=True,
    ),
    "array": ValueKind(
        "array", _arrays, compare_arrays, array_format.write, array_format.read, arrays=_arrays
    ),
    "text": ValueKind(
        "text",
        Value.read,
        compare_printed,
        text_format.write,
        text_format.read,
        textual=True,
    ),
    "trace": ValueKind(
        "trace",
        trace_format.open_value,
        lambda expected, actual, check: compare_traces(expected, actual),
        trace_format.write,
        trace_format.read,
    ),
    "assertion": ValueKind(
        "array",
        Value.read,
        assertions.compare,
        arrays=lambda v: assertions.joined(v.read()),
        by_digest=True,
    ),
    "dump": ValueKind("graph", Value.read, outputs.compare_dumps, textual=True),
    "assembly": ValueKind("text", Value.read, outputs.compare_dumps, textual=True),
    "passes": ValueKind("graph", Value.read, outputs.compare_pass_dumps),
    "bytes": ValueKind("bytes", Value.read, outputs.compare_bytes),
}


def kind_named(name: str, origin: str) -> ValueKind:
    if name not in KINDS:
        raise NewerFormat(f"this release knows no value of kind {name!r}. Upgrade isoarch.", origin)
    return KINDS[name]


def shown_kind(value: Value) -> str:
    return KINDS[value.kind].shown if value.kind in KINDS else value.kind
