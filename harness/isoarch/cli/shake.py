"""`isoarch shake`."""

from __future__ import annotations

from typing import Annotated

import typer

from isoarch.causes.between_runs import schedule
from isoarch.causes.between_runs.replay import Replay, replay
from isoarch.causes.between_runs.shake import shake
from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import WorkOptions, select_profiles, select_tests, select_work
from isoarch.errors import IsoarchError
from isoarch.matrix.workflow import Matrix
from isoarch.record.wire import DEFAULT_TIMEOUT
from isoarch.report.progress import live_progress
from isoarch.targets.arches import host_machine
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
    passed_on = context.meta[options.PYTEST_ARGS]
    for_pytest = bool(passed_on)
    project, selected, mode = select_work(tests, work, keyword, for_pytest=for_pytest, across=False)
    profiles, _ = select_profiles(project, arch or [project.reference], python=project.runs_python)
    if not arch and profiles[0].arch != host_machine():
        profiles, _ = select_profiles(project, [host_machine()])
    if len(profiles) > 1:
        raise IsoarchError("shake takes one --arch")
    before = select_tests(after)[1] if after and not mode.command else tuple(after or ())
    wanted = Replay.parse(variation or "history", before) if variation or after else None
    request = Request(
        selected, keyword, 0, timeout, passed_on, mode=mode, budget=budget, reports=outputs.paths()
    )
    with live_progress() as progress_of:
        matrix = Matrix(project, profiles, request, progress_of)
        report = replay(matrix, wanted, level) if wanted else shake(matrix, runs, seed, level)
    outputs.finish(project, report)
