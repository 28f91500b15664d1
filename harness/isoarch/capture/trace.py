"""A trace: one line for each operation that a function ran, with a digest of what it gave.

%7 = mm(%0, %6) : float32[3, 80] = 5f1d0c…  # model.py:12
"""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from isoarch.capture.arrays import capture_array
from isoarch.capture.holders import parts_inside

MAX_STEPS = 1_000_000
ARGUMENT, CONSTANT, RESULT, COMPILED = "argument", "constant", "result", "compiled"
_FRAMEWORKS = {"isoarch_kernels": "trace_engine", "jax": "trace_jax", "torch": "trace_torch"}


class Tape:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.on_device = False

    def add(self, operation: str, inputs: Iterable[int], result: Any, source: str = "") -> int:
        """Record one step, and give its number."""
        if len(self.lines) >= MAX_STEPS:
            raise ValueError(f"golden.trace records at most {MAX_STEPS:,} operations")
        kind, digest = self._describe(result)
        name = re.sub(r"[^\w.:-]+", "_", operation, flags=re.ASCII)
        operands = ", ".join(f"%{number}" for number in inputs)
        comment = f"  # {' '.join(source.split())}" if source else ""
        self.lines.append(f"%{len(self.lines)} = {name}({operands}) : {kind} = {digest}{comment}\n")
        return len(self.lines) - 1

    def _describe(self, result: Any) -> tuple[str, str]:
        try:
            parts = capture_array(result, depth=1)
        except TypeError:
            if isinstance(result, tuple | list):
                described = [self._describe(each) for each in result]
                digests = "".join(digest for _, digest in described)
                return ", ".join(kind for kind, _ in described), _digest([digests.encode()])
            if hasattr(result, "shape"):
                raise
            # Its text may hold an address, so it is known by its class and the numbers in it.
            return type(result).__name__ + _contents(result), _digest([])
        self.on_device |= any(part.on_device for part in parts)
        kinds = [f"{part.leaf.dtype}{list(part.leaf.shape)}" for part in parts]
        shown = ", ".join([*kinds[:4], "..."] if len(kinds) > 4 else kinds)
        return shown, _digest([repr(kinds).encode(), *(part.data for part in parts)])


def _contents(holder: Any) -> str:
    """`{digest}`, which stands apart so that a golden without it can still be compared."""
    parts = parts_inside(holder)
    pieces = (piece for part in parts for piece in (repr(part.leaf).encode(), part.data))
    return f"{{{_digest(pieces)}}}" if parts else ""


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:24]


def place(file: str, line: object) -> str:
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


def capture_trace(fn: Any, args: tuple[Any, ...]) -> Tape:
    """Run `fn(*args)` one operation at a time, in the framework that it belongs to."""
    __tracebackhide__ = True
    loaded = {
        name: import_module(f"isoarch.capture.{module}")
        for name, module in _FRAMEWORKS.items()
        if name in sys.modules
    }
    candidates = [name for name, module in loaded.items() if module.owns(fn, args)]
    if not candidates and callable(fn):
        # The engine and JAX both take numpy's arrays. Go by what the function's file imports.
        spaces = getattr(getattr(fn, "func", fn), "__globals__", {}).values()
        used = {str(getattr(each, "__name__", "")).partition(".")[0] for each in spaces}
        candidates = sorted((n for n in loaded if n != "torch"), key=lambda name: name not in used)
    if not candidates:
        raise TypeError(
            "golden.trace takes an FX module, a jaxpr, or a function of PyTorch, JAX or "
            f"isoarch_kernels, and can't trace this {type(fn).__name__}"
        )
    errors = []
    for name in candidates:
        tape = Tape()
        try:
            loaded[name].record(tape, fn, args)
        except Exception as error:
            errors.append(error)
        else:
            return tape
    raise errors[0]
