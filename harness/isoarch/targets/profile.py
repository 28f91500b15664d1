"""Profiles: a TOML file for each target, built in or in the project's `arch_profiles/`."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isoarch.errors import InputError, IsoarchError
from isoarch.project import Project
from isoarch.record.secrets import note_profile
from isoarch.shipped import shipped
from isoarch.targets.arches import ARCHES, host_machine, machine_named
from isoarch.tomlfile import TomlTable
from isoarch.wording import did_you_mean, shown

TARGET_NAME = re.compile(r"(?!shared\Z)[a-z0-9][a-z0-9_.+-]{0,63}\Z", re.IGNORECASE | re.ASCII)
RUNNERS = ("auto", "native", "qemu", "docker", "ssh")
_PACKAGE = r"[a-z0-9][a-z0-9+.-]+(=[\w.+~:-]+)?"
_OTHER_CPU = re.compile(
    r"power(pc)?\d*(le|el)?|ppc\d*(le|el)?|arm(v?\d+|hf)?|aarch64|graviton\d?|neoverse|s390x?|z1\d"
    r"|riscv\d*|rv64\w*|mips\w*|loong\w*|sparc\d*|i[3-6]86"
)
_NO_OPTION = r"[^-\0][^\0]*"
_HOST = r"(ssh://)?(\w[\w.-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:\d+)?"


@dataclass(frozen=True)
class Profile:
    name: str
    arch: str = field(default_factory=host_machine)
    any_arch: bool = True
    """It names no architecture, so `arch` is the host's."""
    runner: str = "auto"
    cpu: str = ""
    command_cpu: str = ""
    """On a native target, qemu's model for the project's own programs under `--run`."""
    device: str = "cpu"
    compiler: str = "gcc"
    optional: bool = False
    packages: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    """The wheels that the project's declared dependencies came to, each as NAME==VERSION."""
    resolved: bool = False
    """Whether `packages` and `pins` hold those dependencies by now."""
    without: tuple[str, ...] = ()
    """Modules that it is meant to lack."""
    cflags: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    image: str = ""
    platform: str = ""
    hosts: tuple[str, ...] = ()
    ssh_config: str = ""
    python: str = "python3"
    """The interpreter in an image of the user's own, or on a remote host."""

    @property
    def is_the_users(self) -> bool:
        """Whether it is the user's own image or host, in which nothing is provisioned."""
        return bool(self.hosts or self.image)

    @property
    def libraries(self) -> tuple[tuple[str, ...], ...]:
        return self.packages, self.requirements, self.pins


def profile_names(project: Project) -> list[str]:
    return sorted({*_files(shipped("arch_profiles")), *_files(project.root / project.profiles)})


def load_profile(project: Project, name: str) -> Profile:
    own, built_in = _files(project.root / project.profiles), _files(shipped("arch_profiles"))
    name = name.lower()
    if name not in own | built_in:
        alias = machine_named(name)
        advice = did_you_mean(alias if alias in built_in else name, own | built_in)
        raise IsoarchError(f'unknown target "{name}". {advice}')
    path = (built_in | own)[name]
    if not TARGET_NAME.match(name):
        cause = 'a profile is named with letters, digits and ".+_-", and not "shared"'
        raise InputError(cause, shown(path))
    table = TomlTable.read(path)
    profile = dataclasses.replace(_resolve(table, own, built_in, (path,)), name=name)
    if profile.runner == "ssh" and not profile.hosts:
        raise table.error("runner", 'the ssh runner needs hosts = ["…"]')
    _refuse_a_false_name(profile, table)
    note_profile(name, profile.env)
    return profile


def _refuse_a_false_name(profile: Profile, table: TomlTable) -> None:
    """It would run on this machine's CPU, and be reported as passed under another's name."""
    first = re.split(r"[-+._]", profile.name)[0]
    foreign = _OTHER_CPU.fullmatch(first) and machine_named(first) != profile.arch
    is_gpu = re.fullmatch(r"(gpu|cuda)[-_]?\d*", profile.name) and "device" not in table.entries
    cause = ""
    if foreign and profile.any_arch and not profile.is_the_users:
        cause = f'"{first}" names a CPU, but it would run on {profile.arch}. Add arch = "…".'
    elif is_gpu and profile.device != "cuda":
        cause = 'it would use no GPU. Add device = "cuda".'
    elif not table.entries and profile == Profile(profile.name):
        cause = 'it is empty, so it would only be this machine. Add arch = "…", or extends = "…".'
    if cause:
        raise InputError(cause, shown(table.path), 1)


