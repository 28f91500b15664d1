"""A difference between two targets, and running either of them again with one thing altered."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass, field

from isoarch.causes.between_targets import failures, numbers
from isoarch.causes.changes import Comparer, Subject
from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.trace import Divergence
from isoarch.judge.definitions import TestSource
from isoarch.matrix.recorder import Recorder
from isoarch.record.recording import Recording, Run
from isoarch.record.values import Check, Value
from isoarch.variation.trial import Alteration, Trial


@dataclass(eq=False)
class Side:
    """A target that ran."""

    recorder: Recorder
    recording: Recording
    tests: tuple[str, ...] = ()
    """Those that its experiments run, all in one session."""
    _altered: dict[Alteration, dict[str, Run]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name, self.profile = self.recording.target, self.recorder.profile
        self.runs = {run.test: run for run in self.recording.runs}
        self.arch = self.recording.machine or self.profile.arch

    def value(self, subject: Subject) -> Value | None:
        run = self.runs.get(subject.test)
        return _value(run, subject) if run else None

    def altered(self, alteration: Alteration, subject: Subject) -> Value | None:
        """None if the test gave no such value, as when it doesn't build that way."""
        if not (
            self.recorder.takes_flags
            or alteration.env
            or alteration.compiler
            or alteration.libraries
        ):
            return self.value(subject)
        runs = self._altered.setdefault(alteration, {})
        if subject.test not in runs:
            tests = self.tests if subject.test in self.tests else (subject.test,)
            runs |= self.recorder.again(Trial(tests, alteration=alteration), alteration.words).runs
        return _value(runs[subject.test], subject)


def _value(run: Run, subject: Subject) -> Value | None:
    return run.value(subject.name) if subject.name else failures.outcome_value(run)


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

    @property
    def finding(self) -> Finding:
        return self.compare(*self.values)

    @functools.cached_property
    def pairs(self) -> list[numbers.Pair]:
        """The numbers that differ, home's first. For a failure, those in its assertion."""
        if self.subject.name is None:
            return numbers.in_texts(*failures.operands(self.away.runs[self.subject.test]))
        return numbers.differing(*self.values, self.check.nan_bits)

    @functools.cached_property
    def source(self) -> str:
        """The test's own function, whose words may hint at a cause."""
        return TestSource(self.home.recorder.project.root).source_of(self.subject.test)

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
