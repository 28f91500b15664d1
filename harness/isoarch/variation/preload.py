"""The libraries in `shims/`, built for a target and preloaded into each of its programs."""

from __future__ import annotations

import base64
import os
import platform
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.provision import cache
from isoarch.runners.local import LocalTarget
from isoarch.runners.remote import RemoteTarget
from isoarch.targets.arches import host_machine
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Target, no_progress

_SOURCES = Path(__file__).parent / "shims"
# Without -fno-builtin, the compiler turns a malloc and a memset into a call of calloc itself.
_FLAGS = (
    *("-O2", "-shared", "-fPIC", "-w"),
    *("-fno-builtin", "-fno-delete-null-pointer-checks", "-fno-stack-protector"),
)
_LIBRARIES = ("-ldl", "-lpthread")
_LOADS = "import sys; sys.exit({!r} not in open('/proc/self/maps').read())"
_BUILDS = """\
import base64, os, shlex, shutil, subprocess, sys, tempfile
compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
if not shutil.which(compiler[0]):
    sys.exit(f'there is no C compiler ("{{compiler[0]}}")')
with tempfile.TemporaryDirectory() as folder:
    for name, text in {texts!r}.items():
        with open(os.path.join(folder, name), "w") as file:
            file.write(text)
    if subprocess.call([*compiler, "-o", "built", *{arguments!r}], cwd=folder):
        sys.exit("its C compiler can't build a library of ours")
    with open(os.path.join(folder, "built"), "rb") as file:
        print("\\n" + base64.b64encode(file.read()).decode())
"""


@dataclass
class Preloader:
    """Builds each library on first use."""

    target: Target
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why each library that was asked for in vain can't be had."""
    _built: dict[str, str] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        if name not in self._built and name not in self.obstacles:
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
        return _preloading(self.target, libraries) if libraries else {}


def environment_of(target: Target) -> Mapping[str, str]:
    inherited = target.inherited if isinstance(target, LocalTarget | RemoteTarget) else {}
    return inherited | target.variables({})


def _preloading(target: Target, libraries: list[str]) -> dict[str, str]:
    before = environment_of(target)

    def extended(name: str, separator: str, addition: str) -> dict[str, str]:
        return {name: separator.join(filter(None, [addition, before.get(name)]))}

    listed = ":".join(libraries)
    # AddressSanitizer refuses to start behind another library, unless it is told to.
    env = extended("ASAN_OPTIONS", ":", "verify_asan_link_order=0")
    if target.facts.emulated and target.facts.loader:
        return env | extended("QEMU_SET_ENV", ",", f"LD_PRELOAD={listed}")
    return env | extended("LD_PRELOAD", ":", listed)


def _provide(target: Target, name: str) -> str:
    """The library's path, as the target sees it."""
    paths = [_SOURCES / f"{name}.c", *sorted(_SOURCES.glob("*.h"))]
    texts = {path.name: path.read_text() for path in paths}
    if isinstance(target, RemoteTarget):
        return _send(target, name, texts)
    assert isinstance(target, LocalTarget)
    return str(_build_here(target, name, texts, environment_of(target)))


def _build_here(target: Target, name: str, texts: dict[str, str], env: Mapping[str, str]) -> Path:
    compiler = shlex.split(env.get("CC", "")) or ["cc"]
    if shutil.which(compiler[0], path=env.get("PATH", os.defpath)) is None:
        raise CommandFailed(f'there is no C compiler ("{compiler[0]}")')
    library = f"isoarch-{name}.so"

    def build(folder: Path) -> None:
        run([*compiler, *_FLAGS, "-o", folder / library, _SOURCES / f"{name}.c", *_LIBRARIES], env)
        if isinstance(target, LocalTarget):
            # A library that doesn't load makes every program complain, so try it first.
            try:
                trial = {**env, **_preloading(target, [str(folder / library)])}
                run([target.python, "-S", "-c", _LOADS.format(library)], trial)
            except CommandFailed:
                raise CommandFailed(f"its Python can't preload {folder / library}") from None

    system = target.facts.sysroot or platform.libc_ver()
    tried = isinstance(target, LocalTarget)
    entry = cache.entry(f"shim-{name}-{target.profile.arch}", texts, _FLAGS, system, tried)
    return cache.provide(entry, build, no_progress) / library


def _send(target: RemoteTarget, name: str, texts: dict[str, str]) -> str:
    """Built by the target's own compiler. If it has none, this machine's may serve."""
    library = f"isoarch-{name}.so"

    def build(folder: Path) -> None:
        script = _BUILDS.format(texts=texts, arguments=[*_FLAGS, f"{name}.c", *_LIBRARIES])
        try:
            printed = target.run_python(script, {})
            (folder / library).write_bytes(base64.b64decode(printed.split()[-1]))
        except CommandFailed as error:
            if target.profile.arch != host_machine() or not shutil.which("cc"):
                raise CommandFailed(str(error).rpartition("\n")[2]) from None
            here = {"PATH": os.environ.get("PATH", os.defpath)}
            shutil.copy(_build_here(target, name, texts, here), folder)
        place = target.staging.add(folder / library, library)
        try:
            target.run_python(_LOADS.format(library), _preloading(target, [place]))
        except CommandFailed:
            raise CommandFailed("its Python can't preload a library of ours") from None
        finally:
            del target.staging.files[library]

    entry = cache.entry(f"shim-{name}-{target.profile.arch}", texts, _FLAGS, target.system())
    return target.staging.add(cache.provide(entry, build, no_progress) / library, library)
