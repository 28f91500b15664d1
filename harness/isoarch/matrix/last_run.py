"""The last run's differences, kept for `isoarch review`."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import shutil
from pathlib import Path

from isoarch.judge.results import Report
from isoarch.project import Project
from isoarch.provision.cache import cache_root
from isoarch.record import archive
from isoarch.record.recording import Coverage, Repeat, Run


def last_run_folder(project: Project) -> Path:
    return cache_root() / "runs" / hashlib.sha256(os.fsencode(project.root)).hexdigest()[:16]


def keep_differences(project: Project, report: Report) -> None:
    """Keep for `isoarch review` the tests that have a difference. A run never fails for this."""
    tests = {result.test for result in report.results if result.name and not result.outcome.ok}

    def only(runs: tuple[Run, ...]) -> tuple[Run, ...]:
        return tuple(run for run in runs if run.test in tests)

    folder = last_run_folder(project)
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        for whole in report.targets:
            repeats = tuple(
                Repeat(repeat.conditions, only(repeat.runs)) for repeat in whole.repeats
            )
            part = dataclasses.replace(
                whole, runs=only(whole.runs), repeats=repeats, coverage=Coverage()
            )
            archive.save(part, folder / part.target)
