"""A trace: one line for each operation that a function ran, with a digest of what it gave.

%7 = mm(%0, %6) : float32[3, 80] = 5f1d0c…  # model.py:12
"""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Iterable
from typing import Any

from isoarch.capture.arrays import capture_array
from isoarch.capture.objects import Parts, digest_of
from isoarch.capture.prober import Prober

MAX_STEPS = 1_000_000
ARGUMENT, CONSTANT, RESULT, COMPILED = "argument", "constant", "result", "compiled"
WRITTEN = "written"
"""A step that gives the new bits of something that was changed in place."""
STRUCTURE = "structure"
"""A step that gives the keys and fields of a result."""
UNSEEN_MARK = "<unseen>"
"""Ends the type of a step whose result can't be taken whole."""


class Tape:
    def __init__(self, prober: Prober | None = None) -> None:
        self.prober = prober
        self.lines: list[str] = []
        self.on_device = False
        self.last = ("", "")
        """The type and digest of the last step."""

    def add(self, operation: str, inputs: Iterable[int], result: Any, source: str = "") -> int:
        """Record one step, and give its number."""
        if len(self.lines) >= MAX_STEPS:
            raise ValueError(f"golden.trace records at most {MAX_STEPS:,} operations")
        kind, digest = self.last = self.describe(result)
        name = re.sub(r"[^\w.:-]+", "_", operation, flags=re.ASCII)
        operands = ", ".join(f"%{number}" for number in inputs)
        comment = f"  # {' '.join(source.split())}" if source else ""
        self.lines.append(f"%{len(self.lines)} = {name}({operands}) : {kind} = {digest}{comment}\n")
        return len(self.lines) - 1

    def describe(self, result: Any) -> tuple[str, str]:
        """Its type as a step shows it, and its digest."""
        try:
            parts = capture_array(result, depth=1, limit=math.inf)
        except TypeError:
            if type(result) in (tuple, list):
                described = [self.describe(each) for each in result]
                digests = "".join(digest for _, digest in described)
                return ", ".join(kind for kind, _ in described), _digest([digests.encode()])
            name, digest = type(result).__name__, digest_of(result, _without_data, code=False)
            return f"{name}{'<whole>' if digest else UNSEEN_MARK}", _digest([f"{digest}".encode()])
        self.on_device |= any(part.on_device for part in parts)
        kinds = [f"{part.leaf.dtype}{list(part.leaf.shape)}" for part in parts]
        shown = ", ".join([*kinds[:4], "..."] if len(kinds) > 4 else kinds)
        paths = [part.leaf.path for part in parts]
        # Keys, fields and nesting count. A flat tuple has none.
        flat = paths in ([""], [f"[{index}]" for index in range(len(paths))])
        about = kinds if flat else [*kinds, *paths]
        return shown, _digest([repr(about).encode(), *(part.data for part in parts)])


def _without_data(obj: Any) -> Parts | None:
    """A meta tensor is all type."""
    if getattr(type(obj), "is_meta", None) is not None and obj.is_meta:
        return ["meta", str(obj.dtype), tuple(obj.shape)]
    return None


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:24]


def place(file: str, line: object) -> str:
    """Relative to the project, or to the folder of installed packages."""
    file = re.sub(r".*/(site|dist)-packages/", "", file).removeprefix(os.getcwd() + os.sep)
    return f"{file}:{line}"
