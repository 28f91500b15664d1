"""Running either end of a case with probes in its Python."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import marshal
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from isoarch.causes.locate.case import Case, Disturbed, Effect, End
from isoarch.causes.locate.sites import Line
from isoarch.record.recording import Location
from isoarch.record.secrets import known_secrets
from isoarch.session.asserts.children import STARTUP
from isoarch.session.probes import plan as plans
from isoarch.session.probes.plan import Plan, Site
from isoarch.variation.factors.memory import ADDRESSES, ALIGNMENT, UNSET
from isoarch.variation.factors.threads import RACE
from isoarch.variation.trial import Alteration, Runs

_FRAGILE = {each.name for each in (ADDRESSES, ALIGNMENT, UNSET, RACE)}
"""Probes take memory and time, so under these factors they can't leave an end's value as it was."""
_WIDTH = 70


class NoPython(Exception):
    """None of the project's modules was loaded with probes."""


class Ran(NamedTuple):
    runs: Runs
    folder: str

    def notes(self, kind: int) -> list[Any]:
        return plans.notes(self.folder, kind)


@dataclasses.dataclass
class _Shelf:
    """The runs of one pair of ends. A run has all of its tests' values, so it serves them all."""

    ends: object
    folders: list[Path] = dataclasses.field(default_factory=list)
    runs: dict[tuple[int, Plan], tuple[Ran, list[float]]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Kept:
    """What outlasts a case."""

    shelves: dict[tuple[int, bool], _Shelf] = dataclasses.field(default_factory=dict)
    """Each thread's latest of one test, and of several. Recordings are too large to keep more."""
    cures: dict[object, list[list[Line]]] = dataclasses.field(default_factory=dict)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)


class Bench:
    def __init__(self, case: Case) -> None:
        self.case, self._folder = case, case.folder.resolve() / "python"
        (cache := self._folder / "cache").mkdir(parents=True, exist_ok=True)
        self.plan = Plan(str(case.ends[0].recorder.project.root), str(cache))
        self._recorded: dict[End, Ran] = {}
        self._kept: _Kept = case.kept.setdefault(_Kept, _Kept())
        self.cures = self._kept.cures.setdefault((case.factor, *(e.name for e in case.ends)), [])
        """The sets of lines that cured earlier cases of this factor."""
        # Where a run may not repeat itself, none stands for another.
        self._repeatable = case.factor not in _FRAGILE

    @functools.cached_property
    def _shelf(self) -> _Shelf:
        ends = [(end.recorder, end.trial) for end in self.case.ends]
        key = threading.get_ident(), len(self.case.ends[0].trial.steps) > 1
        if shelf := self._kept.shelves.get(key):
            if shelf.ends == ends and self._repeatable:
                return shelf
            for folder in shelf.folders:
                shutil.rmtree(folder, ignore_errors=True)
        self._kept.shelves[key] = _Shelf(ends if self._repeatable else None)
        return self._kept.shelves[key]

    def record(self, end: End) -> Ran:
        """With nothing put in. Later runs are compared with this one."""
        if earlier := self._recorded.get(end):
            shutil.rmtree(earlier.folder, ignore_errors=True)
            self._shelf.runs = {k: v for k, v in self._shelf.runs.items() if v[0] is not earlier}
        ran = self._recorded[end] = self.run(end, f"recording {end.name}'s Python")
        if not ran.notes(plans.STARTED):
            raise NoPython
        self.case.require_unchanged(end, ran.runs, may_differ=self.case.factor in _FRAGILE)
        return ran

    def record_both(self, first: End) -> tuple[Ran, Ran]:
        one, another = self.record(first), self.record(self.case.other(first))
        if self.case.agree(one.runs, another.runs):
            raise Disturbed("the two sides agree")
        return one, another

    def run(self, end: End, doing: str, **changes: Any) -> Ran:
        plan, times = self.plan._replace(**changes), self.case.times(end)
        key = self.case.ends.index(end), plan
        if self._repeatable and key in self._shelf.runs:
            ran, earlier = self._shelf.runs[key]
            times[:] = times or earlier
        else:
            ran = self._run(end, doing, plan)
            self._shelf.runs[key] = ran, times
        return ran

    def _run(self, end: End, doing: str, plan: Plan) -> Ran:
        # Of one length, since a longer variable would move the program's memory.
        # Beside the cache, since a command's writes to its parent are not taken for values.
        (folder := self._folder / f"run{next(self._kept.numbers):05}").mkdir()
        self._shelf.folders.append(folder)
        (folder / plans.PLAN).write_bytes(marshal.dumps(tuple(plan)))
        target = end.recorder.target()
        altered = end.trial.alteration
        env = target.inherited | target.variables(dict((*altered.build_env, *altered.env)))
        path = os.pathsep.join(filter(None, [STARTUP, env.get("PYTHONPATH")]))
        ours = {plans.VARIABLE: str(folder), "PYTHONPATH": path, "ISOARCH_PYTHON_STARTUP": STARTUP}
        reaching = Alteration(env=tuple(ours.items()))
        return Ran(self.case.run(end, doing, reaching), str(folder))

    def transplant(self, patient: End, doing: str, **changes: Any) -> Ran:
        donor = self._recorded[self.case.other(patient)]
        own = self._recorded.get(patient, donor)
        return self.run(patient, doing, donor=donor.folder, own=own.folder, **changes)

    def effect(self, end: End, runs: Runs) -> Effect:
        """As the case has it, but between the ends as they are with probes."""
        a, b = (
            dataclasses.replace(
                each, runs=self._recorded[each].runs if each in self._recorded else each.runs
            )
            for each in (end, self.case.other(end))
        )
        if self.case.agree(runs, b.runs):
            return Effect.CURED
        return dataclasses.replace(self.case, ends=(a, b)).effect(a, runs)

    def location(
        self, site: Site, values: dict[End, str], inside: str | None, change: str
    ) -> Location:
        masked = {
            end.name: known_secrets().masked(values[end])
            for end in self.case.ends
            if values.get(end)
        }
        short = {k: v if len(v) <= _WIDTH else f"{v[: _WIDTH - 1]}…" for k, v in masked.items()}
        return Location(site[0], site[1], site[2] or "<module>", short, inside, change)


def line_of(site: Site) -> Line:
    return Line(site[0], site[1])


def plain(lines: Iterable[Line]) -> tuple[plans.Line, ...]:
    """As a plan holds them."""
    return tuple((file, number) for file, number in lines)
