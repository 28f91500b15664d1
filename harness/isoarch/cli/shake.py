"""`isoarch shake`."""

from __future__ import annotations

from typing import Annotated

import typer

from isoarch.causes.between_runs import schedule
from isoarch.causes.between_runs.replay import Replay, replay
from isoarch.causes.between_runs.shake import shake
from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.pieces import select_pieces
from isoarch.cli.selection import WorkOptions, select_profiles, select_tests
from isoarch.errors import IsoarchError
from isoarch.matrix.workflow import Matrix
from isoarch.project import Project
from isoarch.record.wire import DEFAULT_TIMEOUT
from isoarch.report.progress import live_progress
from isoarch.targets.arches import host_machine
from isoarch.targets.profile import Profile
from isoarch.work import Request
from isoarch.work.base import DEFAULT_BUDGET

PASSES_ON = True

Arch = Annotated[
    list[str] | None,
    typer.Option("--arch", metavar="NAME", help="By default, the reference if it is native."),
]
Runs = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=schedule.MAX_RUNS,
        help="Varied runs, after the control. By default 8, or 6 for tests in many files.",
    ),
]
Seed = Annotated[
    int, typer.Option(metavar="S", min=0, max=10**9, help="Chooses other variations and orders.")
]
Variation = Annotated[
    str | None,
    typer.Option("--replay", metavar="FACTOR=N", help="Show two runs again, as a report says."),
]
After = Annotated[
    list[str] | None,
    typer.Option(metavar="TEST", help="With --replay=history, a test to run or a file to import."),
]


@options.grouped
def command(
    *,
    context: typer.Context,
    tests: options.Tests = None,
    keyword: options.Keyword = "",
    work: WorkOptions,
    arch: Arch = None,
    runs: Runs = None,
    seed: Seed = 0,
    level: options.Level = "identical",
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    budget: options.Budget = DEFAULT_BUDGET,
    variation: Variation = None,
    after: After = None,
    outputs: Outputs,
    no_goldens: Annotated[bool, typer.Option("--no-goldens", hidden=True)] = True,
) -> None:
    """Run tests or a command under deliberate variation, and name the cause of each change.

    It needs no golden. Arguments after -- go to pytest.
    """
    request = Request(
        tuple(tests or ()), keyword, 0, timeout, budget=budget, reports=outputs.paths()
    )
    pieces = select_pieces(context, request, work, across=False)
    if len(pieces) > 1 and (variation or after):
        raise IsoarchError("--replay is for one piece of work. Name its test, or its --command.")
    before = tuple(after or ())
    before = before if pieces[0].request.mode.command or not after else select_tests(after)[1]
    wanted = Replay.parse(variation or "history", before) if variation or after else None
    reports = []
    with live_progress() as progress_of:
        for piece, profile in [(piece, _profile(piece.project, arch)) for piece in pieces]:
            with piece.in_its_folder():
                matrix = Matrix(piece.project, [profile], piece.request, progress_of)
                reports.append(
                    replay(matrix, wanted, level) if wanted else shake(matrix, runs, seed, level)
                )
    outputs.finish(pieces[0].project if len(pieces) == 1 else pieces[0].top, *reports)


def _profile(project: Project, arch: list[str] | None) -> Profile:
    profiles, _ = select_profiles(project, arch or [project.reference], python=project.runs_python)
    if not arch and profiles[0].arch != host_machine():
        profiles, _ = select_profiles(project, [host_machine()])
    if len(profiles) > 1:
        raise IsoarchError("shake takes one --arch")
    return profiles[0]
