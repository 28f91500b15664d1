"""What a test is told when its values do not pass."""

from __future__ import annotations

from isoarch.judge.values import Judge, with_skew
from isoarch.record.environment import library_versions
from isoarch.record.recording import Run
from isoarch.report.words import describe

_ACCEPT = "To make the new values the goldens, run pytest --golden-accept."


def failures(judge: Judge, target: str, run: Run) -> str:
    """Empty when every value passes."""
    failed = [result for result in judge.test(target, run) if not result.outcome.ok]
    if not failed:
        return ""
    versions = library_versions()
    lines = [line for result in failed for line in describe(with_skew(result, versions))]
    if any(result.acceptable for result in failed):
        lines.append(_ACCEPT)
    return "\n".join(lines)
