"""The libraries in `shims/`, built for a target and preloaded into each of its programs."""

from __future__ import annotations

import base64
import dataclasses
import os
import platform
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isoarch import shims
from isoarch.provision import cache
from isoarch.runners.local import LocalTarget
from isoarch.runners.remote import RemoteTarget, Staging
from isoarch.targets.arches import host_machine
from isoarch.targets.preloading import SHIMS
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import PreparedTarget, no_progress

_LOADS = "import sys; sys.exit({!r} not in open('/proc/self/maps').read())"
_BUILDS = """\
import base64, glob, os, shlex, shutil, subprocess, sys, tempfile
compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
if not shutil.which(compiler[0]):
    sys.exit(f'there is no C compiler ("{{compiler[0]}}")')
with tempfile.TemporaryDirectory() as folder:
    for name, text in {texts!r}.items():
        with open(os.path.join(folder, name), "w") as file:
            file.write(text)
    for name in {names!r}:
        sources = sorted(glob.glob(name + ".*c", root_dir=folder))
        words = [*compiler, *{flags!r}, "-o", name, *sources, *{libraries!r}]
        if subprocess.call(words, cwd=folder):
            sys.exit("its C compiler can't build a library of ours")
        with open(os.path.join(folder, name), "rb") as file:
            print("\\n" + base64.b64encode(file.read()).decode())
"""


@dataclass
class Preloader:
    """Builds each library on first use."""

    target: PreparedTarget
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why each library that was asked for in vain can't be had."""
    _built: dict[str, str] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        if name not in self._built and name not in self.obstacles:
            if self.obstacles and isinstance(self.target, RemoteTarget):
                # They are all built at once there.
                self.obstacles[name] = min(self.obstacles.values())
                return False
            try:
                self._built[name] = _provide(self.target, name)
            except (CommandFailed, OSError) as error:
                self.obstacles[name] = str(error).strip().partition("\n")[0]
        return name in self._built

    def variables(self, names: Iterable[str]) -> dict[str, str]:
        """The environment that preloads those of `names` which can be had."""
        # The fill wraps whichever allocator comes after it.
        ordered = sorted(dict.fromkeys(names), key=lambda name: name != "fill")
        libraries = [self._built[name] for name in ordered if self.has(name)]
        if libraries and not self.target.facts.follower and self.has(shims.FOLLOW):
            libraries.append(self._built[shims.FOLLOW])
        return {SHIMS: ":".join(libraries)} if libraries else {}

    def follow(self) -> None:
        """Have all of the target's sessions followed, if the library can be had."""
        if not self.target.facts.follower and self.has(shims.FOLLOW):
            follower = self._built[shims.FOLLOW]
            self.target.facts = dataclasses.replace(self.target.facts, follower=follower)


def environment_of(target: PreparedTarget, *libraries: str | Path) -> Mapping[str, str]:
    extra = {SHIMS: ":".join(map(str, libraries))} if libraries else {}
    return target.inherited | target.variables(extra)


def _provide(target: PreparedTarget, name: str) -> str:
    """The library's path, as the target sees it."""
    if isinstance(target, RemoteTarget):
        library = f"isoarch-{name}.so"
        return target.lend(_build_all_for(target) / library, library)
    return str(_build_here(target, name, environment_of(target)))


def _build_here(target: PreparedTarget, name: str, env: Mapping[str, str]) -> Path:
    compiler = shlex.split(env.get("CC", "")) or ["cc"]
    if shutil.which(compiler[0], path=env.get("PATH", os.defpath)) is None:
        raise CommandFailed(f'there is no C compiler ("{compiler[0]}")')
    library = f"isoarch-{name}.so"

    def build(folder: Path) -> None:
        run([*compiler, *shims.arguments(name, folder / library)], env)
        if isinstance(target, LocalTarget):
            # A library that doesn't load makes every program complain, so try it first.
            try:
                trial = environment_of(target, folder / library)
                python = [target.python, "-S", "-c", _LOADS.format(library)]
                compiled = [*target.facts.loader, target.facts.probe, "loaded", library]
                run(python if target.python else compiled, trial)
            except CommandFailed:
                raise CommandFailed(f"its programs can't preload {folder / library}") from None

    system = target.facts.sysroot or platform.libc_ver()
    tried = isinstance(target, LocalTarget)
    entry = cache.entry(
        f"shim-{name}-{target.profile.arch}", shims.texts(name), shims.FLAGS, system, tried
    )
    return cache.provide(entry, build, no_progress) / library


def _build_all_for(target: RemoteTarget) -> Path:
    """In one visit, with the target's own compiler. If it has none, this machine's may serve."""
    names = sorted(shims.names(), key=lambda n: (n != "fill", n))
    texts = shims.texts(*names)

    def build(folder: Path) -> None:
        libraries = [folder / f"isoarch-{name}.so" for name in names]
        script = _BUILDS.format(
            texts=texts, names=names, flags=shims.FLAGS, libraries=shims.LIBRARIES
        )
        try:
            printed = target.run_python(script, {}).split()[-len(names) :]
            for library, encoded in zip(libraries, printed, strict=True):
                library.write_bytes(base64.b64decode(encoded))
        except CommandFailed as error:
            if target.profile.arch != host_machine() or not shutil.which("cc"):
                raise CommandFailed(str(error).rpartition("\n")[2]) from None
            for name in names:
                shutil.copy(_build_here(target, name, {"PATH": os.environ["PATH"]}), folder)
        trial = dataclasses.replace(target, staging=Staging())
        places = [trial.lend(library, library.name) for library in libraries]
        try:
            trial.run_python(_LOADS.format(libraries[-1].name), {SHIMS: ":".join(places)})
        except CommandFailed:
            raise CommandFailed("its Python can't preload our libraries") from None

    entry = cache.entry(f"shims-{target.profile.arch}", texts, shims.FLAGS, target.system())
    return cache.provide(entry, build, no_progress)
