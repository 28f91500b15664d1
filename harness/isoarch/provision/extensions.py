"""A project with C extensions, built for the target by its own build backend."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache, requirements
from isoarch.provision.sysroot import Sysroot
from isoarch.targets.files import project_files
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable
from isoarch.tomlfile import Table

_DECLARED = re.compile(r"ext[_-]modules|\bmesonpy\b|scikit_build_core")
_BUILD = """\
import functools, importlib, sys
module, _, attributes = sys.argv[1].partition(":")
backend = importlib.import_module(module)
functools.reduce(getattr, filter(None, attributes.split(".")), backend).build_wheel(sys.argv[2])
"""
# Python code is imported from the working tree, so editing it needs no new build. Only the
# compiled modules come from the wheel, and they must win over the host's builds beside the source.
_FINDER = """\
import importlib.util, os, sys

class TargetExtensions:
    modules = {modules!r}

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in cls.modules:
            file = os.path.join(os.path.dirname(__file__), "..", "wheel", cls.modules[name])
            return importlib.util.spec_from_file_location(name, os.path.normpath(file))

sys.meta_path.insert(0, TargetExtensions)
"""


def provide(
    project: Project,
    profile: Profile,
    root: Sysroot,
    python: str,
    env: Mapping[str, str],
    progress: Progress,
) -> Path | None:
    """The project's build for this target, or None if it declares no extension."""
    scripts = [
        path for name in ("setup.py", "pyproject.toml") if (path := project.root / name).is_file()
    ]
    if not any(_DECLARED.search(path.read_text(errors="replace")) for path in scripts):
        return None
    files = [p for p in project_files(project.root, project.root / project.golden) if _is_source(p)]
    inputs = hashlib.sha256()
    for path in files:
        if path.suffix != ".py" or path in scripts:
            inputs.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())

    def build(folder: Path) -> None:
        for path in files:
            copy = folder / "source" / path.relative_to(project.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        _build_wheel(project, root, python, {**env, **_flags(profile, env)}, folder, progress)
        shutil.rmtree(folder / "source")
        _unpack_wheel(folder)

    key = (inputs.hexdigest(), root.path, profile.cflags, profile.compiler, profile.env)
    return cache.provide(cache.entry(f"extensions-{root.arch.machine}", *key), build, progress)


def search_path(root: Path, built: Path, sources: list[Path]) -> list[Path]:
    layout = [root / "src"] if (root / "src").is_dir() else []
    return list(dict.fromkeys([built / "finder", *sources, root, *layout, built / "wheel"]))


def _is_source(path: Path) -> bool:
    built = path.suffix in (".so", ".o", ".pyc") or path.parent.suffix == ".egg-info"
    return not built


def _flags(profile: Profile, env: Mapping[str, str]) -> dict[str, str]:
    # Newer setuptools lets CFLAGS replace Python's own flags, and adds CPPFLAGS to them.
    return {"CPPFLAGS": " ".join([env.get("CPPFLAGS", ""), *profile.cflags]), **profile.env}


def _build_wheel(
    project: Project, root: Sysroot, python: str, env: dict[str, str], at: Path, progress: Progress
) -> None:
    needs, backend = ["setuptools"], "setuptools.build_meta:__legacy__"
    if (project.root / "pyproject.toml").is_file():
        system = Table.read(project.root / "pyproject.toml").table("build-system").entries
        needs, backend = system.get("requires", needs), system.get("build-backend", backend)
    site = requirements.provide(needs, requirements.platform_of(root), project.root, progress)
    progress("building the project's extensions", None)
    try:
        run([python, "-c", _BUILD, backend, at], env | {"PYTHONPATH": str(site)}, at / "source")
    except CommandFailed as error:
        raise Unavailable(f"the project's extensions don't build for it:\n{error}") from None


def _unpack_wheel(folder: Path) -> None:
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(folder / "wheel")
        compiled = [name for name in wheel.namelist() if name.endswith(".so")]
    path.unlink()
    modules = {name.partition(".")[0].replace("/", "."): name for name in compiled}
    (folder / "finder").mkdir()
    (folder / "finder/sitecustomize.py").write_text(_FINDER.format(modules=modules))
