"""The architectures and their facts. Adding one is a row here and a profile."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Arch:
    """The defaults are those of most 64-bit CPUs."""

    machine: str
    """As `platform.machine()` names it."""
    debian: str = ""
    """Empty if it can't be provisioned, and so is only ever a real host or an image."""
    triplet: str = ""
    """The prefix of its compilers. Its libraries' folder is `multiarch`."""
    loader: str = ""
    platform: str = ""
    """As Docker names it."""
    profile: str = ""
    """Its profile's name, if that is not `machine`."""
    aliases: tuple[str, ...] = ()
    rust: str = ""
    """Rust's target, if it does not follow from `triplet`."""
    emulator: str = ""
    cpu: str = ""
    """qemu's CPU model, where its default won't do."""
    byte_order: Literal["little", "big"] = "little"
    bits: int = 64
    signed_char: bool = False
    fma: bool = True
    """Whether compilers may fuse a multiply and an add without being told of the CPU."""
    long_double: Literal["float64", "float80", "float128", "float64x2"] = "float128"
    right_to_left: bool = False
    """Whether gcc evaluates a call's arguments from the right."""
    casts_wrap: bool = False
    """A float that is out of an integer's range wraps around, and does not stop at the limit."""
    excess_precision: bool = False
    """Whether floats are kept wider than their type until they are stored."""
    iso_excess_precision: bool = False
    """The same, but only in C that is built to a standard, as with -std=c17."""
    baseline: str = ""
    """The profile that switches off each library's choice of vector instructions."""
    only_cross_in: tuple[str, ...] = ()
    """The Debian releases that have a cross compiler for it, but no packages, and so no Python."""

    @property
    def multiarch(self) -> str:
        """The folder of its libraries, in /usr/lib."""
        return self.triplet.replace("i686", "i386")

    @property
    def goarch(self) -> str:
        """Docker has its names from Go."""
        return self.platform.split("/")[1]


_ROWS = (
    Arch(
        *("x86_64", "amd64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2", "linux/amd64"),
        emulator="qemu-x86_64",
        signed_char=True,
        fma=False,
        long_double="float80",
        right_to_left=True,
        casts_wrap=True,
        baseline="x86_64-baseline",
    ),
    Arch(
        *("ppc64le", "ppc64el", "powerpc64le-linux-gnu", "ld64.so.2", "linux/ppc64le"),
        emulator="qemu-ppc64le",
        cpu="power9",  # Debian's numpy dies on import under qemu's power8.
        long_double="float64x2",
    ),
    Arch(
        *("aarch64", "arm64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1", "linux/arm64"),
        emulator="qemu-aarch64",
    ),
    Arch(
        *("s390x", "s390x", "s390x-linux-gnu", "ld64.so.1", "linux/s390x"),
        emulator="qemu-s390x",
        iso_excess_precision=True,
        byte_order="big",
    ),
    Arch(
        *("i686", "i386", "i686-linux-gnu", "ld-linux.so.2", "linux/386"),
        emulator="qemu-i386",
        cpu="max,vendor=GenuineIntel",  # OpenBLAS takes qemu's default for an Athlon, and crashes.
        bits=32,
        signed_char=True,
        fma=False,
        long_double="float80",
        right_to_left=True,
        casts_wrap=True,
        excess_precision=True,
    ),
    Arch(
        *("armv7l", "armhf", "arm-linux-gnueabihf", "ld-linux-armhf.so.3", "linux/arm/v7"),
        profile="armhf",
        aliases=("armv8l",),
        rust="armv7-unknown-linux-gnueabihf",
        emulator="qemu-arm",
        bits=32,
        fma=False,
        long_double="float64",
    ),
    Arch(
        *("riscv64", "riscv64", "riscv64-linux-gnu", "ld-linux-riscv64-lp64d.so.1"),
        platform="linux/riscv64",
        rust="riscv64gc-unknown-linux-gnu",
        emulator="qemu-riscv64",
        only_cross_in=("bullseye", "bookworm"),
    ),
    Arch("ppc64", byte_order="big", long_double="float64x2"),
)
ARCHES = {arch.machine: arch for arch in _ROWS if arch.debian}
"""Those that can be provisioned and emulated."""


def machine_named(name: str) -> str:
    """`name` as `platform.machine()` spells it on Linux: amd64 is x86_64."""
    name = name.lower()
    return next((a.machine for a in ARCHES.values() if name in (a.debian, *a.aliases)), name)


def arch_of(name: str) -> Arch:
    machine = machine_named(name)
    return next((arch for arch in _ROWS if arch.machine == machine), Arch(machine))


def cpu_targets() -> list[str]:
    """The built-in profiles that each stand for a CPU, this machine's first."""
    arches = sorted(ARCHES.values(), key=lambda arch: arch.machine != host_machine())
    return [name for a in arches for name in (a.profile or a.machine, a.baseline) if name]


def host_machine() -> str:
    return machine_named(platform.machine())
