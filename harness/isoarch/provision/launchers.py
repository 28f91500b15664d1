"""A virtual environment whose `python3` and `cc` are the target's.

Without binfmt the kernel can't start the target's programs, and a plain `python3` would silently
be the host's. So these are scripts, and Python is told that the script is its own executable.
"""

from __future__ import annotations

import contextlib
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision.sysroot import Sysroot
from isoarch.provision.toolchain import BINUTILS, Compilers, write_script
from isoarch.targets.process import CommandFailed, run

STARTER = "isoarch-starter.so"
_STARTER_SOURCE = Path(__file__).with_name("starter.c")


@dataclass(frozen=True)
class Loader:
    """The command that runs a sysroot's programs."""

    command: tuple[str, ...]
    argv0: str
    """Its option that sets what the program takes for its own name."""


def native_loader(sysroot: Sysroot) -> Loader:
    libraries = sysroot.path / "usr/lib" / sysroot.arch.triplet
    search = f"{libraries}:{sysroot.path}/usr/lib"
    return Loader((str(libraries / sysroot.arch.loader), "--library-path", search), "--argv0")


def write_compilers(folder: Path, compilers: Compilers, triplet: str) -> None:
    for name in ("cc", "gcc", f"{triplet}-gcc"):
        write_script(folder / "bin" / name, compilers.c)
    for name in ("c++", "g++", f"{triplet}-g++"):
        write_script(folder / "bin" / name, compilers.cxx)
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


def starter_source() -> bytes | None:
    """None where this machine has no compiler of its own to build it with."""
    return _STARTER_SOURCE.read_bytes() if shutil.which("cc") else None


def build_starter(folder: Path) -> None:
    """A stand-in for binfmt, with which make and shells can start the target's programs."""
    # Without it, only commands that start no program of the target's in turn will work.
    with contextlib.suppress(CommandFailed):
        run(["cc", "-O2", "-shared", "-fPIC", "-o", folder / STARTER, _STARTER_SOURCE, "-ldl"])
