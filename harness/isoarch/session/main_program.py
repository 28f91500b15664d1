"""No loader sees a script or the text of `-c`. Python announces each before it runs it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any


def run_main_through(compiled: Callable[[str, bytes], CodeType | None]) -> None:
    """`compiled` takes the file and its source, and gives None to leave them to Python."""
    if sys.argv[0] not in ("", "-", "-m"):
        sys.addaudithook(_MainProgram(compiled))


class _MainProgram:
    __cantrace__ = True

    def __init__(self, compiled: Callable[[str, bytes], CodeType | None]) -> None:
        self._compiled = compiled

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "cpython.run_command":
            file, source = "<string>", arguments[0].encode(errors="surrogateescape")
        elif event == "cpython.run_file" and os.path.isfile(file := arguments[0]):
            with open(file, "rb") as script:
                source = script.read()
        else:
            return
        if (code := self._compiled(file, source)) is None:
            return
        namespace = vars(sys.modules["__main__"])
        if event == "cpython.run_file":
            loader = SourceFileLoader("__main__", file)
            namespace |= {"__file__": file, "__cached__": None, "__loader__": loader}
        try:
            exec(code, namespace)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        raise SystemExit
