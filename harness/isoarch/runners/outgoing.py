"""Choosing the files that leave this machine: the project, and the sources that it imports."""

from __future__ import annotations

import functools
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import dependencies
from isoarch.provision.installed import imported_by
from isoarch.record.secrets import SECRET_FILE
from isoarch.targets.files import is_code, listed_by_git, unignored
from isoarch.targets.target import Unavailable

MAX_BYTES = 1 << 30
_PRIVATE = re.compile(rf"\..*|{SECRET_FILE.pattern}", re.IGNORECASE)


@dataclass
class Outgoing:
    files: list[Path] = field(default_factory=list)
    """Sent as they are. Each link among them leads to another."""
    followed: list[Path] = field(default_factory=list)
    """Named by `include`, so for a link it is what it leads to that is sent."""
    held_back: list[Path] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    """The top-level modules that the files name."""

    @property
    def size(self) -> int:
        return sum(p.lstat().st_size for p in self.files) + sum(map(os.path.getsize, self.followed))


def choose(project: Project) -> Outgoing:
    """Raises GitFailed, or Unavailable."""
    found, root = Outgoing(), project.root
    _add_folder(found, root, without=Path(os.path.normpath(root / project.golden)))
    found.followed = sorted(set(_included(project)))
    found.files, found.held_back = (
        sorted(set(paths) - set(found.followed)) for paths in (found.files, found.held_back)
    )
    found.imports = imported_by([*found.files, *found.followed])
    _add_sources(found, project)
    if found.size > MAX_BYTES:
        raise Unavailable(
            f"{root} holds more than the {MAX_BYTES >> 30} GiB that is copied to a target; "
            "list large files in .gitignore"
        )
    return found


def _add_folder(found: Outgoing, root: Path, without: Path | None = None) -> None:
    """In a checkout, a file that was never added goes only if it is code."""
    in_git = listed_by_git(root)
    for path, tracked in sorted((unignored(root) if in_git is None else in_git).items()):
        if without in path.parents or "__pycache__" in path.parts:
            continue
        wanted = tracked or (not _is_private(path, root) and (is_code(path) or in_git is None))
        inside = path.resolve().is_relative_to(root.resolve())
        plain = path.is_symlink() or path.is_file()
        (found.files if wanted and inside and plain else found.held_back).append(path)


def _is_private(path: Path, root: Path) -> bool:
    """By its name or its mode, or those of a folder that it is in."""
    places = [place for place in (path, *path.parents) if root in place.parents]
    named = (_PRIVATE.fullmatch(p.name) and not p.name.startswith("test_") for p in places)
    return any(named) or any(_readable_by_others() & ~p.lstat().st_mode == 0o044 for p in places)


@functools.cache
def _readable_by_others() -> int:
    """The bits that a new file gets. Under a strict umask, a file's mode says nothing."""
    with tempfile.TemporaryDirectory() as folder:
        (probe := Path(folder, "new")).touch()
        return probe.stat().st_mode & 0o044


def _included(project: Project) -> Iterator[Path]:
    for pattern in project.include:
        for name in glob.glob(pattern, root_dir=project.root, recursive=True):
            path = Path(os.path.normpath(project.root / name))
            yield from (each for each in (path, *path.rglob("*")) if each.is_file())


def _add_sources(found: Outgoing, project: Project) -> None:
    """Of the folders on the import path, only the modules that are imported, however indirectly."""
    root = project.root
    if project.side:
        found.files += sorted(project.side.hook.iterdir())
    folders = [
        folder for folder in dependencies.source_folders(project) if not folder.is_relative_to(root)
    ]
    pending, seen = {"isoarch", *found.imports}, set[str]()
    while pending:
        seen.add(name := pending.pop())
        before = len(found.files)
        for folder in folders:
            if (folder / name).is_dir() and not root.is_relative_to(folder / name):
                _add_folder(found, folder / name)
            found.files += [
                path for path in folder.glob(f"{name}.*") if path.suffix in (".py", ".so")
            ]
        # The harness needs nothing on a target but pytest.
        more = imported_by(found.files[before:]) if name != "isoarch" else set()
        found.imports |= more
        pending |= more - seen
