"""Compiled kernels on disk, shared by every process and target.

An entry ends with a digest of its key and contents, and appears by an atomic rename. So writers
need no lock, and a damaged entry is rebuilt before anything loads it.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

DIGEST_BYTES = 32


def folder() -> Path:
    if own := os.environ.get("ISOARCH_CACHE"):
        return Path(own, "kernels").absolute()
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(shared, "isoarch", "kernels").absolute()


def fetch(key: Sequence[str], suffix: str, build: Callable[[], bytes]) -> Path:
    """The path of a sound entry for this key. Loaders ignore the digest at its end."""
    name = hashlib.sha256("\0".join(key).encode()).hexdigest()[:40] + suffix
    path = folder() / name
    if not _is_sound(path):
        contents = build()
        try:
            _write(path, contents)
        except OSError as error:
            path = _spare_folder(f"{path.parent}: {error.strerror}") / name
            _write(path, contents)
    return path


def _digest(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _is_sound(path: Path) -> bool:
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return data[-DIGEST_BYTES:] == _digest(path, data[:-DIGEST_BYTES])


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(contents + _digest(path, contents))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _spare_folder(cause: str) -> Path:
    import shutil
    import tempfile

    warnings.warn(
        f"can't write the kernel cache ({cause}), so kernels are compiled in every run. "
        "Set ISOARCH_CACHE to a folder that you can write.",
        stacklevel=1,
    )
    spare, owner = tempfile.mkdtemp(prefix="isoarch-kernels-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(spare, ignore_errors=True)

    return Path(spare)
