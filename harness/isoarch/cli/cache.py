"""`isoarch cache`."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Annotated

import typer

from isoarch.errors import IsoarchError
from isoarch.provision.cache import cache_root
from isoarch.wording import did_you_mean, plain

PARTS = {
    "targets": "sysroots, compilers, packages and built extensions",
    "kernels": "the engine's compiled kernels",
    "runs": "each project's last differences, for `isoarch review`",
    "remote": "packages that other machines sent here over ssh",
}
"""Nothing else in the folder is ours to delete."""


def command(
    parts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PART]...", help=f"{', '.join(PARTS)}. By default, all."),
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete them. Let no run be going.")
    ] = False,
) -> None:
    """Show what isoarch keeps on disk, or delete it. All of it is made again when it is needed."""
    for name in parts or ():
        if name not in PARTS:
            raise IsoarchError(f'the cache has no part "{name}". {did_you_mean(name, PARTS)}')
    root = cache_root().resolve()
    print(plain(str(root)))
    for name in parts or PARTS:
        size = _size(root / name)
        if clear and (root / name).exists():
            shutil.rmtree(root / name)
        print(f"  {name:8} {size / 1e6:9,.1f} MB  {'deleted' if clear else PARTS[name]}")


def _size(folder: Path) -> int:
    files = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size for path in files)
