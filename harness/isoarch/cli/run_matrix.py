"""`isoarch run-matrix`."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import checked_reason, select_profiles, select_tests
from isoarch.judge import verdicts
from isoarch.judge.stability import with_shaken
from isoarch.matrix.last_run import keep_differences
from isoarch.matrix.recordings import save_all
from isoarch.matrix.sessions import Request
from isoarch.matrix.workflow import Matrix
from isoarch.record.recording import SHAKE
from isoarch.record.wire import DEFAULT_TIMEOUT
from isoarch.report.progress import live_progress
from isoarch.store.writing import sweep

PASSES_ON = True
REVIEW_SECONDS = 60.0
"""The most time that a run spends, unasked, on the repeats that `isoarch review` needs."""


def command(
    context: typer.Context,
    tests: options.Tests = None,
    keyword: options.Keyword = "",
    arch: options.Arches = None,
    workers: Annotated[
        int, typer.Option("-n", metavar="N", min=0, max=1024, help="xdist workers on each target.")
    ] = 0,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    explain: Annotated[
        bool, typer.Option("--explain", help="Name the cause of each difference.")
    ] = False,
    accept: options.Accept = False,
    reason: options.Reason = None,
    prune: options.Prune = False,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a recording, for `judge`.")
    ] = None,
    no_repeat: Annotated[
        bool,
        typer.Option(
            "--no-repeat",
            help="Don't repeat the tests that differ; `review` needs those repeats.",
        ),
    ] = False,
    json: options.Json = None,
    junit: options.Junit = None,
    html: options.Html = None,
    markdown: options.Markdown = None,
    annotations: options.Annotations = False,
) -> None:
    """Run the tests on each target, and judge them against the goldens.

    Arguments after -- go to pytest.
    """
    outputs = Outputs(json, junit, html, markdown, annotations)
    reason = checked_reason(accept, reason, prune)
    project, selected = select_tests(tests or ())
    profiles, required = select_profiles(project, arch)
    request = Request(selected, keyword, workers, timeout, context.meta[options.PYTEST_ARGS])
    sweep(project)
    with live_progress() as progress_of:
        matrix = Matrix(project, profiles, request, progress_of)
        recordings = matrix.record()
        if any(SHAKE in run.marks for recording in recordings for run in recording.runs):
            from isoarch.causes.shake import shake_marked

            shaken = shake_marked(matrix, recordings)
            recordings = [with_shaken(recording, shaken) for recording in recordings]
        if accept or not no_repeat:
            budget = math.inf if accept or record else REVIEW_SECONDS
            recordings = matrix.repeat(recordings, everywhere=bool(record), budget=budget)
        if record:
            save_all(recordings, record)
        if accept:
            report = verdicts.accept(project, recordings, required, reason, prune)
        else:
            report = verdicts.judge_recordings(matrix.judge, recordings, required)
        keep_differences(project, report)
        if explain:
            from isoarch.causes.explain import explain as with_causes

            report = with_causes(matrix, report)
    for name, seconds in matrix.unrepeated.items():
        print(
            f"{name}: repeating the tests that differ would take about {seconds:,.0f} s, so it was "
            "left out. `isoarch review` can accept them after a run with --record DIR.",
            file=sys.stderr,
        )
    outputs.finish(project, report)
