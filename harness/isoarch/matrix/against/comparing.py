"""Recording both sides, and judging the working tree's values against the revision's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from isoarch.errors import IsoarchError
from isoarch.judge.results import Report, Result
from isoarch.judge.roster import in_order, runs_of, tests_of
from isoarch.judge.stability import Stability
from isoarch.judge.unexamined import with_unexamined
from isoarch.judge.values import Judge, own_result, result_of
from isoarch.matrix.against import trespass
from isoarch.matrix.against.pairing import Paired, Sources, in_the_words_of, pair
from isoarch.matrix.against.sides import Sides
from isoarch.matrix.parallel import side_by_side
from isoarch.matrix.recorder import Recorder
from isoarch.matrix.workflow import Matrix
from isoarch.record.ids import enclosing, file_of
from isoarch.record.recording import Outcome, Recording, Run, Status
from isoarch.record.values import Value
from isoarch.store.kinds import shown_kind
from isoarch.targets.target import Progress
from isoarch.wording import listed
from isoarch.work import Request, work_of

_UNTRACKED = (
    "If it needs a file that git does not track, name that under `include` in the settings."
)


@dataclass(frozen=True)
class Compared:
    report: Report
    old: dict[str, Recording]
    """The revision's, by target."""
    changed: list[str]
    matrix: Matrix


def compare_revisions(
    sides: Sides, progress_of: Callable[[str], Progress], required: Collection[str], *, repeat: bool
) -> Compared:
    name, changed = sides.revision.name, sides.changed
    matrix = sides.matrix(sides.new, sides.request, progress_of)
    recordings = [_noted(each, sides) for each in matrix.record()]
    ran = [each for each in recordings if each.status is Status.RAN]
    earlier = sides.matrix(sides.old, for_the_revision(sides, sides.request), progress_of)
    old = _recorded(sides, earlier, ran, changed)
    sources = Sources(sides.root(sides.old), sides.root(sides.new))

    def judged(new: Recording) -> list[Result]:
        before = old.get(new.target)
        if before is None:
            return [own_result(new.target, run) for run in new.runs]
        paired = pair(before.runs, new.runs, sources)
        found = list(_results(matrix.judge, before, new, paired, name))
        failed = (paired.earlier.get((r.test, r.name or "")) for r in found if not r.outcome.ok)
        if repeat and (tests := {held.run.test for held in failed if held}):
            before = old[new.target] = earlier.repeated(before, tests)
            return list(_results(matrix.judge, before, new, paired, name))
        return found

    apart = any(run.wrote_outside for each in ran for run in each.runs)
    results = [r for each in (map if apart else side_by_side)(judged, recordings) for r in each]
    tests = tests_of([*recordings, *old.values()])
    ordered = in_order(with_unexamined(results, recordings), tests)
    theirs = tuple(replace(each, target=_label(each.target, name)) for each in old.values())
    report = Report(tuple(recordings), ordered, frozenset(required), reference=name, earlier=theirs)
    return Compared(report, old, changed, matrix)


def _label(target: str, revision: str) -> str:
    return f"{target} at {revision}"


def _noted(recording: Recording, sides: Sides) -> Recording:
    revision = sides.revision
    notes = [f"compared with {revision.name} ({revision.commit[:10]})"]
    if sides.borrowed:
        notes.append(f"not in git, so both sides have the working tree's: {listed(sides.borrowed)}")
    notes = notes if recording.status is Status.RAN else []
    return replace(recording, notes=(*recording.notes, *notes), mode=sides.request.mode)


def for_the_revision(sides: Sides, request: Request) -> Request:
    """Without `--ignore FILE:LINE`, whose numbers are the working tree's. Pairing applies it."""
    if not work_of(request.mode).by_line:
        return request
    ignored = tuple(each for each in request.mode.ignored if not re.search(r":\d+$", each))
    return replace(request, mode=replace(request.mode, ignored=ignored))


def record(recorder: Recorder) -> Recording:
    """What the revision's tree has of the tests that were asked for."""
    asked, root = recorder.request, recorder.project.root
    failed = partial(Recording, recorder.profile.name, recorder.choice.runner, Status.FAILED)
    if not (recorder.work.in_process and (wanted := asked.tests or recorder.project.tests)):
        choices = [asked.tests]
    else:
        present = tuple(test for test in wanted if (root / file_of(test)).exists())
        # pytest refuses the id of a test that is new.
        choices = [present, tuple(dict.fromkeys(map(file_of, present)))] if present else []
    why = "it has none of these tests"
    for tests in dict.fromkeys(choices):
        recorder.request = replace(asked, tests=tests)
        try:
            found = recorder.record()
        except IsoarchError as error:
            why = str(error)
            continue
        if tests != choices[0]:
            runs = (
                run
                for run in found.runs
                if {run.test, *enclosing(run.test)} & {*wanted}
                or run.test.startswith(tuple(f"{t}[" for t in wanted))
            )
            found = replace(found, runs=tuple(runs))
        return found
    return failed(why)


