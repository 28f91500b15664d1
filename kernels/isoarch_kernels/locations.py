"""Which line made a node, or a mistake."""

from __future__ import annotations

import os
import sys

import numpy as np

from isoarch_kernels.errors import KernelError
from isoarch_kernels.graph import Source

_PACKAGE = os.path.dirname(__file__) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_PUBLIC_NAMES = {"amax": "max", "to": "cast"}
RULES = (_PACKAGE + "ops" + os.sep, _PACKAGE + "autodiff.py")


def find_source(also: tuple[str, ...] = ()) -> Source:
    """The innermost line outside the engine, or in one of its files that start with `also`."""
    frame = sys._getframe(1)
    while frame.f_back:
        file = frame.f_code.co_filename
        if file.startswith(also):
            return Source("isoarch_kernels/" + file.removeprefix(_PACKAGE), frame.f_lineno)
        if not file.startswith((_PACKAGE, _NUMPY)):
            break
        frame = frame.f_back
    return Source(os.path.basename(frame.f_code.co_filename), frame.f_lineno)


def located(error: KernelError, operation: str) -> KernelError:
    return type(error)(f"{find_source()}: {_PUBLIC_NAMES.get(operation, operation)}: {error}")
