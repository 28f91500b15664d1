"""The recordings that `--record` writes: saving, finding, checking and joining them."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from isoarch.errors import InputError, IsoarchError
from isoarch.matrix import archive
from isoarch.matrix.discretion import discreet
from isoarch.matrix.machines import absent, refuse_unlike
from isoarch.matrix.source import fingerprint, refuse_stale
from isoarch.project import Project
from isoarch.record.recording import Coverage, Recording, Status
from isoarch.record.wire import Mode
from isoarch.targets.arches import machine_named
from isoarch.targets.profile import Profile
from isoarch.work import work_of

MAX_DEPTH = 3
"""A CI system puts each job's upload in a folder of its own."""


def with_source(
    project: Project, recordings: Sequence[Recording], started: float
) -> list[Recording]:
    """Ready to be saved. `started` is when their run began."""
    source = fingerprint(project, started, {file for r in recordings for file in r.coverage.files})
    return [dataclasses.replace(recording, source=source) for recording in recordings]


def piece_of(mode: Mode) -> str:
    """Each command of the settings has a folder of recordings to itself, and is judged apart."""
    is_set = mode.command and (mode.command.name or mode.command.as_set)
    return work_of(mode).shelf if is_set else ""


def by_piece(recordings: Sequence[Recording]) -> list[list[Recording]]:
    pieces = sorted({piece_of(each.mode) for each in recordings})
    return [[each for each in recordings if piece_of(each.mode) == piece] for piece in pieces]


def save_all(recordings: Sequence[Recording], folder: Path) -> None:
    try:
        archive.save(
            {folder / piece_of(each.mode) / each.target: discreet(each) for each in recordings}
        )
    except OSError as error:
        raise IsoarchError(f"can't write the recording to {folder}: {error.strerror}") from None


def load_all(project: Project, folders: Sequence[Path]) -> list[Recording]:
    """Every recording in or below `folders`, with those of one target and piece of work joined.

    One that was made from other source than the project's is refused.
    """
    found: dict[Path, Path] = {}
    for folder in folders:
        if not (own := list(_holders(folder, MAX_DEPTH))):
            cause = "holds no recording" if folder.is_dir() else "no such folder"
            raise InputError(f"{cause}. `isoarch run-matrix --record DIR` makes one.", str(folder))
        found |= {path.resolve(): path for path in own}
    by_target: dict[tuple[str, str], Recording] = {}
    loaded = {path: archive.load(path) for path in found.values()}
    views = [(work_of(each.mode).within(project), each) for each in loaded.values()]
    for view in {view.root: view for view, _ in views}.values():
        refuse_stale(view, [each for own, each in views if own.root == view.root])
    for path, recording in loaded.items():
        earlier = by_target.get(key := (piece_of(recording.mode), recording.target))
        by_target[key] = _joined(earlier, recording, path) if earlier else recording
    return list(by_target.values())


def standing_for(profile: Profile, recording: Recording | None) -> Recording:
    """What may be judged as this profile's run."""
    if recording is None:
        return absent(profile.name, profile.runner)
    # A profile with no architecture of its own, such as cuda, takes that of whatever host runs it.
    wrong = not profile.any_arch and machine_named(recording.machine or "") != profile.arch
    if recording.status is Status.RAN and wrong:
        reason = f"its recording is of the machine type {recording.machine}, not {profile.arch}"
        return dataclasses.replace(recording, status=Status.FAILED, reason=reason, runs=())
    return recording


def _holders(folder: Path, depth: int) -> Iterator[Path]:
    if os.path.lexists(folder / archive.MANIFEST):
        yield folder
    elif depth and folder.is_dir():
        for child in sorted(folder.iterdir()):
            if not child.is_symlink():
                yield from _holders(child, depth - 1)


def _joined(a: Recording, b: Recording, path: Path) -> Recording:
    """Two jobs may each run a part of one target's tests."""
    if a.profile != b.profile:
        cause = f"a second recording named {a.target}. Give each machine a name of its own."
        raise InputError(cause, str(path))
    if a.profile:
        refuse_unlike([a, b])
    for whole, other in ((a, b), (b, a)):
        if other.status is Status.UNAVAILABLE and whole.coverage.whole:
            return whole
    if twice := {run.test for run in a.runs} & {run.test for run in b.runs}:
        cause = f"a second recording of {min(twice)} on {a.target}. Judge one of them at a time."
        raise InputError(cause, str(path))
    worse = a if b.status is Status.RAN else b
    if worse.status is Status.RAN and a.machine != b.machine:
        raise InputError(f"{a.target} was recorded on both {a.machine} and {b.machine}", str(path))
    return dataclasses.replace(
        worse,
        runs=a.runs + b.runs,
        repeats=a.repeats + b.repeats,
        coverage=Coverage(),
        shaken=a.shaken + b.shaken,
    )
