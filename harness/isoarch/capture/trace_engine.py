"""Tracing a function of the engine, through its reference interpreter."""

from __future__ import annotations

import sys
from typing import Any

from isoarch.capture.trace import COMPILED, Tape, place

_ENGINE = "isoarch_kernels"


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    """Whether `fn` came from the engine's `jit` or `grad`."""
    return bool(getattr(fn, "__globals__", {}).get("__name__", "").startswith(f"{_ENGINE}."))


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    """`steps` is the engine's public protocol for this, so the harness need not import it."""
    for operation, operands, result, source in sys.modules[_ENGINE].steps(fn, *args):
        number = tape.add(operation, operands, result, place(*source) if source else "")
    if owns(fn, args):
        tape.add(COMPILED, [number], fn(*args))
