"""The members of an archive, and the IR of bitcode. Bad input raises `ValueError`."""

from __future__ import annotations

import io
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import arpy

_DISASSEMBLER = re.compile(r"llvm-dis(?:-(\d++))?")
_SECONDS = 300


class Member(NamedTuple):
    data: bytes
    header: str


def members(data: bytes) -> dict[str, Member]:
    """By name. A name that comes again is numbered."""
    found: dict[str, Member] = {}
    try:
        for file in arpy.Archive(fileobj=io.BytesIO(data)):
            header = file.header
            name = own = header.name.decode(errors="backslashreplace")
            copies = 1
            while name in found:
                name = f"{own} #{(copies := copies + 1)}"
            facts = (
                f"time {header.timestamp}, owner {header.uid}:{header.gid}, mode {header.mode:o}"
            )
            found[name] = Member(file.read(), facts)
    except (arpy.ArchiveFormatError, OSError) as error:
        raise ValueError(str(error)) from None
    return found


def disassembled(bitcode: bytes) -> bytes:
    """By the newest `llvm-dis` that reads it, so that both sides are printed alike."""
    programs = {
        path: int(match[1] or 0)
        for folder in os.get_exec_path()
        if os.path.isabs(folder)
        for path in sorted(Path(folder).glob("llvm-dis*"))
        if (match := _DISASSEMBLER.fullmatch(path.name)) and os.access(path, os.X_OK)
    }
    problem = "llvm-dis is not installed"
    for program in sorted(programs, key=lambda path: -programs[path]):
        try:
            done = subprocess.run(
                [program, "-o", "-"], input=bitcode, capture_output=True, timeout=_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ValueError(str(error)) from None
        if not done.returncode:
            return done.stdout
        problem = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    raise ValueError(problem)
