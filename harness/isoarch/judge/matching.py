"""Whether values match their goldens. A run in which all do need load no more of the judge."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.comparison.values.binary import compare_bytes
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.text import compare_text
from isoarch.decoding import is_text
from isoarch.errors import InputError
from isoarch.record.values import Value
from isoarch.store.goldens import SHARED, Store, StoredGolden
from isoarch.store.kinds import kind_named
from isoarch.store.names import Key
from isoarch.verdict import Verdict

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
        return Finding(Verdict.DIFFERENT, False, f"expected {golden.kind}, found {value.kind}")
    return kind.compare(golden.content, kind.open(value), value.check)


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
