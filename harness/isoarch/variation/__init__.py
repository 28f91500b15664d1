"""Seeded, deliberate variation of the conditions that a test runs under."""

from __future__ import annotations

from isoarch.targets.target import Conditions, Target


def stability_conditions(target: Target, count: int) -> list[Conditions]:
    """The conditions of the repeats that come before an accept."""
    return [Conditions(f"hash seed {n}", {"PYTHONHASHSEED": str(n)}) for n in range(1, count + 1)]
