"""What a command printed or wrote: deciding its kind, and comparing it as `isoarch diff` does."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec

from isoarch.comparison.values import binary
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.text import compare_text
from isoarch.decoding import is_text
from isoarch.errors import InputError
from isoarch.record.blobs import BlobFile
from isoarch.record.values import Check, Value
from isoarch.store import numpy_files
from isoarch.store.graph_format import graph_finding

_FOLDER = b"\0folder\n"
"""Starts the dumps of a folder, which follow as MessagePack."""
_ORIGINS = ("expected", "found")


def classified(values: Sequence[Value], blobs: BlobFile) -> tuple[Value, ...]:
    """Each of a command's values as its kind. The dumps after each pass become one value."""
    import msgspec

    files = {value.origin: value for value in values if value.origin}
    for folder, dumps in _folders_of_passes(values, files):
        contents = {name: files[origin].read() for name, origin in dumps.items()}
        blob = blobs.add([_FOLDER + msgspec.msgpack.encode(contents)])
        taken = set(dumps.values())
        check = files[min(taken)].check
        joined = Value(f"the passes in {folder}", "passes", check, sha256=blob.sha256, data=blob)
        values = [joined, *(value for value in values if value.origin not in taken)]
    return tuple(_of_its_kind(v, files, blobs) if v.kind == "output" else v for v in values)


def _folders_of_passes(
    values: Sequence[Value], files: Mapping[str, Value]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each folder, with the origin of each dump by its path in it. Listed folders come first."""
    from isoarch.readers.passes import is_pass_file

    listed = [value.name for value in values if value.is_listing]
    folders: dict[str, dict[str, str]] = {}
    for origin in files:
        inside = (f for f in listed if not os.path.relpath(origin, f).startswith("../"))
        folder = next(inside, f"{os.path.dirname(origin) or '.'}/")
        if is_pass_file(name := os.path.relpath(origin, folder)):
            folders.setdefault(folder, {})[name] = origin
    return ((folder, dict(sorted(d.items()))) for folder, d in folders.items() if len(d) > 1)


def _of_its_kind(value: Value, files: Mapping[str, Value], blobs: BlobFile) -> Value:
    """A graph if it reads as one, an array if it is .npy or .npz, and otherwise text or bytes."""
    from isoarch.comparison.dumps import Unread, load
    from isoarch.readers import is_graph, is_pass_log
    from isoarch.readers.assembly import is_assembly

    data = value.read()
    try:
        if (arrays := numpy_files.read(data, value.name)) is not None:
            blob, leaves = blobs.add([bytes(arrays.data)]), arrays.leaves
            return dataclasses.replace(
                value, kind="array", leaves=leaves, sha256=blob.sha256, data=blob
            )
        if is_pass_log(data):
            return dataclasses.replace(value, kind="passes")
        if is_graph(data) and not isinstance(load(data, value.name, external_files=False), Unread):
            return dataclasses.replace(_with_weights(value, data, files, blobs), kind="dump")
    except InputError:
        pass
    if is_assembly(data):
        return dataclasses.replace(value, kind="assembly")
    return dataclasses.replace(value, kind="text" if is_text(data) else "bytes")


def _with_weights(value: Value, data: bytes, files: Mapping[str, Value], blobs: BlobFile) -> Value:
    """An ONNX model takes in a digest of the weights that the command wrote beside it."""
    from isoarch.readers.onnx.sniff import is_model

    if not (value.origin and b"location" in data and is_model(data) and find_spec("onnx")):
        return value
    from isoarch.readers.onnx.external import with_external_data

    @cache
    def beside(name: str) -> bytes | None:
        file = files.get(os.path.normpath(os.path.join(os.path.dirname(value.origin), name)))
        return file.read() if file else None

    blob = blobs.add([with_external_data(data, beside)])
    return dataclasses.replace(value, sha256=blob.sha256, data=blob)


def compare_dumps(expected: bytes, actual: bytes, check: Check) -> Finding:
    from isoarch.comparison.dumps import compare_loaded, load

    try:
        a = load(expected, _ORIGINS[0], external_files=False)
        b = load(actual, _ORIGINS[1], external_files=False)
        return graph_finding(compare_loaded(a, b, check), check.level)
    except InputError:
        # Where `diff` would refuse a file, what a command printed counts byte for byte.
        return compare_text(expected, actual)


def compare_pass_dumps(expected: bytes, actual: bytes, check: Check) -> Finding:
    """Two logs of passes, or two folders of them."""
    import msgspec

    from isoarch.comparison.passes import compare_passes

    a, b = (
        msgspec.msgpack.decode(data[len(_FOLDER) :], type=dict[str, bytes])
        if data.startswith(_FOLDER)
        else data
        for data in (expected, actual)
    )
    try:
        return graph_finding(compare_passes(a, b, check, _ORIGINS), check.level)
    except InputError:
        return compare_text(expected, actual)


def compare_bytes(expected: bytes, actual: bytes, check: Check) -> Finding:
    from isoarch.comparison.binaries import compare_binaries, is_binary

    if is_binary(expected) and is_binary(actual):
        return graph_finding(compare_binaries(expected, actual), check.level)
    return binary.compare_bytes(expected, actual)
