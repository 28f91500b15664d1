"""An emulated target that Debian has only a cross compiler for. It runs commands."""

from __future__ import annotations

from pathlib import Path

from isoarch import shims
from isoarch.project import Project
from isoarch.provision import cache, debian, launchers, toolchain
from isoarch.provision.languages import DRIVERS
from isoarch.provision.sysroot import Sysroot
from isoarch.record.recording import Environment
from isoarch.record.wire import TargetFacts
from isoarch.runners import local
from isoarch.targets.arches import Arch, arch_of, host_machine
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress


def lacks_python(profile: Profile) -> str:
    """Why no Python can be provisioned for it. Empty if one can."""
    if profile.arch == host_machine() or debian.suite() not in arch_of(profile.arch).only_cross_in:
        return ""
    return f"Debian {debian.suite()} has no Python and no other packages for {profile.arch}"


def sysroot(arch: Arch, progress: Progress) -> Sysroot:
    """The cross compiler's own libraries, laid out as a system."""
    tools = toolchain.tools(arch, "gcc", progress)
    own = tools / "usr" / arch.triplet

    def build(root: Path) -> None:
        (root / "usr/lib").mkdir(parents=True)
        links = {
            "lib": Path("usr/lib"),
            f"usr/lib/{arch.multiarch}": own / "lib",
            f"usr/lib/{arch.loader}": own / "lib" / arch.loader,
            "usr/include": own / "include",
        }
        for name, place in links.items():
            (root / name).symlink_to(place)
        libc = debian.versions(tools)[f"libc6-{arch.debian}-cross"]
        (root / debian.VERSIONS).write_text(f"libc6 {libc}\n")

    entry = cache.entry(f"libraries-{arch.machine}", own)
    return Sysroot(arch, cache.provide(entry, build, progress), "")


def target(
    project: Project,
    profile: Profile,
    root: Sysroot,
    loader: launchers.Loader,
    compilers: toolchain.Compilers,
    progress: Progress,
    emulator: str,
) -> local.LocalTarget:
    def build(staging: Path) -> None:
        launchers.write_compilers(staging, compilers, root.arch.triplet)
        launchers.build_followers(staging, root, toolchain.host_compiler(progress))
        launchers.build_probe(staging, [staging / "bin/cc"])

    sources = shims.texts(shims.FOLLOW), launchers.PROBE_SOURCE.read_text()
    folder = cache.entry(f"environment-{root.arch.machine}", loader, compilers, sources)
    cache.provide(folder, build, progress)
    facts = TargetFacts(
        profile.name,
        emulated=True,
        cflags=profile.cflags,
        loader=loader.command,
        sysroot=str(root.path),
        compilers=str(compilers.root),
        follower=str(folder / launchers.FOLLOWER),
        guest_follower=str(folder / launchers.GUEST_FOLLOWER),
        probe=str(folder / launchers.PROBE),
        drivers=DRIVERS,
    )
    identity, env = repr((folder, emulator, profile.env)), local.environment_in(folder)
    versions = Environment(emulator=emulator)
    return local.LocalTarget(project, profile, facts, versions, identity, inherited=env)
