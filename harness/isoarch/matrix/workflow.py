"""All the targets of a run, side by side."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from isoarch.errors import IsoarchError
from isoarch.judge.accept import plan_accept
from isoarch.judge.stability import RUNS, Stability
from isoarch.judge.values import Judge
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.sessions import Request
from isoarch.project import Project
from isoarch.record.recording import NOT_VARIED, Outcome, Recording, Status
from isoarch.store.goldens import Store
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress
from isoarch.variation import stability_conditions
from isoarch.variation.preload import Preloader


def _silent(target: str) -> Progress:
    return lambda message, fraction: None


class Matrix:
    def __init__(
        self,
        project: Project,
        profiles: Sequence[Profile],
        request: Request,
        progress_of: Callable[[str], Progress] = _silent,
    ) -> None:
        self.project, self.request = project, request
        self.recorders = {p.name: Recorder(project, p, progress_of(p.name)) for p in profiles}
        self.judge = Judge(Store(project))
        self.unrepeated: dict[str, float] = {}
        """The targets whose repeats were over the budget, with the seconds that they would take."""

    def record(self) -> list[Recording]:
        def work(recorder: Recorder) -> Recording:
            recording = recorder.record(self.request)
            recorder.progress(recording.status, 1.0)
            return recording

        recordings = side_by_side(work, self.recorders.values())
        started = [r for r in recordings if r.status is not Status.UNAVAILABLE]
        if started and all(r.status is Status.RAN and not r.runs for r in started):
            where = " ".join(self.request.tests or self.project.tests) or self.project.root
            matching = f' that match -k "{self.request.keyword}"' if self.request.keyword else ""
            raise IsoarchError(f"no tests found in {where}{matching}")
        return recordings

    def repeat(
        self, recordings: Sequence[Recording], *, everywhere: bool = False, budget: float = math.inf
    ) -> list[Recording]:
        """Add the repeats that accepting would need.

        A change that moves all targets alike is repeated on the reference alone. With
        `everywhere`, each target repeats its own, so that its recording can be judged by itself.
        A target repeats nothing if that would take more than `budget` seconds.
        """
        current = {recording.target: recording for recording in recordings}
        while True:
            if everywhere:
                pending = {name: self._differing(found) for name, found in current.items()}
            else:
                plan = plan_accept(self.judge, list(current.values()), "any", hopeful=True)
                pending = plan.unchecked
            costs = {
                name: self._cost(current[name], tests) for name, tests in pending.items() if tests
            }
            self.unrepeated = {name: cost for name, cost in costs.items() if cost > budget}
            jobs = [(current[name], pending[name]) for name in costs if name not in self.unrepeated]
            if not jobs:
                return list(current.values())
            current |= {r.target: r for r in side_by_side(lambda job: self._repeat(*job), jobs)}

    def _cost(self, recording: Recording, tests: set[str]) -> float:
        in_tests = sum(run.seconds for run in recording.runs if run.test in tests)
        return (RUNS - 1) * (self.recorders[recording.target].overhead + in_tests)

    def _differing(self, recording: Recording) -> set[str]:
        stability = Stability(recording, self.judge)
        return {
            run.test
            for run in recording.runs
            if recording.status is Status.RAN
            and run.outcome is Outcome.PASSED
            and not stability.checked(run.test)
            and not all(self.judge.value(recording.target, run, v).outcome.ok for v in run.values)
        }

    def _repeat(self, recording: Recording, tests: set[str]) -> Recording:
        recorder = self.recorders[recording.target]
        ordered = [run.test for run in recording.runs if run.test in tests]
        # Starting workers costs more than a few tests do.
        few = len(ordered) < 8 * self.request.workers
        request = dataclasses.replace(self.request, workers=0) if few else self.request
        preloader = Preloader(recorder.target())
        repeats = [
            recorder.repeat(request, ordered, conditions)
            for conditions in stability_conditions(preloader, RUNS - 1)
        ]
        recorder.progress(recording.status, 1.0)
        environment = dict(recording.environment)
        for obstacle in preloader.obstacles.values():
            environment[f"{NOT_VARIED}address-order"] = f"only in the test process, as {obstacle}"
        every = (*recording.repeats, *repeats)
        return dataclasses.replace(recording, repeats=every, environment=environment)