def _files(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {p.stem.lower(): p for p in paths if p.suffix.lower() == ".toml" and p.name[0] != "."}


def _resolve(
    table: TomlTable, own: dict[str, Path], built_in: dict[str, Path], chain: tuple[Path, ...]
) -> Profile:
    settings = _settings(table)
    parent = Profile("")
    if "extends" in settings:
        name = settings.pop("extends").lower()
        # A profile that replaces a built-in one may extend it.
        path = built_in.get(name) if name == table.path.stem.lower() else (built_in | own).get(name)
        if path is None:
            advice = did_you_mean(name, own | built_in)
            raise table.error("extends", f'no profile "{name}" to extend. {advice}')
        if path in chain:
            raise table.error("extends", f'extending "{name}" makes a cycle')
        parent = _resolve(TomlTable.read(path), own, built_in, (*chain, path))
    for key in settings.keys() & {"packages", "requirements", "without", "cflags"}:
        settings[key] = getattr(parent, key) + settings[key]
    settings["env"] = parent.env | settings.get("env", {})
    if "platform" in settings and "arch" not in settings:
        named = machine_named([*settings["platform"].split("/"), ""][1]) or parent.arch
        rows = (arch.machine for arch in ARCHES.values() if arch.platform == settings["platform"])
        settings["arch"] = next(rows, named)
    settings = _implied_by(table.path.stem.lower(), parent) | settings
    return dataclasses.replace(
        parent, any_arch=parent.any_arch and "arch" not in settings, **settings
    )


def _implied_by(name: str, parent: Profile) -> dict[str, str]:
    """Without this, a profile called ppc64le that names no `arch` would pass on the host's CPU."""
    implied = {"device": "cuda"} if name == "cuda" else {}
    first = re.match(r"x86_64|[a-z0-9]*", name)
    if first and parent.any_arch and machine_named(first[0]) in ARCHES:
        implied["arch"] = machine_named(first[0])
    return implied


def _settings(table: TomlTable) -> dict[str, Any]:
    readers: dict[str, Any] = {
        "extends": table.string,
        "arch": lambda key: _arch(table),
        "runner": lambda key: table.string(key, RUNNERS),
        "cpu": table.string,
        "command_cpu": table.string,
        "device": lambda key: table.string(key, ("cpu", "cuda")),
        "compiler": lambda key: table.string(key, ("gcc", "clang")),
        "optional": table.flag,
        "packages": lambda key: table.strings(key, _PACKAGE),
        "requirements": lambda key: table.strings(key, _NO_OPTION),
        "without": lambda key: table.strings(key, r"[\w.]+"),
        "cflags": table.strings,
        "env": lambda key: _variables(table.table(key)),
        "image": table.string,
        "platform": table.string,
        "hosts": lambda key: table.strings(key, _HOST),
        "ssh_config": table.string,
        "python": table.string,
    }
    table.allow(readers)
    return {key: readers[key](key) for key in table.entries}


def _arch(table: TomlTable) -> str:
    arch = machine_named(table.string("arch"))
    # A remote host or the user's image may be of any architecture.
    if arch not in (*ARCHES, host_machine()) and not table.entries.keys() & {"hosts", "image"}:
        raise table.error("arch", f'unknown arch "{arch}". {did_you_mean(arch, ARCHES)}')
    return arch


def _variables(table: TomlTable) -> dict[str, str]:
    for name, value in table.entries.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise table.error(name, f'"{name}" is not a valid name for a variable')
        if type(value) not in (str, int) or "\0" in str(value):
            raise table.error(name, f'"{name}" must be a string. Other keys go above [env].')
    return {name: str(value) for name, value in table.entries.items()}
