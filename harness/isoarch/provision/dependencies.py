"""The host's pure-Python packages, which serve on any architecture."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Collection, Mapping
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache
from isoarch.provision.installed import Installed, closure, installed_in
from isoarch.targets.target import Progress

ESSENTIAL = "essential"
"""pytest, xdist and the harness. They go before the target's own, so that their versions agree."""
OTHERS = "others"
"""Everything else. It goes after the target's own, so that a profile's packages win."""
BOOT = "boot"
"""For a Python that we did not set up: on its PYTHONPATH, this appends OTHERS."""
_BOOT_SCRIPT = f"""\
import importlib.machinery, importlib.util, os, site, sys

here = os.path.dirname(__file__)
site.addsitedir(os.path.join(os.path.dirname(here), "{OTHERS}"))
own = importlib.machinery.PathFinder.find_spec(__name__, [p for p in sys.path if p != here])
if own:
    own.loader.exec_module(importlib.util.module_from_spec(own))
"""
_NAMES = "names.txt"


def _is_site(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def _search_path() -> list[Path]:
    # The first entry is the script's folder or the working one, which is no part of the set-up.
    entries = sys.path if sys.flags.safe_path else sys.path[1:]
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *entries]
    paths = dict.fromkeys(Path(entry).absolute() for entry in entries if entry)
    return [path for path in paths if path.is_dir()]


def source_folders(project: Project) -> list[Path]:
    """Folders on the import path that are edited in place: editable installs and PYTHONPATH."""
    standard = (sysconfig.get_path("stdlib"), os.path.join(sys.base_exec_prefix, "lib"))
    found = [p for p in _search_path() if not _is_site(p) and not str(p).startswith(standard)]
    if side := project.side:
        return [side.hook, *(Path(side.moved(str(path))) for path in found)]
    return found


def on_host() -> dict[str, Installed]:
    return installed_in(_sites())


def essential(host: Mapping[str, Installed]) -> set[str]:
    return closure(["pytest", "pytest-xdist"], host) | ({"isoarch"} & host.keys())


def can_link(name: str, host: Mapping[str, Installed]) -> bool:
    # pytest loads every plugin at its start, and would die of one that can't be imported.
    needed = closure([name], host) if host[name].is_plugin else {name}
    return not any(host[each].compiled for each in needed)


def _sites() -> list[Path]:
    return [path for path in _search_path() if _is_site(path)]


def provide(progress: Progress, imports: Collection[str] | None = None) -> Path:
    """A folder with ESSENTIAL and OTHERS in it, made of links to the host's files.

    With `imports`, OTHERS has only pytest's plugins, and what those modules need.
    """
    infos = [path for site in _sites() for path in sorted(site.glob("*.*-info"))]
    stamps = [(str(path), path.stat().st_mtime_ns) for path in infos]

    def build(folder: Path) -> None:
        progress("linking the project's dependencies", None)
        found = on_host()
        pure = {name: each for name, each in found.items() if not each.compiled}
        first = essential(found)
        for name in (ESSENTIAL, OTHERS, BOOT):
            (folder / name).mkdir()
        (folder / BOOT / "sitecustomize.py").write_text(_BOOT_SCRIPT)
        wanted = set(found) if imports is None else _needed(imports, pure)
        (folder / _NAMES).write_text(" ".join(sorted(pure.keys() & wanted - first)))
        for name in sorted(pure.keys() & (wanted | first)):
            if name in first or can_link(name, found):
                _link(found[name], folder / (ESSENTIAL if name in first else OTHERS))

    asked = None if imports is None else sorted(set(imports) - sys.stdlib_module_names)
    entry = cache.entry("dependencies", stamps, _BOOT_SCRIPT, asked)
    return cache.provide(entry, build, progress)


def names_in(linked: Path) -> tuple[str, ...]:
    """The distributions in OTHERS."""
    return tuple((linked / _NAMES).read_text().split())


def _needed(imports: Collection[str], pure: Mapping[str, Installed]) -> set[str]:
    named = [
        name
        for name, each in pure.items()
        if not each.modules.isdisjoint(imports) or (name != "isoarch" and each.is_plugin)
    ]
    # A compiled package is the target's own, and comes with what it needs.
    return closure(named, pure)


@functools.cache
def compiled_distribution(module: str) -> str | None:
    """The host's distribution of the top-level `module`, if it is left out for being compiled."""
    having = (each for each in on_host().values() if module in each.modules and each.compiled)
    return next((each.name for each in having), None)


def _link(installed: Installed, folder: Path) -> None:
    # File by file, so that bytecode which the target writes lands here, not in the user's set-up.
    site, files = installed.site, list(map(Path, installed.files))
    for parent in {file.parent for file in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for file in files:
        if (site / file).is_file() and not (folder / file).is_symlink():
            (folder / file).symlink_to(site / file)
