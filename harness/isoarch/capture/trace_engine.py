"""Tracing a function of the engine, through its reference interpreter."""

from __future__ import annotations

import sys
from typing import Any

from isoarch.capture.trace import ARGUMENT, COMPILED, RESULT, Tape, place

_ENGINE = "isoarch_kernels"


def owns(fn: Any, args: tuple[Any, ...]) -> bool:
    """Whether `fn` came from the engine's `jit` or `grad`."""
    return bool(getattr(fn, "__globals__", {}).get("__name__", "").startswith(f"{_ENGINE}."))


def record(tape: Tape, fn: Any, args: tuple[Any, ...]) -> None:
    engine = sys.modules[_ENGINE]

    def inputs(*given: Any) -> list[Any]:
        leaves, _ = engine.tree.flatten(given)
        return [leaf for leaf in leaves if isinstance(leaf, engine.tracing.Traced)]

    graph = engine.trace(fn, *args)
    # The engine itself says which arguments are the graph's inputs, and what they become.
    arrays = engine.jit(inputs, "reference")(*args)
    known = dict(zip(graph.inputs, arrays, strict=True))
    numbers = {value: tape.add(ARGUMENT, (), array) for value, array in known.items()}
    for node, results in engine.interpreter.steps(graph, arrays):
        source = place(*node.source) if node.source else ""
        result = results[0] if len(results) == 1 else tuple(results)
        number = tape.add(node.op, [numbers[value] for value in node.inputs], result, source)
        numbers |= dict.fromkeys(node.outputs, number)
        known.update(zip(node.outputs, results, strict=True))
    outputs = [numbers[value] for value in graph.outputs]
    number = tape.add(RESULT, outputs, tuple(known[value] for value in graph.outputs))
    if owns(fn, args):
        tape.add(COMPILED, [number], fn(*args))
