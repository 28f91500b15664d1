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
    requirements: Sequence[str], platform: Platform | None, root: Path, progress: Progress
) -> Path:
    """A site folder with `requirements`, for `platform` or else for the host's Python."""
    options = _platform_options(platform) if platform else []

    def build(folder: Path) -> None:
        progress("installing the requirements", None)
        install = ["install", "--quiet", "--no-input", "--target", str(folder), *options]
        try:
            run([*_pip(), *install, "--", *requirements], cwd=root)
        except CommandFailed as error:
            errors = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            raise Unavailable(
                f"can't install {', '.join(requirements)}: {errors[-1] if errors else error}\n"
                "If there is no wheel for this target, name a Debian package under `packages`."
            ) from None

    local = [(root / name).stat().st_mtime_ns for name in requirements if _is_file(root / name)]
    key = (tuple(requirements), options or sys.version, local)
    return cache.provide(cache.entry("requirements", *key), build, progress)


def versions(site: Path) -> dict[str, str]:
    found = importlib.metadata.distributions(path=[str(site)])
    return dict(sorted((f"wheel {d.name}", d.version) for d in found))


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
