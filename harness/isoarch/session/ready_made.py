"""Seeing that a side of `--against` used a build of the project from outside its own tree.

Both sides would use that one file, and so agree whatever has changed in its sources.
"""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from isoarch.copying import PATH_END
from isoarch.record.elf import head_of, is_compiled, start_of
from isoarch.record.wire import Against
from isoarch.session.host_tools import SHELLS, is_tool
from isoarch.session.packaged import is_packaged

_BUILD_RECORDS = ("CMakeCache.txt", "meson-info/meson-info.json", "config.status")
_THIRD_PARTY_PLACES = re.compile(
    r"^/(snap|nix/store|opt/(intel|rh|rocm[-\d.]*))/"
    r"|/(node_modules|lib-dynload|Cellar|cuda[-\d.]*|nvidia|\.?rustup|registry/src|pkg/(tool|mod)"
    r"|lib(exec)?/(gcc|clang)|\.conan2?|vcpkg(_installed)?|opt/spack)/"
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
    r"(isoarch-[\w-]+|ld-linux[\w-]*|ld64|lib(c|m|dl|rt|pthread|python[\d.]+t?|stdc\+\+|c\+\+(abi)?"
    r"|gcc_s|g?omp|gfortran|quadmath|[altm]san|ubsan|cuda|nvidia[\w-]*))\.(so[\d.]*|a)|nvidia-smi"
)
_NEVER_COMPILED = (".py", ".pyc", ".h", ".hpp")
"""Most of what a run reads, which is thus spared a look."""
_FEWEST_LINES, _SAMPLED_LINES = 4, 16


def now() -> int:
    """By the clock that files get their times from."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_ctime_ns


def is_an_interpreter(name: str) -> bool:
    return name in SHELLS or bool(_INTERPRETERS.fullmatch(name))


def stem_of(path: str | Path) -> str:
    """The file's name up to the first dot, which an installed copy keeps."""
    return os.path.basename(path).partition(".")[0]


def products_among(files: Iterable[Path]) -> set[str]:
    """The names of the programs and libraries. Python's extensions often share theirs by chance."""
    named = (path for path in files if not path.suffix or path.name.startswith("lib"))
    found = (path for path in named if ".cpython-" not in path.name and os.access(path, os.R_OK))
    return {_product_name(path) for path in found if path.is_file() and is_compiled(head_of(path))}


def _product_name(path: str | Path) -> str:
    """A program's name, or a library's without its ending and version."""
    return re.sub(r"^(lib.+?)(-[\d.]+)?\.(a|so[\d.]*)$", r"\1", os.path.basename(path))


def sample_of(text: bytes) -> tuple[int, ...]:
    """Hashes of some of its lines, most of which another version of the file has too."""
    lines = sorted(_lines_of(text))
    return tuple(lines[:_SAMPLED_LINES]) if len(lines) >= _FEWEST_LINES else ()


def _lines_of(text: bytes) -> set[int]:
    return {zlib.crc32(line) for each in text.splitlines() if len(line := each.strip()) > 8}


@dataclass(frozen=True)
class ReadyMade:
    against: Against
    allowed: Collection[str]
    """The names under `host_programs`."""
    is_own: Callable[[Path], bool]
    since: int
    """What was written after this time is this side's own build."""
    products: Collection[str] = ()
    """The names of the programs and libraries that this side's build made."""
    building: bool = False
    """A build may use the system's make or cc, even if the project is one too."""

    def is_a_build_folder(self, path: Path) -> bool:
        """Whether it lies in one that CMake, meson or configure made for the checkout."""
        if self._belongs(path):
            return False
        records = (folder / name for folder in (path, *path.parents) for name in _BUILD_RECORDS)
        named = re.compile(re.escape(os.fsencode(self.against.checkout)) + PATH_END.encode())
        return any(named.search(start_of(each)) for each in records)

    def is_compiled(self, path: str, started_as: str = "", loaded_by: str = "") -> bool:
        """Whether this program or library may have been compiled from what has changed."""
        if not self.against.rebuilds or path.endswith(_NEVER_COMPILED):
            return False
        if not (real := self._outside(path, started_as)) or _RUNTIMES.fullmatch(real.name):
            return False
        # A script that can't load our library is logged under its own name.
        if os.access(real, os.R_OK) and not is_compiled(head_of(real)):
            return False
        user = os.path.basename(loaded_by)
        serves_a_tool = bool(user) and (user in self.allowed or _is_a_tool(loaded_by))
        if (serves_a_tool and not is_an_interpreter(user)) or started_as == "sh":
            return self.is_a_build_folder(real)
        is_known = _is_a_tool(path) or is_an_interpreter(real.name)
        names = {_product_name(each) for each in (real, started_as) if each}
        is_namesake = any(name in self.against.products or name in self.products for name in names)
        if is_namesake and not (is_known and self.building):
            return not self._is_new(real)
        if self._is_third_party(real):
            return False
        return self.is_a_build_folder(real) or not (is_known or self._is_new(real))

    def is_a_copy(self, path: str) -> bool:
        """Whether it was installed or configured from a script or a header that has changed."""
        if not (real := self._outside(path)) or self._is_new(real):
            return False
        if is_compiled(data := start_of(real)):
            return False
        samples = [sample for stem, sample in self.against.samples if stem == stem_of(real)]
        lines = _lines_of(data) if samples else set()
        is_alike = any(2 * len(lines.intersection(each)) > len(each) for each in samples)
        if is_alike or hashlib.sha256(data).hexdigest() in self.against.digests:
            # A project may bundle another's module, but a header is found in place of its own.
            return "include" in real.parts or not self._is_third_party(real)
        return bool(samples) and self.is_a_build_folder(real)

    def _outside(self, path: str, started_as: str = "") -> Path | None:
        """Its real path, unless it is allowed, is this side's own, or is gone."""
        real = Path(os.path.realpath(path))
        is_allowed = any(Path(each).name in self.allowed for each in (real, path, started_as))
        return None if is_allowed or self._belongs(real) or not os.path.isfile(real) else real

    def _belongs(self, path: Path) -> bool:
        return self.is_own(path) or any(map(path.is_relative_to, self.against.own))

    def _is_third_party(self, path: Path) -> bool:
        return bool(_THIRD_PARTY_PLACES.search(str(path))) or is_packaged(path, self.against)

    def _is_new(self, path: Path) -> bool:
        status = path.stat()
        # A copy may keep its original's time.
        is_temporary = path.is_relative_to(os.path.realpath(tempfile.gettempdir()))
        is_a_copy = is_temporary and path.parent.stat().st_mtime_ns >= self.since
        return (status.st_ctime_ns if is_a_copy else status.st_mtime_ns) >= self.since


def _is_a_tool(program: str) -> bool:
    return is_tool(program, ()) or bool(_COMPILERS.fullmatch(os.path.basename(program)))
