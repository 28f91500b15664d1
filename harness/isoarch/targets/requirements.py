"""A profile's `requirements`: wheels for the target, which the host's pip fetches."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from isoarch.targets import cache, debian
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.sysroot import Sysroot
from isoarch.targets.target import Progress, Unavailable


def provide(
    requirements: Sequence[str], sysroot: Sysroot | None, root: Path, progress: Progress
) -> Path:
    """A site folder with `requirements`, for the sysroot's Python or else for the host's."""
    options = _platform_options(sysroot) if sysroot else []

    def build(folder: Path) -> None:
        progress("installing the requirements", None)
        install = ["install", "--quiet", "--no-input", "--target", str(folder), *options]
        try:
            run([*_pip(), *install, "--", *requirements], cwd=root)
        except CommandFailed as error:
            errors = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            raise Unavailable(
                f"can't install the requirements: {errors[-1] if errors else error}\n"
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


def _platform_options(sysroot: Sysroot) -> list[str]:
    glibc = int(debian.versions(sysroot.path)["libc6"].split("-")[0].split(".")[1])
    # pip does not infer older manylinux tags from a newer one.
    tags = [f"manylinux_2_{minor}" for minor in range(glibc, 16, -1)] + ["manylinux2014", "linux"]
    return [
        "--only-binary=:all:",
        f"--python-version={sysroot.python.removeprefix('python')}",
        *(f"--platform={tag}_{sysroot.arch.machine}" for tag in tags),
    ]
