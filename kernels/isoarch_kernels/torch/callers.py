"""Which of the user's own lines led to a call, through whatever libraries."""

from __future__ import annotations

import functools
import glob
import os
import sys
import traceback

import torch

_ENGINE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_NEVER_NAMED = (_ENGINE, os.path.dirname(torch.__file__) + os.sep)


@functools.cache
def _installed(path: tuple[str, ...]) -> tuple[str, ...]:
    """The folders that packages were installed into."""
    folders = (os.path.abspath(folder) for folder in path)
    return tuple(x + os.sep for x in folders if glob.glob("*.dist-info", root_dir=x))


def users_line() -> str:
    """If a library made the call, its line follows. With no line of the user's, it stands alone."""
    libraries, inner = (_STANDARD, *_installed(tuple(map(str, sys.path)))), None
    for frame, number in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        is_main = frame.f_globals.get("__name__") == "__main__"
        # Code with no file is generated, unless it came from `python -c`.
        if file.startswith(_NEVER_NAMED) or (file.startswith("<") and not is_main):
            continue
        line = f"{os.path.basename(file)}:{number}"
        if not file.startswith(libraries):
            return f"{line} (through {inner})" if inner else line
        if not file.startswith(_STANDARD) or "-packages" in file:
            inner = inner or line
    return inner or "a thread of PyTorch's"
