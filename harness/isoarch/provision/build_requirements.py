"""What a project's build needs: from the target where it has it, and otherwise from the host."""

from __future__ import annotations

import importlib.util
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from isoarch.provision import requirements
from isoarch.provision.toolchain import write_script
from isoarch.targets.target import Progress, Unavailable

_PROGRAMS = {"cython", "meson", "ninja", "cmake", "patchelf", "swig", "pythran", "maturin"}
"""They only write files, so the host's serve, at the host's speed."""
_NUMPY = {"numpy", "oldest-supported-numpy"}


@dataclass(frozen=True)
class Sites:
    target: tuple[Path, ...] = ()
    """They go before the target's own packages."""
    host: tuple[Path, ...] = ()
    """They go last, so that only what the target lacks is taken from them."""


def provide(
    lines: Sequence[str], platform: requirements.Platform | None, root: Path, progress: Progress
) -> Sites:
    """numpy is left out: an extension is built against the one that it will run with."""

    def install(wanted: Sequence[str], where: requirements.Platform | None) -> Path:
        return requirements.provide(wanted, where, root, progress, like_host=False)

    named = [(name, line) for text in lines for name, line in _applying(text, platform)]
    if platform or importlib.util.find_spec("numpy"):
        named = [(name, line) for name, line in named if name not in _NUMPY]
    if platform is None:
        site = install([line for _, line in named], None)
        return Sites((site,), (site,))
    for_host = [line for name, line in named if name in _PROGRAMS]
    others = [line for name, line in named if name not in _PROGRAMS]
    sites = []
    try:
        sites += [install(others, platform)] if others else []
    except Unavailable:
        for line in others:
            try:
                sites.append(install([line], platform))
            except Unavailable:
                for_host.append(line)
    return Sites(tuple(sites), (install(for_host, None),) if for_host else ())


def implied(backend: str, files: Sequence[Path]) -> list[str]:
    """What the backend would ask for once it runs, and what old projects leave unsaid."""
    lines = ["cython"] if any(path.suffix == ".pyx" for path in files) else []
    if backend.startswith("mesonpy"):
        return [*lines, "meson", "ninja", "patchelf"]
    if backend.startswith("scikit_build_core"):
        return [*lines, "ninja", *([] if shutil.which("cmake") else ["cmake"])]
    return [*lines, "wheel"]


def write_programs(sites: Sites, folder: Path) -> None:
    """The host's programs, each started with the packages that it came with."""
    for site in sites.host:
        for program in (site / "bin").glob("*"):
            if program.name in _PROGRAMS:
                command = f"PYTHONPATH={shlex.quote(str(site))} exec {shlex.quote(str(program))}"
                with open(program, "rb") as file:
                    if file.read(2) == b"#!":
                        command = command.replace(" exec ", f" exec {shlex.quote(sys.executable)} ")
                write_script(folder / program.name, command)


def _applying(line: str, platform: requirements.Platform | None) -> list[tuple[str, str]]:
    """Its name and its text, unless its marker rules this target out."""
    try:
        wanted = Requirement(line)
    except InvalidRequirement:
        return [("", line)]
    facts = (
        {"platform_machine": platform.machine, "python_version": platform.python}
        if platform
        else {}
    )
    if wanted.marker and not wanted.marker.evaluate(facts):
        return []
    wanted.marker = None
    return [(canonicalize_name(wanted.name), str(wanted))]
