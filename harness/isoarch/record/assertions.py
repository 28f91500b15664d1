"""The line before each array among an assertion's operands, and what `--ignore` matches."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable

from isoarch.record.tolerances import ACTUAL as ACTUAL
from isoarch.record.tolerances import DESIRED as DESIRED
from isoarch.record.values import Leaf

END_OF_CALL = b"\n"
REPEAT = b"="
"""Before an array's line, with an offset and a space: its bytes stand there, and do not follow."""
DIGEST = "sha256"
"""The dtype of what is kept only as its digest."""
OUTLINE = "the text or structure of "
"""Starts the path of the digest of an operand's text and structure. Its role follows."""
_LINE = re.compile(rb'([\w\[\]]{1,64}) (\d{1,10}) ((?:\d{1,19},){0,64}) ("(?:[^"\\]|\\.)*")\n')


def line_of(leaf: Leaf) -> bytes:
    shape = "".join(f"{size}," for size in leaf.shape)
    return f"{leaf.dtype} {leaf.itemsize} {shape} {json.dumps(leaf.path)}\n".encode()


@functools.lru_cache(maxsize=4096)
def leaf_of(line: bytes) -> Leaf | None:
    if not (found := _LINE.fullmatch(line)):
        return None
    shape = tuple(map(int, found[3].split(b",")[:-1]))
    try:
        return Leaf(json.loads(found[4]), found[1].decode(), shape, int(found[2]))
    except ValueError:
        return None


def is_desired(leaf: Leaf) -> bool:
    """Whether it is a part of the operand that says what was expected."""
    return re.match(rf"(?:{OUTLINE})?{DESIRED}\b", leaf.path) is not None


def ignoring(patterns: Iterable[str], test: str, place: str) -> str:
    """The first pattern that matches this line or test, or its file or folder. Empty if none."""
    for pattern in patterns:
        inside = (f"{pattern}::", f"{pattern}[", f"{pattern}/")
        if pattern in (test, place) or test.startswith(inside):
            return pattern
        if place.startswith((f"{pattern}:", f"{pattern}/")):
            return pattern
    return ""


def file_in(pattern: str) -> str:
    return re.sub(r"::.*|:\d+$", "", pattern, flags=re.DOTALL)
