"""Reading and writing the files that a command line names. "-" is a standard stream."""

from __future__ import annotations

import json
from pathlib import Path

from isoarch.errors import InputError, IsoarchError


def read_input(file: str, limit: int) -> bytes:
    """Read `file`, or standard input for "-"."""
    try:
        with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
            too_large = file != "-" and Path(file).stat().st_size > limit
            data = b"" if too_large else stream.read(limit + 1)
    except OSError as error:
        raise InputError(error.strerror or "can't be read", file) from None
    if too_large or len(data) > limit:
        raise InputError(f"larger than the limit of {limit >> 20:,} MiB", file)
    return data


def write_output(file: str, text: str) -> None:
    """Write to `file`, or to standard output for "-"."""
    if file == "-":
        print(text, end="")
        return
    try:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise IsoarchError(f"can't write {file}: {error.strerror}") from None


def write_json(file: str, data: object) -> None:
    write_output(file, json.dumps(data, indent=1) + "\n")
