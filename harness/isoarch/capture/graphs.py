"""Turns whatever a test passes as a graph into the bytes of a dump.

A live object is captured by one of the modules in `_LIVE`, each of which has

    def capture(obj: object) -> str | bytes | None

It returns None for an object that is not its own. Otherwise it returns a dump that its format's
reader detects and reads, and that alone carries everything: the framework's own text, extended
as that reader likes with what the text hides (see `isoarch.capture.bits`). What can't be captured
stays marked as hidden. It must not change the object. It imports only the standard library and
`isoarch.record`, and reaches its framework through `sys.modules` or an import inside a function.
"""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

# A module is tried only if its framework is loaded: otherwise the object can't be one of its.
_LIVE = (
    ("torch", "isoarch.capture.live_torchscript"),
    ("torch", "isoarch.capture.live_fx"),
    ("jax", "isoarch.capture.live_jax"),
    ("onnx", "isoarch.capture.live_onnx"),
    ("tvm", "isoarch.capture.live_tvm"),
)


@dataclass(frozen=True)
class Dump:
    """A graph as a file would hold it."""

    data: bytes
    origin: str
    """The path, or a label such as "<text>"."""


def capture_graph(obj: object) -> Dump:
    """Capture a dump's text or bytes, a `Path`, a live graph, or what `__isoarch_dump__` returns.

    Raises `TypeError` for anything else, and `OSError` for a path that can't be read.
    """
    label = f"<{type(obj).__name__}>"
    if hasattr(type(obj), "__isoarch_dump__"):
        text = obj.__isoarch_dump__()  # type: ignore[attr-defined]
        if not isinstance(text, str):
            raise TypeError(f"{type(obj).__name__}.__isoarch_dump__() must return a str")
        return Dump(_encode(text), label)
    if isinstance(obj, str):
        return Dump(_encode(obj), "<text>")
    if isinstance(obj, bytes | bytearray | memoryview):
        return Dump(bytes(obj), "<bytes>")
    if isinstance(obj, os.PathLike):
        return Dump(Path(obj).read_bytes(), os.fspath(obj))
    for framework, module in _LIVE:
        if framework in sys.modules:
            dump = import_module(module).capture(obj)
            if dump is not None:
                return Dump(_encode(dump) if isinstance(dump, str) else dump, label)
    raise TypeError(
        f"can't capture a graph from an object of type {type(obj).__name__}. Pass a dump's text, "
        "a Path, a torch.Graph, a scripted or traced function or module, a GraphModule, an "
        "ExportedProgram, a ClosedJaxpr, a lowered JAX function, an ONNX ModelProto, a TVM module "
        "or function, or an object with __isoarch_dump__()."
    )


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
