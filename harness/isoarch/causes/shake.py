"""Running tests under deliberate variation, and reporting each value that changes."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from isoarch.causes import effects, schedule
from isoarch.causes.changes import Comparer, Sighting, Subject, subjects_of, value_in
from isoarch.causes.isolate import isolate
from isoarch.causes.laboratory import Laboratory, Runs, Trial, laboratory
from isoarch.causes.replay import Replay
from isoarch.comparison.finding import Finding
from isoarch.judge.results import Cause, Report, Result
from isoarch.judge.values import Judge, result_of
from isoarch.matrix.workflow import Matrix, side_by_side
from isoarch.record.recording import Outcome, Recording, Run, Status
from isoarch.verdict import Verdict

MARK = "shake"
MIN_ALONE_SECONDS = 0.5
MARKED_ALONE_SECONDS = 10.0


@dataclass
class Survey:
    """What the varied runs showed."""

    seen: dict[Subject, Sighting] = field(default_factory=dict)
    alone: int | None = None
    """How many tests ran alone."""


def survey(
    lab: Laboratory,
    comparer: Comparer,
    control: Runs,
    subjects: Sequence[Subject],
    trials: Sequence[Trial],
) -> Survey:
    found = Survey()
    for number, trial in enumerate(trials, 1):
        if len(found.seen) == len(subjects) and number > 2:
            break
        runs = lab.run(trial, f"shaking, {number} of {len(trials)}")
        found.alone = len(runs) if trial.alone else found.alone
        for subject in subjects:
            watched = subject.test in runs and subject not in found.seen
            if watched and (change := comparer.change(subject, control, runs)):
                found.seen[subject] = Sighting(change, trial)
    return found


def unstable(
    target: str, run: Run, name: str | None, change: Finding, causes: Iterable[Cause], how: str = ""
) -> Result:
    value = value_in(run, name)
    graph = value is not None and value.kind == "graph"
    what = ", ".join(filter(None, [change.verdict if graph else "", change.summary]))
    return Result(
        *(run.test, target, Outcome.UNSTABLE, name, value.kind if value else None, change.verdict),
        summary=f"it changes between runs{f' ({how})' * bool(how)}: {what}",
        detail=change.detail,
        warnings=change.warnings,
        causes=tuple(causes),
        evidence=change.evidence,
    )


def shake(matrix: Matrix, runs: int | None, seed: int, level: str) -> Report:
    """Shake the tests of a matrix that has one target."""
    (recorder,) = matrix.recorders.values()
    started = time.monotonic()
    (recording,) = matrix.record()
    alone = max((time.monotonic() - started) / 2, MIN_ALONE_SECONDS)
    # One that hangs or crashes would only do so again, at great cost.
    ended = (Outcome.PASSED, Outcome.FAILED, Outcome.ERROR)
    tests = [run.test for run in recording.runs if run.outcome in ended and "::" in run.test]
    changed: dict[Subject, Result] = {}
    if recording.status is Status.RAN and tests:
        trials = schedule.plan(tests, runs, seed, alone)
        with laboratory(recorder, matrix.request) as lab:
            changed = _shake(lab, Comparer(matrix.judge, level), recording, tests, trials)
    return _report(matrix.judge, recording, changed)


def shake_marked(matrix: Matrix, recordings: Sequence[Recording]) -> list[Result]:
    """An `unstable` result for each value of a marked test that changes, on each target."""

    def marked(recording: Recording) -> list[str]:
        runs = recording.runs if recording.status is Status.RAN else ()
        return [run.test for run in runs if MARK in run.marks and run.outcome is Outcome.PASSED]

    def work(recording: Recording) -> Iterable[Result]:
        recorder, tests = matrix.recorders[recording.target], marked(recording)
        trials = schedule.plan(tests, None, 0, MARKED_ALONE_SECONDS)
        with laboratory(recorder, matrix.request) as lab:
            comparer = Comparer(matrix.judge, Verdict.IDENTICAL)
            changed = _shake(lab, comparer, recording, tests, trials)
        recorder.progress(recording.status, 1.0)
        return changed.values()

    wanted = [recording for recording in recordings if marked(recording)]
    return [result for found in side_by_side(work, wanted) for result in found] if wanted else []


def replay(matrix: Matrix, wanted: Replay, level: str) -> Report:
    """Run the tests of a matrix that has one target twice, as `wanted` says, and compare."""
    (recorder,) = matrix.recorders.values()
    (recording,) = matrix.record()
    tests = tuple(run.test for run in recording.runs if "::" in run.test)
    changed: dict[Subject, Result] = {}
    if recording.status is not Status.RAN or not tests:
        return _report(matrix.judge, recording, changed)
    comparer = Comparer(matrix.judge, level)
    with laboratory(recorder, matrix.request) as lab:
        base = lab.run(wanted.base(tests), "replaying")
        for how, trial in wanted.trials(lab, tests):
            runs = lab.run(trial, "replaying")
            for run in base.values():
                for subject in subjects_of(run):
                    if change := comparer.change(subject, base, runs):
                        changed[subject] = unstable(
                            recording.target, run, subject.name, change, (), how
                        )
            if changed:
                break
    replayed = tuple(base.get(run.test, run) for run in recording.runs)
    return _report(matrix.judge, dataclasses.replace(recording, runs=replayed), changed)


def _shake(
    lab: Laboratory,
    comparer: Comparer,
    recording: Recording,
    tests: Sequence[str],
    trials: Sequence[Trial],
) -> dict[Subject, Result]:
    """The recording is the control. What could not be varied is noted in its environment."""
    control = {run.test: run for run in recording.runs}
    subjects = [subject for test in tests for subject in subjects_of(control[test])]
    found = survey(lab, comparer, control, subjects, trials)
    cut_short = len(lab.observed) < len(trials)
    recording.environment.update(effects.shortfalls(lab, () if cut_short else tests, found.alone))
    causes = isolate(lab, comparer, [test for test in control if "::" in test], found.seen)
    return {
        s: unstable(recording.target, control[s.test], s.name, found.seen[s].finding, causes[s])
        for s in causes
    }


def _report(judge: Judge, recording: Recording, changed: Mapping[Subject, Result]) -> Report:
    results = [r for run in recording.runs for r in _results(judge, recording.target, run, changed)]
    return Report((recording,), tuple(results), frozenset([recording.target]))


def _results(
    judge: Judge, target: str, run: Run, changed: Mapping[Subject, Result]
) -> Iterator[Result]:
    if run.outcome is not Outcome.PASSED or not run.values:
        detail = tuple(run.detail.splitlines())
        own = Result(run.test, target, run.outcome, summary=run.message, detail=detail)
        yield changed.get(Subject(run.test, None), own)
    for value in run.values:
        # Against itself, a dump shows whether it can be read, and whether it hides data.
        visible = dataclasses.replace(value.check, ignore_hidden=True)
        itself = dataclasses.replace(value, check=visible)
        yield changed.get(Subject(run.test, value.name)) or result_of(
            target, run, value, judge.against(itself, itself), None
        )
