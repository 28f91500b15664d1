"""What the rest of the harness asks of a language."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from isoarch.record.wire import Driver
from isoarch.targets.arches import Arch


class Build(Enum):
    """A way to build that an experiment asks for. A language has flags for those that it can do."""

    FUSED = auto()
    UNFUSED = auto()
    SIGNED_CHAR = auto()
    UNSIGNED_CHAR = auto()
    QUADRUPLE = auto()
    SUMS_IN_ORDER = auto()
    UNOPTIMISED = auto()
    WRAPPING = auto()
    SANITIZED = auto()


class Undefined(NamedTuple):
    """One report of a sanitizer's."""

    place: str
    what: str
    is_cast: bool = False
    follows_the_cpu: bool = True
    """False for what comes out alike everywhere, unless the optimiser assumes it can't happen."""


@dataclass(frozen=True)
class Sanitizer:
    compiler: str
    when_emulated: tuple[str, ...]
    """Flags beside those of `Build.SANITIZED`."""
    logging_to: Callable[[str], dict[str, str]]
    """The variables that send its reports to files whose paths start like this."""
    read: Callable[[str], list[Undefined]]


@dataclass(frozen=True, eq=False)
class Language:
    drivers: tuple[Driver, ...]
    flags: Mapping[Build, tuple[str, ...]]
    remedies: Mapping[Build, str]
    """What to tell someone whose values agree when they are built in this way."""
    as_built: Callable[[Arch, str, Sequence[str]], Arch]
    """An architecture's facts, as a profile's compiler and flags leave them."""
    rival: Mapping[str, str]
    """For each of its compilers, one that may evaluate operands in another order."""
    sanitizer: Sanitizer | None = None
