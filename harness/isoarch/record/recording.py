"""What one target did: its tests, and the values that they recorded."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from isoarch.record.values import Value
from isoarch.record.wire import Mode

SAME_EVERYWHERE = "same_everywhere"
SHAKE = "shake"
CONFIRMED, SUSPECTED = "confirmed", "suspected"
UNKNOWN = "unknown"
"""The factor of a cause, where nothing fits."""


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


class UnexaminedKind(StrEnum):
    ASSERTION = "assertion"
    PROGRAM = "program"
    READY_MADE = "ready-made"
    """A program or a library that both sides of `--against` would share."""
    FILE = "file"
    FACTOR = "factor"


@dataclass(frozen=True)
class Unexamined:
    """Something that a target did, and that was not compared."""

    kind: UnexaminedKind
    what: str
    where: str
    left_out: bool = False
    """It was left out on purpose, by the user or by a documented rule."""

    @property
    def fails(self) -> bool:
        return self.kind not in (UnexaminedKind.FILE, UnexaminedKind.FACTOR) and not self.left_out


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
    skipped_in_part: bool = False
    """One of its subtests was skipped."""
    missing_module: str = ""
    """It was skipped for want of this module, which the profile does not list under `without`."""
    unexamined: tuple[Unexamined, ...] = ()
    must_run: bool = False
    """It or a subtest skipped or xfailed, and neither the profile nor the user allows that."""
    xfailed: bool = False
    wrote_outside: bool = False
    """A command wrote a file outside its copy, which another target may have been writing too."""
    counted: int = 0
    """How many of its assertions held nothing to compare."""
    asserted: bool = False
    """It failed by an assertion or `pytest.fail`, and not by another exception."""
    absent_module: str = ""
    """The top-level module that it, or a child of it, failed to import."""
    raised: str = ""
    """The type of the exception that ended it."""
    raised_at: int = 0
    """The first line of its own file that the exception came through."""

    def own_names(self) -> set[str]:
        return {value.name for value in self.values if not value.shared}

    def value(self, name: str | None) -> Value | None:
        return next((value for value in self.values if value.name == name), None)


@dataclass(frozen=True)
class Repeat:
    """Some of the tests again, to learn whether their values are stable."""

    conditions: str
    """How this run was varied, for people to read."""
    runs: tuple[Run, ...] = ()


@dataclass(frozen=True)
class Location:
    """A line of the project's own, which an experiment has shown a value to depend on."""

    file: str
    """Relative to the project's root."""
    line: int
    function: str = ""
    values: dict[str, str] = field(default_factory=dict)
    """The line's values where the two sides first differ, by target or by setting."""
    inside: str | None = None
    """The library's function in which the difference starts, if the line only calls that."""
    change: str = ""
    """What to do at this line, in its language, as in "cast to unsigned char here"."""
    excerpt: tuple[str, ...] = ()
    """The source around it, starting at line `excerpt_from`."""
    excerpt_from: int = 1


@dataclass(frozen=True)
class Cure:
    """The least change of settings under which the sides were seen to agree."""

    flags: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    verified: bool = True


@dataclass(frozen=True)
class Cause:
    factor: str
    confidence: str
    """`confirmed` or `suspected`."""
    evidence: str
    replay: str = ""
    remedy: str = ""
    locations: tuple[Location, ...] = ()
    """At most three, the likeliest first."""


@dataclass(frozen=True)
class Shaken:
    """A value, or with no name a whole test, that shaking found to be unstable."""

    test: str
    name: str | None = None
    summary: str = ""
    detail: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()
    cure: Cure | None = None


@dataclass(frozen=True)
class Coverage:
    """What the session looked at. A golden is only ever called unused within it."""

    whole: bool = False
    """No filter was given, and collection ended."""
    files: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()


@dataclass(frozen=True)
class Environment:
    """What a target's tests ran on."""

    versions: dict[str, str] = field(default_factory=dict)
    """Of Python, libc, the compiler and the libraries that the tests imported."""
    cpu: str = ""
    gpu: str = ""
    emulator: str = ""
    image: str = ""
    debian_packages: dict[str, str] = field(default_factory=dict)
    wheels: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The profile's `[env]`."""
    cflags: tuple[str, ...] = ()
    cpu_features: tuple[str, ...] = ()
    """As the kernel lists them. An emulated target has none."""

    def __or__(self, other: Environment) -> Environment:
        """All that either knows. Where both do, `other` wins."""
        merged: dict[str, Any] = {
            name: ours | theirs if isinstance(ours, dict) else theirs or ours
            for name, ours in vars(self).items()
            for theirs in [getattr(other, name)]
        }
        return Environment(**merged)


@dataclass(frozen=True)
class LostHost:
    host: str
    cause: str


@dataclass(frozen=True)
class NotVaried:
    """A factor that the repeats or a shake could not vary in full."""

    factor: str
    why: str


@dataclass(frozen=True)
class Sent:
    """What left this machine for a container or a remote host."""

    files: int
    size: int
    packages: tuple[str, ...] = ()
    held_back: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recording:
    target: str
    runner: str
    status: Status
    reason: str | None = None
    machine: str | None = None
    emulated: bool = False
    environment: Environment = field(default_factory=Environment)
    runs: tuple[Run, ...] = ()
    repeats: tuple[Repeat, ...] = ()
    coverage: Coverage = Coverage()
    shaken: tuple[Shaken, ...] = ()
    mode: Mode = field(default_factory=Mode)
    lost_hosts: tuple[LostHost, ...] = ()
    not_varied: tuple[NotVaried, ...] = ()
    sent: Sent | None = None
    source: dict[str, str] | None = None
    """A digest of each of the project's files, once it is saved. Format 1 has none."""
    profile: str = ""
    """The target that ran, if `target` is the name that `--as` gave to its machine."""
    notes: tuple[str, ...] = ()
    """For people to read: how its packages were chosen, and what it is compared with."""
    stand_in: str = ""
    """The recording of the reference with this target's versions, if one was made."""
    stands_for: str = ""
    """In such a recording, the reference."""

    @property
    def owner(self) -> str:
        """The target whose goldens it is held to."""
        return self.profile or self.target

    def unexamined(self) -> list[Unexamined]:
        """Each thing once, with those that fail the run first."""
        found = dict.fromkeys(each for run in self.runs for each in run.unexamined)
        factors = [Unexamined(UnexaminedKind.FACTOR, n.factor, n.why) for n in self.not_varied]
        return sorted([*found, *factors], key=lambda each: not each.fails)
