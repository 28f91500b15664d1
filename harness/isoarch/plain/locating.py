"""Where a test belongs: its project, its id there, and its file's goldens.

pytest's start waits for this module, so it imports little.
"""

from __future__ import annotations

import functools
import os
from pathlib import Path

from isoarch.project import Project, find_project
from isoarch.store.names import folder_name


def project_of(file: Path, rootdir: Path) -> Project:
    return find_project(file.parent, rootdir if file.is_relative_to(rootdir) else None)


def test_id(project: Project, file: Path, nodeid: str) -> str:
    """The id that `run-matrix` gives this test, wherever pytest takes its own root to be."""
    _, separator, rest = nodeid.partition("::")
    return f"{_relative(file, project.root)}{separator}{rest}"


def has_goldens(project: Project, file: Path) -> bool:
    """Whether a test of this file may have a golden, shared or not. Raises OSError."""
    golden = project.root / project.golden
    folder = folder_name(_relative(file, project.root))
    return golden.is_dir() and any((golden / own / folder).exists() for own in os.listdir(golden))


@functools.lru_cache(maxsize=8)
def _relative(file: Path, root: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()
