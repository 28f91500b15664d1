"""All the targets of a run, side by side."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Sequence

from isoarch.errors import IsoarchError
from isoarch.judge.accept import plan_accept
from isoarch.judge.ignored import check_ignored
from isoarch.judge.peers import unrepeated
from isoarch.judge.stability import RUNS, Stability, as_repeats
from isoarch.judge.values import Judge
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.project import Project
from isoarch.record.ids import is_test
from isoarch.record.recording import Recording, Repeat, Run, Status
from isoarch.record.variation import Observed
from isoarch.store.goldens import Store
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, no_progress
from isoarch.variation.factors import STABILITY
from isoarch.variation.factors.surroundings import HASH_SEED
from isoarch.variation.trial import Trial, not_varied
from isoarch.wording import counted
from isoarch.work import Request, work_of

ANNOUNCED_SECONDS = 20.0
"""Repeats that take longer than this in all are each given a line in a log."""


class Matrix:
    def __init__(
        self,
        project: Project,
        profiles: Sequence[Profile],
        request: Request,
        progress_of: Callable[[str], Progress] = lambda target: no_progress,
    ) -> None:
        machines = tuple(p.arch for p in profiles if not p.is_the_users)
        project = dataclasses.replace(project, machines=machines)
        self.project, self.request = project, request
        self.started = time.time()
        self.progress_of = progress_of
        compared = request.no_goldens and len(profiles) > 1
        has_reference = any(p.name == project.reference for p in profiles)
        first = profiles[0] if compared and not has_reference else None
        self.recorders = {
            p.name: Recorder(project, p, request, progress_of(p.name), first) for p in profiles
        }
        self.judge = Judge(Store(project))

    def record(self) -> list[Recording]:
        def work(recorder: Recorder) -> Recording:
            recording = recorder.record()
            recorder.progress(recording.status, 1.0)
            return recording

        recordings = side_by_side(work, self.recorders.values())
        if len(recordings) > 1 and any(run.wrote_outside for r in recordings for run in r.runs):
            # Each may have read what another wrote there, so they take turns.
            recordings = list(map(work, self.recorders.values()))
        if not self.request.no_goldens:
            work_done = work_of(self.request.mode)
            recordings = [work_done.for_goldens(each, self.request) for each in recordings]
        self.judge = Judge(self.judge.store, recordings)
        started = [r for r in recordings if r.status is not Status.UNAVAILABLE]
        if started and all(r.status is Status.RAN and not r.runs for r in started):
            where = " ".join(self.request.tests or self.project.tests) or self.project.root
            matching = f' that match -k "{self.request.keyword}"' if self.request.keyword else ""
            raise IsoarchError(f"no tests found in {where}{matching}")
        asked = self.request
        if asked.mode.ignored or (asked.mode.command and asked.mode.command.scrubs):
            narrowed = bool(asked.keyword or asked.pytest_args or any(map(is_test, asked.tests)))
            check_ignored(recordings, self.project.root, narrowed)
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
                plan = plan_accept(self.judge, list(current.values()), "any", assume_stable=True)
                pending = plan.unchecked
            costs = {
                name: self._cost(current[name], tests) for name, tests in pending.items() if tests
            }
            jobs = [(current[name], pending[name]) for name in costs if costs[name] <= budget]
            if not jobs:
                return list(current.values())
            current |= {r.target: r for r in side_by_side(lambda job: self.repeated(*job), jobs)}

    def repeat_differences(
        self, recordings: Sequence[Recording], *, named: bool = False
    ) -> list[Recording]:
        """Without goldens: repeat the reference wherever another target differs from it.

        A reference that is recorded alone can't know where that will be, and repeats everything.
        So does a machine that `--as` has `named`, since any of those may become the reference.
        """
        current = {recording.target: recording for recording in recordings}
        twins = [each for each in recordings if each.stands_for]
        alone = [twin for twin in twins if twin.stands_for not in current]
        everything = {r.target: {run.test for run in r.runs if run.values} for r in recordings}
        pending = {twin.target: everything[twin.target] for twin in alone}
        pending = pending or unrepeated(self.judge, recordings)
        if named or list(current) == [self.project.reference]:
            pending = everything
        jobs = [(current[name], tests) for name, tests in pending.items() if tests]
        current |= {r.target: r for r in side_by_side(lambda job: self.repeated(*job), jobs)}
        return list(current.values())

    def _one_run(self, recording: Recording, tests: set[str]) -> float:
        in_tests = sum(run.seconds for run in recording.runs if run.test in tests)
        return self.recorders[recording.target].overhead + in_tests

    def _cost(self, recording: Recording, tests: set[str]) -> float:
        seeded = RUNS if self.recorders[recording.target].has_a_held_build else 0
        return (RUNS - 1 + seeded) * self._one_run(recording, tests)

    def _differing(self, recording: Recording) -> set[str]:
        stability = Stability(recording, self.judge)
        return {
            run.test
            for run in recording.runs
            if recording.status is Status.RAN
            and run.outcome.ok
            and not stability.checked(run.test)
            and not all(self.judge.value(recording.target, run, v).outcome.ok for v in run.values)
        }

    def repeated(self, recording: Recording, tests: set[str]) -> Recording:
        """The recording, with all the repeats of these tests."""
        recorder = self.recorders[recording.target]
        ordered = tuple(run.test for run in recording.runs if run.test in tests)
        repeats, seen, each = [], Observed(), self._one_run(recording, tests)
        for level in range(1, RUNS):
            left = f"about {each * (RUNS - level):,.0f} s left"
            doing = f"repeating {counted(len(ordered), 'test')}, {level} of {RUNS - 1}; {left}"
            recorder.progress(doing, 0.0, slow=each * (RUNS - 1) > ANNOUNCED_SECONDS)
            started = time.monotonic()
            found = recorder.again(
                Trial(ordered, dict.fromkeys(STABILITY, level), ordered=False), doing
            )
            repeats.append(
                Repeat(f"PYTHONHASHSEED={level}, heap {level}", tuple(found.runs.values()))
            )
            seen.add(found.seen)
            each = (each * (level - 1) + time.monotonic() - started) / level
        if recorder.has_a_held_build:
            repeats += _seeded(recorder, [run for run in recording.runs if run.test in tests])
        recorder.progress(recording.status, 1.0)
        unvaried = not_varied(STABILITY, seen, recorder.preloader.obstacles)
        return dataclasses.replace(
            recording,
            repeats=(*recording.repeats, *repeats),
            not_varied=tuple(dict.fromkeys([*recording.not_varied, *unvaried])),
        )


def _seeded(recorder: Recorder, runs: Sequence[Run]) -> list[Repeat]:
    """Go gives a small map one order in seven runs of eight. Its seeded build gives each order."""
    runs = [run for run in runs if is_test(run.test)]
    tests = tuple(run.test for run in runs)
    found = [
        recorder.again(
            Trial(tests, {HASH_SEED: level}, held=True, ordered=False),
            f"repeating a seeded build, {level + 1} of {RUNS}",
        ).runs
        for level in range(RUNS)
    ]
    again = (as_repeats(run, [each[run.test] for each in found]) for run in runs)
    return [
        Repeat(f"hash seed {level} of a seeded build", own)
        for level, own in enumerate(zip(*filter(None, again), strict=True))
    ]
