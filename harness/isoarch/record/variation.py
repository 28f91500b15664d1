"""The variations that a session applies itself, and its evidence that they took effect."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from enum import StrEnum

STALE_FILES = "ISOARCH_STALE"
"""Among a command's variables: sources, a line each, that its build is to compile again."""


@dataclass(frozen=True)
class Variation:
    held: bool = False
    """Addresses, entropy and the clock start afresh for each test."""
    moved: bool = False
    heap: int = 0
    """Scatter the session's own heap, with this seed."""
    alone: float = 0.0
    """Seconds to spend on running each test with none before it."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for the work, which the session around it must not have."""


class Effect(StrEnum):
    """A sign that a variation was in force. The shims name theirs to `witness`."""

    HASH_SEED = "hash-seed"
    SCATTERED = "scattered"
    ALLOCATOR = "allocator"
    FILLED = "filled"
    TURNS = "turns"
    THREADED = "threaded"
    """A thread was started outside any test."""
    THREAD_COUNT = "thread-count"
    LISTED = "listed"
    CLOCK = "clock"
    MOVED = "moved"
    TIME_ZONE = "time-zone"
    DECIMAL_COMMA = "decimal-comma"
    COLLATION = "collation"
    ALONE = "alone"


@dataclass
class Observed:
    effects: list[Effect] = field(default_factory=list)
    entropy: list[str] = field(default_factory=list)
    """A few random bytes from each session."""
    threaded: list[str] = field(default_factory=list)
    """The tests that started threads, themselves or in a program."""
    compiling: list[str] = field(default_factory=list)
    """The tests that may have compiled a program."""
    static: list[str] = field(default_factory=list)
    """The programs that our libraries can't be loaded into."""
    held: list[str] = field(default_factory=list)
    """The same, but built to take the clock and the hash seed from their variables."""
    own_allocator: list[str] = field(default_factory=list)

    def note(self, found: dict[Effect, object]) -> None:
        self.effects += (effect for effect in found if found[effect])

    def add(self, other: Observed) -> None:
        for each in fields(self):
            getattr(self, each.name).extend(getattr(other, each.name))

    def take(self) -> Observed:
        """All that was noted since the last time."""
        (taken := Observed()).add(self)
        for each in fields(self):
            getattr(self, each.name).clear()
        return taken

    def has_threads(self, test: str) -> bool:
        return test in self.threaded or Effect.THREADED in self.effects
