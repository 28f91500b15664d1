"""`isoarch run-matrix`."""

from __future__ import annotations

from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import checked_reason, select_profiles, select_tests
from isoarch.judge import verdicts
from isoarch.matrix.sessions import DEFAULT_TIMEOUT, Request
from isoarch.matrix.workflow import Matrix
from isoarch.report.progress import live_progress
from isoarch.store.writing import sweep

PASSES_ON = True


def command(
    context: typer.Context,
    tests: options.Tests = None,
    keyword: options.Keyword = "",
    arch: options.Arches = None,
    workers: Annotated[
        int, typer.Option("-n", metavar="N", min=0, max=1024, help="xdist workers on each target.")
    ] = 0,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    accept: options.Accept = False,
    reason: options.Reason = None,
    prune: options.Prune = False,
    json: options.Json = None,
) -> None:
    """Run the tests on each target, and judge them against the goldens.

    Arguments after -- go to pytest.
    """
    reason = checked_reason(accept, reason, prune)
    project, selected = select_tests(tests or ())
    profiles, required = select_profiles(project, arch)
    request = Request(selected, keyword, workers, timeout, context.meta[options.PYTEST_ARGS])
    sweep(project)
    with live_progress() as progress_of:
        matrix = Matrix(project, profiles, request, progress_of)
        recordings = matrix.record()
        if accept:
            recordings = matrix.repeat(recordings)
    if accept:
        report = verdicts.accept(project, recordings, required, reason, prune)
    else:
        report = verdicts.judge_recordings(matrix.judge, recordings, required)
    Outputs(json).finish(project, report)
