"""The pytest hooks that note which functions each test calls, and what its own code holds."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import pytest

from isoarch.record.usage import LOADER_LOG, WATCHED, Held, Usage, file_for

_LOOKS = 8
"""How often to look at the values of one place, since a loop may pass it millions of times."""


class Watching:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = f"{root}/", Path(os.environ[WATCHED])
        self._usage, self._looks = Usage(), Counter[object]()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._usage, self._looks = Usage(), Counter()
        file = self._folder / file_for(item.nodeid)
        os.environ[LOADER_LOG] = str(file)
        self._watch_numpy()
        sys.setprofile(self._event)
        try:
            return (yield)
        finally:
            sys.setprofile(None)
            file.write_text(json.dumps(vars(self._usage), default=list))

    def _watch_numpy(self) -> None:
        """A profiler is told of no call of a ufunc or a type, so they count as they are fetched."""
        note = self._note

        class Watched(ModuleType):
            def __getattribute__(self, name: str) -> Any:
                note(name, sys._getframe(1))
                return super().__getattribute__(name)

        if type(numpy := sys.modules.get("numpy")) is ModuleType:
            numpy.__class__ = Watched

    def _event(self, frame: FrameType, event: str, arg: Any) -> None:
        if event == "c_call":
            self._note(arg.__qualname__, frame)
            self._usage.packages.add(str(arg.__module__).partition(".")[0])
            self._look(frame, getattr(arg, "__self__", None))
        elif event == "return":
            self._usage.packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            self._look(frame, arg)

    def _is_own(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file.startswith(self._root) and "-packages/" not in file

    def _note(self, name: str, frame: FrameType) -> None:
        self._usage.functions.add(name)
        if self._is_own(frame):
            self._usage.own.add(name)

    def _look(self, frame: FrameType, operand: object) -> None:
        code, is_own = frame.f_code, self._is_own(frame)
        self._looks[id(code), frame.f_lasti] += 1
        if self._looks[id(code), frame.f_lasti] > (_LOOKS if is_own else 1):
            return
        named: list[Any] = [*map(frame.f_globals.get, code.co_names)]
        # One that was imported by its own name is never fetched from numpy again.
        for ufunc in (each for each in named if type(each).__name__ == "ufunc"):
            self._note(ufunc.__name__, frame)
        for value in (operand, *frame.f_locals.values(), *named) if is_own else ():
            # It may be an empty array, or a tensor with no data.
            with contextlib.suppress(Exception):
                self._usage.held |= _held(value)


def _held(value: Any) -> set[Held]:
    if type(value) is float:
        low = high = value
    elif not type(value).__module__.startswith(("numpy", "torch")):
        return set()
    elif getattr(value.dtype, "char", None) in ("g", "G"):
        return {Held.LONG_DOUBLE}
    elif "float" in str(value.dtype):
        low, high = float(value.min()), float(value.max())
    else:
        return set()
    found = {Held.NAN: low != low, Held.HUGE: max(-low, high) >= 2**31, Held.NEGATIVE: low < 0}
    return {each for each in found if found[each]}
