"""Giving each cause its lines, within one budget of time."""

from __future__ import annotations

import contextlib
import dataclasses
import linecache
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from isoarch.causes.changes import Subject
from isoarch.causes.locate import LOCATORS
from isoarch.causes.locate.case import Budget, Case, End, Found, OutOfTime
from isoarch.causes.locate.python import at_earlier_lines
from isoarch.record.recording import Cause, Location
from isoarch.variation.trial import Runs
from isoarch.wording import counted

AROUND = 3
"""How many lines of source are kept on each side of one that is named."""


class Lines:
    """One report's search."""

    def __init__(self, root: Path, seconds: float) -> None:
        self._root, self.budget = root, Budget(seconds)
        self._folder = tempfile.TemporaryDirectory(prefix="isoarch-lines-")
        self._proved: dict[tuple[str, str, tuple[str, ...]], list[tuple[Case, Found]]] = {}
        self._kept: dict[type, Any] = {}

    def __enter__(self) -> Lines:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def find(
        self,
        subject: Subject,
        factor: str,
        ends: tuple[End, End],
        agree: Callable[[Runs, Runs], bool],
        *,
        between_runs: bool = False,
    ) -> Found:
        if not self.budget.seconds:
            return Found("")
        folder = Path(self._folder.name)
        case = Case(
            subject, factor, ends, agree, self.budget, folder, between_runs, kept=self._kept
        )
        earlier = self._proved.setdefault((subject.test, factor, tuple(e.name for e in ends)), [])
        for before, found in earlier:
            if found.proof and len(found.locations) == 1:
                end, runs = found.proof
                if agree(runs, before.other(end).runs) and not agree(runs, end.runs):
                    return found
        found = self._search(case)
        earlier.append((case, found))
        return found

    def borrow(
        self,
        subject: Subject,
        factor: str,
        ends: tuple[End, End],
        agree: Callable[[Runs, Runs], bool],
    ) -> Found | None:
        """Try the lines of earlier cases. The ends run many tests, so each run serves them all."""
        folder = Path(self._folder.name)
        case = Case(subject, factor, ends, agree, self.budget, folder, kept=self._kept)
        with contextlib.suppress(OutOfTime):
            if found := at_earlier_lines(case):
                return self._finished(case, found)
        return None

    def _finished(self, case: Case, found: Found) -> Found:
        evidence = f"{found.evidence} Finding the line took {counted(case.experiments, 'run')}"
        evidence += "." if case.experiments else ", as those for other values served."
        places = tuple(map(self._with_source, found.locations))
        return dataclasses.replace(found, evidence=evidence, locations=places)

    def _search(self, case: Case) -> Found:
        answers: list[Found] = []
        try:
            for locator in LOCATORS:
                answers += filter(None, [locator(case)])
                if answers and answers[-1].locations:
                    return self._finished(case, answers[-1])
        except OutOfTime:
            spent = f"The search for a line stopped at its --budget of {self.budget.seconds:g} s."
            answers.append(Found(f"{spent} {case.best}".strip()))
        said = " ".join(dict.fromkeys(each.evidence for each in answers))
        return Found(said or "No line is named, as no probe serves this factor in this work.")

    def _with_source(self, location: Location) -> Location:
        lines = linecache.getlines(str(self._root / location.file))
        first = max(location.line - AROUND, 1)
        shown = tuple(line.rstrip() for line in lines[first - 1 : location.line + AROUND])
        return dataclasses.replace(location, excerpt=shown, excerpt_from=first)


def with_lines(cause: Cause, found: Found) -> Cause:
    evidence = f"{cause.evidence} {found.evidence}".strip()
    return dataclasses.replace(cause, evidence=evidence, locations=found.locations)
