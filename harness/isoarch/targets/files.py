"""Which files make up a project, for copying it elsewhere."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from isoarch.targets.target import Unavailable

MAX_BYTES = 1 << 30
_SKIPPED = {".git", ".hg", ".tox", ".nox", "__pycache__", "node_modules"}


def project_files(root: Path, without: Path | None = None) -> list[Path]:
    """What git tracks or would track below `root`; outside git, all but caches and environments."""
    kept = [
        path
        for path in sorted(_listed_by_git(root) or _walk(root))
        if path.is_file() and not (without and path.is_relative_to(without))
    ]
    if sum(path.stat().st_size for path in kept) > MAX_BYTES:
        raise Unavailable(
            f"{root} holds more than the {MAX_BYTES >> 30} GiB that is copied to a target; "
            "list large files in .gitignore"
        )
    return kept


def _listed_by_git(root: Path) -> set[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listing = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return set()
    paths = {root / os.fsdecode(name) for name in listing.split(b"\0") if name}
    environments = [path.parent for path in paths if path.name == "pyvenv.cfg"]
    paths = {path for path in paths if not any(map(path.is_relative_to, environments))}
    # git lists a submodule as one entry.
    return paths.union(*(_walk(path) for path in paths if path.is_dir() and not path.is_symlink()))


def _walk(root: Path) -> set[Path]:
    found = set()
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not _is_generated(Path(folder, name))]
        found |= {Path(folder, name) for name in files}
    return found


def _is_generated(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
    return folder.name in _SKIPPED or any((folder / marker).exists() for marker in markers)
