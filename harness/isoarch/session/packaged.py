"""Whether a package manager installed a file: pip, conda or dpkg."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from isoarch.record.elf import start_of
from isoarch.record.wire import Against

DPKG = Path("/var/lib/dpkg/info")
_SYSTEM = re.compile(r"/(usr/(?!local/)|s?bin/|lib\w*/)")


def is_packaged(path: Path, against: Against) -> bool:
    """pip's copy of the project itself does not count."""
    if _SYSTEM.match(str(path)) and _is_the_systems(path, DPKG):
        return True
    sites = (*path.parents, *path.parent.parent.glob("lib*/python*/*-packages"))
    return any(str(path) in _installed_by_pip(site, against) for site in sites) or any(
        b'"%s"' % os.fsencode(path.relative_to(folder)) in _installed_by_conda(folder)
        for folder in path.parents
    )


def _is_the_systems(path: Path, database: Path) -> bool:
    """Without dpkg there is no telling, so the place alone decides."""
    if not (packages := _installed_by_dpkg(database)):
        return True
    # A package may list /lib/x for what is now /usr/lib/x.
    line = os.fsencode(f"{str(path).removeprefix('/usr')}\n")
    # `make install` over a package's file leaves it newer than the package's list.
    changed = path.stat().st_mtime_ns
    return any(
        changed <= time and (b"\n" + line in files or b"\n/usr" + line in files)
        for time, files in packages
    )


@functools.cache
def _installed_by_dpkg(database: Path) -> list[tuple[int, bytes]]:
    """When each package was unpacked, and its files."""
    return [(each.stat().st_mtime_ns, start_of(each)) for each in database.glob("*.list")]


@functools.cache
def _installed_by_pip(site: Path, against: Against) -> set[str]:
    found: set[str] = set()
    from_here = re.compile(re.escape(Path(against.checkout).as_uri().encode()) + rb'["/]')
    for folder in site.glob("*.dist-info"):
        is_named = folder.name.partition("-")[0].lower() in against.packages
        if not (is_named or from_here.search(start_of(folder / "direct_url.json"))):
            lines = os.fsdecode(start_of(folder / "RECORD")).splitlines()
            found.update(os.path.normpath(f"{site}/{line.rsplit(',', 2)[0]}") for line in lines)
    return found


@functools.cache
def _installed_by_conda(prefix: Path) -> bytes:
    return b"".join(map(start_of, prefix.glob("conda-meta/*.json")))
