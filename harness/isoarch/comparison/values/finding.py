"""The answer to comparing one value with what was expected of it, whatever its kind."""

from __future__ import annotations

from dataclasses import dataclass

from isoarch.verdict import Verdict


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    passed: bool
    summary: str = ""
    """What the verdict means here, in a line."""
    detail: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    evidence: object = None
    """The kind's own account, for reports that draw it: a graph's `Comparison`, a tuple of
    `ArrayDifference`, or a `TextDifference`."""


IDENTICAL = Finding(Verdict.IDENTICAL, passed=True)
