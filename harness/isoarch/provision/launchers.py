"""A virtual environment whose `python3` and `cc` are the target's.

Without binfmt the kernel can't start the target's programs, and a plain `python3` would silently
be the host's. So these are scripts, and Python is told that the script is its own executable.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch import record, shims
from isoarch.provision.languages import DRIVERS
from isoarch.provision.sysroot import Sysroot
from isoarch.provision.toolchain import BINUTILS, Compilers, write_script
from isoarch.record.elf import machine_of
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Unfit

FOLLOWER, GUEST_FOLLOWER = "isoarch-follow.so", "isoarch-follow-guest.so"
PROBE = "isoarch-probe"
PROBE_SOURCE = Path(record.__file__).with_name("probe.c")


@dataclass(frozen=True)
class Loader:
    """The command that runs a sysroot's programs."""

    command: tuple[str, ...]
    argv0: str
    """Its option that sets what the program takes for its own name."""


def native_loader(sysroot: Sysroot) -> Loader:
    libraries = sysroot.path / "usr/lib" / sysroot.arch.multiarch
    search = f"{libraries}:{sysroot.path}/usr/lib"
    return Loader((str(libraries / sysroot.arch.loader), "--library-path", search), "--argv0")


def write_compilers(folder: Path, compilers: Compilers, triplet: str) -> None:
    for driver, command in zip(DRIVERS, compilers.commands, strict=True):
        for name in (*driver.names, f"{triplet}-{driver.programs['gcc']}"):
            write_script(folder / "bin" / name, command)
    for drivers in compilers.folders:
        for name in BINUTILS:
            for prefix in ("", f"{triplet}-"):
                write_script(
                    folder / "bin" / f"{prefix}{name}", f"exec {shlex.quote(str(drivers / name))}"
                )


def write_python(
    folder: Path, final: Path, sysroot: Sysroot, loader: Loader, sites: list[Path]
) -> None:
    """Fill `folder`, which will be found at `final`. It imports from `sites`, in that order."""
    command = [*loader.command, loader.argv0, str(final / "bin/python3")]
    command.append(str(sysroot.path / "usr/bin" / sysroot.python))
    # qemu 7 can deadlock in a forked child unless glib's own allocator is off.
    for name in ("python", "python3", sysroot.python):
        write_script(folder / "bin" / name, f"G_SLICE=always-malloc exec {shlex.join(command)}")
    config = f"home = {sysroot.path}/usr/bin\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(config)
    packages = folder / "lib" / sysroot.python / "site-packages"
    packages.mkdir(parents=True)
    lines = (f"import site; site.addsitedir({str(site)!a})\n" for site in sites)
    (packages / "isoarch.pth").write_text("".join(lines))


def build_probe(folder: Path, compiler: Sequence[str | Path]) -> None:
    run([*compiler, "-O1", "-o", folder / PROBE, PROBE_SOURCE, "-lm"])


def build_followers(folder: Path, sysroot: Sysroot, host: Sequence[str]) -> None:
    """`folder` has the target's compilers, and `host` calls this machine's."""
    machines = [
        f"-DHOST={machine_of('/bin/sh')}",
        f"-DTARGET={machine_of(native_loader(sysroot).command[0])}",
        f'-DMACHINE="{sysroot.arch.machine}"',
    ]
    guest = [folder / "bin/cc", "-DGUEST"]
    try:
        for compiler, name in ((guest, GUEST_FOLLOWER), (host, FOLLOWER)):
            run([*compiler, *machines, *shims.arguments(shims.FOLLOW, folder / name)])
        # One that doesn't load would let the host's programs run unseen.
        trial = {"LD_PRELOAD": str(folder / FOLLOWER), "PATH": os.defpath}
        run(["grep", "-q", FOLLOWER, "/proc/self/maps"], trial)
    except CommandFailed as error:
        raise Unfit(f"the library that follows its programs can't be built:\n{error}") from None
