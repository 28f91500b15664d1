"""Changing the golden folder, so that a kill, a full disk or a second writer loses nothing."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.record.values import Value
from isoarch.store import sheets
from isoarch.store.envelope import header
from isoarch.store.goldens import Place, RowPlace, Store, way_to_root
from isoarch.store.kinds import KINDS
from isoarch.store.names import Key
from isoarch.store.sheet_edits import RowWrite, edited

STAGING = ".staging"
_PARTIAL = ".isoarch-partial"
"""Ends the name of a file that is staged beside a golden on another file system."""
_Content = Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Write:
    path: str
    key: Key
    value: Value
    reason: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)


@contextlib.contextmanager
def locked(project: Project, *, wait: bool = True) -> Iterator[None]:
    """Be the only writer. What a killed one left behind is cleared first.

    The lock is on the folder that holds the golden folder, so projects that share it take turns,
    and there is no lock file to commit or to go stale.
    """
    parent = (project.root / project.golden).resolve().parent
    try:
        parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(parent, os.O_RDONLY)
    except OSError as error:
        raise IsoarchError(f"can't write to {parent}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass  # NFS locks no folder. Each golden is still replaced whole.
        shutil.rmtree(project.root / project.golden / STAGING, ignore_errors=True)
        yield
    finally:
        os.close(descriptor)


def sweep(project: Project) -> None:
    """Clear what a killed accept left behind, unless one is running now."""
    if (project.root / project.golden / STAGING).exists():
        with contextlib.suppress(BlockingIOError), locked(project, wait=False):
            pass


def apply(project: Project, writes: Sequence[Write | RowWrite], removals: Sequence[Place]) -> None:
    """Carry out a plan, under `locked`. All is written aside before any golden is replaced."""
    store = Store(project)
    files: dict[str, _Content] = {
        each.path: partial(_golden, store, each) for each in writes if isinstance(each, Write)
    }
    gone = [place for place in removals if isinstance(place, str)]
    rows = [each for each in writes if isinstance(each, RowWrite)]
    dropped = [place for place in removals if isinstance(place, RowPlace)]
    for path, (source, sheet) in edited(store, rows, dropped).items():
        if any(sheet.tests.values()):
            files[path] = partial(_sheet, project, source, sheet)
        else:
            gone.append(path)
    _replace(project, files, gone)


def _golden(store: Store, write: Write) -> Iterator[bytes]:
    kind, key, way = KINDS[write.value.kind], write.key, way_to_root(store.project)
    key = key._replace(test=store.stored_id(key.test)) if store.command else key
    shelved = bool(store.command)
    yield header(write.value.kind, key, write.reason, way, write.versions, on_a_shelf=shelved)
    yield from kind.write(kind.open(write.value))


def _sheet(project: Project, source: str, sheet: sheets.Sheet) -> Iterator[bytes]:
    key, way = Key(source, sheets.KIND), way_to_root(project)
    yield header(sheets.KIND, key, None, way, sheet.versions, on_a_shelf=True)
    yield from sheets.write(sheet)


def _replace(project: Project, writes: Mapping[str, _Content], removals: Sequence[str]) -> None:
    staging = project.root / project.golden / STAGING
    staged = [staging / str(index) for index in range(len(writes))]
    # A link is written through, so that all who share what it leads to still do.
    places = [(project.root / name).resolve() for name in writes]
    changed = 0
    try:
        for content, path in zip(writes.values(), staged, strict=True):
            _stage(content, path)
        for place in (*places, *(project.root / path for path in removals)):
            _make_writable_folder(place.parent)
        for index, place in enumerate(places):
            if place.parent.stat().st_dev != staging.stat().st_dev:
                aside, staged[index] = staged[index], place.with_name(place.name + _PARTIAL)
                shutil.copyfile(aside, staged[index])
        for path, place in zip(staged, places, strict=True):
            os.replace(path, place)
            changed += 1
        for removal in removals:
            _remove(project.root / removal, project.root / project.golden)
            changed += 1
    except OSError as error:
        state = f"Only {changed} changed, each whole." if changed else "No golden was changed."
        where = project.root / project.golden
        if error.filename and STAGING not in str(error.filename):
            where = error.filename
        raise IsoarchError(f"can't write to {where}: {error.strerror}. {state}") from None
    finally:
        for path in staged[changed:]:
            with contextlib.suppress(OSError):
                path.unlink()
        shutil.rmtree(staging, ignore_errors=True)


def _stage(content: _Content, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.writelines(content())
        file.flush()
        os.fsync(file.fileno())


def _make_writable_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(13, "Permission denied", str(folder))


def _remove(path: Path, top: Path) -> None:
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in path.parents[:2]:
            if folder != top:
                folder.rmdir()
