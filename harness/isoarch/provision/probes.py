"""gcc's plugin that puts probes into a program, and the library that the probes call."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from isoarch import shims
from isoarch.provision import cache, debian, toolchain
from isoarch.provision.languages import DRIVERS
from isoarch.targets.arches import Arch
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Progress, Unavailable

SOURCES = Path(shims.__file__).with_name("probe")


class Probes(NamedTuple):
    flags: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    """They name the compilers that the plugin fits, where those are not the target's own."""


def provide(arch: Arch, sysroot: str, progress: Progress) -> Probes:
    """A plugin fits one build of gcc, so a native target takes Debian's too. Raises Unavailable."""
    root = toolchain.tools(arch, "gcc", progress)
    drivers, flags = toolchain.drivers_in(arch, root, Path(sysroot) if sysroot else None)
    # Natively it takes this machine's headers and libraries, as the user's own compiler would.
    flags = flags if sysroot else flags[1:]
    words = {d.variable: shlex.join([str(drivers / d.programs["gcc"]), *flags]) for d in DRIVERS}
    try:
        made = (f"-fplugin={_plugin(arch, root, progress)}", f"-Wl,{library(arch, progress)}")
    except CommandFailed as error:
        raise Unavailable(f"the probes don't build for {arch.machine}: {error}") from None
    return Probes(made, tuple(words.items()) if arch == toolchain.host_arch() else ())


def library(arch: Arch, progress: Progress) -> Path:
    root, source = toolchain.tools(arch, "gcc", progress), SOURCES / "table.c"

    def build(folder: Path) -> None:
        drivers, flags = toolchain.drivers_in(arch, root, None)
        options = ("-O2", "-fPIC", "-fvisibility=hidden", "-D_FILE_OFFSET_BITS=64", "-c")
        run([drivers / "gcc", *flags, *options, source, "-o", folder / "table.o"])
        run([drivers / "ar", "rcs", folder / "libprobes.a", folder / "table.o"])

    entry = cache.entry(f"probes-{arch.machine}", root, source.read_bytes())
    return cache.provide(entry, build, progress) / "libprobes.a"


def _plugin(arch: Arch, root: Path, progress: Progress) -> Path:
    host = toolchain.host_arch()
    texts = [
        path.read_bytes() for path in sorted(SOURCES.iterdir()) if path.suffix in (".cc", ".h")
    ]

    def build(folder: Path) -> None:
        headers = _headers(arch, root, progress)
        own = next(headers.glob(f"usr/lib/gcc*/{arch.triplet}/*/plugin/include"))
        includes = [own, headers / "usr/include", headers / "usr/include" / host.multiarch]
        drivers, flags = toolchain.drivers_in(host, toolchain.tools(host, "gcc", progress), None)
        flags += ["-shared", "-fPIC", "-fno-rtti", "-fno-exceptions", "-static-libstdc++", "-w"]
        flags += ["-Wl,--exclude-libs,ALL", *(f"-I{each}" for each in includes)]
        progress("building the probes", None, slow=True)
        run([drivers / "g++", *flags, SOURCES / "plugin.cc", "-o", folder / "isoarch.so"])

    return (
        cache.provide(cache.entry(f"plugin-{arch.machine}", root, texts), build, progress)
        / "isoarch.so"
    )


def _headers(arch: Arch, root: Path, progress: Progress) -> Path:
    versions = debian.versions(root)
    cross = "" if arch == toolchain.host_arch() else f"-{arch.triplet.replace('_', '-')}"
    gcc = next(name for name in versions if re.fullmatch(rf"gcc-\d+{cross}", name))
    name = f"{gcc.removesuffix(cross)}-plugin-dev{cross}"
    packages = {name: versions[gcc], "libgmp-dev": versions["libgmp10"]}

    def build(folder: Path) -> None:
        debian.unpack_alone(
            toolchain.host_arch().debian, packages, folder, "gcc's headers", progress
        )

    return cache.provide(cache.entry(f"gcc-headers-{arch.machine}", packages), build, progress)
