"""A recording on disk: `recording.json` and `values.bin`. See docs/reference/stored-formats.md.

A recording may come from anywhere. It holds no code and names no file, and its sizes are bounded.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import msgspec

from isoarch.comparison.values.arrays import implied_size
from isoarch.errors import InputError
from isoarch.matrix.migration import from_format_1
from isoarch.record.blobs import Blob, BlobFile
from isoarch.record.recording import Recording, Run
from isoarch.record.schema import to_json
from isoarch.record.values import MAX_VALUE_BYTES, Leaf, Value
from isoarch.targets.profile import TARGET_NAME
from isoarch.verdict import LEVELS

FORMAT = 3
MANIFEST = "recording.json"
VALUES = "values.bin"
MAX_MANIFEST_BYTES = 256 << 20


def save(recordings: Mapping[Path, Recording]) -> None:
    """Write each into its folder. What was there stays, until all of them are whole."""
    files = [folder / name for folder in recordings for name in (VALUES, MANIFEST)]
    try:
        for folder, recording in recordings.items():
            folder.mkdir(parents=True, exist_ok=True)
            values = {value.sha256: value for value in _all_values(recording)}
            with _staged(folder / VALUES) as file:
                sizes = {sha256: _write(value, file) for sha256, value in values.items()}
            manifest = {"isoarch_recording": FORMAT, "blobs": sizes, "recording": recording}
            with _staged(folder / MANIFEST) as file:
                file.write(to_json(manifest).encode("ascii"))
        for path in files:
            _partial(path).replace(path)
    finally:
        for path in files:
            with contextlib.suppress(OSError):
                _partial(path).unlink()


def _write(value: Value, file: IO[bytes]) -> int:
    return value.data.copy_to(file) if isinstance(value.data, Blob) else file.write(value.data)


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[IO[bytes]]:
    _partial(path).unlink(missing_ok=True)
    with open(_partial(path), "wb") as file:
        yield file
        file.flush()
        # Some file systems tell of a full disk only now.
        os.fsync(file.fileno())


def load(folder: Path) -> Recording:
    """Read and check the recording in `folder`, or raise InputError."""
    path = folder / MANIFEST
    try:
        with open(_open_plain(path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_MANIFEST_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB")
            recording, sizes = _parse(file.read())
        path = folder / VALUES
        blobs = _index(BlobFile(_open_plain(path)), sizes)
        path = folder / MANIFEST
        repeats = (dataclasses.replace(r, runs=_bind(r.runs, blobs)) for r in recording.repeats)
        runs = _bind(recording.runs, blobs)
        target = recording.target.lower()
        return dataclasses.replace(recording, target=target, runs=runs, repeats=tuple(repeats))
    except OSError as error:
        raise InputError(error.strerror or "can't be read", str(path)) from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"not a valid recording: {error}", str(path)) from None


def _all_values(recording: Recording) -> Iterator[Value]:
    for runs in (recording.runs, *(repeat.runs for repeat in recording.repeats)):
        for run in runs:
            yield from run.values


def _open_plain(path: Path) -> int:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ValueError("it is a link or a special file")
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)


def _parse(data: bytes) -> tuple[Recording, dict[str, int]]:
    manifest = json.loads(data)
    version = manifest.get("isoarch_recording") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise ValueError("it states no format version")
    if not 1 <= version <= FORMAT:
        raise ValueError(
            f"it has format {version}, and this release reads up to {FORMAT}; upgrade isoarch"
        )
    stored = manifest.get("recording")
    recording = msgspec.convert(from_format_1(stored) if version == 1 else stored, Recording)
    for name in (recording.target, recording.owner):
        if not TARGET_NAME.match(name):
            raise ValueError(f"{name!r} is no target's name")
    return recording, msgspec.convert(manifest.get("blobs"), dict[str, int])


def _index(file: BlobFile, sizes: dict[str, int]) -> dict[str, Blob]:
    if not all(0 <= size <= MAX_VALUE_BYTES for size in sizes.values()):
        raise ValueError(f"a value is past the limit of {MAX_VALUE_BYTES >> 30} GiB")
    if sum(sizes.values()) != os.fstat(file.descriptor).st_size:
        raise ValueError("it is truncated, or belongs to another recording")
    blobs, offset = {}, 0
    for sha256, size in sizes.items():
        blobs[sha256] = Blob(file, offset, size, sha256)
        if hashlib.sha256(blobs[sha256].read()).hexdigest() != sha256:
            raise ValueError("a value does not match its checksum")
        offset += size
    return blobs


def _bind(runs: tuple[Run, ...], blobs: dict[str, Blob]) -> tuple[Run, ...]:
    if len({run.test for run in runs}) != len(runs):
        raise ValueError("it lists a test twice")
    return tuple(dataclasses.replace(run, values=_bind_values(run, blobs)) for run in runs)


def _bind_values(run: Run, blobs: dict[str, Blob]) -> tuple[Value, ...]:
    if len({value.name for value in run.values}) != len(run.values):
        raise ValueError(f"{run.test!r} lists a value twice")
    bound = []
    for value in run.values:
        blob = blobs.get(value.sha256)
        numbers = [n for leaf in value.leaves for n in (leaf.itemsize, *leaf.shape)]
        sound = all(0 <= n < 2**63 for n in numbers) and all(
            len(x.shape) <= 64 for x in value.leaves
        )
        if blob is None or not sound:
            raise ValueError(f"{value.name!r} of {run.test!r} has no bytes, or an impossible shape")
        if value.kind == "array" and sum(leaf.size for leaf in value.leaves) != blob.size:
            raise ValueError(f"the shape of {value.name!r} of {run.test!r} does not fit its bytes")
        bound.append(dataclasses.replace(value, data=blob))
        if not _is_sound(bound[-1]):
            raise ValueError(f"the value {value.name!r} is malformed")
    return tuple(bound)


def _is_sound(value: Value) -> bool:
    if value.kind == "text":
        try:
            value.read().decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            return False
    checkable = value.check.level in LEVELS and bool(value.name)
    return (
        checkable
        and all(map(_is_sound_leaf, value.leaves))
        and (value.kind != "array" or bool(value.leaves))
    )


def _is_sound_leaf(leaf: Leaf) -> bool:
    named = re.fullmatch(r"[\w\[\]]{1,64}", leaf.dtype, re.ASCII) is not None
    long = leaf.dtype.endswith(("float80", "float128", "float64x2"))
    size = 16 * (1 + leaf.dtype.startswith("complex")) if long else implied_size(leaf.dtype)
    return named and size in (None, leaf.itemsize)
