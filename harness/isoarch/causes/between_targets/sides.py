"""A difference between two targets, and running either of them again with one thing altered."""

from __future__ import annotations

import dataclasses
import hashlib
from dataclasses import dataclass, field

from isoarch.causes.between_targets.look import Setup
from isoarch.causes.changes import Comparer, Subject
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.trace import Divergence
from isoarch.matrix.recorder import Recorder
from isoarch.provision.languages.base import Language, Undefined
from isoarch.record.recording import Outcome, Recording, Run
from isoarch.record.usage import Usage
from isoarch.record.values import Check, Value
from isoarch.targets.arches import arch_of
from isoarch.targets.profile import Profile, load_profile
from isoarch.variation.trial import Alteration, Runs, Trial


@dataclass(eq=False)
class Side:
    """A target that ran."""

    recorder: Recorder
    recording: Recording
    held: bool = False
    """Whether its runs hold still what would change between them."""
    tests: tuple[str, ...] = ()
    """Those that its experiments run, all in one session."""
    asserted: dict[str, Run] = field(default_factory=dict)
    usage: dict[str, Usage] = field(default_factory=dict)
    reports: dict[Language, dict[tuple[str, ...], list[Undefined]]] = field(default_factory=dict)
    _altered: dict[Alteration, dict[str, Run]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ran, profile = self.recording, self.recorder.profile
        self.name, self.runs = ran.target, {run.test: run for run in ran.runs}
        arch, versions = arch_of(ran.machine or profile.arch), ran.environment.versions
        plain = load_profile(self.recorder.project, arch.baseline) if arch.baseline else Profile("")
        baseline = plain.env, "" if self.recorder.work.in_process else plain.command_cpu
        self.setup = Setup(
            self.name,
            arch,
            profile,
            ran.runner,
            ran.emulated,
            versions,
            *baseline,
            sources=self.recorder.sources,
        )

    def with_others(self, test: str) -> tuple[str, ...]:
        return self.tests if test in self.tests else (test,)

    def value(self, subject: Subject) -> Value | None:
        return _value(self.runs, subject)

    def altered(self, alteration: Alteration, subject: Subject) -> Value | None:
        """None if the test gave no such value, as when it doesn't build that way."""
        return _value(self.under(alteration, subject.test), subject)

    def under(self, alteration: Alteration, test: str) -> Runs:
        flags = alteration.cflags if self.recorder.takes_flags else ()
        if dataclasses.replace(alteration, words="", cflags=flags) == Alteration():
            return self.runs
        runs = self._altered.setdefault(alteration, {})
        if test not in runs:
            trial = Trial(self.with_others(test), held=self.held, alteration=alteration)
            runs |= self.recorder.again(trial, alteration.words).runs
        return runs


def _value(runs: Runs, subject: Subject) -> Value | None:
    """With no name, its outcome. Two failures are the same if of one type, at one line."""
    if not (run := runs.get(subject.test)):
        return None
    if subject.name:
        return run.value(subject.name)
    outcome = Outcome.FAILED if run.xfailed else run.outcome
    ran = outcome in (Outcome.PASSED, Outcome.FAILED, Outcome.CRASHED)
    if not ran or run.raised in (ImportError.__name__, ModuleNotFoundError.__name__):
        return None
    data = f"{outcome} {run.raised} {run.raised_at}".encode()
    return Value("outcome", "text", sha256=hashlib.sha256(data).hexdigest(), data=data)


@dataclass(eq=False)
class Difference:
    subject: Subject
    home: Side
    away: Side
    values: tuple[Value, Value]
    """Home's, then away's."""
    check: Check
    """One that the two values fail."""
    comparer: Comparer

    def compare(self, a: Value, b: Value) -> Finding:
        return self.comparer.compare(a, dataclasses.replace(b, check=self.check))

    def same(self, a: Value | None, b: Value | None) -> bool:
        return a is not None and b is not None and self.compare(a, b).passed

    def agree(self, a: Runs, b: Runs) -> bool:
        return self.same(_value(a, self.subject), _value(b, self.subject))

    @property
    def finding(self) -> Finding:
        return self.compare(*self.values)

    @property
    def sides(self) -> list[Side]:
        """The quicker first."""
        return sorted((self.home, self.away), key=lambda side: side.setup.emulated)

    def other(self, side: Side) -> Side:
        return self.away if side is self.home else self.home

    def start_mended(self, side: Side, altered: Value) -> str | None:
        """The operation where two traces part, if `altered` agrees with the other side past it."""
        own, other = self._own_and_other(side)
        before, after = self._divergence(own, other), self._divergence(altered, other)
        return before.operation if before and after and after.number > before.number else None

    def start_moved(self, side: Side, altered: Value) -> bool:
        """False for a trace that changed elsewhere than where the two part, as in its inputs."""
        own, other = self._own_and_other(side)
        start = self._divergence(other, own)
        return start is None or start == self._divergence(altered, own)

    def _own_and_other(self, side: Side) -> tuple[Value, Value]:
        return self.values if side is self.home else self.values[::-1]

    def _divergence(self, a: Value, b: Value) -> Divergence | None:
        """Its number counts the steps of `b`."""
        evidence = self.compare(a, b).evidence
        return evidence if isinstance(evidence, Divergence) else None
