"""The cache of provisioned things. An entry is whole or absent, whatever happens meanwhile."""

from __future__ import annotations

import atexit
import contextlib
import filecmp
import functools
import hashlib
import itertools
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import platformdirs

from isoarch.copying import remove_tree
from isoarch.errors import IsoarchError
from isoarch.targets.process import check_stop
from isoarch.targets.target import Progress

LAYOUT = 1
"""Part of every key. Raise it when the way that entries are built changes."""
_WHOLE = ".whole"
_MARKS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


def cache_root() -> Path:
    root = Path(
        os.environ.get("ISOARCH_CACHE") or platformdirs.user_cache_dir("isoarch")
    ).absolute()
    return root if re.fullmatch(r"[\w/.+-]+", str(root), re.ASCII) else _plain_alias(root)


@functools.cache
def _plain_alias(root: Path) -> Path:
    """A link to `root`. CC, LD_PRELOAD and PATH can't quote a space, a comma or a colon."""
    links = Path(f"/tmp/isoarch-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise IsoarchError(
            f"{links} is not yours alone. Remove it, or set ISOARCH_CACHE to a plain path."
        )
    root.mkdir(parents=True, exist_ok=True)
    alias = links / hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    with contextlib.suppress(FileExistsError):
        alias.symlink_to(root)
    return alias


def entry(kind: str, *key: object) -> Path:
    """Where the thing that `key` describes is kept."""
    digest = hashlib.sha256(repr((LAYOUT, key)).encode()).hexdigest()[:12]
    return cache_root() / "targets" / f"{kind}-{digest}"


def scratch(kind: str, apart_from: Path, *key: object) -> Path:
    """A temporary folder for this run, outside `apart_from` if that can be.

    Kept builds have its path in them, so each run gets the same one, or else the next.
    """
    folders = (tempfile.gettempdir(), "/var/tmp", "/tmp")
    apart = (f for f in folders if not Path(f).resolve().is_relative_to(apart_from))
    parent = next(filter(lambda folder: os.access(folder, os.W_OK), apart), folders[0])
    for number in itertools.count():
        with contextlib.suppress(FileExistsError):
            (place := Path(parent, entry(kind, apart_from, *key, number).name)).mkdir(mode=0o700)
            break
    atexit.register(remove_tree, place)
    return place


def is_built(path: Path) -> bool:
    return (path / _WHOLE).exists()


def provide(path: Path, build: Callable[[Path], None], progress: Progress) -> Path:
    """Have `build` fill an empty folder, and move that to `path`, unless it is there already."""
    if is_built(path):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    # CI systems cache only folders inside the checkout, where this must not pass for the project.
    for name, text in _MARKS.items():
        with contextlib.suppress(FileExistsError), open(path.parent / name, "x") as file:
            file.write(text)
    with _locked(path.with_name(f"{path.name}.lock"), progress):
        if not is_built(path):
            staging = path.with_name(f"{path.name}.partial")
            for leftover in (staging, path):
                shutil.rmtree(leftover, ignore_errors=True)
            staging.mkdir()
            try:
                build(staging)
                (staging / _WHOLE).touch()
                staging.rename(path)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return path


def built(kind: str) -> list[Path]:
    """All the whole entries of one kind."""
    return sorted(filter(is_built, (cache_root() / "targets").glob(f"{kind}-{'?' * 12}")))


def link_tree(source: Path, folder: Path) -> None:
    """Add an entry's files to `folder` as hard links. Replace such a file; never write to it."""

    def link(original: str, new: str) -> None:
        check_stop()
        if original != str(source / _WHOLE) and not os.path.lexists(new):
            try:
                os.link(original, new)
            except OSError:
                shutil.copy2(original, new)

    shutil.copytree(source, folder, symlinks=True, copy_function=link, dirs_exist_ok=True)


def share_files(folder: Path, others: Sequence[Path]) -> None:
    """Make each file a hard link, where one of the `others` has the same at the same place."""
    for at, _, names in os.walk(folder) if others else ():
        check_stop()
        beside = [other / os.path.relpath(at, folder) for other in others]
        beside = [each for each in beside if each.is_dir()]
        for path in (Path(at, name) for name in names if beside):
            own = path.lstat()
            for twin in (each / path.name for each in beside if own.st_nlink == 1):
                with contextlib.suppress(OSError):
                    alike = stat.S_ISREG(own.st_mode) and twin.lstat().st_mode == own.st_mode
                    if alike and filecmp.cmp(path, twin, shallow=False):
                        os.link(twin, folder / ".link")
                        os.replace(folder / ".link", path)
                        break


@contextlib.contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except filelock.Timeout:
            check_stop()
            progress("waiting for another provisioning", None, slow=True)
    try:
        yield
    finally:
        lock.release()
