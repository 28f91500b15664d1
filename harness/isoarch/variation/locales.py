"""A locale of our own, for `LOCPATH`: many machines have none installed but C."""

from __future__ import annotations

import contextlib
import os
import shutil
import string
import struct
from pathlib import Path

from isoarch.provision import cache
from isoarch.targets.process import CommandFailed, run
from isoarch.targets.target import no_progress

NAME = "xx_XX"
BYTE_ORDERS = {"little": "<", "big": ">"}
"""It has a folder for each, since the host's programs and an emulated target's both read it."""


def provide() -> Path:
    """It writes 1.234,5. If there is a `localedef`, it also sorts as a dictionary does."""
    localedef = shutil.which("localedef", path=f"{os.environ.get('PATH', '')}:/usr/bin:/usr/sbin")

    def build(folder: Path) -> None:
        (folder / "characters").write_text(_characters())
        (folder / "source").write_text(_collation())
        for order, mark in BYTE_ORDERS.items():
            place = folder / order / NAME
            place.mkdir(parents=True)
            if localedef:
                # It exits with 1 for the categories that the source leaves out.
                options = ["-c", f"--{order}-endian", "-f", "./characters", "-i", "./source"]
                with contextlib.suppress(CommandFailed):
                    run([localedef, *options, folder / "made"], cwd=folder)
                with contextlib.suppress(FileNotFoundError):
                    (folder / "made/LC_COLLATE").rename(place / "LC_COLLATE")
                shutil.rmtree(folder / "made", ignore_errors=True)
            (place / "LC_NUMERIC").write_bytes(_numeric(mark))

    entry = cache.entry("locale", _collation(), _numeric("<"), localedef)
    return cache.provide(entry, build, no_progress)


def collates(folder: Path) -> bool:
    return all((folder / order / NAME / "LC_COLLATE").exists() for order in BYTE_ORDERS)


def _numeric(order: str) -> bytes:
    # glibc's compiled LC_NUMERIC: a magic number, a count, offsets, then the items.
    separators = [struct.pack(f"{order}I", ord(mark)) for mark in ",."]
    items = [b",\0", b".\0", b"\3\3\0\0", *separators, b"UTF-8\0"]
    offsets = [8 + 4 * len(items) + sum(map(len, items[:i])) for i in range(len(items))]
    head = struct.pack(f"{order}{2 + len(items)}I", 0x20031114, len(items), *offsets)
    return head + b"".join(items)


_CHARACTERS = [chr(code) for code in range(0x250)]


def _symbol(character: str) -> str:
    return f"<U{ord(character):04X}>"


def _characters() -> str:
    lines = ["<code_set_name> UTF-8", "<escape_char> /", "<mb_cur_min> 1", "<mb_cur_max> 6"]
    table = (_symbol(c) + " " + "".join(f"/x{b:02x}" for b in c.encode()) for c in _CHARACTERS)
    return "\n".join([*lines, "CHARMAP", *table, "END CHARMAP", ""])


def _collation() -> str:
    """As in en_US: letters and digits decide, whatever their case. The rest only breaks ties."""
    pairs = [each for letter in string.ascii_lowercase for each in (letter, letter.upper())]
    deciding = [*string.digits, *pairs, *_CHARACTERS[128:]]
    lines = [f"{_symbol(c)} IGNORE;{_symbol(c)}" for c in _CHARACTERS if c not in deciding]
    lines += [
        f"{_symbol(c)} {_symbol(c.lower() if c.isascii() else c)};{_symbol(c)}" for c in deciding
    ]
    order = ["order_start forward;forward", *lines, "UNDEFINED", "order_end"]
    return "\n".join(["LC_COLLATE", *order, "END LC_COLLATE", ""])
