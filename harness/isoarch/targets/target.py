"""What every runner provides: a prepared target, on which sessions start."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.record.probes import TraceProbe
from isoarch.record.recording import Environment, LostHost, Sent
from isoarch.record.variation import Variation
from isoarch.record.wire import SessionSpec, TargetFacts
from isoarch.targets.preloading import preloading
from isoarch.targets.profile import Profile

PINNED = {
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
}
SESSION = ("-m", "isoarch.session")


class Progress(Protocol):
    def __call__(self, message: str, fraction: float | None, /, *, slow: bool = False) -> None:
        """What is being done, and how much is done. A `slow` step is worth a line in a log."""


def no_progress(message: str, fraction: float | None, /, *, slow: bool = False) -> None:
    pass


class Unavailable(IsoarchError):
    """The target can't run here. The message says why, and what to do."""


@dataclass(frozen=True)
class Conditions:
    """How a run departs from the pinned one."""

    env: Mapping[str, str] = field(default_factory=dict)
    variation: Variation | None = None
    probes: Mapping[str, dict[str, TraceProbe]] = field(default_factory=dict)
    moved: bool = False
    """The project is to stand in another folder than usual."""
    fixed_addresses: bool = False
    """The session is to start without address space randomisation, if it may."""
    ordered: bool = False
    """It is to be one process, and always in one place."""


class Unfit(IsoarchError):
    """The target runs, but nothing that it says can be trusted."""


class Session(Protocol):
    """One running pytest session."""

    events: IO[bytes]

    def exit_code(self) -> int | None:
        """None while it runs; negative for a signal."""

    def kill(self) -> None:
        """End it and all that it started. `events` then comes to its end."""

    def log(self) -> str:
        """The end of what it printed."""


@dataclass
class PreparedTarget(ABC):
    project: Project
    profile: Profile
    facts: TargetFacts
    environment: Environment = field(default_factory=Environment)
    """Versions that the controller knows of: the emulator's and the provisioned packages'."""
    identity: str = ""
    """Changes whenever the emulator or what it runs does, so that its probe is run again."""
    sent: Sent | None = None
    lost_hosts: list[LostHost] = field(default_factory=list)
    inherited: dict[str, str] = field(default_factory=dict)
    """What is known of the environment under the pinned variables and the profile's."""

    def variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        """The environment variables that a session gets on any runner."""
        # A profile is UTF-8, whatever this machine's locale.
        own = {name: os.fsdecode(value.encode()) for name, value in self.profile.env.items()}
        env = {**PINNED, **own, **extra}
        return env | preloading(self.facts, self.inherited, env)

    @abstractmethod
    def start(self, spec: SessionSpec, conditions: Conditions) -> AbstractContextManager[Session]:
        """Start a session. Leaving the context ends it and removes all that it left."""

    @abstractmethod
    def scratch(self) -> str:
        """A folder of ours there, with the same path in every session."""

    @abstractmethod
    def temporary(self, *, moved: bool) -> str:
        """One of two folders in it that can serve as TMPDIR."""

    @abstractmethod
    def lend(self, path: Path, name: str) -> str:
        """Where its sessions will find this file or folder of this machine's."""

    def kept_builds(self) -> str:
        """A folder there that outlasts the run, if `scratch` is the same in the next one."""
        return ""

    def is_known_to_have(self, path: str) -> bool:
        return False

    def lost(self, worker: str) -> bool:
        """After `worker` died: whether that was its host's fault, and not the test's."""
        return False
