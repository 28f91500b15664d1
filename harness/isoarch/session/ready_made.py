"""Seeing that a side of `--against` used a program or a library that was built outside its tree.

Both sides would use that one file, and so agree whatever has changed in its sources.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from isoarch.record.elf import head_of, is_compiled
from isoarch.record.wire import Against
from isoarch.session.host_tools import SHELLS, is_tool

_BUILD_RECORDS = ("CMakeCache.txt", "meson-info/meson-info.json", "config.status")
_SAFE_PLACES = re.compile(
    r"^/(usr/(?!local/)|s?bin/|lib\w*/|snap/|nix/store/|opt/(intel|rh|rocm[-\d.]*)/)"
    r"|/(node_modules|lib-dynload|Cellar|cuda[-\d.]*|nvidia|\.?rustup|pkg/tool|lib(exec)?/gcc)/"
    # What is named by a digest of its sources, as in the caches of Go and PyTorch.
    r"|(cache|/go-build|/torchinductor)[^/]*/(.*/)?[0-9A-Za-z]{40,}\b"
)
_COMPILERS = re.compile(
    r"(\w+-)*?(cc|c\+\+|gcc|g\+\+|cpp|clang(\+\+)?|gfortran|flang|nvcc|ptxas|as|ld(\.\w+)?|lld|mold"
    r"|cargo|rustc|rustdoc|rustup|go|zig|tcc|javac|sccache)(-[\d.]+)?"
)
_INTERPRETERS = re.compile(
    r"(python|pypy|node|deno|bun|perl|ruby|php|lua|luajit|java|julia|R|Rscript|uv|tclsh)[\d.]*t?"
)
_RUNTIMES = re.compile(
    r"isoarch-[\w-]+\.so|lib(python[\d.]+t?|stdc\+\+|c\+\+(abi)?|gcc_s|g?omp|gfortran|quadmath"
    r"|[altm]san|ubsan)\.so[\d.]*"
)


def now() -> int:
    """By the clock that files get their times from."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_ctime_ns


def is_an_interpreter(name: str) -> bool:
    return name in SHELLS or bool(_INTERPRETERS.fullmatch(name))


class ReadyMade:
    def __init__(
        self, against: Against, allowed: Iterable[str], is_own: Callable[[Path], bool], since: int
    ) -> None:
        """What was written after `since` is this side's own build."""
        self._against, self._allowed = against, set(allowed)
        self._is_own, self._since = is_own, since

    def is_a_build_folder(self, path: Path) -> bool:
        """Whether it lies in one that CMake, meson or configure made for the checkout."""
        if self._belongs(path):
            return False
        records = (folder / name for folder in (path, *path.parents) for name in _BUILD_RECORDS)
        named = re.compile(re.escape(os.fsencode(self._against.checkout)) + rb"(?![\w.+-])")
        return any(named.search(_read(each)) for each in records)

    def is_compiled(self, path: str, started_as: str = "", loaded_by: str = "") -> bool:
        """Whether this program or library may have been compiled from what has changed."""
        if not self._against.rebuilds or not (real := self._outside(path, started_as)):
            return False
        # A script that can't load our library is logged under its own name.
        if os.access(real, os.R_OK) and not is_compiled(head_of(real)):
            return False
        if self._is_packaged(real):
            return False
        if self.is_a_build_folder(real):
            return True
        user = os.path.basename(loaded_by)
        if user and not is_an_interpreter(user) and (user in self._allowed or _is_known(loaded_by)):
            return False
        is_known = _is_known(path) or is_an_interpreter(real.name) or _RUNTIMES.fullmatch(real.name)
        return not (is_known or self._is_new(real))

    def is_a_copy(self, script: str) -> bool:
        """Whether it was installed or configured from a script that has changed."""
        if not (real := self._outside(script)) or self._is_new(real):
            return False
        if is_compiled(data := _read(real)):
            return False
        if hashlib.sha256(data).hexdigest() in self._against.digests:
            return True
        return real.name.partition(".")[0] in self._against.stems and self.is_a_build_folder(real)

    def _outside(self, path: str, started_as: str = "") -> Path | None:
        """One that is gone can't have served both sides."""
        real = Path(os.path.realpath(path))
        is_allowed = self._allowed & {real.name, Path(path).name, Path(started_as).name}
        is_safe = is_allowed or _SAFE_PLACES.search(str(real)) or self._belongs(real)
        return None if is_safe or not os.path.isfile(real) else real

    def _belongs(self, path: Path) -> bool:
        return self._is_own(path) or any(map(path.is_relative_to, self._against.own))

    def _is_new(self, path: Path) -> bool:
        status = path.stat()
        # A copy may keep its original's time.
        is_temporary = path.is_relative_to(os.path.realpath(tempfile.gettempdir()))
        is_a_copy = is_temporary and path.parent.stat().st_mtime_ns >= self._since
        return (status.st_ctime_ns if is_a_copy else status.st_mtime_ns) >= self._since

    def _is_packaged(self, path: Path) -> bool:
        """Whether pip or conda installed it, and from another project."""
        prefix = path.parent.parent
        sites = (*path.parents, *prefix.glob("lib*/python*/*-packages"))
        if any(str(path) in _installed_by_pip(site, self._against) for site in sites):
            return True
        return any(
            b'"%s"' % os.fsencode(path.relative_to(folder)) in _installed_by_conda(folder)
            for folder in path.parents
        )


def _is_known(program: str) -> bool:
    return is_tool(program, ()) or bool(_COMPILERS.fullmatch(os.path.basename(program)))


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return head_of(path, 1 << 24) if path.is_file() else b""
    return b""


@functools.cache
def _installed_by_pip(site: Path, against: Against) -> set[str]:
    found: set[str] = set()
    from_here = re.compile(re.escape(Path(against.checkout).as_uri().encode()) + rb'["/]')
    for folder in site.glob("*.dist-info"):
        is_named = folder.name.partition("-")[0].lower() in against.packages
        if not (is_named or from_here.search(_read(folder / "direct_url.json"))):
            lines = os.fsdecode(_read(folder / "RECORD")).splitlines()
            found.update(os.path.normpath(f"{site}/{line.rsplit(',', 2)[0]}") for line in lines)
    return found


@functools.cache
def _installed_by_conda(prefix: Path) -> bytes:
    return b"".join(map(_read, prefix.glob("conda-meta/*.json")))
