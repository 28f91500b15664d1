"""The user's project: its root, and the settings under `[tool.isoarch]`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoarch.tomlfile import Table

_ROOT_MARKERS = (
    "pyproject.toml",
    "pytest.ini",
    "pytest.toml",
    "tox.ini",
    "setup.cfg",
    "setup.py",
    "golden/shared",
    ".git",
)


@dataclass(frozen=True)
class Project:
    root: Path
    targets: tuple[str, ...] = ("x86_64", "ppc64le", "cuda")
    golden: str = "golden"
    profiles: str = "arch_profiles"
    tests: tuple[str, ...] = ()
    """What `run-matrix` runs when it is given no tests. Empty leaves that to pytest."""

    @property
    def reference(self) -> str:
        """The target that writes the shared goldens."""
        return self.targets[0]

    def from_here(self) -> str:
        """What to put before a path in the project, to reach it from the working folder."""
        return f"{os.path.relpath(self.root)}/".removeprefix("./")


def find_project(start: Path, fallback: Path | None = None) -> Project:
    """The nearest project at or above `start`. Without one, `fallback` or `start` is the root."""
    package = nearest = None
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            settings = Table.read(folder / "pyproject.toml")
            if "isoarch" in settings.table("tool").entries:
                return _with_settings(folder, settings.table("tool").table("isoarch"))
            package = package or (folder if "project" in settings.entries else None)
        if nearest is None and any((folder / name).exists() for name in _ROOT_MARKERS):
            nearest = folder
        if (folder / ".git").exists():
            break
    return Project(package or nearest or fallback or start)


def _with_settings(root: Path, table: Table) -> Project:
    readers = {
        "targets": table.strings,
        "golden": table.string,
        "profiles": table.string,
        "tests": table.strings,
    }
    table.allow(readers)
    settings: dict[str, Any] = {key: readers[key](key) for key in table.entries}
    if "targets" in settings:
        settings["targets"] = tuple(dict.fromkeys(name.lower() for name in settings["targets"]))
        if not settings["targets"]:
            raise table.error("targets", '"targets" must name at least one target')
    return Project(root, **settings)
