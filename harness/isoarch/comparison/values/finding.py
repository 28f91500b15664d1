"""The answer to comparing one value with what was expected of it, whatever its kind."""

from __future__ import annotations

from dataclasses import dataclass

from isoarch.verdict import Verdict


class Evidence:
    """A kind's own account of a difference, for the reports and causes that can use it."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    passed: bool
    summary: str = ""
    """What the verdict means here, in a line."""
    detail: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    evidence: Evidence | None = None


IDENTICAL = Finding(Verdict.IDENTICAL, passed=True)
