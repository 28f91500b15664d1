"""Whether values match their goldens. A run in which all do need load no more of the judge."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.comparison.values.binary import compare_bytes
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.text import compare_text
from isoarch.decoding import is_text
from isoarch.errors import InputError
from isoarch.record.values import Value
from isoarch.store import numpy_files
from isoarch.store.goldens import SHARED, Store, StoredGolden
from isoarch.store.kinds import kind_named
from isoarch.store.names import Key
from isoarch.verdict import Verdict
from isoarch.wording import counted

_AS_WRITTEN = {"text", "assembly", "bytes", "dump", "passes"}
"""The kinds that hold a command's bytes as they are. One byte can turn one into another."""


def compare(golden: StoredGolden, value: Value) -> Finding:
    kind = kind_named(value.kind, value.name)
    # Earlier releases recorded assembly as text, or as bytes if a comment held a NUL.
    if {golden.kind, value.kind} in ({"assembly", "text"}, {"assembly", "bytes"}):
        return kind_named("assembly", value.name).compare(golden.content, value.read(), value.check)
    if golden.kind != value.kind:
        if {golden.kind, value.kind} <= _AS_WRITTEN and golden.content != (data := value.read()):
            as_text = is_text(golden.content) and is_text(data)
            return (compare_text if as_text else compare_bytes)(golden.content, data)
        summary = f"expected {golden.kind}, found {value.kind}"
        if golden.kind == "array" and value.kind in _AS_WRITTEN:
            return _no_array(value.read(), "found")
        if value.kind == "array" and golden.kind in _AS_WRITTEN:
            return _no_array(golden.content, "expected")
        return Finding(Verdict.DIFFERENT, False, summary)
    return kind.compare(golden.content, kind.open(value), value.check)


def _no_array(data: bytes, side: str) -> Finding:
    """The other side was read as an array, and its file's own bytes were not kept."""
    why = "it does not start as a .npy file does, nor is it a whole .npz file"
    try:
        numpy_files.read(data, side)
    except InputError as error:
        why = error.cause
    rows = compare_bytes(*((b"", data) if side == "found" else (data, b""))).detail
    summary = f"{side} {counted(len(data), 'byte')} in place of an array: {why}"
    return Finding(Verdict.DIFFERENT, False, summary, rows)


def matches_shared(store: Store, target: str, test: str, values: Sequence[Value]) -> bool:
    """The usual case, without the making of results. False says nothing: ask a `Judge`."""
    shared = store.files(store.stem(SHARED, test))
    if len(shared) != len(values) or store.files(store.stem(target, test)):
        return False
    try:
        for value in values:
            path = store.path(SHARED, Key(test, value.name))
            if path not in shared or not compare(store.load(path), value).passed:
                return False
    except InputError:
        return False
    return True
