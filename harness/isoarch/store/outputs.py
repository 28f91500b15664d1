"""What a command printed or wrote: deciding its kind, and comparing dumps and raw bytes."""

from __future__ import annotations

import dataclasses
import io
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.comparison.values.text import compare_text
from isoarch.errors import InputError
from isoarch.record.blobs import BlobFile
from isoarch.record.values import MAX_VALUE_BYTES, Check, Value
from isoarch.store.graph_format import graph_finding, read_dump
from isoarch.verdict import Verdict

if TYPE_CHECKING:
    from isoarch.ir import Document

_SHOWN_BYTES = 8
_FOLDER = b"\0folder\n"
"""Starts the dumps of a folder, which follow as MessagePack."""


def classified(values: Sequence[Value], blobs: BlobFile) -> tuple[Value, ...]:
    """Each of a command's values as its kind. The dumps after each pass become one value."""
    import msgspec

    from isoarch.readers.passes import dumps_in_folder

    files = {value.origin: value for value in values if value.origin}
    for folder in (value.name for value in values if value.name.endswith("/")):
        inside = {os.path.relpath(name, folder): name for name in files}
        contents = {n: files[name].read() for n, name in inside.items() if not n.startswith("../")}
        if len(names := [dump.heading for dump in dumps_in_folder(contents, folder)]) > 1:
            blob = blobs.add([_FOLDER + msgspec.msgpack.encode({n: contents[n] for n in names})])
            joined = Value(f"the passes in {folder}", "passes", sha256=blob.sha256, data=blob)
            taken = {inside[name] for name in names}
            values = [joined, *(value for value in values if value.origin not in taken)]
    return tuple(_of_its_kind(v, blobs) if v.kind == "output" else v for v in values)


def compare_pass_dumps(expected: bytes, actual: bytes, check: Check) -> Finding:
    if expected == actual:
        return IDENTICAL
    import msgspec

    from isoarch.comparison.passes import compare_passes
    from isoarch.comparison.result import FirstPass

    a, b = (
        msgspec.msgpack.decode(data[len(_FOLDER) :], type=dict[str, bytes])
        if data.startswith(_FOLDER)
        else data
        for data in (expected, actual)
    )
    origins = ("expected", "found")
    name, found = compare_passes(a, b, level=check.level, origins=origins, ignore_hidden=True)
    if found.verdict is Verdict.IDENTICAL:
        return compare_text(expected, actual)
    finding = graph_finding(found, check.level)
    if finding.passed:
        pieces = zip(_pieces(a), _pieces(b), strict=False)
        unread = (compare_dumps(old, new, check) for old, new in pieces)
        return next((each for each in unread if not each.passed), finding)
    return dataclasses.replace(finding, evidence=FirstPass(name, found)) if name else finding


def _pieces(dumps: bytes | dict[str, bytes]) -> list[bytes]:
    """Each dump with the text around it, and what a log has before the first."""
    from isoarch.readers.passes import dumps_in_log

    if isinstance(dumps, dict):
        return list(dumps.values())
    found = dumps_in_log(dumps, "")
    return [b"\n".join(dumps.split(b"\n")[: found[0].lines_above]), *(dump.text for dump in found)]


def _of_its_kind(value: Value, blobs: BlobFile) -> Value:
    """A graph if it reads as one, an array if it is .npy or .npz, and otherwise text or bytes."""
    from isoarch.readers import is_pass_log

    data = value.read()
    if is_pass_log(data):
        return dataclasses.replace(value, kind="passes")
    if data.startswith(b"\x93NUMPY") or (data.startswith(b"PK") and value.name.endswith(".npz")):
        if array := _as_array(value, data, blobs):
            return array
    elif _document(data, value.name):
        return dataclasses.replace(value, kind="dump")
    try:
        textual = "\0" not in data.decode()
    except UnicodeDecodeError:
        textual = False
    return dataclasses.replace(value, kind="text" if textual else "bytes")


def compare_dumps(expected: bytes, actual: bytes, check: Check) -> Finding:
    """As graphs. But it is the output that was asked about, so text around them counts too."""
    if expected == actual:
        return IDENTICAL
    from isoarch.comparison.graphs import compare_documents

    a, b = _document(expected, "expected"), _document(actual, "found")
    if a and b:
        found = graph_finding(compare_documents(a, b, ignore_hidden=True), check.level)
        unread = found.verdict is Verdict.IDENTICAL or _differ_outside(expected, actual, a, b)
        if not (found.passed and unread):
            return found
    return compare_text(expected, actual)


def compare_bytes(expected: bytes, actual: bytes, check: Check) -> Finding:
    if expected == actual:
        return IDENTICAL
    import numpy as np

    common = min(len(expected), len(actual))
    a, b = (np.frombuffer(data, np.uint8, common) for data in (expected, actual))
    unlike = a != b
    first = int(unlike.argmax()) if unlike.any() else common
    summary = f"{np.count_nonzero(unlike):,} of {common:,} bytes differ"
    if len(expected) != len(actual):
        summary = f"{len(actual):,} bytes, against {len(expected):,}"
    old, new = (data[first : first + _SHOWN_BYTES].hex(" ") for data in (expected, actual))
    detail = (f"from byte {first:,}", f"- {old}", f"+ {new}")
    return Finding(Verdict.DIFFERENT, False, summary, detail)


def _document(data: bytes, origin: str) -> Document | None:
    from isoarch.readers import is_graph

    try:
        return read_dump(data, origin) if data.strip() and is_graph(data) else None
    except InputError:
        return None


def _differ_outside(expected: bytes, actual: bytes, a: Document, b: Document) -> bool:
    """Whether one has lines that the other lacks, and that its graph does without."""
    from isoarch.comparison.graphs import compare_documents

    for data, other, document in ((expected, actual, a), (actual, expected, b)):
        lines, theirs = data.split(b"\n"), set(other.split(b"\n"))
        inside = {n for block in document.blocks() for n in range(block.line, block.end_line + 1)}
        kept = [line if n in inside or line in theirs else b"" for n, line in enumerate(lines, 1)]
        if kept != lines and (without := _document(b"\n".join(kept), "")):
            again = compare_documents(document, without, ignore_hidden=True)
            if again.verdict is Verdict.IDENTICAL:
                return True
    return False


def _as_array(value: Value, data: bytes, blobs: BlobFile) -> Value | None:
    import numpy as np

    from isoarch.capture.arrays import capture_array

    try:
        loaded = np.load(stream := io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            # Several may have been saved into one file.
            following = []
            while stream.tell() < len(data):
                following.append(np.load(stream, allow_pickle=False))
            loaded = (loaded, *following) if following else loaded
        else:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_VALUE_BYTES:
                return None
            loaded = dict(loaded)
        parts = capture_array(loaded)
    # numpy evaluates the header, and a damaged one raises nearly anything.
    except Exception:
        return None
    blob, leaves = blobs.add(part.data for part in parts), tuple(part.leaf for part in parts)
    return dataclasses.replace(value, kind="array", leaves=leaves, sha256=blob.sha256, data=blob)
