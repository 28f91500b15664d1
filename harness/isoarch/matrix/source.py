"""The source that a recording was made from, so that an old one is never judged as today's."""

from __future__ import annotations

import contextlib
import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.project import Project
from isoarch.record.recording import Recording
from isoarch.targets.files import is_code, is_input, sources_of
from isoarch.wording import listed

_EDITED = "edited during the run"
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")


def fingerprint(project: Project, started: float, tests: Iterable[str]) -> dict[str, str]:
    """A digest of each file that the run which began at `started` may have read.

    One that changed meanwhile was the run's own output, unless it is a test or a tracked source.
    """
    digests, now, own = {}, time.time(), set(tests)
    for name, (path, tracked) in _inputs(project).items():
        with contextlib.suppress(OSError):
            status = path.stat()
            if started < status.st_ctime <= now:
                if name in own or (tracked and is_code(path)):
                    digests[name] = _EDITED
                elif tracked or path.suffix == ".py":
                    digests[name] = _digest(path)
            # An empty one may be about to get this run's own output.
            elif is_code(path) or status.st_size:
                digests[name] = _digest(path)
    return digests


def refuse_stale(project: Project, recordings: Sequence[Recording]) -> None:
    known = [recording for recording in recordings if recording.source is not None]
    present = _inputs(project) if known else {}
    digests: dict[str, str] = {}
    for recording in known:
        then, changes = recording.source or {}, []
        for name, (path, _) in present.items():
            if name in then:
                digests[name] = digests.get(name) or _digest(path)
                changes += [name] if digests[name] != then[name] else []
            elif _TEST_FILE.fullmatch(path.name):
                changes.append(f"{name} (new)")
        # A judge may have no tests at all, and a recorder files of its own, as a build leaves.
        if any(name.endswith(".py") for name in then.keys() & present.keys()):
            changes += [f"{name} (gone)" for name in then.keys() - present if is_code(Path(name))]
        if changes:
            raise IsoarchError(
                f"the recording of {recording.target} was made from other source: "
                f"{listed(sorted(changes))} changed since. Record again, or check out its commit."
            )


def _inputs(project: Project) -> dict[str, tuple[Path, bool]]:
    """Each file by its name in the project, with whether git tracks it."""
    found = {}
    for path, tracked in sources_of(project).items():
        with contextlib.suppress(OSError):
            if is_input(path):
                found[path.relative_to(project.root).as_posix()] = path, tracked
    return found


def _digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
