"""Test ids as they may be shown or saved. While tests run, they keep the ids that pytest knows."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace

from isoarch.judge.results import Report
from isoarch.record.recording import Recording, Run
from isoarch.record.secrets import Secrets

Rename = Callable[[str], str]


def discreet_recording(recording: Recording, rename: Rename | None = None) -> Recording:
    shown = rename or functools.cache(Secrets(os.environ).in_id)

    def runs(given: tuple[Run, ...]) -> tuple[Run, ...]:
        return tuple(
            run if shown(run.test) == run.test else replace(run, test=shown(run.test))
            for run in given
        )

    return replace(
        recording,
        runs=runs(recording.runs),
        repeats=tuple(replace(each, runs=runs(each.runs)) for each in recording.repeats),
        shaken=tuple(replace(each, test=shown(each.test)) for each in recording.shaken),
        coverage=replace(
            recording.coverage, deselected=tuple(map(shown, recording.coverage.deselected))
        ),
    )


def discreet_report(report: Report) -> Report:
    shown = functools.cache(Secrets(os.environ).in_id)
    results = (
        result
        if shown(result.test) == result.test
        else replace(
            result,
            test=shown(result.test),
            causes=tuple(replace(c, replay="") for c in result.causes),
        )
        for result in report.results
    )
    targets = tuple(discreet_recording(each, shown) for each in report.targets)
    return replace(report, targets=targets, results=tuple(results))
