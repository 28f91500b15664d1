"""Goldens that no test uses any more. When in doubt, a golden is used."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from isoarch.judge.results import Report
from isoarch.record.ids import file_of, function_name, without_parameters
from isoarch.record.recording import (
    SAME_EVERYWHERE,
    SKIPPED_IN_PART,
    Outcome,
    Recording,
    Run,
    Status,
)
from isoarch.store import names
from isoarch.store.goldens import SHARED, Store


def find_unused(store: Store, recordings: Sequence[Recording]) -> list[str]:
    """Shared goldens, and overrides of the targets that ran."""
    ran = [recording for recording in recordings if recording.status is Status.RAN]
    if not ran:
        return []
    groups = [(SHARED, ran), *((recording.target, [recording]) for recording in ran)]
    return sorted(path for owner, group in groups for path in _unused(store, owner, group))


def why_not_prune(report: Report) -> str:
    """Empty after a whole, unfiltered run."""
    if any(each.status is Status.RAN and not each.coverage.whole for each in report.targets):
        return "the run was filtered, or did not reach every test"
    return "a target did not run" if report.shortfalls() else ""


def _unused(store: Store, owner: str, recordings: Sequence[Recording]) -> Iterator[str]:
    runs: dict[str, list[Run]] = {}
    for recording in recordings:
        for run in recording.runs:
            runs.setdefault(store.stem(owner, run.test), []).append(run)
    whole = all(recording.coverage.whole for recording in recordings)
    visited = {file for recording in recordings for file in recording.coverage.files}
    unseen = tuple(prefix for recording in recordings for prefix in _unseen(recording))
    functions = {without_parameters(run.test) for found in runs.values() for run in found}
    absent = set(store.project.targets if owner == SHARED else ()) - {r.target for r in recordings}
    for path in store.all_files(owner):
        if found := runs.get(names.stem_of(path)):
            if _no_longer_recorded(store, owner, path, found):
                yield path
        elif whole and (key := store.key(path)) and not f"{key.test}::".startswith(unseen):
            # A file that exists but was not collected may be ignored only here, or only today.
            file = file_of(key.test)
            source = store.project.root / file
            if not os.path.exists(source) or (
                file in visited and not _may_exist_on(absent, key.test, source, functions)
            ):
                yield path


def _may_exist_on(absent: set[str], test: str, source: Path, collected: set[str]) -> bool:
    """Whether a test that was not collected may be defined only on a target that did not run."""
    function, _, parameters = test.partition("[")
    if function in collected:
        return any(target in parameters.lower() for target in absent)
    defined = rf"^[ \t]*(async )?def {re.escape(function_name(test))}\b"
    return bool(absent and re.search(defined, source.read_text(errors="replace"), re.MULTILINE))


def _no_longer_recorded(store: Store, owner: str, path: str, runs: list[Run]) -> bool:
    if not all(run.outcome.ok for run in runs) or all(r.outcome is Outcome.SKIPPED for r in runs):
        return False
    if any(SKIPPED_IN_PART in run.marks for run in runs):
        return False
    return all(
        store.path(owner, names.Key(run.test, value.name)) != path
        for run in runs
        for value in run.values
        if owner == SHARED or SAME_EVERYWHERE not in run.marks
    )


def _unseen(recording: Recording) -> Iterator[str]:
    """The beginnings of the ids of tests that may exist, though they were not collected."""
    yield from (f"{test}::" for test in recording.coverage.deselected)
    for run in recording.runs:
        if run.outcome is not Outcome.PASSED:
            yield f"{run.test}::"
            if "empty parameter set" in run.message:
                yield without_parameters(run.test) + "["
