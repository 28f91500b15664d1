"""Which line made a node, or a mistake."""

from __future__ import annotations

import os
import sys

import numpy as np

from isoarch_kernels.core.nodes import Source
from isoarch_kernels.errors import KernelError

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_PUBLIC_NAMES = {"amax": "max", "to": "cast"}
RULES = tuple(
    os.path.join(_PACKAGE, folder, f"{name}.py")
    for folder, names in [
        ("primitives", ["elementwise", "contraction", "layout", "indexing"]),
        ("passes", ["autodiff"]),
    ]
    for name in names
)


def find_source(also: tuple[str, ...] = (), skipped: tuple[str, ...] = ()) -> Source:
    """The innermost line outside the engine and `skipped`, or in a file that starts with `also`."""
    frame = sys._getframe(1)
    while frame.f_back:
        file = frame.f_code.co_filename
        if file.startswith(also):
            return Source("isoarch_kernels/" + file.removeprefix(_PACKAGE), frame.f_lineno)
        if not file.startswith((_PACKAGE, _NUMPY, *skipped)):
            break
        frame = frame.f_back
    return Source(os.path.basename(frame.f_code.co_filename), frame.f_lineno)


def prefixed(error: KernelError, place: object) -> KernelError:
    """The error, with a place before it. Its `cause` is the error without."""
    cause = getattr(error, "cause", error)
    result = type(error)(f"{place}: {cause}")
    result.cause = cause  # type: ignore[attr-defined]
    return result


def located(error: KernelError, operation: str) -> KernelError:
    return prefixed(error, f"{find_source()}: {_PUBLIC_NAMES.get(operation, operation)}")
