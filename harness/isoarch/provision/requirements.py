"""A profile's `requirements`: wheels for the target, which the host's pip fetches."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from isoarch.provision import cache, debian
from isoarch.provision.sysroot import Sysroot
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Progress, Unavailable


@dataclass(frozen=True)
class Platform:
    """What decides which wheels fit."""

    machine: str
    python: str
    libc: str


def platform_of(sysroot: Sysroot) -> Platform:
    libc = debian.versions(sysroot.path)["libc6"]
    return Platform(sysroot.arch.machine, sysroot.python.removeprefix("python"), libc)


def provide(
    requirements: Sequence[str],
    platform: Platform | None,
    root: Path,
    progress: Progress,
    *,
    like_host: bool = True,
) -> Path:
    """A site folder with `requirements`, for `platform` or else for the host's Python.

    With `like_host`, each gets the version that the host has, if that is allowed and has a wheel.
    """
    options = _platform_options(platform) if platform else []
    pinned = tuple(map(_at_the_hosts_version, requirements) if like_host else requirements)

    def build(folder: Path) -> None:
        progress("installing the requirements", None, slow=True)
        install = ["install", "--quiet", "--no-input", "--target", str(folder), *options]

        def works(wanted: Sequence[str]) -> bool:
            try:
                run([*_pip(), *install, "--dry-run", "--", *wanted], cwd=root)
            except CommandFailed:
                return False
            return True

        chosen = list(requirements)
        for index, pin in enumerate(pinned):
            if pin != chosen[index] and works([*chosen[:index], pin, *chosen[index + 1 :]]):
                chosen[index] = pin
        try:
            run([*_pip(), *install, "--", *chosen], cwd=root)
        except CommandFailed as error:
            errors = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            raise Unavailable(
                f"can't install {', '.join(requirements)}: {errors[-1] if errors else error}\n"
                "If there is no wheel for this target, name a Debian package under `packages`."
            ) from None

    local = [(root / name).stat().st_mtime_ns for name in requirements if _is_file(root / name)]
    key = (tuple(requirements), pinned, options or sys.version, local)
    return cache.provide(cache.entry("requirements", *key), build, progress)


def versions(site: Path) -> dict[str, str]:
    found = importlib.metadata.distributions(path=[str(site)])
    return dict(sorted((d.name, d.version) for d in found))


def _at_the_hosts_version(line: str) -> str:
    try:
        wanted = Requirement(line)
        # A local part, as in 2.13.0+cpu, names a build that no index has.
        version = Version(importlib.metadata.version(wanted.name)).public
    except (InvalidRequirement, InvalidVersion, importlib.metadata.PackageNotFoundError):
        return line
    if wanted.url or version not in wanted.specifier:
        return line
    wanted.specifier = SpecifierSet(f"=={version}")
    return str(wanted)


def _is_file(path: Path) -> bool:
    return len(path.name) < 255 and path.is_file()


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if pip := shutil.which("pip3") or shutil.which("pip"):
        return [pip, "--python", sys.executable]
    raise Unavailable("installing requirements needs pip: run `python -m ensurepip`")


def _platform_options(platform: Platform) -> list[str]:
    glibc = re.search(r"2\.(\d+)", platform.libc)
    # pip does not infer older manylinux tags from a newer one.
    tags = ["musllinux_1_2", "musllinux_1_1"]
    if glibc:
        tags = [*(f"manylinux_2_{n}" for n in range(int(glibc[1]), 16, -1)), "manylinux2014"]
    return [
        "--only-binary=:all:",
        f"--python-version={platform.python}",
        *(f"--platform={tag}_{platform.machine}" for tag in [*tags, "linux"]),
    ]
