"""A target whose sessions are processes on this machine, natively or under an emulator."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache, debian, dependencies, extensions, launchers, requirements
from isoarch.provision.sysroot import Sysroot
from isoarch.provision.toolchain import Compilers
from isoarch.record.schema import to_json
from isoarch.record.wire import Order, TargetFacts
from isoarch.targets.process import Process
from isoarch.targets.profile import Profile
from isoarch.targets.target import SESSION, Progress, Session, Target

# These describe the host's Python or tune the host's CPU, and would mislead a sysroot's.
_HOST_ONLY = (
    "PYTHONHOME",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPYCACHEPREFIX",
    "VIRTUAL_ENV",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "NPY_DISABLE_CPU_FEATURES",
    "NPY_ENABLE_CPU_FEATURES",
    "ATEN_CPU_CAPABILITY",
)


@dataclass
class LocalTarget(Target):
    python: str = ""
    inherited: dict[str, str] = field(default_factory=dict)
    """The environment under the pinned variables and the profile's."""
    libraries: list[Path] = field(default_factory=list)
    """Folders outside the sysroot that its Python imports from."""

    def start(self, order: Order, env: Mapping[str, str]) -> AbstractContextManager[Session]:
        variables = self.inherited | self.variables(env)
        return start_session(self.python, order, variables, self.project.root)


@contextlib.contextmanager
def start_session(
    python: str, order: Order, env: Mapping[str, str], cwd: Path
) -> Iterator[Session]:
    with tempfile.NamedTemporaryFile("w", prefix="isoarch-", suffix=".json") as file:
        file.write(json.dumps(to_json(order)))
        file.flush()
        with Process([python, *SESSION, file.name], env, cwd) as process:
            yield process


def with_compilers(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`env`, with the scripts of `launchers` in `folder` as its Python and its compilers."""
    path = os.pathsep.join([str(folder / "bin"), env.get("PATH", os.defpath)])
    return {**env, "PATH": path, "CC": str(folder / "bin/cc"), "CXX": str(folder / "bin/c++")}


def package_versions(profile: Profile, root: Sysroot) -> dict[str, str]:
    """The resolved versions of what the profile names. The sysroot lists all the others."""
    known = debian.versions(root.path)
    names = ("python3-numpy", *(package.partition("=")[0] for package in profile.packages))
    return {f"deb {name}": known[name] for name in names if name in known}


def in_sysroot(
    project: Project,
    profile: Profile,
    root: Sysroot,
    loader: launchers.Loader,
    compilers: Compilers,
    progress: Progress,
    emulator: str = "",
) -> LocalTarget:
    """A target that runs the Python of `root` through `loader`."""
    versions = package_versions(profile, root) | ({"emulator": emulator} if emulator else {})
    linked = dependencies.provide(progress)
    sites = [linked / dependencies.ESSENTIAL]
    if profile.requirements:
        wheels = requirements.platform_of(root)
        sites.append(requirements.provide(profile.requirements, wheels, project.root, progress))
        versions |= requirements.versions(sites[-1])
    sites += [root.path / "usr/lib/python3/dist-packages", linked / dependencies.OTHERS]
    folder = cache.entry(f"environment-{root.arch.machine}", loader, compilers, sites)

    def build(staging: Path) -> None:
        launchers.write_python(staging, folder, root, loader, sites)
        launchers.write_compilers(staging, compilers, root.arch.triplet)

    cache.provide(folder, build, progress)
    env = with_compilers({k: v for k, v in os.environ.items() if k not in _HOST_ONLY}, folder)
    python = str(folder / "bin/python3")
    paths = dependencies.source_folders()
    if built := extensions.provide(project, profile, root, python, env, progress):
        paths = extensions.search_path(project.root, built, paths)
    env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    facts = TargetFacts(
        profile.name, profile.device, bool(emulator), profile.cflags, loader.command, str(root.path)
    )
    identity = repr((loader, emulator, profile.requirements, profile.env))
    outside = [site for site in sites if not site.is_relative_to(root.path)]
    return LocalTarget(
        project, profile, facts, versions, identity, python=python, inherited=env, libraries=outside
    )
