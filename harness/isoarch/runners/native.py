"""The native runner: this machine's own Python, or a sysroot's when the profile lists packages."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import cache, extensions, launchers, requirements, sysroot, toolchain
from isoarch.provision.languages import DRIVERS
from isoarch.record.environment import find_gpu
from isoarch.record.recording import Environment
from isoarch.record.wire import TargetFacts
from isoarch.runners import local, qemu
from isoarch.targets.profile import Profile
from isoarch.targets.target import PreparedTarget, Progress, Unavailable

_BUILD_VARIABLES = {"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"}


def missing(profile: Profile) -> list[Path]:
    """What is yet to be provisioned. Raises Unavailable if the target can't run here."""
    if profile.cpu:
        raise Unavailable('`cpu` needs an emulator; leave `runner` out, or make it "qemu"')
    if profile.device == "cuda":
        try:
            find_gpu()
        except LookupError as error:
            raise Unavailable(str(error)) from None
    needed = []
    if profile.packages:
        needed.append(sysroot.location(toolchain.host_arch(), profile.packages))
    if profile.compiler == "clang" and not shutil.which("clang++"):
        needed.append(toolchain.tools_location(toolchain.host_arch(), "clang"))
    if profile.command_cpu:
        needed.append(toolchain.emulators_location())
    return [path for path in needed if not cache.is_built(path)]


def prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    target = _prepare(project, profile, progress)
    if profile.command_cpu:
        _hide_the_cpu(target, progress)
    return target


def _hide_the_cpu(target: PreparedTarget, progress: Progress) -> None:
    """No variable reaches a program's own check of the CPU, so only an emulator can answer it."""
    command, said = qemu.as_cpu(toolchain.host_arch(), target.profile.command_cpu, progress)
    compiler = toolchain.host_compiler(progress)
    folder = cache.entry(
        "prober", compiler, platform.libc_ver(), launchers.PROBE_SOURCE.read_text()
    )
    cache.provide(folder, lambda at: launchers.build_probe(at, compiler), progress)
    target.facts = replace(target.facts, plain_cpu=command, probe=str(folder / launchers.PROBE))
    target.environment |= Environment(emulator=f"{said}, for the project's programs")
    target.identity = repr((command, folder))


def _prepare(project: Project, profile: Profile, progress: Progress) -> PreparedTarget:
    if profile.packages:
        root = sysroot.provide(toolchain.host_arch(), profile.packages, progress)
        compilers = _compilers(profile, root.path, progress)
        loader = launchers.native_loader(root)
        return local.in_sysroot(project, profile, root, loader, compilers, progress)
    env, versions = dict(os.environ), Environment()
    if profile.compiler == "clang":
        clang = _compilers(profile, None, progress)
        triplet = toolchain.host_arch().triplet
        folder = cache.entry("compilers", clang)
        cache.provide(folder, lambda at: launchers.write_compilers(at, clang, triplet), progress)
        env = local.with_compilers(env, folder)
    if profile.requirements:
        site = requirements.provide(profile.requirements, None, project.root, progress)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), env.get("PYTHONPATH")]))
        versions = Environment(wheels=requirements.versions(site))
    facts = TargetFacts(profile.name, profile.device, cflags=profile.cflags, drivers=DRIVERS)
    # The user's own build is made with the usual compiler and flags, so it serves only for those.
    usual = (
        profile.compiler == "gcc"
        and not profile.cflags
        and not profile.env.keys() & _BUILD_VARIABLES
    )
    builder = extensions.BuildTarget(profile, facts, sys.executable, env)
    if (built := extensions.provide(project, builder, progress, unless_built=usual)) is not None:
        given = [Path(entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
        env["PYTHONPATH"] = os.pathsep.join(
            map(str, extensions.search_path(project.root, built, given))
        )
    return local.LocalTarget(
        project, profile, facts, versions, python=sys.executable, inherited=env
    )


def _compilers(profile: Profile, root: Path | None, progress: Progress) -> toolchain.Compilers:
    """The host's compilers where it has them, and Debian's otherwise."""
    arch = toolchain.host_arch()
    names = [driver.programs[profile.compiler] for driver in DRIVERS]
    programs = [found for name in names if (found := shutil.which(name))]
    if len(programs) < len(names):
        tools = toolchain.tools(arch, profile.compiler, progress)
        return toolchain.compilers(arch, profile.compiler, tools, root)
    flags = toolchain.native_flags(arch, root) if root else []
    return toolchain.Compilers(tuple(f"exec {shlex.join([each, *flags])}" for each in programs))
