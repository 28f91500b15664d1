"""What a build took from outside the copy of the project, as `shims/reads.h` lists it."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from isoarch.record.elf import head_of
from isoarch.record.secrets import SECRET_FILE
from isoarch.session import followed
from isoarch.session.command.tool_files import is_a_device, is_a_tools_own

READS = "ISOARCH_READS"
Mark = tuple[int, ...]
Inputs = dict[tuple[str, bool], tuple[str, str, Mark | None]]
"""By a path and whether it was opened: its `readlink`, its `realpath` and its `mark`.

The mark is None for a file that the sources' digest covers."""
_ALWAYS = ("/var/lib/dpkg/status", "/etc/ld.so.cache")
"""They stand in for the libraries that programs load with dlopen, which is not logged."""
_GO_NOTE = b"\x04\0\0\0Go\0\0"
_CODE = (".py", ".pyc", ".h", ".c", ".cc", ".cpp", ".hpp", ".rs", ".o", ".d", ".crt")


def mark(path: str | Path, opened: bool = True) -> Mark:
    """It changes whenever the file does, since no program can set a ctime."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    if stat.S_ISDIR(status.st_mode) and not opened:
        return (status.st_mode,)
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def are_unchanged(inputs: Inputs) -> bool:
    return all(
        _route(path) == (text, real) and (before is None or mark(path, opened) == before)
        for (path, opened), (text, real, before) in inputs.items()
    )


def _route(path: str) -> tuple[str, str]:
    """What `readlink` and `realpath` say of it."""
    return os.readlink(path) if os.path.islink(path) else "", os.path.realpath(path)


def is_shared_by_tools(path: Path) -> bool:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return path.is_relative_to(cache) or is_a_tools_own(path, Path("/"))


def is_a_secret(path: str, *, exists: bool = False) -> bool:
    named = SECRET_FILE.fullmatch(os.path.basename(path)) and not path.endswith(_CODE)
    public = path.startswith(("/usr/share/", "/usr/lib/", "/etc/ssl/certs/"))
    return bool(named) and not public and (exists or os.path.isfile(path))


def inputs_of(
    reads: bytes,
    log: Sequence[followed.Entry],
    original_of: Callable[[str], str],
    is_accounted_for: Callable[[Path, bool], bool],
    since: int,
) -> Inputs | None:
    """None if the build did what we can't account for, so that it must always be done again."""
    entries = {(entry[:1], os.fsdecode(entry[1:])) for entry in reads.split(b"\0")[:-1]}
    if any(how not in b"rsl" for how, _ in entries) or any(map(_goes_unseen, log)):
        return None
    # Through a link that leads outside, the build may have looked for anything.
    ends = (Path(os.path.realpath(original_of(path))) for how, path in entries if how == b"l")
    if not all(is_a_device(end) or is_accounted_for(end, True) for end in ends):
        return None
    paths = {(original_of(path), how == b"r") for how, path in entries}
    if any(opened and is_a_secret(path) for path, opened in paths):
        return None
    paths |= {(original_of(entry.path), True) for entry in log if entry.is_a_program}
    written = {os.path.realpath(original_of(e.path)) for e in log if e.kind is followed.Kind.FILE}
    found: Inputs = {}
    for path, opened in {*paths, *_opened(_ALWAYS), *_opened(written)}:
        route = _route(path)
        real, named = Path(route[1]), Path(os.path.normpath(path))
        if is_a_device(named):
            continue
        is_outside = not is_accounted_for(named, opened)
        if is_outside and route[0] and os.lstat(path).st_ctime_ns >= since:
            return None
        if is_a_device(real) or is_accounted_for(real, opened):
            if is_outside:
                found[path, opened] = (*route, None)
            continue
        if str(real) in written:
            if real.exists() and not is_shared_by_tools(real):
                return None
            continue
        found[path, opened] = (*route, now := mark(path, opened))
        # It changed while the build ran, which may have read it before that.
        if len(now) > 1 and now[-1] >= since:
            return None
    return found


def _goes_unseen(entry: followed.Entry) -> bool:
    """Go's programs make their own system calls, even where they load the C library."""
    path = Path(entry.path)
    is_go = entry.is_a_program and path.is_file() and _GO_NOTE in head_of(path, 1 << 13)
    return entry.is_static or is_go


def _opened(paths: Iterable[str]) -> Iterable[tuple[str, bool]]:
    return ((path, True) for path in paths)
