"""What a run comes to. Every report is made from this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from isoarch.comparison.values.finding import Evidence
from isoarch.record.recording import Cause, Cure, Outcome, Recording, Status
from isoarch.record.wire import Mode
from isoarch.store.goldens import Place
from isoarch.verdict import Verdict
from isoarch.work import Work, work_of


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3


class Skew(NamedTuple):
    """A library that a target has in another version than a golden was made with."""

    library: str
    golden: str
    target: str


@dataclass(frozen=True)
class Departure:
    """An operation of a trace that gives other bits from the reference's own inputs."""

    step: int
    op: str
    source: str
    module: str
    ulp: int
    """Between the targets, at most."""
    gap: float
    """The largest difference between the targets, as a share of the largest element."""
    error: Mapping[str, float | None]
    """Each target's, likewise, against the reference's run in float64. None if there is none."""
    epsilon: float
    """Of its result's dtype. 0 for integers."""
    rounding: bool
    """Whether rounding can account for it."""
    wrong: str | None = None
    """The target that is far from float64 while the other is near."""


@dataclass(frozen=True)
class TraceFindings:
    departures: tuple[Departure, ...]
    whole: bool = True
    """False if the values were too large for all steps to be examined."""
    drift: tuple[tuple[int, float], ...] = ()
    """Each step's gap in an ordinary run, where differences add up."""
    steps: int = 0
    reproducer: str = ""
    no_reproducer: str = ""
    """Why there is none, if one was asked for."""


@dataclass(frozen=True)
class Result:
    """One value on one target. A test that failed or recorded nothing has one with no name."""

    test: str
    target: str
    outcome: Outcome
    name: str | None = None
    kind: str | None = None
    verdict: Verdict | None = None
    golden: str | None = None
    override: bool = False
    reason: str | None = None
    """What the override gives as its reason."""
    summary: str = ""
    detail: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: str = ""
    """What to do about it, or why it was not accepted."""
    unreadable: bool = False
    """Its dump or its golden can't be read."""
    causes: tuple[Cause, ...] = ()
    cure: Cure | None = None
    evidence: Evidence | None = None
    against: str | None = None
    """The target whose value it was compared with, for want of a golden."""
    agrees: bool = False
    """Whether it passed that comparison."""
    made_with: Mapping[str, str] = field(default_factory=dict)
    """Its golden's versions of libraries."""
    skew: tuple[Skew, ...] = ()
    operations: TraceFindings | None = None
    idle: bool = False
    """The test passed, and gave no value to compare with the other targets'."""
    needs_reason: bool = False
    """It was not accepted only because no reason was given."""
    asserted: bool = False
    """As `Run.asserted`."""
    gone: Place | None = None
    """The golden that it is about, if that was not recorded."""
    margin: float | None = None
    """For an assertion with a tolerance, the largest share of it that this target used."""
    proposal: str = ""
    """For a line that is near its tolerance, one that every target meets with room to spare."""

    @property
    def acceptable(self) -> bool:
        """Whether it is a new or changed value, which accepting could store."""
        differs = self.outcome in (Outcome.NEW, Outcome.FAILED)
        return bool(self.name) and differs and self.verdict is not Verdict.UNDECIDED


@dataclass(frozen=True)
class Report:
    targets: tuple[Recording, ...]
    results: tuple[Result, ...]
    required: frozenset[str] = frozenset()
    unused: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    needs_run: tuple[str, ...] = ()
    """Targets that did not run a value whose shared golden has changed."""
    refusal: str = ""
    """Why something that was asked for was not done."""
    kept: tuple[str, ...] = ()
    """Goldens that no test used here, though one may elsewhere. They are never pruned."""
    reference: str | None = None
    """The target that the others were compared with, when there are no goldens."""
    earlier: tuple[Recording, ...] = ()
    """Under `--against`, the revision's. `reference` is then its name."""
    parts: tuple[Report, ...] = ()
    """The report of each piece of work, if there were several."""
    homes: Mapping[str, tuple[Report, str]] = field(default_factory=dict)
    """For each test, its report among `parts`, and its id there."""

    def home_of(self, test: str) -> tuple[Report, str]:
        return self.homes.get(test, (self, test))

    @property
    def mode(self) -> Mode:
        return next((t.mode for t in self.targets if t.status is Status.RAN), self.targets[0].mode)

    @property
    def work(self) -> Work:
        return work_of(self.mode)

    def shortfalls(self) -> dict[str, str]:
        """Each target that had to give an answer and gave none, with the reason."""
        if self.parts:
            return {name: why for part in self.parts for name, why in part.shortfalls().items()}
        unjudged = (Outcome.NOT_RUN, Outcome.SKIPPED)
        # A command that fails is an answer, where a test that fails may have hidden one.
        judged = {r.target for r in self.results if r.name and r.outcome not in unjudged}
        if self.work.failure_is_an_answer:
            judged |= {r.target for r in self.results if not r.name}
        # Unexamined work fails the run too, though it leaves no value to compare.
        judged |= {target.target for target in self.targets if self._misses_something()}
        found = {}
        for target in self.targets:
            needed = target.target in self.required or not judged
            if target.status is Status.FAILED or (needed and target.status is not Status.RAN):
                found[target.target] = target.reason or "it did not run"
            elif needed and target.target not in judged:
                found[target.target] = "it judged no value"
        return found

    def exit_code(self) -> Exit:
        if self.shortfalls():
            return Exit.INCOMPLETE
        if any(result.unreadable for result in self.results):
            return Exit.USAGE
        passed = not self.refusal and all(result.outcome.ok for result in self.results)
        return Exit.OK if passed and not self._misses_something() else Exit.FAILED

    def _misses_something(self) -> bool:
        return any(each.fails for target in self.targets for each in target.unexamined())
