"""Building the tar files in which things are sent to a container or a remote host."""

from __future__ import annotations

import contextlib
import io
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from isoarch.targets.process import check_stop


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
