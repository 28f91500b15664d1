"""Choosing the framework that traces a function."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from isoarch.capture.prober import Prober
from isoarch.capture.trace import Tape
from isoarch.record.probes import TraceProbe

_FRAMEWORKS = {"isoarch_kernels": "trace_engine", "jax": "trace_jax", "torch": "trace_torch"}


def capture_trace(fn: Any, args: tuple[Any, ...], probe: TraceProbe | None = None) -> Tape:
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
        tape = Tape(Prober(probe) if probe else None)
        try:
            loaded[name].record(tape, fn, args)
        except Exception as error:
            errors.append(error)
        else:
            return tape
    raise errors[0]
