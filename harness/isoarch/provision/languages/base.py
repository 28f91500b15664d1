"""What the rest of the harness asks of a language."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from isoarch.record.wire import PRIVATE, Driver, Toolchain
from isoarch.targets.arches import Arch
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress

ONLY_PRIVATE = f"""only_private() {{
    [ -n "${PRIVATE}" ] && [ -n "$1" ] || return 0
    where=$(realpath -m -- "$1")
    printf %s "${PRIVATE}" | (
        while IFS= read -r own; do case $where/ in "$own"*) exit 0;; esac; done; exit 1
    ) && return
    echo "isoarch: ${{0##*/}} would write to $where, outside the working folder, over your own" \\
        "files and the other targets'. $2" >&2
    exit 1
}}"""
"""A shell function. It stops a tool that is to write to the folder $1, with the advice $2."""


class Build(Enum):
    """A way to build that an experiment asks for. A language has flags for those that it can do."""

    FUSED = auto()
    UNFUSED = auto()
    SIGNED_CHAR = auto()
    UNSIGNED_CHAR = auto()
    QUADRUPLE = auto()
    ONLY_DOUBLE = auto()
    ON_X87 = auto()
    OFF_X87 = auto()
    PLAIN_FLOATS = auto()
    SUMS_IN_ORDER = auto()
    UNOPTIMISED = auto()
    WRAPPING = auto()
    SANITIZED = auto()
    SATURATING = auto()
    """A cast that is out of range gives the nearest integer. It needs `Sanitizer.saturates`."""


class Undefined(NamedTuple):
    """One report of a sanitizer's."""

    place: str
    what: str
    is_cast: bool = False
    follows_the_cpu: bool = True
    """False for what comes out alike everywhere, unless the optimiser assumes it can't happen."""


@dataclass(frozen=True)
class Sanitizer:
    compiler: str
    when_emulated: tuple[str, ...]
    """Flags beside those of `Build.SANITIZED`."""
    logging_to: Callable[[str], dict[str, str]]
    """The variables that send its reports to files whose paths start like this."""
    read: Callable[[str], list[Undefined]]
    saturates: str
    """The compiler that has the flags of `Build.SATURATING`."""


class Switch(NamedTuple):
    """A way to build that a language's toolchain takes from a variable of the profile's."""

    variable: str
    words: str


@dataclass(frozen=True)
class Site(ABC):
    """A target on this machine, for which a language is to give its toolchain."""

    profile: Profile
    arch: Arch
    host: Arch
    compared: tuple[Arch, ...]
    """All that this run builds for. One toolchain serves them all, or versions would differ."""
    emulated: bool
    sysroot: str
    variables: Mapping[str, str]
    folder: Path
    progress: Progress
    between_revisions: bool = False
    """Under `--against`, every program that starts must be seen, as under an emulator."""

    @property
    def is_cross(self) -> bool:
        return self.arch != self.host

    @abstractmethod
    def unpacked(self, name: str, packages: tuple[str, ...], programs: Sequence[str] = ()) -> Path:
        """A root with Debian's packages for the host. Its `programs` start with its libraries."""

    @abstractmethod
    def gcc(self, driver: str) -> tuple[Path, list[str]]:
        """The root of one of Debian's gcc drivers for the target, and the words that call it."""

    @abstractmethod
    def host_compiler(self) -> list[str]: ...

    def parts_of(self, gcc: Sequence[str]) -> tuple[str, ...]:
        """A compiler of this machine's, and the programs that it starts."""
        names = ("cc1", "cc1plus", "f951", "collect2", "as", "ld")
        parts = (gcc[0], *(self.answer([*gcc, f"-print-prog-name={name}"]) for name in names))
        return tuple(os.path.realpath(path) for part in parts if (path := shutil.which(part)))

    def answer(self, words: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """What a tool prints in the project, which may choose its version. Empty if it fails."""
        try:
            done = subprocess.run(
                words, cwd=self.folder, env={**os.environ, **(env or {})}, capture_output=True
            )
        except OSError:
            return ""
        return "" if done.returncode else os.fsdecode(done.stdout).strip()


@dataclass(frozen=True, eq=False, kw_only=True)
class Language:
    name: str
    sources: re.Pattern[str]
    """It finds the ending of a source file's name."""
    mention: re.Pattern[str] | None = None
    """It finds the sign, in a command or a build script, that such sources are built."""
    toolchain: Callable[[Site], Toolchain] | None = None
    """Raises Unavailable. A language without one has `drivers`, which every target has."""
    programs: tuple[str, ...] = ()
    drivers: tuple[Driver, ...] = ()
    flags: Mapping[Build, tuple[str, ...]] = field(default_factory=dict)
    switches: Mapping[Build, Switch] = field(default_factory=dict)
    held: Switch | None = None
    """The build in which a shake can hold still what changes by itself."""
    remedies: Mapping[Build, str]
    """What to tell someone whose values agree when they are built in this way."""
    advice: Mapping[str, str] = field(default_factory=dict)
    """By a factor's name: its remedy in this language, in place of the factor's own."""
    changes: Mapping[str, str] = field(default_factory=dict)
    """By a factor's name: what to do at the line that was found."""
    as_built: Callable[[Arch, str, Sequence[str]], Arch] = lambda arch, compiler, flags: arch
    """An architecture's facts, as a profile's compiler and flags leave them."""
    rival: Mapping[str, str] = field(default_factory=dict)
    """For each of its compilers, another that may evaluate operands in another order."""
    sanitizer: Sanitizer | None = None
