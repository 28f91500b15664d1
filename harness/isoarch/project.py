"""The user's project: its root, and the settings under `[tool.isoarch]`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoarch.tomlfile import TomlTable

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
    include: tuple[str, ...] = ()
    """Patterns of files to send to containers and hosts, that would otherwise stay behind."""
    host_programs: tuple[str, ...] = ()
    """Those of this machine's programs that may run for an emulated target, beyond the usual."""
    machines: tuple[str, ...] = ()
    """Those that this run builds for here, which must all get one version of a compiler."""
    runs_python: bool = True
    """False for a command that has no use for the project's Python extensions."""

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
            settings = TomlTable.read(folder / "pyproject.toml")
            _refuse_misspelt(settings)
            if "isoarch" in settings.table("tool").entries:
                return _with_settings(folder, settings.table("tool").table("isoarch"))
            package = package or (folder if "project" in settings.entries else None)
        if nearest is None and any((folder / name).exists() for name in _ROOT_MARKERS):
            nearest = folder
        if (folder / ".git").exists():
            break
    root = package or nearest or fallback or start
    return Project(root, **_default_folders(root))


def _refuse_misspelt(settings: TomlTable) -> None:
    """Ignoring it would run other targets than were asked for, and pass."""
    parents = [key for key, entry in settings.entries.items() if isinstance(entry, dict)]
    tools = [(f"{p}.", settings.table(p)) for p in parents if p.lower() in ("tool", "tools")]
    for prefix, table in [("", settings), *tools]:
        for key in table.entries:
            if re.sub(r"[-_ ]", "", key.lower()) == "isoarch" and prefix + key != "tool.isoarch":
                raise table.error(key, f"[{prefix}{key}] would be ignored. Write [tool.isoarch].")


def _default_folders(root: Path) -> dict[str, Any]:
    """Our folders go under `tests` where setuptools would take them for packages, and fail."""
    flat = _has_flat_layout(root)
    return {
        key: f"tests/{name}"
        for key, name, sign in (("golden", "golden", "shared"), ("profiles", "arch_profiles", ""))
        if not (root / name).exists() and (flat or (root / "tests" / name / sign).is_dir())
    }


def _has_flat_layout(root: Path) -> bool:
    """Whether setuptools finds the project's code by looking at what lies in its root."""
    names = ("pyproject.toml", "setup.py", "setup.cfg")
    text = "".join((root / n).read_text(errors="replace") for n in names if (root / n).is_file())
    told = r"packages\b|py[-_]modules|package[-_]dir|build-backend *= *[\"'](?!setuptools)"
    name = re.search(r"\bname *= *[\"']?([\w.-]+)", text)
    if not name or re.search(told, text) or (root / "src").is_dir():
        return False
    own = re.sub(r"[-.]", "_", name[1])
    packages = {path.parent.name for path in root.glob("*/__init__.py")} - {"test", "tests"}
    return bool(packages) or (root / own).is_dir() or (root / f"{own}.py").is_file()


def _with_settings(root: Path, table: TomlTable) -> Project:
    readers = {
        "targets": table.strings,
        "golden": table.string,
        "profiles": table.string,
        "tests": table.strings,
        "include": table.strings,
        "host_programs": table.strings,
    }
    table.allow(readers)
    settings: dict[str, Any] = {key: readers[key](key) for key in table.entries}
    if "targets" in settings:
        settings["targets"] = tuple(dict.fromkeys(name.lower() for name in settings["targets"]))
        if not settings["targets"]:
            raise table.error("targets", '"targets" must name at least one target')
    return Project(root, **_default_folders(root) | settings)
