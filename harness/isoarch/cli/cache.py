"""`isoarch cache`."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from isoarch.errors import IsoarchError
from isoarch.matrix import archive
from isoarch.provision.cache import cache_root
from isoarch.wording import did_you_mean, plain


class _Part(NamedTuple):
    holds: str
    names: str
    """A pattern for our entries' names. The folder may also hold the user's files."""
    sign: str = ""
    """A file that such an entry must hold as well."""


PARTS = {
    "targets": _Part(
        "sysroots, compilers, packages, built extensions and the builds of --run",
        r"[\w-]+-[0-9a-f]{12}(\.lock|\.partial)?",
    ),
    "kernels": _Part("the engine's compiled kernels", r"[0-9a-f]{40}\.(so|cubin|\w{16}\.partial)"),
    "runs": _Part(
        "each project's last differences, for `isoarch review`",
        r"[0-9a-f]{16}",
        f"*/{archive.MANIFEST}",
    ),
    "remote": _Part(
        "packages that other machines sent here over ssh",
        r"run-[0-9a-f]{32}(-moved)?|dependencies-[0-9a-f]{12}(\+[\w-]+)?(\.\d+)?",
    ),
}


def command(
    parts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PART]...", help=f"{', '.join(PARTS)}. By default, all."),
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete them. Don't do it during a run.")
    ] = False,
) -> None:
    """Show what isoarch keeps on disk, or delete it. All of it is made again when it is needed."""
    for name in parts or ():
        if name not in PARTS:
            raise IsoarchError(f'the cache has no part "{name}". {did_you_mean(name, PARTS)}')
    root = cache_root().resolve()
    print(plain(str(root)))
    for name in parts or PARTS:
        entries = _entries(root / name, PARTS[name])
        size = _size(entries)
        for entry in entries if clear else ():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        print(f"  {name:8} {size / 1e6:9,.1f} MB  {'deleted' if clear else PARTS[name].holds}")


def _entries(folder: Path, part: _Part) -> list[Path]:
    named = (path for path in folder.glob("*") if re.fullmatch(part.names, path.name))
    return [path for path in named if not part.sign or any(path.glob(part.sign))]


def _size(entries: list[Path]) -> int:
    """Sysroots share files, which count once."""
    files = (Path(at, n) for entry in entries for at, _, names in os.walk(entry) for n in names)
    found = (path.lstat() for path in (*entries, *files) if not path.is_dir())
    return sum({status.st_ino: status.st_size for status in found}.values())
