"""Seeing whether the revision's run opens any of the working tree's own files after all.

Nothing else could tell of a path that a program works out for itself, or of a Python that is
started with `-I`. Linux's inotify tells of any process, at no cost to it.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.targets.files import is_code, listed_by_git, walked

_OPENED, _ONCE = 0x20, 0x80000000
_BUILT = (".so", ".a", ".o", ".jar", ".class", ".wasm", ".js", ".mjs", ".cjs")
_EVENT = struct.Struct("iIII")
_OURS = Path(__file__).resolve().parents[2]


def not_for_the_revision(checkout: Path, changed: Iterable[str]) -> list[Path]:
    """The sources that differ, their bytecode, and what was compiled in the working tree."""
    known = listed_by_git(checkout) or {}
    sources = [path for name in changed if known.get(path := checkout / name) or is_code(path)]
    cached = [each for p in sources for each in p.parent.glob(f"__pycache__/{p.stem}.*.pyc")]
    return [path for path in (*sources, *cached, *built_in(checkout)) if _OURS not in path.parents]


def built_in(checkout: Path) -> list[Path]:
    """The programs, libraries and objects that git does not track."""
    known = listed_by_git(checkout) or {}
    with contextlib.suppress(IsoarchError):
        loose = (path for path in walked(checkout) if not known.get(path) and not path.is_symlink())
        return [p for p in loose if p.suffix in _BUILT or os.access(p, os.X_OK)]
    return []


@contextlib.contextmanager
def watching(files: Iterable[Path]) -> Iterator[list[Path]]:
    """Gives a list, which on leaving holds those that were opened meanwhile."""
    libc, opened = ctypes.CDLL(None), list[Path]()
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if descriptor < 0:
        yield opened
        return
    with open(descriptor, "rb", buffering=0) as events:
        watched = {libc.inotify_add_watch(descriptor, bytes(p), _OPENED | _ONCE): p for p in files}
        yield opened
        while data := events.read(1 << 16):
            opened += (watched[w] for w, mask, *_ in _EVENT.iter_unpack(data) if mask & _OPENED)
