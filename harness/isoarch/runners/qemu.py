"""The qemu runner: a sysroot's Python under qemu-user, with no root, binfmt or chroot."""

from __future__ import annotations

import sys
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache, debian, launchers, sysroot, toolchain
from isoarch.runners import local
from isoarch.targets.arches import ARCHES
from isoarch.targets.profile import Profile
from isoarch.targets.target import PreparedTarget, Progress, Unavailable


def missing(profile: Profile) -> list[Path]:
    """What is yet to be provisioned. Raises Unavailable if the target can't run here."""
    if sys.platform != "linux":
        raise Unavailable("qemu-user runs only on Linux; use the docker or the ssh runner")
    if profile.arch not in ARCHES:
        raise Unavailable(f"{profile.arch} can't be emulated; use the docker or the ssh runner")
    if profile.device == "cuda":
        raise Unavailable("an emulated target can't reach a GPU; use the ssh runner")
    return unprovisioned(profile, emulated=True)


def unprovisioned(profile: Profile, *, emulated: bool) -> list[Path]:
    arch = ARCHES[profile.arch]
    needed = [sysroot.location(arch, profile.packages)]
    needed.append(toolchain.tools_location(arch, profile.compiler))
    needed += [toolchain.emulators_location()] if emulated else []
    return [path for path in needed if not cache.is_built(path)]


def prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    arch = ARCHES[profile.arch]
    root = sysroot.provide(arch, profile.packages, progress)
    loader, emulator = emulation(profile, root, progress)
    tools = toolchain.tools(arch, profile.compiler, progress)
    compilers = toolchain.compilers(arch, profile.compiler, tools, root.path)
    return local.in_sysroot(project, profile, root, loader, compilers, progress, emulator)


def emulation(
    profile: Profile, root: sysroot.Sysroot, progress: Progress
) -> tuple[launchers.Loader, str]:
    """The command that runs the sysroot's programs, and what a recording says of it."""
    qemu = toolchain.emulator(root.arch, progress)
    cpu = profile.cpu or root.arch.cpu
    command = (str(qemu), "-L", str(root.path), *(("-cpu", cpu) if cpu else ()))
    version = debian.versions(qemu.parent)["qemu-user-static"]
    return launchers.Loader(command, "-0"), f"qemu {version}" + (f", cpu {cpu}" if cpu else "")
