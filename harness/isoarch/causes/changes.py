"""Whether a value changed from one run of its test to another."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from isoarch.comparison.values.finding import Finding
from isoarch.comparison.values.text import compare_text
from isoarch.errors import InputError
from isoarch.judge.values import Judge
from isoarch.record.recording import Run
from isoarch.record.values import Check, Value
from isoarch.store.graph_format import graph_finding
from isoarch.store.kinds import kind_named
from isoarch.variation.trial import Runs, Trial
from isoarch.verdict import Verdict


class Subject(NamedTuple):
    """One value. For a test that records none, the name is None and the outcome counts."""

    test: str
    name: str | None


@dataclass(frozen=True)
class SeenChange:
    """A change, and the session that showed it."""

    finding: Finding
    trial: Trial


def subjects_of(run: Run) -> list[Subject]:
    return [Subject(run.test, value.name) for value in run.values] or [Subject(run.test, None)]


class Comparer:
    """Graphs may differ up to `level`. With None, each is held to its own test's level.

    `checks` replace those that the tests give.
    """

    def __init__(
        self, judge: Judge, level: str | None, checks: Mapping[Subject, Check] | None = None
    ) -> None:
        self.judge, self.level, self._checks = judge, level, checks or {}
        self._known: dict[tuple[Value, Value], Finding] = {}

    def change(self, subject: Subject, before: Runs, after: Runs) -> Finding | None:
        a, b = before[subject.test], after[subject.test]
        if a.outcome is not b.outcome:
            summary = f"the test's outcome went from {a.outcome} to {b.outcome}"
            why = b if b.message else a
            if why.message:
                summary += f": {why.message}"
            return Finding(Verdict.DIFFERENT, False, summary, tuple(why.detail.splitlines()))
        if a.own_names() != b.own_names():
            return Finding(Verdict.DIFFERENT, False, "the test recorded other values")
        x, y = a.value(subject.name), b.value(subject.name)
        if x is None or y is None:
            return None
        found = self.compare(x, dataclasses.replace(y, check=self._checks.get(subject, y.check)))
        return None if found.passed else found

    def compare(self, a: Value, b: Value) -> Finding:
        if (a.kind, a.leaves, a.sha256) == (b.kind, b.leaves, b.sha256) and a.sha256:
            return Finding(Verdict.IDENTICAL, True)
        if (a, b) not in self._known:
            self._known[a, b] = self._compare(a, b)
        return self._known[a, b]

    def _compare(self, a: Value, b: Value) -> Finding:
        if self.level and a.kind == b.kind == "graph":
            from isoarch.comparison.graphs import compare_documents

            # Not as a golden, which keeps no names.
            try:
                documents = [kind_named("graph", a.name).open(value) for value in (a, b)]
            except InputError:
                return compare_text(a.read(), b.read())
            return graph_finding(compare_documents(*documents, ignore_hidden=True), self.level)
        check = dataclasses.replace(b.check, ignore_hidden=True, level=self.level or b.check.level)
        visible = dataclasses.replace(b, check=check)
        return self.judge.against(a, visible).finding or compare_text(a.read(), b.read())
