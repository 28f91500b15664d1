"""Which implementation of an operation a device uses.

The table is a pure function of a set of registrations, and is built on first use. Importing a
module registers nothing, so no order of imports or registrations can change a result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.graph import Graph
from isoarch_kernels.core.nodes import Kind, Node, Primitive, Source, Type
from isoarch_kernels.errors import DispatchError
from isoarch_kernels.primitives import (
    attention,
    contraction,
    elementwise,
    estimates,
    indexing,
    layout,
    lines,
    spreading,
)
from isoarch_kernels.primitives.routines import (
    draws,
    eigenvalues,
    factors,
    series,
    spectra,
    transforms,
)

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
def primitives() -> Mapping[str, Primitive]:
    """Every primitive that has a kernel or a composite formula, by name."""
    modules = (elementwise, estimates, contraction, layout, indexing, lines, attention, spreading)
    return {op.name: op for module in modules for op in module.PRIMITIVES}


@functools.cache
def routines() -> Mapping[str, Primitive]:
    """The other primitives, which are loops of steps."""
    modules = factors, spectra, eigenvalues, series, draws, transforms
    return {op.name: op for module in modules for op in module.ROUTINES}


@functools.cache
def _operations() -> Mapping[str, Primitive]:
    return {**primitives(), **routines()}


def builder(source: Source | None = None) -> Builder:
    return Builder(_operations(), source)


def trace_step(
    step: Callable[..., Any], kinds: Sequence[Type], settings: Mapping[str, Any]
) -> tuple[Graph, bool]:
    """The graph of a routine's step, and whether it gives a term and not a tuple."""
    made = builder(Source("a routine", 0))
    inputs = [made.input(kind) for kind in kinds]
    results = step(*inputs, **settings)
    is_single = isinstance(results, Term)
    return made.finish(inputs, [results] if is_single else results), is_single


def expand(node: Node, formula: Callable[..., Any]) -> list[Node]:
    """Nodes that compute the same values as `node` by its composite formula."""
    made = builder(node.source)
    result = formula(*(Term(made, value) for value in node.inputs), **node.attrs)
    pairs = zip(result if node.primitive.gives_many else [result], node.outputs, strict=True)
    return [*made.nodes, *(Node(layout.ALIAS, (x.value,), (y,), {}, node.source) for x, y in pairs)]


def registrations() -> list[Registration]:
    found = []
    for op in _operations().values():
        if op.kernel:
            found.append(Registration(op.name, "cpu", op.kernel))
        if op.kernel and (op.gpu_kernel or op.kind is not Kind.SHORTCUT):
            found.append(Registration(op.name, "cuda", op.gpu_kernel or op.kernel))
        if op.composite:
            found.append(Registration(op.name, COMPOSITE, op.composite))
    return found


def build_table(given: Iterable[Registration]) -> Table:
    """A kernel and a composite formula coexist: the kernel wins on its own device."""
    entries: dict[tuple[str, str], Registration] = {}
    for new in sorted(given, key=lambda r: (r.op, r.key, str(r))):
        if new.op not in _operations():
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
