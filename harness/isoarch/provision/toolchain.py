"""Programs that run on the host for a target: its emulator and its compilers."""

from __future__ import annotations

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision import cache, debian
from isoarch.targets.arches import ARCHES, Arch, host_machine
from isoarch.targets.target import Progress, Unavailable

_GLIBC = re.compile(r"(ld[-6].*|lib(c|m|dl|rt|pthread|resolv|util|mvec|anl|nsl|nss_.*))\.so")
_LIBRARIES = "host-libraries"


@dataclass(frozen=True)
class Compilers:
    """Shell commands for the C and the C++ compiler, to which arguments are appended."""

    c: str
    cxx: str


def host_arch() -> Arch:
    if host_machine() not in ARCHES:
        raise Unavailable(f"nothing can be provisioned on a {host_machine()} host")
    return ARCHES[host_machine()]


def emulators_location() -> Path:
    return cache.entry("qemu", debian.suite(), host_machine())


def emulator(arch: Arch, progress: Progress) -> Path:
    """qemu-user for `arch`. It is static, so it also runs in an empty container."""

    def build(folder: Path) -> None:
        root = folder / "root"
        debian.unpack(host_arch().debian, ("qemu-user-static",), root, "qemu", progress)
        for machine in ARCHES:
            shutil.copy(root / f"usr/bin/qemu-{machine}-static", folder / f"qemu-{machine}")
        (root / debian.VERSIONS).rename(folder / debian.VERSIONS)
        shutil.rmtree(root)

    return cache.provide(emulators_location(), build, progress) / f"qemu-{arch.machine}"


def _packages(arch: Arch, compiler: str) -> tuple[str, ...]:
    gcc = "g++" if arch == host_arch() else f"g++-{arch.triplet.replace('_', '-')}"
    # The shell and its tools make this a root that a container can start from.
    return (gcc, "dash", "coreutils", *(["clang"] if compiler == "clang" else []))


def tools_location(arch: Arch, compiler: str) -> Path:
    return cache.entry(f"{compiler}-{arch.machine}", debian.suite(), _packages(arch, compiler))


def tools(arch: Arch, compiler: str, progress: Progress) -> Path:
    """A root with the host's build of the compiler for `arch`."""

    def build(root: Path) -> None:
        label = f"{compiler} for {arch.machine}"
        debian.unpack(host_arch().debian, _packages(arch, compiler), root, label, progress)
        _gather_libraries(root)
        _relocate_linker_scripts(root, arch)

    return cache.provide(tools_location(arch, compiler), build, progress)


def compilers(arch: Arch, compiler: str, root: Path, sysroot: Path | None) -> Compilers:
    """How to call the compilers of `tools`, found at `root`, to build against `sysroot`."""
    search = f"LD_LIBRARY_PATH={shlex.quote(str(root / _LIBRARIES))}"
    search += f' PATH={shlex.quote(str(root / "usr/bin"))}:"$PATH"'
    native = arch == host_arch()
    flags = [f"--sysroot={root if native or sysroot is None else sysroot}"]
    if native and sysroot:
        flags += native_flags(arch, sysroot)
    names = [f"{arch.triplet}-gcc", f"{arch.triplet}-g++"]
    if compiler == "clang":
        names = ["clang", "clang++"]
        flags += [f"--target={arch.triplet}", f"--gcc-toolchain={root}/usr", "-Qunused-arguments"]
    c, cxx = (f"{search} exec {shlex.join([f'{root}/usr/bin/{n}', *flags])}" for n in names)
    return Compilers(c, cxx)


def native_flags(arch: Arch, sysroot: Path) -> list[str]:
    """Flags that let a compiler for the host's own architecture find a sysroot's packages."""
    folders = [sysroot / "usr/include", sysroot / "usr/include" / arch.triplet]
    return [*(f"-idirafter{folder}" for folder in folders), f"-L{sysroot}/usr/lib/{arch.triplet}"]


def _gather_libraries(root: Path) -> None:
    """Link what the tools load into one folder. glibc stays out: it must match the loader."""
    (root / _LIBRARIES).mkdir()
    for library in (root / "usr/lib" / host_arch().triplet).glob("*.so*"):
        if not _GLIBC.match(library.name):
            (root / _LIBRARIES / library.name).symlink_to(Path("..", library.relative_to(root)))


def _relocate_linker_scripts(root: Path, arch: Arch) -> None:
    """Scripts such as libc.so name absolute paths. A bare name is searched for instead."""
    for path in (root / "usr" / arch.triplet / "lib").glob("lib[cm].[sa]*"):
        if not path.is_symlink() and path.stat().st_size < 4096:
            path.write_bytes(re.sub(rb"/usr/[\w-]+/lib(64)?/", b"", path.read_bytes()))
