"""The qemu runner: a sysroot's Python under qemu-user, with no root, binfmt or chroot."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache, debian, launchers, sysroot, toolchain
from isoarch.runners import local, without_python
from isoarch.targets.arches import ARCHES, Arch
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
    if (why := without_python.lacks_python(profile)) and (profile.packages or profile.requirements):
        raise Unavailable(f"{why}, so leave `packages` and `requirements` out")
    return unprovisioned(profile, emulated=True)


def unprovisioned(profile: Profile, *, emulated: bool) -> list[Path]:
    arch = ARCHES[profile.arch]
    bare = without_python.lacks_python(profile)
    needed = [] if bare else [sysroot.location(arch, profile.packages)]
    needed.append(toolchain.tools_location(arch, profile.compiler))
    needed += [toolchain.emulators_location()] if emulated else []
    return [path for path in needed if not cache.is_built(path)]


def prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    arch = ARCHES[profile.arch]
    if without_python.lacks_python(profile):
        root = without_python.sysroot(arch, progress)
    else:
        root = sysroot.provide(arch, profile.packages, progress)
    loader, emulator = emulation(profile, root, progress)
    tools = toolchain.tools(arch, profile.compiler, progress)
    compilers = toolchain.compilers(arch, profile.compiler, tools, root.path)
    make = local.in_sysroot if root.python else without_python.target
    target = make(project, profile, root, loader, compilers, progress, emulator)
    target.system = _system_versions(root)
    return target


def _system_versions(root: sysroot.Sysroot) -> dict[str, str]:
    """As its own Python would give them."""
    known = {name: re.split("[-+~]", v)[0] for name, v in debian.versions(root.path).items()}
    python = {"python": known[root.python]} if root.python else {}
    return python | {"libc": f"glibc {known['libc6']}"}


def emulation(
    profile: Profile, root: sysroot.Sysroot, progress: Progress
) -> tuple[launchers.Loader, str]:
    """The command that runs the sysroot's programs, and what a recording says of it."""
    cpu = profile.cpu or profile.command_cpu or root.arch.cpu
    (qemu, *options), said = as_cpu(root.arch, cpu, progress)
    return launchers.Loader((qemu, "-L", str(root.path), *options), "-0"), said


def as_cpu(arch: Arch, cpu: str, progress: Progress) -> tuple[tuple[str, ...], str]:
    """The same, with no sysroot."""
    qemu = toolchain.emulator(arch, progress)
    command = (str(qemu), *(("-cpu", cpu) if cpu else ()))
    version = debian.versions(qemu.parent)["qemu-user-static"]
    return command, f"qemu {version}" + (f", cpu {cpu}" if cpu else "")
