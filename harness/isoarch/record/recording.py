"""What one target did: its tests, and the values that they recorded."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from isoarch.record.values import Value

SAME_EVERYWHERE = "same_everywhere"
SHAKE = "shake"
SKIPPED_IN_PART = "skipped in part"
"""Among a run's marks: one of its subtests was skipped."""


NOT_VARIED = "not varied "
"""Comes before a factor's name in a recording's environment."""
LOST = "lost "
"""Comes before a host's name there."""


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NEW = "new"
    ACCEPTED = "accepted"
    UNSTABLE = "unstable"
    SKIPPED = "skipped"
    ERROR = "error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    NOT_RUN = "not-run"

    @property
    def ok(self) -> bool:
        return self in (Outcome.PASSED, Outcome.ACCEPTED, Outcome.SKIPPED)


class Status(StrEnum):
    RAN = "ran"
    UNAVAILABLE = "unavailable"
    FAILED = "failed"


@dataclass(frozen=True)
class Run:
    """One test on one target. A file that was skipped or failed at collection is one too."""

    test: str
    outcome: Outcome
    message: str = ""
    detail: str = ""
    values: tuple[Value, ...] = ()
    marks: tuple[str, ...] = ()
    seconds: float = 0.0

    def value(self, name: str | None) -> Value | None:
        return next((value for value in self.values if value.name == name), None)


@dataclass(frozen=True)
class Repeat:
    """Some of the tests again, to learn whether their values are stable."""

    conditions: str
    """How this run was varied, for people to read."""
    runs: tuple[Run, ...] = ()


@dataclass(frozen=True)
class Cause:
    factor: str
    confidence: str
    """`confirmed` or `suspected`."""
    evidence: str
    replay: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Shaken:
    """A value, or with no name a whole test, that shaking found to be unstable."""

    test: str
    name: str | None = None
    summary: str = ""
    detail: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """What the session looked at. A golden is only ever called unused within it."""

    whole: bool = False
    """No filter was given, and collection ended."""
    files: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recording:
    target: str
    runner: str
    status: Status
    reason: str | None = None
    machine: str | None = None
    emulated: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    coverage: Coverage = Coverage()
    shaken: tuple[Shaken, ...] = ()
