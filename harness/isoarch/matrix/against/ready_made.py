"""Seeing that a command runs a program which was built or installed outside the checkout.

Both sides would run that one file, and so agree whatever has changed in its sources.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from isoarch.copying import is_environment
from isoarch.provision.languages import LANGUAGES
from isoarch.record.elf import head_of, is_compiled
from isoarch.record.wire import Command
from isoarch.session.host_tools import is_tool

_BUILD_RECORDS = ("CMakeCache.txt", "meson-info/meson-info.json", "config.status")
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc)$")
_OF_THE_SYSTEM = re.compile(r"/(usr/(?!local/)|s?bin/|nix/store/)|.*/(python[\d.]*|cargo|go)$")


def _is_source(name: str) -> bool:
    return any(each.search(name) for each in (_HEADER, *(row.sources for row in LANGUAGES)))


def _in_a_build_of(checkout: Path, path: Path) -> bool:
    folders = () if path.is_relative_to(checkout) else (path, *path.parents)
    records = (folder / name for folder in folders for name in _BUILD_RECORDS)
    named = re.compile(re.escape(os.fsencode(checkout)) + rb"(?![\w.+-])")
    return any(os.path.isfile(each) and named.search(head_of(each, 1 << 22)) for each in records)


def ready_made(
    command: Command, checkout: Path, changed: Sequence[str], allowed: Collection[str]
) -> str | None:
    """A word that leads into a build folder of the checkout's. Or else any such program, if
    compiled sources have changed and nothing shows that they are used."""
    words: list[str] = [
        part for word in command.words for part in re.findall(r"[^\s;&|<>()'\"=]+", word)
    ]
    for word in words:
        if word[0] == "/" and _in_a_build_of(checkout, Path(os.path.realpath(word))):
            return word
    runs_its_build = command.builds and any("/" in word and word[0] != "/" for word in words)
    if runs_its_build or any(map(_is_source, words)) or not any(map(_is_source, changed)):
        return None
    for word in (words[0], *(each for each in words[1:] if each[0] == "/")) if words else ():
        if ("/" in word and word[0] != "/") or not (found := shutil.which(word)):
            continue
        path = Path(found).resolve()
        is_known = _OF_THE_SYSTEM.match(found) or is_tool(found, ()) or Path(found).name in allowed
        if is_known or _OF_THE_SYSTEM.match(str(path)) or checkout in path.parents:
            continue
        is_packaged = any(map(is_environment, path.parents))
        if not is_packaged and os.access(path, os.R_OK) and is_compiled(head_of(path)):
            return found
    return None
