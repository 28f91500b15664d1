"""Other surroundings for a run: a copy of the project, and a time zone."""

from __future__ import annotations

import os
import shutil
from collections import deque
from pathlib import Path

MAX_COPIED_FILES = 3000
MAX_COPIED_BYTES = 1 << 20
_ZONES = {
    "Pacific/Kiritimati": "LINT-14",
    "Pacific/Pago_Pago": "SST11",
    "Asia/Kathmandu": "NPT-5:45",
}


def copy_project(root: Path, copy: Path) -> None:
    """Make `copy` serve as `root`. What is large, hidden or beside the project is linked."""
    copy.parent.mkdir(parents=True)
    beside = os.listdir(root.parent) if os.access(root.parent, os.R_OK) else []
    for name in sorted({*beside} - {copy.name})[:MAX_COPIED_FILES]:
        (copy.parent / name).symlink_to(root.parent / name)
    pending, room = deque([(root, copy)]), MAX_COPIED_FILES
    while pending:
        source, folder = pending.popleft()
        if room <= 0 or not os.access(source, os.R_OK | os.X_OK):
            folder.symlink_to(source)
            continue
        folder.mkdir()
        # Bytecode holds the path that it was compiled at.
        for path in sorted(path for path in source.iterdir() if path.name != "__pycache__"):
            room -= 1
            if _is_source_folder(path) and not copy.is_relative_to(path):
                pending.append((path, folder / path.name))
            elif _is_small_file(path):
                shutil.copy2(path, folder / path.name)
            else:
                (folder / path.name).symlink_to(path)


def _is_source_folder(path: Path) -> bool:
    foreign = path.name.startswith(".") or path.name == "node_modules" or path.is_symlink()
    return not foreign and path.is_dir() and not os.path.exists(path / "pyvenv.cfg")


def _is_small_file(path: Path) -> bool:
    plain = not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)
    return plain and path.stat().st_size <= MAX_COPIED_BYTES


def time_zone(number: int, *, on_this_machine: bool) -> str:
    """A zone far from most others, by name where the names are known to be installed."""
    name, rule = list(_ZONES.items())[number % len(_ZONES)]
    return name if on_this_machine and Path("/usr/share/zoneinfo", name).exists() else rule
