"""Goldens that no test uses any more. When in doubt, a golden is kept."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from isoarch.judge.definitions import TestSource
from isoarch.judge.results import Report
from isoarch.judge.seating import Seating, is_a_test
from isoarch.record import wire
from isoarch.record.ids import file_of, without_parameters
from isoarch.record.recording import (
    SAME_EVERYWHERE,
    Outcome,
    Recording,
    Run,
    Status,
    UnexaminedKind,
)
from isoarch.store import names
from isoarch.store.goldens import SHARED, Place, RowPlace, Store, file_at, shown_place
from isoarch.store.sheets import Sheet

_STREAMS = {"stdout": wire.STDOUT, "stderr": wire.STDERR}
_Fate = Callable[[str], bool | None]
"""For a test that did not run: True if it is gone, False if unsure, None to list nothing."""


@dataclass(frozen=True)
class Unused:
    gone: tuple[Place, ...] = ()
    doubtful: tuple[Place, ...] = ()
    """Not used in this run, but the source shows that another machine may use them."""


def find_unused(store: Store, seating: Seating, recordings: Sequence[Recording]) -> Unused:
    """Among the shared goldens, and the overrides of the targets that ran."""
    ran = [recording for recording in recordings if recording.status is Status.RAN]
    if not ran:
        return Unused()
    groups = {SHARED: ran} | {r.owner: [each for each in ran if each.owner == r.owner] for r in ran}
    definitions = TestSource(store.project.root)
    found: list[tuple[Place, bool]] = []
    for owner in (each for each in store.owners() if each in groups):
        group = groups[owner]
        fate = _fates(store, group, definitions)
        # If the reference did not run, it may still use a shared golden.
        sure = owner != SHARED or any(r.owner == store.project.reference for r in group)
        if store.command:
            found += ((path, sure) for path in _unused_outputs(store, owner, group))
        elif not store.has_only_sheets:
            found += _unused(store, owner, group, definitions, fate)
        if store.has_sheets:
            found += _unused_rows(store, seating, owner, group, fate, sure=sure)
    found = sorted((p for p in found if not store.neighbour(p[0])), key=lambda p: shown_place(p[0]))
    ours = functools.cache(store.is_surely_ours)
    gone = dict.fromkeys(place for place, sure in found if sure and ours(file_at(place)))
    return Unused(tuple(gone), tuple(place for place, _ in found if place not in gone))


def left_out(recording: Recording) -> set[str]:
    """The names of a command's values that it was told not to record, and that it lists."""
    files = (e.what for e in recording.unexamined() if e.kind is UnexaminedKind.FILE and e.left_out)
    return {_STREAMS.get(name, name) for name in files}


def why_not_prune(report: Report) -> str:
    """Empty after a whole, unfiltered run."""
    if any(each.status is Status.RAN and not each.coverage.whole for each in report.targets):
        return "the run was filtered, or did not reach every test"
    return "a target did not run" if report.shortfalls() else ""


def _unused(
    store: Store, owner: str, recordings: Sequence[Recording], definitions: TestSource, fate: _Fate
) -> Iterator[tuple[str, bool]]:
    """Each golden that was not used, and whether its test or its value is surely gone."""
    runs = _by(recordings, lambda test: store.stem(owner, test))
    whole = all(recording.coverage.whole for recording in recordings)
    for path in store.all_files(owner):
        if found := runs.get(names.stem_of(path)):
            if _no_longer_recorded(store, owner, path, found) and (key := store.key(path)):
                ignored = any(run.value(key.name) for run in found)
                yield path, ignored or not definitions.may_record(key.test)
        elif whole and (key := store.key(path)) and (gone := fate(key.test)) is not None:
            yield path, gone


def _unused_outputs(store: Store, owner: str, recordings: Sequence[Recording]) -> Iterator[str]:
    runs = _by(recordings, lambda test: store.stem(owner, test))
    # A test that is skipped never gets to its subtests.
    skips = (r for found in runs.values() for r in found if r.outcome is Outcome.SKIPPED)
    skipped = tuple(f"{run.test}/" for run in skips)
    spared = {name for recording in recordings for name in left_out(recording)}
    whole = all(recording.coverage.whole for recording in recordings)
    for path in store.all_files(owner):
        found = runs.get(names.stem_of(path))
        unused = _no_longer_recorded(store, owner, path, found) if found else whole
        key = store.key(path) if unused else None
        if key and not (key.name in spared if found else key.test.startswith(skipped)):
            yield path


