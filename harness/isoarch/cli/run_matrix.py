"""`isoarch run-matrix`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import (
    Accepting,
    WorkOptions,
    refuse_for_peers,
    select_profiles,
    select_work,
)
from isoarch.errors import IsoarchError
from isoarch.judge import verdicts
from isoarch.judge.peers import compare_targets
from isoarch.judge.results import Exit
from isoarch.matrix import stand_ins
from isoarch.matrix.last_run import keep_differences
from isoarch.matrix.machines import check_name, named
from isoarch.matrix.recordings import save_all, with_source
from isoarch.matrix.workflow import Matrix
from isoarch.record.recording import SHAKE, Recording, Status
from isoarch.record.wire import DEFAULT_TIMEOUT
from isoarch.report.progress import live_progress
from isoarch.report.surroundings import target_state
from isoarch.store.writing import sweep
from isoarch.wording import counted, plain
from isoarch.work import Request, work_of
from isoarch.work.base import DEFAULT_BUDGET

PASSES_ON = True
REVIEW_SECONDS = 60.0
"""The most time that a run spends, unasked, on repeats. `isoarch review` runs those it lacks."""


@options.grouped
def command(
    *,
    context: typer.Context,
    tests: options.Tests = None,
    keyword: options.Keyword = "",
    arch: options.Arches = None,
    no_goldens: options.NoGoldens = False,
    work: WorkOptions,
    workers: Annotated[
        int, typer.Option("-n", metavar="N", min=0, max=1024, help="xdist workers on each target.")
    ] = 0,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    explain: Annotated[
        bool, typer.Option("--explain", help="Name the cause of each difference.")
    ] = False,
    budget: options.Budget = DEFAULT_BUDGET,
    reproducer: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Explain, and write a script for each trace that differs."
        ),
    ] = None,
    accepting: Accepting,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a recording, for `judge`.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--as", metavar="NAME", help="Record under this machine's name, not the target's."
        ),
    ] = None,
    no_repeat: Annotated[
        bool,
        typer.Option(
            "--no-repeat",
            help="Don't repeat the tests that differ, to see if they are stable.",
        ),
    ] = False,
    outputs: Outputs,
) -> None:
    """Run the tests or a command on each target, and compare with the goldens or the reference.

    Arguments after -- go to pytest.
    """
    if accepting.accept and no_repeat:
        raise IsoarchError(
            "--accept can't go with --no-repeat: a value is stored only once the repeats have "
            "shown it to be stable, or a lucky run would become the golden"
        )
    passed_on = context.meta[options.PYTEST_ARGS]
    for_pytest = bool(passed_on)
    project, selected, mode = select_work(tests, work, keyword, for_pytest=for_pytest, across=True)
    profiles, required = select_profiles(project, arch, python=project.runs_python)
    if name is not None:
        check_name(project, name, profiles, record)
    no_goldens = no_goldens or not work_of(mode).has_goldens
    if no_goldens:
        refuse_for_peers(accepting.accept, profiles, alone_too=not record)
    else:
        sweep(project)
    reports = outputs.paths(record, reproducer)
    request = Request(
        selected, keyword, workers, timeout, passed_on, "", mode, no_goldens, budget, reports
    )
    with live_progress() as progress_of:
        matrix = Matrix(project, profiles, request, progress_of)
        recordings = matrix.record()
        if any(SHAKE in each.marks for recording in recordings for each in recording.runs):
            from isoarch.causes.between_runs.shake import shake_marked

            recordings = shake_marked(matrix, recordings)
        if no_goldens and not no_repeat:
            recordings = matrix.repeat_differences(recordings, named=bool(name))
        elif not no_repeat:
            seconds = math.inf if accepting.accept or record else REVIEW_SECONDS
            recordings = matrix.repeat(recordings, everywhere=bool(record), budget=seconds)
        alone = len(recordings) == 1
        if no_goldens and not name:
            recordings = stand_ins.add(matrix, recordings)
            recordings = recordings if alone else stand_ins.settle(matrix.judge, recordings)
            if not no_repeat and any(each.stands_for for each in recordings):
                recordings = matrix.repeat_differences(recordings)
        saved = [named(each, name) for each in recordings] if name else recordings
        if record:
            save_all(with_source(project, saved, matrix.started), record)
        if no_goldens and alone:
            _finish_recording(saved[0])
        if no_goldens:
            report = compare_targets(matrix.judge, recordings, required)
        else:
            if accepting.accept:
                report = verdicts.accept(
                    project, recordings, required, accepting.reason, accepting.prune
                )
            else:
                report = verdicts.judge_recordings(matrix.judge, recordings, required)
            keep_differences(project, report, matrix.started, request)
        if explain or reproducer:
            from isoarch.causes.explain import explain as with_causes

            report = with_causes(matrix, report, drift=bool(outputs.html), reproducers=reproducer)
    outputs.finish(project, report)


def _finish_recording(recording: Recording) -> NoReturn:
    """One target was recorded for `judge`. Nothing was compared, so nothing is said to pass."""
    values = sum(len(run.values) for run in recording.runs)
    faults = sum(not run.outcome.ok for run in recording.runs)
    for line in f"{recording.target}  {target_state(recording)}".splitlines():
        print(plain(line))
    failed = f", and {counted(faults, 'failure')}" if faults else ""
    print(
        f"Recorded {counted(values, 'value')}{failed}. To compare: isoarch judge --no-goldens DIR"
    )
    ran = recording.status is Status.RAN and (values or faults)
    raise typer.Exit(Exit.INCOMPLETE if not ran else Exit.FAILED if faults else Exit.OK)
