"""Refusing an `--ignore` or a `--scrub` that was surely not meant."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.record.assertions import file_in, ignoring
from isoarch.record.ids import file_of
from isoarch.record.recording import Recording, Run, Status
from isoarch.record.wire import IGNORED, SCRUBBED, STATUS
from isoarch.work import work_of


def check_ignored(recordings: Sequence[Recording], root: Path, narrowed: bool) -> None:
    """`narrowed`: only some tests of a file were asked for."""
    ran = [recording for recording in recordings if recording.status is Status.RAN]
    runs = [run for recording in ran for run in recording.runs]
    # A failing test may have stopped before the line, so report the failure instead.
    if not (ran and all(run.outcome.ok for run in runs)):
        return
    if not work_of(ran[0].mode).by_line:
        _check_command(runs)
        return
    left_out = {(r.test, each.where) for r in runs for each in r.unexamined if each.left_out}
    seen = left_out | {(run.test, "") for run in runs}
    whole_files = {file_of(run.test) for run in runs} if not narrowed else ()
    unfiltered = all(recording.coverage.whole for recording in ran)
    for pattern in ran[0].mode.ignored:
        file = file_in(pattern)
        had_its_chance = unfiltered or file in whole_files or not (root / file).exists()
        if had_its_chance and not any(ignoring([pattern], *each) for each in seen):
            raise IsoarchError(
                f"--ignore {pattern} matches no assertion that ran, and no test. "
                "Give FILE:LINE or a test's id, as a report shows them."
            )
    if left_out and not any(run.values for run in runs):
        raise IsoarchError("--ignore leaves no assertion to compare")


def _check_command(runs: Sequence[Run]) -> None:
    is_masked = any(each.where == IGNORED for run in runs for each in run.unexamined)
    for value in (value for run in runs for value in run.values if value.name != STATUS):
        if not re.fullmatch(rb"(?>(?:\s|%b)*)" % SCRUBBED.encode(), data := value.read()):
            return
        is_masked |= bool(data.strip())
    if is_masked:
        raise IsoarchError("--ignore and --scrub leave nothing to compare but the exit status")
