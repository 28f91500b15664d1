"""The qemu runner: a sysroot's Python under qemu-user, with no root, binfmt or chroot."""

from __future__ import annotations

import sys
from pathlib import Path

from isoarch.project import Project
from isoarch.targets import cache, debian, launchers, local, sysroot, toolchain
from isoarch.targets.arches import ARCHES
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Target, Unavailable


def missing(profile: Profile) -> list[Path]:
    """What is yet to be provisioned. Raises Unavailable if the target can't run here."""
    if sys.platform != "linux":
        raise Unavailable("qemu-user runs only on Linux; use the docker or the ssh runner")
    if profile.arch not in ARCHES:
        raise Unavailable(f"{profile.arch} can't be emulated; use the docker or the ssh runner")
    if profile.device == "cuda":
        raise Unavailable("an emulated target can't reach a GPU; use the ssh runner")
    arch = ARCHES[profile.arch]
    needed = (
        toolchain.emulators_location(),
        sysroot.location(arch, profile.packages),
        toolchain.tools_location(arch, profile.compiler),
    )
    return [path for path in needed if not cache.is_built(path)]


def prepare(project: Project, profile: Profile, progress: Progress) -> Target:
    arch = ARCHES[profile.arch]
    root = sysroot.provide(arch, profile.packages, progress)
    qemu = toolchain.emulator(arch, progress)
    tools = toolchain.tools(arch, profile.compiler, progress)
    loader = launchers.qemu_loader(qemu, root, profile.cpu)
    compilers = toolchain.compilers(arch, profile.compiler, tools, root.path)
    return local.in_sysroot(
        project, profile, root, loader, compilers, progress, describe(qemu, profile)
    )


def describe(qemu: Path, profile: Profile) -> str:
    cpu = profile.cpu or ARCHES[profile.arch].cpu
    version = debian.versions(qemu.parent)["qemu-user-static"]
    return f"qemu {version}" + (f", cpu {cpu}" if cpu else "")
