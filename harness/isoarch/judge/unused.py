"""Goldens that no test uses any more. When in doubt, a golden is kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isoarch.judge.definitions import TestSource
from isoarch.judge.results import Report
from isoarch.record.ids import file_of, without_parameters
from isoarch.record.recording import SAME_EVERYWHERE, Outcome, Recording, Run, Status
from isoarch.store import names
from isoarch.store.goldens import SHARED, Store


@dataclass(frozen=True)
class Unused:
    gone: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    """Not used in this run, but the source shows that another machine may use them."""


def find_unused(store: Store, recordings: Sequence[Recording]) -> Unused:
    """Among the shared goldens, and the overrides of the targets that ran."""
    ran = [recording for recording in recordings if recording.status is Status.RAN]
    if not ran:
        return Unused()
    groups = {SHARED: ran} | {r.owner: [each for each in ran if each.owner == r.owner] for r in ran}
    definitions = TestSource(store.project.root)
    found = sorted(
        pair
        for owner, group in groups.items()
        for pair in _unused(store, owner, group, definitions)
        if not store.neighbour(pair[0])
    )
    gone = [path for path, sure in found if sure and store.is_surely_ours(path)]
    return Unused(tuple(gone), tuple(sorted({path for path, _ in found} - {*gone})))


def why_not_prune(report: Report) -> str:
    """Empty after a whole, unfiltered run."""
    if any(each.status is Status.RAN and not each.coverage.whole for each in report.targets):
        return "the run was filtered, or did not reach every test"
    return "a target did not run" if report.shortfalls() else ""


def _unused(
    store: Store, owner: str, recordings: Sequence[Recording], definitions: TestSource
) -> Iterator[tuple[str, bool]]:
    """Each golden that was not used, and whether its test or its value is surely gone."""
    runs: dict[str, list[Run]] = {}
    for recording in recordings:
        for run in recording.runs:
            runs.setdefault(store.stem(owner, run.test), []).append(run)
    whole = all(recording.coverage.whole for recording in recordings)
    visited = {file for recording in recordings for file in recording.coverage.files}
    unseen = tuple(prefix for recording in recordings for prefix in _unseen(recording))
    functions = {without_parameters(run.test) for found in runs.values() for run in found}
    for path in store.all_files(owner):
        if found := runs.get(names.stem_of(path)):
            if _no_longer_recorded(store, owner, path, found) and (key := store.key(path)):
                ignored = any(run.value(key.name) for run in found)
                yield path, ignored or not definitions.may_record(key.test)
        elif whole and (key := store.key(path)) and not f"{key.test}::".startswith(unseen):
            # A file that exists but was not collected may be ignored only here, or only today.
            if not (store.project.root / file_of(key.test)).exists():
                yield path, True
            elif file_of(key.test) in visited:
                yield path, not definitions.may_define(key.test, functions)


def _no_longer_recorded(store: Store, owner: str, path: str, runs: list[Run]) -> bool:
    if not all(run.outcome.ok for run in runs) or all(r.outcome is Outcome.SKIPPED for r in runs):
        return False
    if any(run.skipped_in_part for run in runs):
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
    yield from (f"{run.test}::" for run in recording.runs if run.outcome is not Outcome.PASSED)
