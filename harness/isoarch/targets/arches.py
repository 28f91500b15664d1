"""The architectures that can be emulated. Adding one is a row here and a profile."""

from __future__ import annotations

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Arch:
    machine: str
    """As `platform.machine()` and qemu name it."""
    debian: str
    triplet: str
    loader: str
    platform: str
    """As Docker names it."""
    cpu: str = ""
    """qemu's CPU model, where its default won't do."""


ARCHES = {
    arch.machine: arch
    for arch in (
        Arch("x86_64", "amd64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2", "linux/amd64"),
        # Debian's numpy dies on import under qemu's power8.
        Arch("ppc64le", "ppc64el", "powerpc64le-linux-gnu", "ld64.so.2", "linux/ppc64le", "power9"),
        Arch("aarch64", "arm64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1", "linux/arm64"),
        Arch("s390x", "s390x", "s390x-linux-gnu", "ld64.so.1", "linux/s390x"),
    )
}


def machine_named(name: str) -> str:
    """`name` as `platform.machine()` spells it on Linux: amd64 is x86_64."""
    name = name.lower()
    return next((arch.machine for arch in ARCHES.values() if arch.debian == name), name)


def host_machine() -> str:
    return machine_named(platform.machine())
