"""Programs that run on the host for a target: its emulator and its compilers."""

from __future__ import annotations

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision import cache, debian
from isoarch.provision.languages import DRIVERS
from isoarch.targets.arches import ARCHES, Arch, host_machine
from isoarch.targets.target import Progress, Unavailable, no_progress

BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "ranlib", "strip")
_PARTS_OF_GCC = ("cc1", "cc1plus", "f951", "collect2", "lto1", "lto-wrapper")


@dataclass(frozen=True)
class Compilers:
    commands: tuple[str, ...]
    """A shell command for each of `DRIVERS`, to which arguments are appended."""
    folders: tuple[Path, ...] = ()
    """For provisioned compilers, the one with the programs that they start, BINUTILS among them."""
    root: Path | None = None


def host_arch() -> Arch:
    if host_machine() not in ARCHES:
        raise Unavailable(f"nothing can be provisioned on a {host_machine()} host")
    return ARCHES[host_machine()]


def _emulators() -> list[str]:
    return sorted({arch.emulator for arch in ARCHES.values()})


def emulators_location() -> Path:
    return cache.entry("qemu", debian.suite(), host_machine(), _emulators())


def emulator(arch: Arch, progress: Progress) -> Path:
    """qemu-user for `arch`. It is static, so it also runs in an empty container."""

    def build(folder: Path) -> None:
        root = folder / "root"
        debian.unpack(host_arch().debian, ("qemu-user-static",), root, "qemu", progress)
        for name in _emulators():
            shutil.copy(root / f"usr/bin/{name}-static", folder / name)
        (root / debian.VERSIONS).rename(folder / debian.VERSIONS)
        shutil.rmtree(root)

    return cache.provide(emulators_location(), build, progress) / arch.emulator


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
        _relocate_linker_scripts(root, arch)

    return cache.provide(tools_location(arch, compiler), build, progress)


def compilers(arch: Arch, compiler: str, root: Path, sysroot: Path | None) -> Compilers:
    """How to call the compilers of `tools`, found at `root`, to build against `sysroot`."""
    drivers, flags = drivers_in(arch, root, sysroot)
    if compiler == "clang":
        resources = next(root.glob("usr/lib/llvm-*/lib/clang/*"))
        flags += [f"--target={arch.triplet}", f"--gcc-toolchain={root}/usr", "-Qunused-arguments"]
        flags += ["-no-canonical-prefixes", f"-resource-dir={resources}"]
    names = (driver.programs[compiler] for driver in DRIVERS)
    commands = tuple(f"exec {shlex.join([str(drivers / name), *flags])}" for name in names)
    return Compilers(commands, (drivers,), root)


def drivers_in(arch: Arch, root: Path, sysroot: Path | None) -> tuple[Path, list[str]]:
    """The folder of scripts that start the compilers of `root`, and the flags that they need."""
    drivers, native = _drivers(arch, root), arch == host_arch()
    flags = [f"--sysroot={root if native or sysroot is None else sysroot}", f"-B{drivers}/"]
    return drivers, flags + (native_flags(arch, sysroot) if native and sysroot else [])


def with_driver(arch: Arch, driver: str, progress: Progress) -> Path:
    """The root of `tools`, with a further driver of gcc's."""
    gcc, *others = _packages(arch, "gcc")
    packages = (gcc, *others, gcc.replace("g++", driver))

    def build(root: Path) -> None:
        label, smaller = f"{driver} for {arch.machine}", tools_location(arch, "gcc")
        bases = [smaller] if cache.is_built(smaller) else []
        debian.unpack(host_arch().debian, packages, root, label, progress, bases)
        _relocate_linker_scripts(root, arch)

    entry = cache.entry(f"{driver}-{arch.machine}", debian.suite(), packages)
    return cache.provide(entry, build, progress)


def starting(root: Path) -> str:
    """The shell's words that start a program of `root` with the libraries that it was built for."""
    libraries = root / "usr/lib" / host_arch().multiarch
    return shlex.join([str(libraries / host_arch().loader), "--library-path", str(libraries)])


def host_compiler(progress: Progress) -> list[str]:
    """The words that call a C compiler for this machine: its own, or else Debian's."""
    if shutil.which("cc"):
        return ["cc"]
    root = tools(host_arch(), "gcc", progress)
    return shlex.split(compilers(host_arch(), "gcc", root, None).commands[0])[1:]


def _drivers(arch: Arch, root: Path) -> Path:
    """Scripts that start each tool with the glibc it was built for. The host's may be older."""
    loader = starting(root)
    gnu, llvm = ([driver.programs[each] for driver in DRIVERS] for each in ("gcc", "clang"))
    programs = {name: root / f"usr/bin/{arch.triplet}-{name}" for name in (*gnu, *BINUTILS)}
    if (fortran := root / f"usr/bin/{arch.triplet}-gfortran").exists():
        programs["gfortran"] = fortran
    programs |= {name: root / f"usr/bin/{name}" for name in llvm}
    for name in _PARTS_OF_GCC:
        programs |= {p.name: p for p in root.glob(f"usr/lib*/gcc*/{arch.triplet}/*/{name}")}

    def build(folder: Path) -> None:
        for name, program in programs.items():
            # gcc finds its own files by this name. clang starts itself again by it.
            known_as = '"$0"' if name in llvm else shlex.quote(str(program))
            if program.exists():
                write_script(
                    folder / name, f"exec {loader} --argv0 {known_as} {shlex.quote(str(program))}"
                )

    return cache.provide(cache.entry("drivers", programs), build, no_progress)


def write_script(path: Path, command: str) -> None:
    """One that passes its arguments on to `command`."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\n{command} "$@"\n')
    path.chmod(0o755)


def native_flags(arch: Arch, sysroot: Path) -> list[str]:
    """Flags that let a compiler for the host's own architecture find a sysroot's packages."""
    folders = [sysroot / "usr/include", sysroot / "usr/include" / arch.multiarch]
    return [*(f"-idirafter{folder}" for folder in folders), f"-L{sysroot}/usr/lib/{arch.multiarch}"]


def _relocate_linker_scripts(root: Path, arch: Arch) -> None:
    """Scripts such as libc.so name absolute paths. A bare name is searched for instead."""
    for path in (root / "usr" / arch.triplet / "lib").glob("lib[cm].[sa]*"):
        if not path.is_symlink() and path.stat().st_size < 4096:
            text = re.sub(rb"/usr/[\w-]+/lib(64)?/", b"", path.read_bytes())
            # It may be linked from another root.
            path.unlink()
            path.write_bytes(text)
