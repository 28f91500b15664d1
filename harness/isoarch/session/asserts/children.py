"""Following a test into the Pythons that it forks or starts.

A child may end at any moment, so it appends each step to a file at once, and the session replays
that file when the test is over.
"""

from __future__ import annotations

import contextlib
import functools
import io
import marshal
import os
import re
import sys
from collections.abc import Hashable
from types import CodeType
from typing import Any

from isoarch.session.asserts import functions, loading
from isoarch.session.asserts.hooks import place_of
from isoarch.session.asserts.journal import JOURNAL, Line, Page
from isoarch.session.asserts.places import PLACES
from isoarch.session.main_program import run_main_through

VARIABLE = "ISOARCH_ASSERTS"
STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_open, _write, _close = os.open, os.write, os.close
_STARTED = "started"


class _Forwarded(Page):
    def __init__(self, spool: str) -> None:
        self._spool = spool

    def __missing__(self, key: tuple[str, Hashable]) -> Line:
        return _ForwardedLine(functools.partial(self.send, *key))  # type: ignore[return-value]

    def send(self, *step: Any) -> None:
        # Opened each time, since a child may close every descriptor that it does not know.
        with contextlib.suppress(OSError):
            file = _open(self._spool, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                _write(file, marshal.dumps((os.getpid(), *step)))
            finally:
                _close(file)


class _ForwardedLine:
    def __init__(self, send: Any) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._send, method)


class Children:
    """The session's side."""

    def __init__(self, folder: str) -> None:
        self._spool = os.path.join(folder, "steps")
        self._expected: dict[int, str] = {}
        """The Pythons whose program has an assertion, and the lines that started them."""
        os.environ[VARIABLE] = "\n".join([sys.prefix, self._spool, PLACES.root])
        paths = [STARTUP, os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        os.register_at_fork(after_in_child=lambda: _forward(self._spool))
        self._watch_subprocess()

    def _watch_subprocess(self) -> None:
        import subprocess

        start = subprocess.Popen.__init__

        @functools.wraps(start)
        def started(process: Any, *args: Any, **options: Any) -> None:
            __tracebackhide__ = True
            start(process, *args, **options)
            with contextlib.suppress(Exception):
                if _has_assertions(process.args, options.get("cwd") or "."):
                    self._expected[process.pid] = place_of(sys._getframe(1)) or JOURNAL.test

        subprocess.Popen.__init__ = started  # type: ignore[method-assign, assignment]

    def collect(self) -> None:
        """Bring what they did into the test's own page."""
        for pid, place, who, method, *arguments in self._steps():
            if method == _STARTED:
                self._expected.pop(pid, None)
            else:
                getattr(JOURNAL.own[place, (pid, who)], method)(*arguments)
        for pid in [pid for pid in self._expected if not os.path.exists(f"/proc/{pid}")]:
            why = "it starts another Python, or one without PYTHONPATH, whose assertions are unseen"
            JOURNAL.own[self._expected.pop(pid), pid].miss(why)

    def _steps(self) -> list[Any]:
        try:
            os.rename(self._spool, taken := f"{self._spool}.taken")
        except OSError:
            return []
        with open(taken, "rb") as file:
            stream = io.BytesIO(file.read())
        steps = []
        with contextlib.suppress(EOFError, ValueError):
            while True:
                steps.append(marshal.load(stream))
        return steps


def _has_assertions(command: Any, folder: str) -> bool:
    program, *words = map(os.fsdecode, command)
    if not re.fullmatch(r"python[\d.]*", os.path.basename(program)) or "-m" in words:
        return False
    text = next(word for word in words if not word.startswith("-"))
    if "-c" not in words:
        with open(os.path.join(folder, text), errors="replace") as file:
            text = file.read()
    return bool(re.search(r"\bassert", text))


def _forward(spool: str) -> _Forwarded:
    JOURNAL.page = page = _Forwarded(spool)
    return page


def join() -> None:
    """In a Python that a test started, before any of its own code."""
    _, spool, root = os.environ[VARIABLE].split("\n", 2)
    PLACES.set_root(root)
    _forward(spool).send("", 0, _STARTED)
    functions.wrap_libraries()
    loading.rewrite_imports()
    run_main_through(_with_assertions)


def _with_assertions(file: str, source: bytes) -> CodeType | None:
    if b"assert" not in source:
        return None
    # A script that a test wrote has a temporary folder, and may have a random name.
    name = PLACES.name(file) or "a child's program"
    try:
        return loading.compiled(file, name, source)
    except (SyntaxError, ValueError):
        return None
