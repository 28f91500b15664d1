"""Local processes that can't outlive the controller, nor leave children behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

LOG_BYTES = 1 << 16
OWNER = "ISOARCH_OWNER"
"""Marks every descendant, including one that leaves the process group."""

STOP = threading.Event()
"""Set on Ctrl-C or SIGTERM. Signals reach the main thread alone, so the others watch this."""


class Stopped(BaseException):
    """Unwinds a thread once STOP is set."""


def check_stop() -> None:
    if STOP.is_set():
        raise Stopped


def tail(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), LOG_BYTES, max(0, size - LOG_BYTES)).decode(errors="replace")


class Process:
    """A command in a process group of its own. Its standard error goes to the log."""

    def __init__(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: IO[bytes] | None = None,
    ) -> None:
        check_stop()
        self._owner = uuid.uuid4().hex
        self._killed = False
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile())
            # The group's leader waits on a pipe from us, so even kill -9 here ends the group.
            self._guard = stack.enter_context(
                subprocess.Popen(
                    ["/bin/sh", "-c", "read _; kill -9 0"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    process_group=0,
                )
            )
            self._child = subprocess.Popen(
                command,
                env={**(os.environ if env is None else env), OWNER: self._owner},
                cwd=cwd,
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=self._log,
                process_group=self._guard.pid,
            )
            assert self._child.stdout is not None
            self.events: IO[bytes] = stack.enter_context(self._child.stdout)
            self._resources = stack.pop_all()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        self._resources.close()

    def exit_code(self, wait: float = 0) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._child.wait(wait)
        return None

    def kill(self) -> None:
        if self._killed:
            return
        # The guard is not reaped until we close, so its id can't have been reused.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()
        for pid in _marked(self._owner):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        self._killed = True

    def log(self) -> str:
        return tail(self._log)


def _marked(owner: str) -> Iterator[int]:
    mark = f"{OWNER}={owner}".encode()
    # A glob would raise for a process that ends meanwhile.
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark in Path("/proc", pid, "environ").read_bytes():
                yield int(pid)


class CommandFailed(Exception):
    """Its argument is the end of what the command printed."""

    def __str__(self) -> str:
        return "\n".join(self.args[0].strip().splitlines()[-12:])


def run_briefly(command: Sequence[str]) -> None:
    """A step of cleaning up: it runs even after STOP, and whatever comes of it is ignored."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)


def run(
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: IO[bytes] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> str:
    """Run a provisioning step to its end, and return its output. Raises CommandFailed."""
    lines: list[str] = []

    def read(stream: IO[bytes]) -> None:
        for line in stream:
            lines.append(line.decode(errors="replace"))
            if on_line:
                on_line(lines[-1])

    try:
        process = Process(command, env, cwd, stdin)
    except OSError as error:
        raise CommandFailed(f"can't run {command[0]}: {error.strerror}") from None
    with process:
        reader = threading.Thread(target=read, args=(process.events,), daemon=True)
        reader.start()
        try:
            while (code := process.exit_code(wait=0.1)) is None:
                check_stop()
        finally:
            process.kill()
            reader.join()
        if code:
            raise CommandFailed("".join(lines[-400:]) + process.log() or f"exit status {code}")
    return "".join(lines)
