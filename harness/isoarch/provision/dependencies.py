"""The host's pure-Python packages, which serve on any architecture."""

from __future__ import annotations

import importlib.metadata
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from isoarch.provision import cache
from isoarch.targets.target import Progress

if TYPE_CHECKING:
    from importlib.metadata import Distribution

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
_COMPILED = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib)$")


def _is_site(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def _search_path() -> list[Path]:
    # The first entry is the script's folder or the working one, which is no part of the set-up.
    entries = sys.path if sys.flags.safe_path else sys.path[1:]
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *entries]
    paths = dict.fromkeys(Path(entry).absolute() for entry in entries if entry)
    return [path for path in paths if path.is_dir()]


def source_folders() -> list[Path]:
    """Folders on the import path that are edited in place: editable installs and PYTHONPATH."""
    standard = (sysconfig.get_path("stdlib"), os.path.join(sys.base_exec_prefix, "lib"))
    return [p for p in _search_path() if not _is_site(p) and not str(p).startswith(standard)]


def provide(progress: Progress, imports: Collection[str] | None = None) -> Path:
    """A folder with ESSENTIAL and OTHERS in it, made of links to the host's files.

    With `imports`, OTHERS has only pytest's plugins, and what those modules need.
    """
    sites = [path for path in _search_path() if _is_site(path)]
    installed = [(str(p), p.stat().st_mtime_ns) for s in sites for p in sorted(s.glob("*.*-info"))]

    def build(folder: Path) -> None:
        progress("linking the project's dependencies", None)
        found: dict[str, Distribution] = {}
        for distribution in importlib.metadata.distributions(path=[str(site) for site in sites]):
            found.setdefault(canonicalize_name(distribution.metadata["Name"] or ""), distribution)
        files = {name: _files(distribution) for name, distribution in found.items()}
        pure = {n for n in found if not any(_COMPILED.search(f.name) for f in files[n])}
        essential = _closure(["pytest", "pytest-xdist"], found) | {"isoarch"}
        for name in (ESSENTIAL, OTHERS, BOOT):
            (folder / name).mkdir()
        (folder / BOOT / "sitecustomize.py").write_text(_BOOT_SCRIPT)
        wanted = set(found) if imports is None else _needed(imports, found, files, pure)
        (folder / _NAMES).write_text(" ".join(sorted(pure & wanted - essential)))
        for name in sorted(pure & (wanted | essential)):
            # pytest loads every plugin at its start, and would die of one that can't be imported.
            plugin = found[name].entry_points.select(group="pytest11")
            if name in essential or not plugin or _closure([name], found) <= pure:
                site = Path(str(found[name].locate_file("")))
                _link(site, files[name], folder / (ESSENTIAL if name in essential else OTHERS))

    asked = None if imports is None else sorted(set(imports) - sys.stdlib_module_names)
    entry = cache.entry("dependencies", installed, _BOOT_SCRIPT, asked)
    return cache.provide(entry, build, progress)


def names_in(linked: Path) -> tuple[str, ...]:
    """The distributions in OTHERS."""
    return tuple((linked / _NAMES).read_text().split())


def _needed(
    imports: Collection[str],
    found: dict[str, Distribution],
    files: dict[str, list[Path]],
    pure: set[str],
) -> set[str]:
    named = [
        name
        for name in pure
        if name.replace("-", "_") in imports
        or any(file.parts[0].partition(".")[0] in imports for file in files[name])
        or (name != "isoarch" and found[name].entry_points.select(group="pytest11"))
    ]
    # A compiled package is the target's own, and comes with what it needs.
    return _closure(named, {name: found[name] for name in pure})


def compiled_distribution(module: str) -> str | None:
    """The host's distribution of the top-level `module`, if it is left out for being compiled."""
    for name in importlib.metadata.packages_distributions().get(module, ()):
        if any(_COMPILED.search(f.name) for f in _files(importlib.metadata.distribution(name))):
            return canonicalize_name(name)
    return None


def _closure(names: Iterable[str], found: dict[str, Distribution]) -> set[str]:
    from packaging.requirements import InvalidRequirement, Requirement

    seen, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name in seen or name not in found:
            continue
        seen.add(name)
        for line in found[name].requires or ():
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                continue
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                pending.append(canonicalize_name(requirement.name))
    return seen


def _files(distribution: Distribution) -> list[Path]:
    """Its files, relative to its site folder."""
    if distribution.read_text("RECORD"):
        return [Path(file) for file in distribution.files or () if ".." not in file.parts]
    # Debian's own packages keep no list of their files.
    site = Path(str(distribution.locate_file("")))
    name = canonicalize_name(distribution.metadata["Name"] or "").replace("-", "_")
    modules = (distribution.read_text("top_level.txt") or name).split()
    patterns = [p for m in modules for p in (f"{m}/**/*", f"{m}.*")] + [f"{name}-*-info/*"]
    return [p.relative_to(site) for pattern in patterns for p in site.glob(pattern) if p.is_file()]


def _link(site: Path, files: list[Path], folder: Path) -> None:
    # File by file, so that bytecode which the target writes lands here, not in the user's set-up.
    for parent in {file.parent for file in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for file in files:
        if (site / file).is_file() and not (folder / file).is_symlink():
            (folder / file).symlink_to(site / file)
