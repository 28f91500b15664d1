"""Running tests under deliberate variation, and reporting each value that changes."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence

from isoarch.causes.between_runs import schedule
from isoarch.causes.between_runs.isolate import isolate
from isoarch.causes.between_runs.outcome import report_of, unstable
from isoarch.causes.between_runs.survey import Survey, survey
from isoarch.causes.changes import Comparer, Subject, subjects_of
from isoarch.causes.locate.lines import Lines
from isoarch.judge.results import Report, Result
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import is_test
from isoarch.record.recording import SHAKE, NotVaried, Outcome, Recording, Shaken, Status
from isoarch.record.variation import Effect
from isoarch.variation.factors import FACTORS
from isoarch.variation.factors.surroundings import HASH_SEED, HISTORY
from isoarch.variation.trial import Trial, not_varied
from isoarch.verdict import Verdict
from isoarch.wording import counted

MIN_ALONE_SECONDS = 0.5
MARKED_ALONE_SECONDS = 10.0


def shake(matrix: Matrix, runs: int | None, seed: int, level: str) -> Report:
    """Shake the tests of a matrix that has one target."""
    (recorder,) = matrix.recorders.values()
    started = time.monotonic()
    (recording,) = matrix.record()
    alone = max((time.monotonic() - started) / 2, MIN_ALONE_SECONDS)
    # One that hangs or crashes would only do so again, at great cost.
    errors = () if recorder.work.failure_is_an_answer else (Outcome.ERROR,)
    ended = (Outcome.PASSED, Outcome.FAILED, *errors)
    tests = [
        run.test
        for run in recording.runs
        if (run.outcome in ended or run.values) and is_test(run.test)
    ]
    changed: dict[Subject, Result] = {}
    if recording.status is Status.RAN and tests:
        trials = schedule.plan(tests, runs, seed, alone)
        comparer = Comparer(matrix.judge, level)
        with Lines(matrix.project.root, matrix.request.budget) as lines:
            changed, recording = _shake(recorder, comparer, recording, tests, trials, lines)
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
        comparer = Comparer(matrix.judge, Verdict.IDENTICAL)
        changed, varied = _shake(recorder, comparer, recording, tests, trials, lines)
        recorder.progress(recording.status, 1.0)
        shaken = (
            Shaken(r.test, r.name, r.summary, r.detail, r.causes, r.cure) for r in changed.values()
        )
        return dataclasses.replace(recording, shaken=tuple(shaken), not_varied=varied.not_varied)

    with Lines(matrix.project.root, matrix.request.budget) as lines:
        return side_by_side(work, recordings)


def _shake(
    recorder: Recorder,
    comparer: Comparer,
    recording: Recording,
    tests: Sequence[str],
    trials: Sequence[Trial],
    lines: Lines,
) -> tuple[dict[Subject, Result], Recording]:
    """What changed, and the recording, which is the control, with how it was varied."""
    control = {run.test: run for run in recording.runs}
    subjects = [subject for test in tests for subject in subjects_of(control[test])]
    found = survey(recorder, comparer, control, subjects, trials)
    unvaried = not_varied(FACTORS, found.observed, recorder.preloader.obstacles)
    if why := _history_left_out(found, len(tests), recorder.work.keeps_its_order):
        unvaried.append(NotVaried(HISTORY.name, why))
    order = [test for test in control if is_test(test)]
    causes = isolate(recorder, comparer, order, found.seen, lines)
    return {
        s: unstable(recording.target, control[s.test], s.name, found.seen[s].finding, causes[s])
        for s in causes
    }, dataclasses.replace(
        recording, not_varied=tuple(unvaried), notes=(*recording.notes, _count(found))
    )


def _count(found: Survey) -> str:
    # The sessions that share out one run's files have the same levels.
    plain = {t.levels[HASH_SEED] for t in found.ran if not t.held}
    seeded = {t.levels[HASH_SEED] for t in found.ran if t.held}
    more = f", and {len(seeded):,} of a seeded build" if seeded else ""
    return f"compared a control with {counted(len(plain), 'varied run')}{more}"


def _history_left_out(found: Survey, tests: int, in_order: bool) -> str:
    if found.cut_short or tests < 2:
        return ""
    if in_order:
        return f"not the order, which is the runner's; {found.alone or 0:,} of its tests ran alone"
    if found.alone is None:
        return "only the order: no test ran alone, as there were too few runs"
    if Effect.ALONE not in found.observed.effects:
        return "only the order: no test ran alone, as a process with threads can't fork"
    partly = found.alone < tests
    return (
        f"the order, but only {found.alone:,} of {tests:,} tests also ran alone" if partly else ""
    )
