"""Wheels for a target, which the host's pip finds, resolves and fetches."""

from __future__ import annotations

import importlib.metadata
import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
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

    @property
    def markers(self) -> dict[str, str]:
        full = f"{self.python}.0"
        versions = {"python_version": self.python, "python_full_version": full}
        return {"platform_machine": self.machine, **versions}


class Conflict(Unavailable):
    """No versions fit all that is asked."""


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
            raise Unavailable(
                f"can't install {', '.join(requirements)}: {_complaint(error)}\n"
                "If there is no wheel for this target, name a Debian package under `packages`."
            ) from None

    local = [(root / name).stat().st_mtime_ns for name in requirements if _is_file(root / name)]
    key = (tuple(requirements), pinned, options or sys.version, local)
    return cache.provide(cache.entry("requirements", *key), build, progress)


def provide_pins(pins: Sequence[str], platform: Platform, progress: Progress) -> Path:
    """A site folder with exactly these, as NAME==VERSION. Each is fetched and stored only once."""
    options = _platform_options(platform)

    def wheel(pin: str) -> Path:
        def install(folder: Path) -> None:
            progress(f"installing {pin}", None, slow=True)
            try:
                _ask_pip("install", "--no-deps", "--target", str(folder), *options, "--", pin)
            except CommandFailed as error:
                raise Unavailable(f"can't install {pin}: {_complaint(error)}") from None

        return cache.provide(cache.entry("wheel", pin, options), install, progress)

    def build(folder: Path) -> None:
        for each in map(wheel, pins):
            cache.link_tree(each, folder)

    return cache.provide(cache.entry("pins", tuple(pins), options), build, progress)


def wheel_versions(name: str, platform: Platform) -> list[str]:
    """`pip index` counts source archives too, but pip lists these when it finds no match."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            options = ["--no-deps", "--dest", folder, *_platform_options(platform)]
            _ask_pip("download", *options, "--", f"{name}==0.0.0.0.0.1")
    except CommandFailed as error:
        if listed := re.search(r"\(from versions: (.*?)\)", error.args[0]):
            return re.findall(r"\d[^, ]*", listed[1])
        raise Unavailable(f"can't look for wheels of {name}: {_complaint(error)}") from None
    return []


def resolve(
    wanted: Sequence[str],
    limits: Sequence[str],
    known: Mapping[str, tuple[str, Sequence[Requirement]]],
    platform: Platform,
) -> dict[str, str]:
    """The version of all that `wanted` needs, within `limits`. Raises Conflict.

    `known` has a version of some, with what it requires. pip is shown each as an empty wheel.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for each, (version, needs) in known.items():
            _write_empty_wheel(folder, each, version, needs, platform)
        (folder / "limits.txt").write_text("\n".join(limits))
        options = ["--dry-run", "--ignore-installed", "--target", name, "--find-links", name]
        options += ["--report", f"{name}/report.json", "--constraint", f"{name}/limits.txt"]
        try:
            _ask_pip("install", *options, *_platform_options(platform), "--", *wanted)
        except CommandFailed as error:
            raise Conflict(f"no versions fit each other: {_complaint(error)}") from None
        chosen = (
            e["metadata"] for e in json.loads((folder / "report.json").read_bytes())["install"]
        )
        return {canonicalize_name(each["name"]): each["version"] for each in chosen}


def _write_empty_wheel(
    folder: Path, name: str, version: str, needs: Sequence[Requirement], platform: Platform
) -> None:
    # With the best tag and a build number, pip prefers it to the index's wheel of that version.
    python = f"cp{''.join(platform.python.split('.')[:2])}"
    stem, tag = f"{name.replace('-', '_')}-{version}", f"{python}-{python}-{_tags(platform)[0]}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {each.name}{each.specifier}" for each in needs]
    with zipfile.ZipFile(folder / f"{stem}-9999-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines))
        wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")


def _ask_pip(command: str, *words: str) -> None:
    try:
        run([*_pip(), command, "--no-input", "--retries=2", "--disable-pip-version-check", *words])
    except CommandFailed as error:
        # pip takes an index that it can't reach for one that has nothing.
        if re.search(r"Retry\(total=0|Could not fetch URL", error.args[0]):
            raise Unavailable("pip can't reach its package index") from None
        raise


def _complaint(error: CommandFailed) -> str:
    causes = re.search(r"The conflict is caused by:\n((?:.+\n)+)", error.args[0])
    errors = re.findall(r"^ERROR: (.*)", error.args[0], re.MULTILINE)
    found = [line.strip() for line in causes[1].splitlines()] if causes else errors[-1:]
    return "; ".join(found[:6]) or str(error)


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
    # Asking every finder would make setuptools unusable in this process.
    if PathFinder.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if pip := shutil.which("pip3") or shutil.which("pip"):
        return [pip, "--python", sys.executable]
    raise Unavailable("installing requirements needs pip: run `python -m ensurepip`")


def _platform_options(platform: Platform) -> list[str]:
    platforms = (f"--platform={tag}" for tag in _tags(platform))
    return ["--only-binary=:all:", f"--python-version={platform.python}", *platforms]


def _tags(platform: Platform) -> list[str]:
    """The best first."""
    glibc = re.search(r"2\.(\d+)", platform.libc)
    # pip does not infer older manylinux tags from a newer one.
    tags = ["musllinux_1_2", "musllinux_1_1"]
    if glibc:
        tags = [*(f"manylinux_2_{n}" for n in range(int(glibc[1]), 16, -1)), "manylinux2014"]
    return [f"{tag}_{platform.machine}" for tag in [*tags, "linux"]]
