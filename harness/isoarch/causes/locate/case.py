"""What a locator is given, and what it gives back."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from isoarch.causes.changes import Subject
from isoarch.matrix.recorder import Recorder
from isoarch.record.recording import Location, Outcome
from isoarch.runners.local import LocalTarget
from isoarch.variation.trial import Alteration, Runs, Trial

_RAN = (Outcome.PASSED, Outcome.FAILED)


class OutOfTime(Exception):
    """The budget is spent."""


class Budget:
    """The time for all of one report's lines. It starts with the first experiment."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._started: float | None = None
        self._kept = 0.0

    @property
    def left(self) -> float:
        return (
            self.seconds - self._kept - (time.monotonic() - self._started if self._started else 0)
        )

    def spend(self) -> None:
        self._started = self._started or time.monotonic()
        if self.left <= 0:
            raise OutOfTime

    @contextlib.contextmanager
    def keeping(self, share: float) -> Iterator[None]:
        """Keep this share of the time for what comes after."""
        self._kept = share * self.seconds
        yield
        if self._started and self.left < 0:
            self._started -= self.left
        self._kept = 0.0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        if self._started:
            self._started += time.monotonic() - before


@dataclass(frozen=True, eq=False)
class End:
    """One of two ways to run a test, each of which always gives its own value."""

    name: str
    """As `Location.values` has it: a target, or a setting such as "seed 2"."""
    recorder: Recorder
    trial: Trial
    runs: Runs
    """What the trial gives."""
    described: str = ""
    """If it stands in for the target `name`, what really runs, as in "x86_64 built with -mfma"."""

    @property
    def title(self) -> str:
        return self.described or self.name

    @property
    def is_emulated(self) -> bool:
        return self.recorder.target().facts.emulated


class Effect(Enum):
    """What an experiment on one end did to its value."""

    NONE = auto()
    CURED = auto()
    """It gave the other end's."""
    MOVED = auto()
    """It gave neither end's."""
    BROKE = auto()
    """It did not build, crashed or hung, where the end itself does not."""


class Disturbed(Exception):
    """The probes themselves change what the program does, so they can prove nothing."""

    def __init__(self, what: str) -> None:
        super().__init__(f"No line is named: with probes, {what}.")


@dataclass(eq=False)
class Case:
    """One cause of one difference. Any other causes are cured, or held still, at both ends."""

    subject: Subject
    factor: str
    ends: tuple[End, End]
    agree: Callable[[Runs, Runs], bool]
    """Whether the subject has the same value in both."""
    budget: Budget
    folder: Path
    """For scratch files. It lasts as long as the budget, so builds may name it."""
    between_runs: bool = False
    experiments: int = 0
    best: str = ""
    """What is known so far, in a sentence, for when the time runs out."""
    kept: dict[type, Any] = dataclasses.field(default_factory=dict)
    """What locators keep for the report's later cases, by its type."""
    _times: dict[tuple[End, Alteration], list[float]] = dataclasses.field(default_factory=dict)

    def other(self, end: End) -> End:
        return self.ends[end is self.ends[0]]

    def out_of_reach(self) -> Found | None:
        """The answer if an end runs in Docker or over ssh, where there are no probes."""
        far = [end.name for end in self.ends if not isinstance(end.recorder.target(), LocalTarget)]
        return Found(f"No line is named, as probes can't reach {far[0]}'s runner.") if far else None

    def folder_for(self, name: str, *key: object) -> Path:
        """One for each key, so that a later case can reuse a build that names it."""
        folder = self.folder / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
        folder.mkdir(exist_ok=True)
        return folder

    def times(self, end: End, more: Alteration = Alteration()) -> list[float]:  # noqa: B008
        """Of the runs of one build. The first includes building it."""
        return self._times.setdefault((end, dataclasses.replace(more, env=())), [])

    def run(self, end: End, doing: str, more: Alteration = Alteration()) -> Runs:  # noqa: B008
        """One experiment, with whatever rebuild it needs. Raises OutOfTime."""
        self.budget.spend()
        self.experiments += 1
        # Another side's values can make a loop endless, and that must not take all of the time.
        times, started = self.times(end, more), time.monotonic()
        limit = min(self.budget.left + 1, 10 * max(times[1:] or times or [math.inf]) + 5)
        trial = dataclasses.replace(
            end.trial, alteration=end.trial.alteration + more, timeout=limit
        )
        runs = end.recorder.again(trial, f"finding the line ({self.experiments}): {doing}").runs
        if runs[self.subject.test].outcome in _RAN:
            times.append(time.monotonic() - started)
        else:
            self.budget.spend()
        return runs

    def require_unchanged(self, end: End, runs: Runs, *, may_differ: bool = False) -> None:
        """Check a run that has probes and no cure. Raises Disturbed."""
        if (effect := self.effect(end, runs)) is Effect.BROKE:
            raise Disturbed(f"{end.title} does not build or run")
        if effect is not Effect.NONE and not may_differ:
            raise Disturbed(f"{end.title} gives another value, so they hide the cause")

    def effect(self, end: End, runs: Runs) -> Effect:
        if self.agree(runs, end.runs):
            return Effect.NONE
        ours, theirs = (each[self.subject.test] for each in (runs, self.other(end).runs))
        if self.agree(runs, self.other(end).runs):
            # There are many ways to make a command fail, so it must fail just as the other does.
            fails = end.recorder.work.failure_is_an_answer and not ours.outcome.ok
            digests = [[value.sha256 for value in run.values] for run in (ours, theirs)]
            was_ok = end.runs[self.subject.test].outcome.ok
            return Effect.BROKE if fails and was_ok and digests[0] != digests[1] else Effect.CURED
        outcomes = [each.runs[self.subject.test].outcome for each in self.ends]
        return Effect.MOVED if ours.outcome in _RAN and ours.outcome in outcomes else Effect.BROKE


@dataclass(frozen=True)
class Found:
    """A locator's answer. With no locations, `evidence` says why, or names a function or file."""

    evidence: str
    locations: tuple[Location, ...] = ()
    """Each was shown by experiment to be one that the value depends on."""
    proof: tuple[End, Runs] | None = None
    """The run that gave the other end's value, with only those lines changed. If it also cures
    another of the test's values, that one needs no search."""
    factor: str = ""
    """The factor that the line and its two values show, if they do."""


Locator = Callable[[Case], Found | None]
"""Gives None at once for a case that is not its kind."""
