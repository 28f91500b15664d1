"""What the first bytes of a file say of it."""

from __future__ import annotations

import os

_COMPILED = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"BC\xc0\xde", b"gpch", b"CPCH")


def head_of(path: str | os.PathLike[str], size: int = 20) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def machine_of(path: str | os.PathLike[str]) -> int | None:
    """An ELF file's class, byte order and machine as one number. None for any other file."""
    head = head_of(path)
    return int.from_bytes(head[4:6] + head[18:20]) if head.startswith(b"\x7fELF") else None


def is_32_bit(path: str | os.PathLike[str]) -> bool:
    return head_of(path).startswith(b"\x7fELF\x01")


def is_compiled(head: bytes) -> bool:
    """Whether it starts a program, an object, an archive, bitcode or a precompiled header."""
    return head.startswith(_COMPILED)
