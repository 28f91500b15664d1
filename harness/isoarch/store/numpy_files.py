"""Reads every array of a .npy or .npz file."""

from __future__ import annotations

import io
from typing import Any

from isoarch.comparison.values.arrays import Arrays
from isoarch.errors import InputError
from isoarch.record.values import MAX_VALUE_BYTES


def read(data: bytes, origin: str) -> Arrays | None:
    """None for any other file, and for an archive that holds more than plain arrays.

    A damaged .npy file raises `InputError`.
    """
    is_archive = data.startswith(b"PK") and origin.endswith(".npz")
    if not (is_archive or data.startswith(b"\x93NUMPY")):
        return None
    from isoarch.capture.arrays import capture_array

    try:
        parts = capture_array(_members(data) if is_archive else _in_a_row(data))
    # numpy evaluates the header, and a damaged one raises nearly anything.
    except Exception as error:
        if is_archive:
            return None
        raise InputError(f"not a readable .npy file: {error}", origin) from None
    return Arrays(tuple(part.leaf for part in parts), b"".join(part.data for part in parts))


def _in_a_row(data: bytes) -> Any:
    """Several may have been saved into one file."""
    from numpy.lib.format import read_array

    stream, arrays = io.BytesIO(data), list[Any]()
    while not arrays or stream.tell() < len(data):
        arrays.append(read_array(stream, allow_pickle=False))
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _members(data: bytes) -> dict[str, Any]:
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        too_large = sum(each.file_size for each in members.values()) > MAX_VALUE_BYTES
        if too_large or len(members) < len(archive.infolist()):
            raise ValueError
        return {name: _in_a_row(archive.read(each)) for name, each in members.items()}
