"""Changing the golden folder, so that a kill, a full disk or a second writer loses nothing."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.record.values import Value
from isoarch.store.envelope import header
from isoarch.store.kinds import KINDS
from isoarch.store.names import Key

STAGING = ".staging"


@dataclass(frozen=True)
class Write:
    path: str
    key: Key
    value: Value
    reason: str | None = None


@contextlib.contextmanager
def locked(project: Project, *, wait: bool = True) -> Iterator[None]:
    """Be the only writer. What a killed one left behind is cleared first.

    The lock is on the project's own folder, so there is no lock file to commit or to go stale.
    """
    descriptor = os.open(project.root, os.O_RDONLY)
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


def apply(project: Project, writes: Sequence[Write], removals: Sequence[str]) -> None:
    """Carry out a plan, under `locked`. All is written aside before any golden is replaced."""
    staging = project.root / project.golden / STAGING
    changed = 0
    try:
        for index, write in enumerate(writes):
            _stage(write, staging / str(index))
        for path in (*(write.path for write in writes), *removals):
            _make_writable_folder((project.root / path).parent)
        for index, write in enumerate(writes):
            os.replace(staging / str(index), project.root / write.path)
            changed += 1
        for path in removals:
            _remove(project.root / path, project.root / project.golden)
            changed += 1
    except OSError as error:
        state = f"Only {changed} changed, each whole." if changed else "No golden was changed."
        where = project.root / project.golden
        if error.filename and STAGING not in str(error.filename):
            where = error.filename
        raise IsoarchError(f"can't write to {where}: {error.strerror}. {state}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _stage(write: Write, path: Path) -> None:
    kind = KINDS[write.value.kind]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.write(header(write.value.kind, write.key, write.reason))
        file.writelines(kind.write(kind.open(write.value)))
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
