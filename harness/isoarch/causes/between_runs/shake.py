"""Running tests under deliberate variation, and reporting each value that changes."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence

from isoarch.causes.between_runs import effects, schedule
from isoarch.causes.between_runs.isolate import isolate
from isoarch.causes.between_runs.outcome import report_of, unstable
from isoarch.causes.between_runs.survey import survey
from isoarch.causes.changes import Comparer, Subject, subjects_of
from isoarch.causes.laboratory import Laboratory, Trial, laboratory
from isoarch.judge.results import Report, Result
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import is_test
from isoarch.record.recording import SHAKE, NotVaried, Outcome, Recording, Shaken, Status
from isoarch.verdict import Verdict

MIN_ALONE_SECONDS = 0.5
MARKED_ALONE_SECONDS = 10.0


def shake(matrix: Matrix, runs: int | None, seed: int, level: str) -> Report:
    """Shake the tests of a matrix that has one target."""
    (recorder,) = matrix.recorders.values()
    started = time.monotonic()
    (recording,) = matrix.record()
    alone = max((time.monotonic() - started) / 2, MIN_ALONE_SECONDS)
    # One that hangs or crashes would only do so again, at great cost.
    ended = (
        Outcome.PASSED,
        Outcome.FAILED,
        *(() if matrix.request.mode.command else [Outcome.ERROR]),
    )
    tests = [
        run.test
        for run in recording.runs
        if (run.outcome in ended or run.values) and is_test(run.test)
    ]
    changed: dict[Subject, Result] = {}
    if recording.status is Status.RAN and tests:
        trials = schedule.plan(tests, runs, seed, alone)
        with laboratory(recorder, matrix.request) as lab:
            changed, not_varied = _shake(
                lab, Comparer(matrix.judge, level), recording, tests, trials
            )
        recording = dataclasses.replace(recording, not_varied=not_varied)
    return report_of(matrix.judge, recording, changed)


def shake_marked(matrix: Matrix, recordings: Sequence[Recording]) -> list[Recording]:
    """The recordings, each with the values of its marked tests that change."""

    def marked(recording: Recording) -> list[str]:
        runs = recording.runs if recording.status is Status.RAN else ()
        return [run.test for run in runs if SHAKE in run.marks and run.outcome is Outcome.PASSED]

    def work(recording: Recording) -> Recording:
        recorder, tests = matrix.recorders[recording.target], marked(recording)
        if not tests:
            return recording
        trials = schedule.plan(tests, None, 0, MARKED_ALONE_SECONDS)
        with laboratory(recorder, matrix.request) as lab:
            comparer = Comparer(matrix.judge, Verdict.IDENTICAL)
            changed, not_varied = _shake(lab, comparer, recording, tests, trials)
        recorder.progress(recording.status, 1.0)
        shaken = (Shaken(r.test, r.name, r.summary, r.detail, r.causes) for r in changed.values())
        return dataclasses.replace(recording, shaken=tuple(shaken), not_varied=not_varied)

    return side_by_side(work, recordings)


def _shake(
    lab: Laboratory,
    comparer: Comparer,
    recording: Recording,
    tests: Sequence[str],
    trials: Sequence[Trial],
) -> tuple[dict[Subject, Result], tuple[NotVaried, ...]]:
    """What changed, and what could not be varied. The recording is the control."""
    control = {run.test: run for run in recording.runs}
    subjects = [subject for test in tests for subject in subjects_of(control[test])]
    found = survey(lab, comparer, control, subjects, trials)
    cut_short = len(lab.observed) < len(trials)
    not_varied = effects.shortfalls(lab, () if cut_short else tests, found.alone)
    causes = isolate(lab, comparer, [test for test in control if is_test(test)], found.seen)
    return {
        s: unstable(recording.target, control[s.test], s.name, found.seen[s].finding, causes[s])
        for s in causes
    }, not_varied
