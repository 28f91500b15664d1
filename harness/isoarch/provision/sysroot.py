"""A sysroot: Debian's Python, numpy and a profile's packages, for one architecture."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from isoarch.provision import cache, debian
from isoarch.targets.arches import Arch
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import Progress

BASE = ("python3", "python3-numpy", "libpython3-dev", "libstdc++6", "libgomp1")
# What update-alternatives would choose, best first.
_BLAS = ("openblas-pthread", "openblas-openmp", "openblas-serial", "atlas", "blas", "lapack")


@dataclass(frozen=True)
class Sysroot:
    arch: Arch
    path: Path
    python: str
    """The interpreter's name, such as python3.11."""

    @property
    def site(self) -> Path:
        return self.path / "usr/lib/python3/dist-packages"


def location(arch: Arch, packages: tuple[str, ...]) -> Path:
    return cache.entry(f"sysroot-{arch.machine}", debian.suite(), sorted({*BASE, *packages}))


def provide(arch: Arch, packages: tuple[str, ...], progress: Progress) -> Sysroot:
    """It shares files with the architecture's other sysroots, and so costs only what is new."""

    def build(root: Path) -> None:
        label, others = f"the {arch.machine} sysroot", cache.built(f"sysroot-{arch.machine}")
        debian.unpack(arch.debian, BASE + packages, root, label, progress, others)
        _link_alternatives(root / "usr/lib" / arch.multiarch)
        _shed_host_folders(root)
        _relocate_matplotlib(root)
        progress("compiling bytecode", None)
        _compile_bytecode(root)
        cache.share_files(root, others)

    path = cache.provide(location(arch, packages), build, progress)
    return Sysroot(arch, path, _python_name(path))


def _python_name(root: Path) -> str:
    return (root / "usr/bin/python3").readlink().name


def _link_alternatives(libraries: Path) -> None:
    # The sysroot that this one was made from may have had a lesser choice.
    for link in libraries.glob("lib*.so*"):
        if link.is_symlink() and str(link.readlink().parent) in _BLAS:
            link.unlink()
    for folder in _BLAS:
        for library in sorted((libraries / folder).glob("lib*.so*")):
            with contextlib.suppress(FileExistsError):
                (libraries / library.name).symlink_to(f"{folder}/{library.name}")


def _shed_host_folders(root: Path) -> None:
    # qemu looks every absolute path up in the sysroot first, so these would hide the host's.
    for name in ("dev", "home", "media", "mnt", "opt", "proc", "root", "run", "srv", "sys", "tmp"):
        shutil.rmtree(root / name, ignore_errors=True)
    shutil.rmtree(root / "var", ignore_errors=True)
    # The host's own cache lists the host's libraries.
    (root / "etc/ld.so.cache").touch()


def _relocate_matplotlib(root: Path) -> None:
    """Debian's looks for its data in /usr/share and /etc, which may be the host's."""
    site = root / "usr/lib/python3/dist-packages"
    beside = site / "matplotlib/mpl-data"
    if beside.parent.is_dir() and not os.path.lexists(beside):
        beside.symlink_to("../../../../share/matplotlib/mpl-data")
        data = 'sys.base_prefix + "/share/matplotlib/mpl-data"'
        line = f'import os, sys; os.environ.setdefault("MATPLOTLIBRC", {data})\n'
        (site / "isoarch-matplotlib.pth").write_text(line)


def _compile_bytecode(root: Path) -> None:
    """Bytecode is the same on every architecture, and saves three quarters of a start.

    With no interpreter of that version on the host, the target writes it as it goes.
    """
    name = _python_name(root)
    same = name == "python{}.{}".format(*sys.version_info)
    python = sys.executable if same else shutil.which(name, path=os.defpath)
    if python is None:
        return
    folders = [root / "usr/lib" / name, root / "usr/lib/python3"]
    tag = name.replace("python", "cpython-").replace(".", "")
    sources = (path for folder in folders for path in folder.rglob("*.py"))
    new = [p for p in sources if not (p.parent / f"__pycache__/{p.stem}.{tag}.pyc").exists()]
    options = ["-qq", "-x", "/tests?/", "--invalidation-mode", "unchecked-hash", "-s", str(root)]
    # It fails on files that are not Python 3 on purpose, which nothing imports.
    with tempfile.TemporaryFile() as listing, contextlib.suppress(CommandFailed):
        listing.writelines(os.fsencode(path) + b"\n" for path in new)
        listing.seek(0)
        run([python, "-I", "-m", "compileall", *options, "-i", "-"], stdin=listing)
