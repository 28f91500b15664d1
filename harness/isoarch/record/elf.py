"""What the first bytes of a file say of it."""

from __future__ import annotations

import contextlib
import os

_COMPILED = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"BC\xc0\xde", b"gpch", b"CPCH")


def head_of(path: str | os.PathLike[str], size: int = 20) -> bytes:
    # O_DSYNC means nothing for reading. It tells `shims/writes.h` that this read is not a test's.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_DSYNC)) as file:
        return file.read(size)


def start_of(path: str | os.PathLike[str]) -> bytes:
    """Up to 16 MiB of it, or nothing if it is no file or can't be read."""
    with contextlib.suppress(OSError):
        return head_of(path, 1 << 24) if os.path.isfile(path) else b""
    return b""


def machine_of(path: str | os.PathLike[str]) -> int | None:
    """An ELF file's class, byte order and machine as one number. None for any other file."""
    head = head_of(path)
    return int.from_bytes(head[4:6] + head[18:20]) if head.startswith(b"\x7fELF") else None


def is_32_bit(path: str | os.PathLike[str]) -> bool:
    return head_of(path).startswith(b"\x7fELF\x01")


def is_compiled(head: bytes) -> bool:
    """Whether it starts a program, an object, an archive, bitcode or a precompiled header."""
    return head.startswith(_COMPILED)
