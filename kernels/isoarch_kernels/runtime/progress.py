"""Tell someone who waits that kernels are being compiled.

The line goes to the process's standard error, and only if that is a terminal. It is erased after
each build, so it never stands between the lines of a program's own output.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator

# Nothing is shown until the builds of this process have taken so long.
QUIET_SECONDS = 1.0
_STANDARD_ERROR = 2
# The cursor is saved and restored, since it may follow a prompt or another progress bar.
_SAVE, _RESTORE, _ERASE, _NO_WRAP, _WRAP = "\x1b7", "\x1b8", "\x1b[K", "\x1b[?7l", "\x1b[?7h"

_durations: list[float] = []


def _is_watched() -> bool:
    """Whether the terminal is the user's own, and this process is in its foreground."""
    if sys.stderr is not sys.__stderr__ or os.environ.get("TERM", "dumb") == "dumb":
        return False
    try:
        return os.tcgetpgrp(_STANDARD_ERROR) == os.getpgrp()
    except OSError:
        return False


def _show(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(_STANDARD_ERROR, f"{_SAVE}{_NO_WRAP}{_ERASE}{text}{_WRAP}{_RESTORE}".encode())


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    start, spent = time.monotonic(), sum(_durations)
    if is_shown := spent >= QUIET_SECONDS and _is_watched():
        _show(f"isoarch: compiling kernels for the cache ({len(_durations)} done, {spent:.0f} s)")
    try:
        yield
    finally:
        _durations.append(time.monotonic() - start)
        if is_shown:
            _show("")
