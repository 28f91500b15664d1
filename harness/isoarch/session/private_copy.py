"""A copy of the working folder, in which a command can change nothing of the user's."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

MAX_BYTES = 2 << 30
MAX_FILES = 200_000
STALE = 1
"""The time of a compiled file in a copy that is to be built, so that make builds it again."""
_SHARED_SIGNS = ("pyvenv.cfg", "conda-meta", "targets/CACHEDIR.TAG")


class TooLarge(Exception):
    pass


def reached(folder: Path, words: Iterable[str]) -> list[Path]:
    """The working folder, and all that the words reach from it by `..`, with nothing nested."""
    names = (
        name for word in words for name in re.findall(r"(?<![\w./])\.\.(?:/[^\s'\";]*)?", word)
    )
    paths = {folder, *(Path(os.path.normpath(folder / name)) for name in names)}
    present = {path for path in paths if path.exists()}
    return sorted(path for path in present if present.isdisjoint(path.parents))


def make_copy(source: Path, copy: Path, *, to_build: bool = False) -> None:
    """Environments, our cache and git's objects are linked."""
    plan = _plan(source, copy, to_build)
    copy.parent.mkdir(parents=True, exist_ok=True)
    for path, place, link in plan:
        if link:
            place.symlink_to(link)
        elif path.is_dir():
            place.mkdir()
        else:
            shutil.copy2(path, place)
            if to_build and is_compiled(place):
                os.utime(place, (STALE, STALE))


def _plan(source: Path, copy: Path, to_build: bool) -> list[tuple[Path, Path, Path | None]]:
    """Each thing to copy, its place, and where it leads if it is to be a link."""
    plan: list[tuple[Path, Path, Path | None]] = []
    pending, size, real = [(source, copy)], 0, source.resolve()
    while pending:
        path, place = pending.pop()
        leads_to = path.resolve() if path.is_symlink() and path != source else None
        if leads_to and leads_to.is_relative_to(real):
            inside = copy / leads_to.relative_to(real)
            plan.append((path, place, Path(os.path.relpath(inside, place.parent))))
        elif path.is_file() and os.access(path, os.R_OK):
            if not (to_build and path.name == "CMakeCache.txt"):
                size += path.stat().st_size
                plan.append((path, place, None))
        elif path != source and (is_shared(path) or (leads_to and _holds(leads_to, path, copy))):
            plan.append((path, place, leads_to or path))
        elif path == source or (path.is_dir() and not (to_build and _is_cmake_build(path))):
            plan.append((path, place, None))
            names = [name for name in os.listdir(path) if not copy.is_relative_to(path / name)]
            pending += [(path / name, place / name) for name in names]
        if size > MAX_BYTES or len(plan) > MAX_FILES:
            raise TooLarge(
                f"{source} holds more than the {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files that "
                "are copied for each run. Run it from a smaller folder."
            )
    return plan


def is_shared(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    if not os.access(folder, os.R_OK | os.X_OK) or folder.name == "node_modules":
        return True
    ours = (folder.parent.name, folder.name) == (".git", "objects")
    return ours or any((folder / sign).exists() for sign in _SHARED_SIGNS)


def _holds(folder: Path, *paths: Path) -> bool:
    """Following a link to such a folder would never end."""
    return any(path.parent.resolve().is_relative_to(folder) for path in paths)


def is_compiled(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(7).startswith((b"\x7fELF", b"!<arch>", b"BC\xc0\xde"))


def _is_cmake_build(folder: Path) -> bool:
    """It holds the paths of the original, and would write there."""
    return (folder / "CMakeCache.txt").exists()
