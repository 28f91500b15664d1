"""What a difference looks like, and the two targets that it lies between, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from isoarch.causes.between_targets.numbers import Pair, printed_epsilon
from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.floats import FORMATS, real_type
from isoarch.comparison.values.trace import Divergence
from isoarch.provision.equipment import Sources
from isoarch.provision.languages.base import Language
from isoarch.provision.languages.c import C
from isoarch.record.usage import Usage
from isoarch.record.values import Value
from isoarch.store.kinds import shown_kind
from isoarch.targets.arches import Arch
from isoarch.targets.profile import Profile
from isoarch.verdict import Verdict

ROUNDING_EPSILONS = 256
"""An error above this, in epsilons of the largest number, is more than rounding."""


@dataclass(frozen=True)
class Setup:
    name: str
    arch: Arch
    profile: Profile
    runner: str = "native"
    emulated: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)
    baseline: Mapping[str, str] = field(default_factory=dict)
    """The variables of its architecture's baseline profile."""
    baseline_cpu: str = ""
    """That profile's `command_cpu`, if the work is a command."""
    sources: Sources = field(default_factory=lambda: Sources((C,), python=True))

    def built(self, language: Language) -> Arch:
        return language.as_built(self.arch, self.profile.compiler, self.profile.cflags)

    def builds_unlike(self, other: Setup) -> bool:
        ours, theirs = ((s.arch, s.profile.compiler, s.profile.cflags) for s in (self, other))
        return ours != theirs


@dataclass(frozen=True)
class Look:
    home: Setup
    away: Setup
    pairs: Sequence[Pair] = ()
    """The numbers that differ, home's first. For a failure, those of its last assertion."""
    epsilons: float = math.inf
    in_last_bits: bool = False
    rearranged: bool = False
    """Both sides hold the same things, in another order or under other numbers."""
    same_bytes: bool = False
    """As far as their counts show."""
    dtypes: tuple[frozenset[str], ...] = (frozenset(), frozenset())
    operation: str = ""
    """The first of a trace to diverge."""
    takes_tolerance: bool = False
    bystanders: Mapping[str, tuple[Arch, bool]] = field(default_factory=dict)
    """The other targets, and whether each agrees with home."""
    usage: Usage = field(default_factory=Usage)

    @property
    def is_rounding(self) -> bool:
        return self.epsilons <= ROUNDING_EPSILONS


def look_at(
    home: Setup, away: Setup, values: Sequence[Value], finding: Finding, pairs: Sequence[Pair]
) -> Look:
    (a, b), evidence = values, finding.evidence
    epsilons = _epsilons(pairs)
    in_last_bits = evidence is not None and epsilons <= 2
    if isinstance(evidence, ArrayDifferences):
        epsilons = max(
            each.epsilons
            if real_type(each.leaf.dtype) in FORMATS and not each.not_finite
            else math.inf
            for each in evidence.arrays
        )
        in_last_bits = all(each.worst_ulp <= 2 for each in evidence.arrays)
    ours, theirs = a.read(), b.read()
    # numpy's own files and type strings mark the order with < or >.
    same_bytes = shown_kind(a) != "graph" and _anagrams(
        *(text.replace(b">", b"<") for text in (ours, theirs))
    )
    if shown_kind(a) == "graph":
        rearranged = finding.verdict.within(Verdict.REASSOCIATED)
    elif shown_kind(a) == "text":
        rearranged = _anagrams(*(re.sub(rb"(?<=[%$a-zA-Z_])\d+", b"", t) for t in (ours, theirs)))
    else:
        rearranged = shown_kind(a) == "array" and a.leaves == b.leaves and same_bytes
    return Look(
        home,
        away,
        pairs,
        epsilons,
        in_last_bits,
        rearranged,
        same_bytes,
        tuple(frozenset(real_type(leaf.dtype) for leaf in value.leaves) for value in values),
        evidence.operation if isinstance(evidence, Divergence) else "",
        takes_tolerance=a.kind == "array",
    )


def look_at_failure(home: Setup, away: Setup, pairs: Sequence[Pair]) -> Look:
    rearranged = bool(pairs) and sorted(p.a for p in pairs) == sorted(p.b for p in pairs)
    return Look(home, away, pairs, _epsilons(pairs), rearranged=rearranged)


def _epsilons(pairs: Sequence[Pair]) -> float:
    pairs = [pair for pair in pairs if pair.a == pair.a or pair.b == pair.b]
    if not pairs or not all(type(p.a) is type(p.b) is float for p in pairs):
        return math.inf
    errors = [abs(p.a - p.b) / (max(abs(p.a), abs(p.b)) or 1) for p in pairs]
    error = max(errors) if all(map(math.isfinite, errors)) else math.inf
    return error / printed_epsilon(pairs)


def _anagrams(a: bytes, b: bytes) -> bool:
    ours, theirs = (np.sort(np.frombuffer(text, "u1"), kind="stable") for text in (a, b))
    return np.array_equal(ours, theirs)
