"""`isoarch run-matrix`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.pieces import Piece, select_pieces, with_goldens, with_other_shelves
from isoarch.cli.selection import Accepting, WorkOptions, select_profiles
from isoarch.errors import IsoarchError
from isoarch.judge import verdicts
from isoarch.judge.peers import compare_targets
from isoarch.judge.results import Exit, Report
from isoarch.matrix import stand_ins
from isoarch.matrix.last_run import forget, keep_differences
from isoarch.matrix.machines import check_name, named
from isoarch.matrix.recordings import save_all, with_source
from isoarch.matrix.workflow import Matrix
from isoarch.record.recording import SHAKE, Recording, Status
from isoarch.record.wire import DEFAULT_TIMEOUT
from isoarch.report.progress import live_progress
from isoarch.report.surroundings import target_state
from isoarch.store.writing import sweep
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress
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
    against: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Compare the working tree with this git revision."),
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
    accepting.refuse(no_goldens=no_goldens)
    request = Request(
        tuple(tests or ()),
        keyword,
        workers,
        timeout,
        no_goldens=no_goldens,
        budget=budget,
        reports=outputs.paths(record, reproducer),
    )
    pieces = select_pieces(context, request, work, across=True)
    if against is not None:
        from isoarch.cli.against import compare_pieces

        if accepting.accept or record or name or reproducer:
            raise IsoarchError("--against can't go with --accept, --record, --as or --reproducer")
        parts = compare_pieces(pieces, against, arch, repeat=not no_repeat, explain=explain)
        outputs.finish(pieces[0].project if len(pieces) == 1 else pieces[0].top, *parts)
    pieces = [with_goldens(piece, accept=accepting.accept) for piece in pieces]
    top = pieces[0].top
    jobs = [_Job(piece, *_targets(piece, arch, name, record)) for piece in pieces]
    reproducer = reproducer and (
        reproducer.absolute() if pieces[-1].request.mode.command else reproducer
    )
    reports, least = [], Exit.OK
    with live_progress() as progress_of:
        # All are recorded before any is accepted, so that bad input changes nothing.
        done = [
            job.record(
                progress_of,
                repeat=not no_repeat,
                accept=accepting.accept,
                saved=bool(record),
                name=name,
            )
            for job in jobs
        ]
        if record:
            save_all([r for each in done for r in each.to_save(name)], record)
        if not all(piece.request.no_goldens for piece in pieces):
            forget(top)
        for each in (each for each in done if not each.is_alone):
            with each.job.piece.in_its_folder():
                report = each.judge(accepting)
                if explain or reproducer:
                    from isoarch.causes.explain import explain as with_causes

                    drift = bool(outputs.html)
                    report = with_causes(each.matrix, report, drift=drift, reproducers=reproducer)
            reports.append(report)
    for each in (each for each in done if each.is_alone):
        least = max(least, _tell_of(each.named(name)[0], several=len(done) > 1))
    if not reports:
        raise typer.Exit(least)
    if not (no_goldens or tests or keyword or work.run or work.asserts or work.command):
        reports = with_other_shelves(top, reports, [piece.request.mode for piece in pieces])
    outputs.finish(pieces[0].project if len(pieces) == 1 else top, *reports, at_least=least)


def _targets(
    piece: Piece, arch: list[str] | None, name: str | None, record: Path | None
) -> tuple[list[Profile], set[str]]:
    project = piece.project
    profiles, required = select_profiles(project, arch, python=project.runs_python)
    if name is not None:
        check_name(project, name, profiles, record)
    if piece.request.no_goldens and len(profiles) < 2 and not record:
        raise IsoarchError(
            f"{profiles[0].name} alone has nothing to be compared with. Name another target with "
            "--arch, store goldens with --accept, or compare its own runs with `isoarch shake`."
        )
    return profiles, required


@dataclass(frozen=True)
class _Job:
    piece: Piece
    profiles: list[Profile]
    required: set[str]

    def record(
        self,
        progress_of: Callable[[str], Progress],
        *,
        repeat: bool,
        accept: bool,
        saved: bool,
        name: str | None,
    ) -> _Recorded:
        """Run it, with the repeats and the stand-ins that judging will need."""
        no_goldens = self.piece.request.no_goldens
        if not no_goldens:
            sweep(self.piece.project)
        with self.piece.in_its_folder():
            matrix = Matrix(self.piece.project, self.profiles, self.piece.request, progress_of)
            recordings = matrix.record()
            if any(SHAKE in each.marks for recording in recordings for each in recording.runs):
                from isoarch.causes.between_runs.shake import shake_marked

                recordings = shake_marked(matrix, recordings)
            if no_goldens and repeat:
                recordings = matrix.repeat_differences(recordings, named=bool(name))
            elif repeat:
                seconds = math.inf if accept or saved else REVIEW_SECONDS
                recordings = matrix.repeat(recordings, everywhere=saved, budget=seconds)
            alone = no_goldens and len(recordings) == 1
            if no_goldens and not name:
                recordings = stand_ins.add(matrix, recordings)
                recordings = recordings if alone else stand_ins.settle(matrix.judge, recordings)
                if repeat and any(each.stands_for for each in recordings):
                    recordings = matrix.repeat_differences(recordings)
        return _Recorded(self, matrix, recordings, alone)


@dataclass(frozen=True)
class _Recorded:
    job: _Job
    matrix: Matrix
    recordings: list[Recording]
    is_alone: bool
    """One target was recorded for `judge`, and there is nothing to compare it with here."""

    def named(self, name: str | None) -> list[Recording]:
        return [named(each, name) for each in self.recordings] if name else self.recordings

    def to_save(self, name: str | None) -> list[Recording]:
        return with_source(self.matrix.project, self.named(name), self.matrix.started)

    def judge(self, accepting: Accepting) -> Report:
        matrix, recordings, required = self.matrix, self.recordings, self.job.required
        if matrix.request.no_goldens:
            return compare_targets(matrix.judge, recordings, required)
        if accepting.accept:
            report = verdicts.accept(
                matrix.project, recordings, required, accepting.reason, accepting.prune
            )
        else:
            report = verdicts.judge_recordings(matrix.judge, recordings, required)
        keep_differences(self.job.piece.top, report, matrix.started, matrix.request)
        return report


def _tell_of(recording: Recording, *, several: bool) -> Exit:
    """Print what was recorded. Nothing was compared, so it reports no pass."""
    values = sum(len(run.values) for run in recording.runs)
    faults = sum(not run.outcome.ok for run in recording.runs)
    heading = f"{work_of(recording.mode).heading}:\n" if several else ""
    for line in f"{heading}{recording.target}  {target_state(recording)}".splitlines():
        print(plain(line))
    failed = f", and {counted(faults, 'failure')}" if faults else ""
    print(
        f"Recorded {counted(values, 'value')}{failed}. To compare: isoarch judge --no-goldens DIR"
    )
    ran = recording.status is Status.RAN and (values or faults)
    return Exit.INCOMPLETE if not ran else Exit.FAILED if faults else Exit.OK
