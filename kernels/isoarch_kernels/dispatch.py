"""Which implementation of an operation a device uses.

The table is a pure function of a set of registrations, and is built on first use. Importing a
module registers nothing, so no order of imports or registrations can change a result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from isoarch_kernels.errors import DispatchError
from isoarch_kernels.ops.base import Op

DEVICES = ("cpu", "cuda")
COMPOSITE = "composite"


@dataclass(frozen=True)
class Registration:
    op: str
    key: str  # a device, or COMPOSITE
    implementation: Callable[..., Any]

    def __str__(self) -> str:
        name = getattr(self.implementation, "__qualname__", type(self.implementation).__name__)
        return f"{self.implementation.__module__}.{name}"


@dataclass(frozen=True)
class Table:
    entries: Mapping[tuple[str, str], Callable[..., Any]]

    def has_kernel(self, op: str, device: str) -> bool:
        return (op, device) in self.entries

    def kernel(self, op: str, device: str) -> Callable[..., Any]:
        return self.entries[op, device]

    def composite(self, op: str) -> Callable[..., Any]:
        if (op, COMPOSITE) not in self.entries:
            raise DispatchError(f"{op} has no kernel for this device, and no composite formula")
        return self.entries[op, COMPOSITE]


@functools.cache
def operations() -> Mapping[str, Op]:
    """Every operation, by name, with its rules and its sample shapes."""
    # The rules are written with the public functions, which look operations up here.
    from isoarch_kernels.ops import contraction, elementwise, layout

    return {op.name: op for op in (*elementwise.OPS, *contraction.OPS, *layout.OPS)}


def registrations() -> list[Registration]:
    found = []
    for op in operations().values():
        if op.kernel:
            found += [Registration(op.name, device, op.kernel) for device in DEVICES]
        if op.composite:
            found.append(Registration(op.name, COMPOSITE, op.composite))
    return found


def build_table(given: Iterable[Registration]) -> Table:
    """A kernel and a composite formula coexist: the kernel wins on its own device."""
    entries: dict[tuple[str, str], Registration] = {}
    for new in sorted(given, key=lambda r: (r.op, r.key, str(r))):
        if new.op not in operations():
            raise DispatchError(f"{new} is registered for {new.op!r}, which is not an operation")
        if new.key not in (*DEVICES, COMPOSITE):
            keys = ", ".join((*DEVICES, COMPOSITE))
            raise DispatchError(f"{new.op}: unknown key {new.key!r}. The keys are {keys}.")
        if old := entries.get((new.op, new.key)):
            raise DispatchError(_clash(old, new))
        entries[new.op, new.key] = new
    return Table({key: entry.implementation for key, entry in entries.items()})


def _clash(old: Registration, new: Registration) -> str:
    if old.implementation is new.implementation:
        return f"{new.op}: redundant {new.key} registration: {new} is there twice. Remove one."
    return f"{new.op}: conflicting {new.key} registrations, {old} and {new}. Remove one."


@functools.cache
def default_table() -> Table:
    return build_table(registrations())
