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
    loader: str = ""
    platform: str = ""
    """As Docker names it."""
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
    baseline: str = ""
    """The profile that switches off each library's choice of vector instructions."""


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
        byte_order="big",
    ),
    Arch("ppc64", byte_order="big", long_double="float64x2"),
)
ARCHES = {arch.machine: arch for arch in _ROWS if arch.debian}
"""Those that can be provisioned and emulated."""


def machine_named(name: str) -> str:
    """`name` as `platform.machine()` spells it on Linux: amd64 is x86_64."""
    name = name.lower()
    return next((arch.machine for arch in ARCHES.values() if arch.debian == name), name)


def arch_of(name: str) -> Arch:
    machine = machine_named(name)
    return next((arch for arch in _ROWS if arch.machine == machine), Arch(machine))


def host_machine() -> str:
    return machine_named(platform.machine())
