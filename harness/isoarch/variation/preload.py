"""The libraries in `shims/`, built for a target and preloaded into each of its programs."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.provision import cache
from isoarch.runners.local import LocalTarget
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Target, no_progress

_SOURCES = Path(__file__).parent / "shims"
# Without -fno-builtin, the compiler turns a malloc and a memset into a call of calloc itself.
_FLAGS = ("-O2", "-shared", "-fPIC", "-fno-builtin", "-fno-delete-null-pointer-checks", "-w")
_LOADS = "import sys; sys.exit(sys.argv[1] not in open('/proc/self/maps').read())"


@dataclass
class Preloader:
    """Builds each library on first use."""

    target: Target
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why each library that was asked for in vain can't be had."""
    _built: dict[str, Path] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        if name not in self._built and name not in self.obstacles:
            try:
                self._built[name] = _provide(self.target, name)
            except (CommandFailed, OSError) as error:
                self.obstacles[name] = str(error).strip().partition("\n")[0]
        return name in self._built

    def variables(self, names: Iterable[str]) -> dict[str, str]:
        """The environment that preloads those of `names` which can be had."""
        libraries = [self._built[name] for name in names if self.has(name)]
        return _preloading(self.target, libraries) if libraries else {}


def environment_of(target: Target) -> Mapping[str, str]:
    inherited = target.inherited if isinstance(target, LocalTarget) else {}
    return inherited | target.variables({})


def _preloading(target: Target, libraries: list[Path]) -> dict[str, str]:
    before = environment_of(target)

    def extended(name: str, separator: str, addition: str) -> dict[str, str]:
        return {name: separator.join(filter(None, [addition, before.get(name)]))}

    listed = ":".join(map(str, libraries))
    # AddressSanitizer refuses to start behind another library, unless it is told to.
    env = extended("ASAN_OPTIONS", ":", "verify_asan_link_order=0")
    if target.facts.emulated:
        return env | extended("QEMU_SET_ENV", ",", f"LD_PRELOAD={listed}")
    return env | extended("LD_PRELOAD", ":", listed)


def _provide(target: Target, name: str) -> Path:
    if not isinstance(target, LocalTarget):
        raise CommandFailed("its runner can't preload a library")
    env = dict(environment_of(target))
    compiler = shlex.split(env.get("CC", "")) or ["cc"]
    found = shutil.which(compiler[0], path=env.get("PATH", os.defpath))
    if found is None:
        raise CommandFailed(f'there is no C compiler ("{compiler[0]}")')
    source, library = _SOURCES / f"{name}.c", f"isoarch-{name}.so"

    def build(folder: Path) -> None:
        run([*compiler, *_FLAGS, "-o", folder / library, source, "-ldl", "-lpthread"], env)
        # A library that doesn't load makes every program complain, so try it first.
        try:
            trial = env | _preloading(target, [folder / library])
            run([target.python, "-S", "-c", _LOADS, library], trial)
        except CommandFailed:
            raise CommandFailed(f"its Python can't preload {folder / library}") from None

    texts = [path.read_bytes() for path in (source, _SOURCES / "shim.h")]
    system = target.facts.sysroot or platform.libc_ver()
    entry = cache.entry(f"shim-{name}-{target.profile.arch}", texts, _FLAGS, system)
    return cache.provide(entry, build, no_progress) / library
