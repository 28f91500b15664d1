"""The user's build folders. They are set up for the host, and no target may build over them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from isoarch.record.elf import head_of, is_compiled
from isoarch.session.command.inputs import is_shared_by_tools

_CARGOS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
"""Each setting, with the variables that come before it."""
_OPTIONS = {"cmake": "(?:-B|--build)", "cargo": "--target-dir=?"}
_OF_A_BUILD_FOLDER = re.compile(r"/(CMakeFiles|meson-private)/")
CONFIGURED = ("config.status", "meson-private/coredata.dat")
"""These show that a folder holds what its build tool found out about one machine."""


def markers(builds: Sequence[Sequence[str]], is_the_host: bool) -> tuple[str, ...]:
    """The files that mark the user's build folders, of those that these steps must make anew."""
    if not builds:
        return ()
    found = ("CMakeCache.txt", "config.cache")
    if all(words[0] == "cargo" for words in builds):
        return (*found, ".rustc_info.json")
    only_compiles = all(words[0] == "ninja" or "compile" in words[1:2] for words in builds)
    return found if is_the_host and only_compiles else (*found, "meson-private")


def cargos(folder: Path) -> dict[str, str]:
    """Where cargo is told to build from `folder`, by the variable that overrules it."""
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
    homes = [*(each / ".cargo" for each in (folder, *folder.parents)), home]
    found: dict[str, str] = {}
    for setting, variables in _CARGOS.items():
        given = (os.path.join(folder, path) for v in variables if (path := os.environ.get(v)))
        if path := next(itertools.chain(given, _configured(homes, setting)), None):
            found[variables[0]] = os.path.normpath(path)
    return found


def _configured(homes: Iterable[Path], setting: str) -> Iterator[str]:
    for home, name in itertools.product(homes, ("config", "config.toml")):
        # cargo itself says what is wrong with a file.
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            path = tomllib.loads((home / name).read_text(encoding="utf-8-sig"))["build"][setting]
            yield os.path.join(home.parent, path)


def named_by(words: Sequence[str]) -> Iterator[str]:
    """The absolute paths of the folders that this step builds in."""
    program = os.path.basename(words[0])
    for before, word in itertools.pairwise(words):
        path = ""
        if option := _OPTIONS.get(program):
            path = word if re.fullmatch(option, before) else ""
            path = joined[1] if (joined := re.fullmatch(f"{option}(/.*)", word)) else path
        elif program == "meson" and "setup" in words and not re.fullmatch(r"-[^=]*", before):
            path = "" if os.path.exists(f"{word}/meson.build") else word
        elif program == "meson" and "compile" in words and before == "-C":
            path = word
        if os.path.isabs(path):
            yield os.path.normpath(path)


def is_built(path: Path) -> bool:
    """Whether a file shows that a build was made where it is."""
    if _OF_A_BUILD_FOLDER.search(str(path)):
        return True
    return path.is_file() and is_compiled(head_of(path)) and not is_shared_by_tools(path)
