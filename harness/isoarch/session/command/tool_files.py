"""The logs and caches that build tools and test runners keep for themselves. They are no values."""

from __future__ import annotations

import re
from pathlib import Path

from isoarch.record.elf import head_of, is_compiled

_ANYWHERE = re.compile(
    r"(^|/)(__pycache__|\.pytest_cache|\.hypothesis|\.mypy_cache|\.ruff_cache|\.git|\.ccache"
    r"|CMakeFiles|autom4te\.cache|meson-(logs|private|info)"
    r"|\.ninja_(log|deps)|\.lit_test_times\.txt|node_modules/\.cache)(/|$)"
    r"|(^|/)(\.cargo|\.?rustup)/(\.global-cache[\w-]*|\.package-cache[\w-]*|(registry|git|tmp)/.*)$"
    r"|/(kernels/[0-9a-f]{40}\.[^/]+|targets/[\w-]+-[0-9a-f]{12}(/.*|\.lock)?)$"
)
_CARGOS = r"\.rustc_info\.json|\.rustdoc_fingerprint\.json|CACHEDIR\.TAG|tmp"
_BELOW = {
    "CMakeCache.txt": r"CMakeCache\.txt|compile_commands\.json|build\.ninja|install_manifest\.txt"
    r"|\.cmake(/api.*)?|DartConfiguration\.tcl"
    r"|(.*/)?(Makefile|cmake_install\.cmake|CTestTestfile\.cmake)",
    "Testing/Temporary": r"Testing(/Temporary(/(LastTest|CTest)[\w.]+)?)?",
    "meson-private": r"build\.ninja|compile_commands\.json|\.gitignore|\.hgignore|CACHEDIR\.TAG",
    "config.status": r"config\.(log|status|cache)"
    r"|(.*/)?(test-suite\.log|\.deps(/.*\.(Po|Plo|dirstamp))?)",
    ".rustc_info.json": _CARGOS,
    ".cross/.rustc_info.json": rf"\.cross(/.*)?|{_CARGOS}",
    ".fingerprint": r"(\.fingerprint|incremental|build|deps)(/.*)?|examples|\.cargo[\w-]*-lock"
    r"|(examples/)?[^/]+\.d",
}
"""By a file that shows a folder to be that tool's: what is the tool's own in there."""
TESTS_OUTPUT = ("Testing/Temporary/LastTest.log", "meson-logs/testlog.txt")
"""These logs alone hold what a runner's tests printed, so they are listed as unexamined."""
_GFORTRANS_MODULE = rb"\x1f\x8b\x08\0{6}\x03"
_BY_CONTENT = {
    ".d": re.compile(rb"[^\s:]+\.(o|obj|lo|d|rmeta|rlib)\b[^:\n]*: "),
    ".la": re.compile(rb"# \S+ - a libtool library file\n"),
    ".lai": re.compile(rb"# \S+ - a libtool library file\n"),
    ".mod": re.compile(_GFORTRANS_MODULE),
    ".smod": re.compile(_GFORTRANS_MODULE),
    "": re.compile(rb"#! ?/bin/\w+\n\n# \S+ - temporary wrapper script for \S+\n# Generated"),
}


def is_cargos_product(path: Path) -> bool:
    """`cargo run` and `cargo test` leave these on the way, so they count only if they are named."""
    folder = path.parent.parent if path.parent.name == "examples" else path.parent
    return (folder / ".fingerprint").is_dir() and is_compiled(head_of(path))


def is_a_device(path: Path) -> bool:
    return str(path).startswith(("/dev/", "/proc/", "/sys/")) and not path.is_relative_to(
        "/dev/shm"
    )


def is_a_tools_own(path: Path, top: Path) -> bool:
    return is_a_log(path, top) or is_a_by_product(path)


def is_a_log(path: Path, top: Path) -> bool:
    """Or a cache, going by its name and what stands beside it."""
    name = path.relative_to(top).as_posix()
    if _ANYWHERE.search(name):
        return True
    for folder in (top / parent for parent in path.relative_to(top).parents):
        below = path.relative_to(folder).as_posix()
        if any(re.fullmatch(own, below) and (folder / s).exists() for s, own in _BELOW.items()):
            return True
    return False


def is_a_by_product(path: Path) -> bool:
    """What a compiler or libtool writes beside an object, and is as much the target's own."""
    start = _BY_CONTENT.get(path.suffix)
    return bool(start and path.is_file() and start.match(head_of(path, 1024)))
