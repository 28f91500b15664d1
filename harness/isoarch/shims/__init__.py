"""The sources of the libraries that are preloaded into a target's programs."""

from __future__ import annotations

from pathlib import Path

FOLLOW = "follow"
"""It accounts for each program. Each of the others varies one factor."""
_FOR_LINES = {"callers", "order", "surroundings"}
"""They serve the search for a line, which is made only on this machine."""
_SOURCES = Path(__file__).parent
# Without -fno-builtin, the compiler turns a malloc and a memset into a call of calloc itself.
FLAGS = (
    *("-O2", "-shared", "-fPIC", "-w"),
    *("-fno-builtin", "-fno-delete-null-pointer-checks", "-fno-stack-protector"),
)
LIBRARIES = ("-ldl", "-lpthread")


def names() -> list[str]:
    return sorted({path.name.partition(".")[0] for path in _SOURCES.glob("*.c")} - _FOR_LINES)


def _sources(*names: str) -> list[Path]:
    """NAME.c, and any twins for 32 bits, such as NAME.time64.c."""
    return [path for name in names for path in sorted(_SOURCES.glob(f"{name}.*c"))]


def texts(*names: str) -> dict[str, str]:
    """Their sources and the headers, by file name."""
    paths = [*_sources(*names), *sorted(_SOURCES.glob("*.h"))]
    return {path.name: path.read_text() for path in paths}


def arguments(name: str, library: Path) -> list[str]:
    """What a C compiler takes to build one."""
    return [*FLAGS, "-o", str(library), *map(str, _sources(name)), *LIBRARIES]
