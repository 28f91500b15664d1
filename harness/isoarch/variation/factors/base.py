"""What makes up a factor's row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from isoarch.record.recording import Cause, Cure
from isoarch.record.variation import Effect, Observed
from isoarch.targets.target import PreparedTarget

NO_EFFECT = "the setting had no effect"


@dataclass(frozen=True)
class Context:
    target: PreparedTarget
    can_preload: Callable[[str], bool]
    held: bool = False
    """Whether what changes by itself (addresses, entropy, the clock) is to be held still."""
    light: bool = False
    """Whether Python is to keep its own allocator, which is quicker."""
    python: bool = True
    """Whether the work has any Python."""


@dataclass(frozen=True)
class Setting:
    """One factor at one level. Level 0 is that of an ordinary run."""

    words: str
    env: dict[str, str] = field(default_factory=dict)
    shim: str = ""
    heap: int = 0
    moved: bool = False


class Check(NamedTuple):
    """How to tell from what the sessions saw that a factor was varied."""

    passes: Callable[[Observed], bool]
    otherwise: str = "{}"
    """What to say if not. The braces are filled with why its shim failed."""


def saw(effect: Effect, otherwise: str = "{}") -> Check:
    return Check(lambda observed: effect in observed.effects, otherwise)


@dataclass(frozen=True, eq=False)
class Factor:
    name: str
    how: str
    """How it is varied, for the manual."""
    remedy: str
    vary: Callable[[int, Context], Setting] = lambda level, context: Setting("")
    checks: tuple[Check, ...] = ()
    """The gravest shortfall first."""
    shim: str = ""
    """The library that varies it, and so can't in a static program."""
    in_the_heap: bool = False
    """It can't be varied in a program that has an allocator of its own."""
    follows_the_machine: bool = False
    """A level may have another effect elsewhere, so a replay tries further ones."""
    backdrop: Mapping[Factor, int] = field(default_factory=dict)
    """The levels that both sides of an experiment on it have."""
    reported_as: str = ""
    cures: tuple[Cure, ...] = ()
    """Flags or variables that may cure it, the smallest first. Each is tried before it is given."""

    def cause(self, confidence: str, evidence: str, replay: str = "") -> Cause:
        return Cause(self.reported_as or self.name, confidence, evidence, replay, self.remedy)


def padded(level: int) -> str:
    """A variable of another length would move a program's stack, and a Python's objects."""
    return f"{level:015d}"
