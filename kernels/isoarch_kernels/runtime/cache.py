"""Compiled kernels on disk, shared by every process and target.

An entry ends with a digest of its key and contents, and appears by an atomic rename. So writers
need no lock, and a damaged entry is rebuilt before anything loads it.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import re
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from isoarch_kernels.errors import CompileError
from isoarch_kernels.runtime import progress

DIGEST_BYTES = 32
DEFAULT_MEGABYTES = 1024
# An entry that was used this recently may be about to be loaded, so it stays.
RECENT_SECONDS = 60
_ENTRY = re.compile(r"[0-9a-f]{40}\..+")


def folder() -> Path:
    if own := os.environ.get("ISOARCH_CACHE"):
        return Path(own, "kernels").absolute()
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(shared, "isoarch", "kernels").absolute()


def fetch(key: Sequence[str], suffix: str, build: Callable[[], bytes]) -> Path:
    """The path of a sound entry for this key. Loaders ignore the digest at its end."""
    name = hashlib.sha256("\0".join(key).encode()).hexdigest()[:40] + suffix
    path = folder() / name
    if _is_sound(path):
        with contextlib.suppress(OSError):
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
    else:
        with progress.compiling():
            limit, contents = _limit(), build()
        try:
            _write(path, contents)
        except OSError as error:
            path = _spare_folder(f"{path.parent}: {error.strerror}") / name
            _write(path, contents)
        _evict(path.parent, limit)
    return path


def _limit() -> int:
    setting = os.environ.get("ISOARCH_KERNELS_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not setting.isdecimal():
        raise CompileError(f"ISOARCH_KERNELS_CACHE_MB is {setting!r}. Use a whole number.")
    return int(setting) << 20


def _evict(place: Path, limit: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit."""
    entries = []
    for entry in os.scandir(place):
        with contextlib.suppress(OSError):
            if _ENTRY.fullmatch(entry.name):
                entries.append((entry.stat().st_atime, entry.stat().st_size, entry.path))
    excess = sum(size for _, size, _ in entries) - limit
    for used, size, path in sorted(entries):
        if excess <= 0 or used > time.time() - RECENT_SECONDS:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        excess -= size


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