def _recorded(
    sides: Sides, matrix: Matrix, targets: Sequence[Recording], changed: Sequence[str]
) -> dict[str, Recording]:
    watched = trespass.not_for_the_revision(sides.new.tree, changed)
    recorders = [matrix.recorders[each.target] for each in targets]
    apart = any(run.wrote_outside for each in targets for run in each.runs)
    # inotify does not say who opened a file. It may have been an editor, so try once more.
    for _ in range(2):
        with trespass.watching(watched) as opened:
            found = list((map if apart else side_by_side)(record, recorders))
        if not (watched := opened):
            return {each.target: each for each in found}
    names = listed([os.path.relpath(path, sides.project.root) for path in watched])
    why = (
        f"it read the working tree's {names}, and not its own. Use relative paths, and no python -I"
    )
    return {r.target: replace(r, status=Status.FAILED, reason=why, runs=()) for r in found}


def _results(
    judge: Judge, old: Recording, new: Recording, paired: Paired, revision: str
) -> Iterator[Result]:
    target, work, stability = new.target, work_of(new.mode), Stability(old, judge)
    now = {run.test: run for run in new.runs}
    then = {run.test: run for run in old.runs}
    # A runner whose build failed has listed no test, so none is known to be new.
    broken = (
        None if work.in_process else next((r for r in old.runs if r.outcome is Outcome.ERROR), None)
    )
    for run in new.runs:
        before = then.get(run.test) or next(
            filter(None, map(then.get, enclosing(run.test))), broken
        )
        about = partial(Result, run.test, target)
        if run.outcome is not Outcome.PASSED:
            yield _unpassed(target, run, before, revision)
        if old.status is not Status.RAN and run.outcome is Outcome.PASSED:
            yield about(Outcome.NOT_RUN, summary=f"{revision} did not run: {old.reason}")
            continue
        if before and before.outcome is not Outcome.PASSED and run.outcome is Outcome.PASSED:
            if run.values or not before.outcome.ok:
                summary = f"its outcome at {revision} is {before.outcome}: {before.message}"
                detail = tuple(before.detail.splitlines())
                yield about(Outcome.NOT_RUN, summary=summary, detail=detail, advice=_UNTRACKED)
                if work.failure_is_an_answer:
                    continue
            else:
                yield replace(own_result(target, run), idle=True)
        elif run.outcome is Outcome.PASSED and not run.values:
            yield replace(own_result(target, run), idle=True)
        for value in run.values:
            if held := paired.earlier.get((run.test, value.name)):
                found = judge.against(in_the_words_of(value, held.value), value)
                result = stability.fault(*held) or result_of(target, run, value, found, None)
                against, agrees = _label(target, revision), result.outcome.ok
                yield replace(
                    result, test=run.test, name=value.name, against=against, agrees=agrees
                )
            elif old.status is Status.RAN and (before is None or before.outcome is Outcome.PASSED):
                is_new = before is None or (run.test, value.name) in paired.added
                yield _alone(
                    target,
                    run,
                    value,
                    revision,
                    is_new or (value.kind != "assertion" and work.in_process),
                )
    for run, value in paired.lost:
        if run.test in now and now[run.test].outcome is Outcome.PASSED:
            summary = f"{revision} has this value, and the test now passes without recording it"
            name = f"{value.name} at {revision}" if value.kind == "assertion" else value.name
            yield Result(run.test, target, Outcome.NOT_RUN, name, summary=summary)
    for run in runs_of(new, (test for test in then if test not in now and then[test].own_names())):
        summary = f"{revision} has this test's values, and the working tree did not run it"
        advice = "If it is gone for good, leave it out with -k."
        yield Result(run.test, target, Outcome.NOT_RUN, summary=summary, advice=advice)


def _unpassed(target: str, run: Run, before: Run | None, revision: str) -> Result:
    result = own_result(target, run)
    if not before or before.outcome is not Outcome.PASSED:
        failed = not run.outcome.ok and run.outcome is not Outcome.NOT_RUN
        alike = failed and before and before.outcome is run.outcome
        return (
            replace(result, advice=f"It does not pass at {revision} either.") if alike else result
        )
    if run.outcome.ok and run.must_run and before.own_names():
        summary = f"it has values at {revision}, and is now skipped: {run.message}"
        return replace(result, outcome=Outcome.NOT_RUN, summary=summary)
    return result if run.outcome.ok else replace(result, advice=f"It passes at {revision}.")


def _alone(target: str, run: Run, value: Value, revision: str, is_new: bool) -> Result:
    about = partial(Result, run.test, target, name=value.name, kind=shown_kind(value))
    if is_new:
        summary = f"it is new since {revision}, so it was compared with nothing"
        return about(Outcome.SKIPPED, summary=summary)
    return about(Outcome.FAILED, summary=f"{revision} passed without recording this value")
