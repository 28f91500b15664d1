"""A target whose sessions are processes on this machine, natively or under an emulator."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from isoarch import shims
from isoarch.copying import light_copy
from isoarch.project import Project
from isoarch.provision import (
    cache,
    debian,
    dependencies,
    extensions,
    launchers,
    requirements,
    toolchain,
)
from isoarch.provision.languages import DRIVERS
from isoarch.provision.sysroot import Sysroot
from isoarch.provision.toolchain import Compilers
from isoarch.record.recording import Environment
from isoarch.record.wire import SessionSpec, TargetFacts
from isoarch.runners.personality import fixed_addresses
from isoarch.targets.preloading import preloading
from isoarch.targets.process import Process, check_stop
from isoarch.targets.profile import Profile
from isoarch.targets.target import SESSION, Conditions, PreparedTarget, Progress, Session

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
_STARTS_PYTHON = ("PYTHONHOME", "LD_LIBRARY_PATH")
# A few more than a small machine's cores, since a session also waits. Many more would time out.
_SEATS = threading.Semaphore(max(4, os.cpu_count() or 1))


@dataclass
class LocalTarget(PreparedTarget):
    python: str = ""
    """Empty if it has none."""
    libraries: list[Path] = field(default_factory=list)
    """Folders outside the sysroot that its Python and its compilers need."""
    system: dict[str, str] = field(default_factory=dict)
    """If it is emulated, its versions of Python and libc."""
    _scratch: str = ""

    def scratch(self) -> str:
        """Outside the project if that can be, since a command's mounts hide what is in it."""
        if not self._scratch:
            self._scratch = str(cache.scratch("isoarch-run", self.project.root, self.profile))
        return self._scratch

    def kept_builds(self) -> str:
        return str(cache.entry("build").parent)

    def temporary(self, *, moved: bool) -> str:
        # The scratch folder has one name in every run, and held entropy would repeat the rest.
        name = f"{'t' if moved else 'tmp'}-{os.getpid():07}"
        (folder := Path(self.scratch(), name)).mkdir(exist_ok=True)
        return str(folder)

    def lend(self, path: Path, name: str) -> str:
        return str(path)

    def is_known_to_have(self, path: str) -> bool:
        return os.path.exists(path)

    @contextlib.contextmanager
    def start(self, spec: SessionSpec, conditions: Conditions) -> Iterator[Session]:
        env, root = self.inherited | self.variables(conditions.env), self.project.root
        if conditions.moved:
            root = Path(self.scratch(), "elsewhere/moved-project")
            env["PWD"] = str(root)
            if not root.exists():
                light_copy(self.project.root, root)
        python = self.python
        if self.facts.emulated and (spec.command or not python):
            # It only starts the target's programs, which is quicker with no emulator.
            needed = {n: os.environ[n] for n in _STARTS_PYTHON if n in os.environ and n not in env}
            facts = replace(spec.target, machine=self.profile.arch, python=python)
            spec = replace(spec, target=facts, system=self.system, session_variables=(*needed,))
            python, env = sys.executable, env | needed
        with (
            _seat(),
            fixed_addresses() if conditions.fixed_addresses else contextlib.nullcontext(),
            start_session(python, spec, env, root) as session,
        ):
            yield session


@contextlib.contextmanager
def _seat() -> Iterator[None]:
    while not _SEATS.acquire(timeout=0.2):
        check_stop()
    try:
        yield
    finally:
        _SEATS.release()


@contextlib.contextmanager
def start_session(
    python: str, spec: SessionSpec, env: Mapping[str, str], cwd: Path
) -> Iterator[Session]:
    with tempfile.NamedTemporaryFile(prefix="isoarch-") as file:
        pickle.dump(spec, file)
        file.flush()
        with Process([python, *SESSION, file.name], env, cwd) as process:
            yield process


def with_compilers(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`env`, with the scripts of `launchers` in `folder` as its Python and its compilers."""
    path = os.pathsep.join([str(folder / "bin"), env.get("PATH", os.defpath)])
    return {**env, "PATH": path, **{d.variable: str(folder / "bin" / d.names[0]) for d in DRIVERS}}


def environment_in(folder: Path) -> dict[str, str]:
    """This process's variables, as they suit a target whose launchers are in `folder`."""
    return with_compilers({k: v for k, v in os.environ.items() if k not in _HOST_ONLY}, folder)


def package_versions(profile: Profile, root: Sysroot) -> dict[str, str]:
    """The resolved versions of what the profile names. The sysroot lists all the others."""
    known = debian.versions(root.path)
    names = ("python3-numpy", *(package.partition("=")[0] for package in profile.packages))
    return {name: known[name] for name in names if name in known}


def in_sysroot(
    project: Project,
    profile: Profile,
    root: Sysroot,
    loader: launchers.Loader,
    compilers: Compilers,
    progress: Progress,
    emulator: str = "",
    linked: Path | None = None,
) -> LocalTarget:
    """A target that runs the Python of `root` through `loader`.

    `linked` has the host's packages that it gets, if not all of them.
    """
    versions = Environment(emulator=emulator, debian_packages=package_versions(profile, root))
    linked = linked or dependencies.provide(progress)
    sites = [linked / dependencies.ESSENTIAL]
    if profile.requirements:
        wheels = requirements.platform_of(root)
        sites.append(requirements.provide(profile.requirements, wheels, project.root, progress))
        versions |= Environment(wheels=requirements.versions(sites[-1]))
    if profile.pins:
        sites.append(
            requirements.provide_pins(profile.pins, requirements.platform_of(root), progress)
        )
        versions |= Environment(wheels=requirements.versions(sites[-1]))
    sites += [root.site, linked / dependencies.OTHERS]
    follower = shims.texts(shims.FOLLOW) if emulator else None
    folder = cache.entry(f"environment-{root.arch.machine}", loader, compilers, sites, follower)

    def build(staging: Path) -> None:
        launchers.write_python(staging, folder, root, loader, sites)
        launchers.write_compilers(staging, compilers, root.arch.triplet)
        if follower:
            launchers.build_followers(staging, root, toolchain.host_compiler(progress))

    cache.provide(folder, build, progress)
    env = environment_in(folder)
    python = str(folder / "bin/python3")
    facts = TargetFacts(
        profile.name,
        profile.device,
        bool(emulator),
        profile.cflags,
        loader.command,
        str(root.path),
        str(compilers.root or ""),
        str(folder / launchers.FOLLOWER) if emulator else "",
        str(folder / launchers.GUEST_FOLLOWER) if emulator else "",
        drivers=DRIVERS,
    )
    paths = dependencies.source_folders(project)
    env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    outside = [*(site for site in sites if not site.is_relative_to(root.path)), *compilers.folders]
    builder = extensions.BuildTarget(profile, facts, python, env | preloading(facts, env, {}), root)
    if built := extensions.provide(project, builder, progress):
        env["PYTHONPATH"] = os.pathsep.join(
            map(str, extensions.search_path(project.root, built, paths))
        )
        outside.append(built)
    identity = repr((loader, emulator, profile.requirements, profile.env))
    return LocalTarget(
        project, profile, facts, versions, identity, python=python, inherited=env, libraries=outside
    )
