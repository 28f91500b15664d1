"""What goes to a target that can't see this machine's files: a container or a remote host."""

from __future__ import annotations

import contextlib
import inspect
import io
import json
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from isoarch.project import Project
from isoarch.record import environment
from isoarch.targets import dependencies, requirements
from isoarch.targets.files import project_files
from isoarch.targets.process import check_stop
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable

SURVEY = f"""{inspect.getsource(environment)}
import json
facts = describe() | hardware()
facts["cache"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
try:
    facts["gpu"] = find_gpu()
except LookupError as error:
    facts["no gpu"] = str(error)
print("\\n" + json.dumps(facts))
"""
"""A script that describes a Python which has nothing of ours yet."""


class Archive:
    """A tar file under construction. Files keep their absolute paths, less the leading slash."""

    def __init__(self, tar: tarfile.TarFile, file: IO[bytes]) -> None:
        self._tar, self._file = tar, file

    def add_tree(self, root: Path, at: Path | None = None) -> None:
        """`root` as it is, links and all."""
        self._tar.add(root, _inner(at or root), filter=_owned_by_root)

    def add_files(self, paths: Iterable[Path]) -> None:
        """Each file's content, even if it is a link."""
        for path in paths:
            with open(path, "rb") as file:
                info = tarfile.TarInfo(_inner(path))
                status = os.fstat(file.fileno())
                info.size, info.mtime = status.st_size, int(status.st_mtime)
                info.mode = 0o755 if status.st_mode & 0o100 else 0o644
                self._tar.addfile(_owned_by_root(info), file)

    def add_text(self, path: str | Path, text: str) -> None:
        data = os.fsencode(text)
        info = tarfile.TarInfo(_inner(path))
        info.size, info.mode = len(data), 0o755
        self._tar.addfile(info, io.BytesIO(data))

    def add_entry(self, path: str | Path, kind: bytes, mode: int, points_to: str = "") -> None:
        info = tarfile.TarInfo(_inner(path))
        info.type, info.mode, info.linkname = kind, mode, points_to
        self._tar.addfile(info)

    def finish(self) -> IO[bytes]:
        """End the archive, and give its file to read."""
        self._tar.close()
        self._file.seek(0)
        return self._file


@contextlib.contextmanager
def archive() -> Iterator[Archive]:
    with tempfile.TemporaryFile() as file, tarfile.open(fileobj=file, mode="w") as tar:
        yield Archive(tar, file)


def _inner(path: str | Path) -> str:
    return str(PurePosixPath(path).relative_to("/"))


def _owned_by_root(info: tarfile.TarInfo) -> tarfile.TarInfo:
    check_stop()
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    return info


def files_below(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def working_files(project: Project, folders: Iterable[Path]) -> list[Path]:
    """The project without its goldens, and the folders that are edited in place."""
    files = project_files(project.root, project.root / project.golden)
    for folder in folders:
        if not folder.is_relative_to(project.root):
            files += project_files(folder)
    return list(dict.fromkeys(files))


def read_survey(output: str, where: str) -> dict[str, str]:
    try:
        facts: dict[str, str] = json.loads(output.strip().rpartition("\n")[2])
    except ValueError:
        raise Unavailable(f"{where} has no working Python: {output.strip()[-200:]}") from None
    if tuple(map(int, facts["python"].split(".")[:2])) < (3, 11):
        raise Unavailable(f"{where} has Python {facts['python']}; set `python` to 3.11 or later")
    return facts


def libraries(
    project: Project, profile: Profile, facts: dict[str, str], progress: Progress
) -> tuple[list[Path], list[Path]]:
    """For a Python of the user's own: the folders to send, and those of them for its PYTHONPATH."""
    if profile.packages:
        raise Unavailable("`packages` can't be added to an image or a host of your own")
    linked = dependencies.provide(progress)
    sent, path = [linked], [linked / dependencies.BOOT, linked / dependencies.ESSENTIAL]
    if profile.requirements:
        wheels = requirements.Platform(facts["machine"], facts["python"], facts.get("libc", ""))
        site = requirements.provide(profile.requirements, wheels, project.root, progress)
        sent, path = [*sent, site], [*path, site]
    return sent, path
