"""The last run's differences, kept for `isoarch review`."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
from pathlib import Path

import msgspec

from isoarch.errors import IsoarchError
from isoarch.judge.results import Report
from isoarch.matrix import archive
from isoarch.matrix.recordings import piece_of, with_source
from isoarch.project import Project
from isoarch.provision.cache import cache_root
from isoarch.record.recording import Coverage, Repeat, Run
from isoarch.record.schema import to_json
from isoarch.record.wire import Mode
from isoarch.work import Request

_REQUEST = "request.json"


def last_run_folder(project: Project) -> Path:
    return cache_root() / "runs" / hashlib.sha256(os.fsencode(project.root)).hexdigest()[:16]


def forget(project: Project) -> None:
    shutil.rmtree(last_run_folder(project), ignore_errors=True)


def last_request(project: Project, mode: Mode) -> Request | None:
    """How this piece of the last run was asked for, if it ran here."""
    path = last_run_folder(project) / piece_of(mode) / _REQUEST
    return msgspec.convert(json.loads(path.read_bytes()), Request) if path.exists() else None


def keep_differences(
    project: Project, report: Report, started: float | None = None, request: Request | None = None
) -> None:
    """Keep for `isoarch review` the tests that have a difference. A run never fails for this.

    `started` and `request` are those of a run that was made here.
    """
    tests = {result.test for result in report.results if result.name and not result.outcome.ok}

    def only(runs: tuple[Run, ...]) -> tuple[Run, ...]:
        return tuple(run for run in runs if run.test in tests)

    folder = last_run_folder(project) / piece_of(report.mode)
    view = report.work.within(project)
    with contextlib.suppress(OSError, IsoarchError):
        for whole in (
            with_source(view, report.targets, started) if started and tests else report.targets
        ):
            repeats = tuple(
                Repeat(repeat.conditions, only(repeat.runs)) for repeat in whole.repeats
            )
            part = dataclasses.replace(
                whole,
                runs=only(whole.runs),
                repeats=repeats,
                coverage=Coverage(),
                source=whole.source if tests else None,
            )
            archive.save({folder / part.target: part})
        if request:
            (folder / _REQUEST).write_text(to_json(request))
