"""What the rest of the harness asks of a kind of work."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from isoarch.project import Project
from isoarch.record.recording import Recording
from isoarch.record.variation import Observed
from isoarch.record.wire import DEFAULT_TIMEOUT, Mode, SessionSpec

if TYPE_CHECKING:
    from isoarch.targets.target import Conditions, PreparedTarget

DEFAULT_BUDGET = 300.0


@dataclass(frozen=True)
class Request:
    """What to run. Tests are given relative to the project's root."""

    tests: tuple[str, ...] = ()
    keyword: str = ""
    workers: int = 0
    timeout: float = DEFAULT_TIMEOUT
    pytest_args: tuple[str, ...] = ()
    folder: str = ""
    """Set when `pytest_args` is a whole command line, tests included, that was given there."""
    mode: Mode = field(default_factory=Mode)
    no_goldens: bool = False
    budget: float = DEFAULT_BUDGET
    """The seconds that the search for lines may take."""
    reports: tuple[str, ...] = ()
    """The files and folders that this run will write its results to."""

    @property
    def unfiltered(self) -> bool:
        return not (self.tests or self.keyword or self.pytest_args or os.getenv("PYTEST_ADDOPTS"))


@dataclass(frozen=True)
class Work(ABC):
    mode: Mode

    session: ClassVar[str]
    """The function that does it on a target, as `module:name`. It takes the spec and the stream."""
    by_line: ClassVar[bool] = False
    """Its values are many, and are named by source lines, which reports group them by."""
    in_process: ClassVar[bool] = False
    """The session's own process does it. Other work is programs, which are always followed."""
    failure_is_an_answer: ClassVar[bool] = False
    """How it ends is one of its values, so a failure on the reference leaves nothing to compare."""
    keeps_its_order: ClassVar[bool] = False
    """Its tests run in an order that is not ours to choose."""
    without_values: ClassVar[str] = ""
    """What to try when it ran, and gave nothing to judge."""

    @property
    def has_goldens(self) -> bool:
        return self.mode.has_goldens

    @property
    @abstractmethod
    def shelf(self) -> str:
        """The folder that its goldens have to themselves, if any."""

    @property
    @abstractmethod
    def heading(self) -> str:
        """What it is called among other pieces of work."""

    def within(self, project: Project) -> Project:
        """The project as this work sees it."""
        return replace(project, shelf=self.shelf)

    def for_goldens(self, recording: Recording, request: Request) -> Recording:
        """Without what only a whole run can compare with its goldens."""
        return recording

    @staticmethod
    @abstractmethod
    def serves(mode: Mode) -> bool: ...

    @abstractmethod
    def start(
        self, spec: SessionSpec, request: Request, target: PreparedTarget, conditions: Conditions
    ) -> tuple[SessionSpec, Conditions]:
        """Its own part of a session's spec, and those conditions that the session is to have."""

    @abstractmethod
    def selecting(self, test: str) -> Sequence[str]:
        """The words of a command line that ask for this test's values."""

    @abstractmethod
    def title(self, test: str, name: str | None) -> str:
        """What a report calls a test, or one of its values."""

    @abstractmethod
    def file_of(self, test: str) -> str | None: ...

    @abstractmethod
    def progress(self, done: int, total: int) -> tuple[str, float | None]: ...

    @abstractmethod
    def compiles(self, test: str, observed: Observed) -> bool:
        """Whether the test builds a program each time that a target's flags change."""

    def _options(self) -> list[str]:
        mode = self.mode
        leeway = {"margin": mode.margin, "rtol": mode.rtol, "atol": mode.atol}
        words = [f"--{name}={given}" for name, given in leeway.items() if given]
        return words + [f"--ignore={each}" for each in mode.ignored]
