"""Tracing a function of the engine, through its reference interpreter."""

from __future__ import annotations

import sys
from typing import Any

from isoarch.record.trace import ARGUMENT, COMPILED, Tape, place

_ENGINE = "isoarch_kernels"


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    """Whether `fn` came from the engine's `jit` or `grad`."""
    return bool(getattr(fn, "__globals__", {}).get("__name__", "").startswith(f"{_ENGINE}."))


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    compiler, interpreter = (sys.modules[f"{_ENGINE}.{n}"] for n in ("compiler", "interpreter"))
    graph = compiler.trace(fn, *args)
    given = compiler.Call.of(fn, args, {}, strided=False).arrays
    arrays = [array.__array__() for array in given]
    numbers = {v: tape.add(ARGUMENT, (), x) for v, x in zip(graph.inputs, arrays, strict=True)}
    for node, results in interpreter.steps(graph, arrays):
        source = place(*node.source) if node.source else ""
        result = results[0] if len(results) == 1 else tuple(results)
        number = tape.add(node.op, [numbers[value] for value in node.inputs], result, source)
        numbers |= dict.fromkeys(node.outputs, number)
    if owns(fn, args):
        tape.add(COMPILED, [numbers[value] for value in graph.outputs], fn(*args))