def _unused_rows(
    store: Store,
    seating: Seating,
    owner: str,
    recordings: Sequence[Recording],
    fate: _Fate,
    *,
    sure: bool,
) -> Iterator[tuple[RowPlace, bool]]:
    used: dict[tuple[str, str], tuple[list[Run], set[str]]] = {}
    for recording in recordings:
        for run in recording.runs:
            for section in seating.sections(recording.owner, run):
                key = store.sheet_path(owner, section.source), section.title
                runs, slots = used.setdefault(key, ([], set()))
                runs.append(run)
                slots.update(section.slots.values())
    whole = all(recording.coverage.whole for recording in recordings)
    # An import or a wider fixture may serve only tests that did not run here.
    exhaustive = whole and _every_test_passed(store, owner, recordings, fate)
    for path in store.on_shelf(owner, names.ASSERTIONS) if whole else {path for path, _ in used}:
        sheet, header = store.sheet(path), store.key(path)
        for title, rows in sheet.tests.items() if header and isinstance(sheet, Sheet) else ():
            runs, slots = used.get((path, title), ([], set()))
            if runs:
                gone = sure if rows.keys() - slots and _ran_in_full(runs) else None
            elif header and whole:
                gone = fate(f"{header.test}::{title}") if is_a_test(title) else sure and exhaustive
            else:
                gone = None
            if gone is not None:
                yield from ((RowPlace(path, title, s), gone) for s in rows if s not in slots)


def _every_test_passed(
    store: Store, owner: str, recordings: Sequence[Recording], fate: _Fate
) -> bool:
    """Every test that still exists, as far as the sheets and the collection show."""
    runs = [run for recording in recordings for run in recording.runs]
    if any(recording.coverage.deselected for recording in recordings):
        return False
    if not all(run.outcome is Outcome.PASSED and not run.unexamined for run in runs):
        return False
    ran = {store.stored_id(run.test) for run in runs}
    for path in (p for each in {owner, SHARED} for p in store.on_shelf(each, names.ASSERTIONS)):
        sheet, header = store.sheet(path), store.key(path)
        if not (header and isinstance(sheet, Sheet)):
            return False
        tests = {f"{header.test}::{title}" for title in sheet.tests if is_a_test(title)}
        if not (store.neighbour(path) or all(map(fate, tests - ran))):
            return False
    return True


def _by(recordings: Sequence[Recording], key: Callable[[str], str]) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    for recording in recordings:
        for run in recording.runs:
            runs.setdefault(key(run.test), []).append(run)
    return runs


def _fates(store: Store, recordings: Sequence[Recording], definitions: TestSource) -> _Fate:
    visited = {file for recording in recordings for file in recording.coverage.files}
    unseen = tuple(prefix for recording in recordings for prefix in _unseen(recording))
    functions = {without_parameters(run.test) for each in recordings for run in each.runs}

    def fate(test: str) -> bool | None:
        if f"{test}::".startswith(unseen):
            return None
        if not (store.project.root / file_of(test)).exists():
            return True
        # A file that exists but was not collected may be ignored only here, or only today.
        if file_of(test) in visited:
            return not definitions.may_define(test, functions)
        return False if store.has_sheets else None

    return fate


def _ran_in_full(runs: Sequence[Run]) -> bool:
    skipped = all(run.outcome is Outcome.SKIPPED for run in runs)
    return not skipped and all(run.outcome.ok and not run.skipped_in_part for run in runs)


def _no_longer_recorded(store: Store, owner: str, path: str, runs: list[Run]) -> bool:
    return _ran_in_full(runs) and all(
        store.path(owner, names.Key(run.test, value.name)) != path
        for run in runs
        for value in run.values
        if owner == SHARED or SAME_EVERYWHERE not in run.marks
    )


def _unseen(recording: Recording) -> Iterator[str]:
    """The beginnings of the ids of tests that may exist, though they were not collected."""
    yield from (f"{test}::" for test in recording.coverage.deselected)
    yield from (f"{run.test}::" for run in recording.runs if run.outcome is not Outcome.PASSED)
