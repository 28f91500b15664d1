"""Running one of the user's commands, with no shell, a deadline and a limit on its output."""

from __future__ import annotations

import contextlib
import fcntl
import io
import math
import os
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isoarch.record.recording import Outcome

MAX_OUTPUT_BYTES = 256 << 20
MAX_DETAIL = 4000
GRACE_SECONDS = 5.0
"""How long we wait for what it left running in the background."""
_CHUNK = 1 << 20
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


class Fault(Exception):
    """Why the command gave no values."""

    def __init__(self, message: str, detail: str = "", outcome: Outcome = Outcome.ERROR) -> None:
        super().__init__(message)
        self.message, self.detail, self.outcome = message, detail, outcome


class MissingLanguage(Fault):
    """There is no compiler for the target."""


@dataclass(frozen=True)
class Finished:
    status: int
    output: bytes
    errors: bytes
    outlived: bool
    """Something that it started is still running."""

    def how(self, words: Sequence[str]) -> str:
        ended = f"exited with status {self.status}"
        if self.status < 0:
            ended = f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        hint = ""
        if special := next((word for word in words if word in _SHELL_WORDS), None):
            hint = f". No shell reads it, so {special} was an argument; use sh -c '…'"
        elif b"../" in self.errors:
            hint = ". What lies above the working folder is not copied, so try running from there"
        return f"`{shlex.join(words)}` {ended}{hint}"


def run_program(
    words: Sequence[str], env: Mapping[str, str], folder: Path, timeout: float
) -> Finished:
    """What it starts is ended with the session, by the controller."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # All that it starts inherits this pipe too, which so tells when the last of them has ended.
    reading, writing = os.pipe()
    with open(reading, "rb") as alive:
        try:
            child = subprocess.Popen(words, env=env, cwd=folder, pass_fds=[writing], **pipes)  # type: ignore[call-overload]
        except OSError as error:
            raise Fault(f"can't run {words[0]}: {error.strerror}") from None
        finally:
            os.close(writing)
        with child:
            try:
                return _drain(child, alive, timeout)
            finally:
                child.kill()


def _drain(child: subprocess.Popen[bytes], alive: IO[bytes], timeout: float) -> Finished:
    assert child.stdout and child.stderr
    # These hand their bytes over with no copy.
    output, errors = io.BytesIO(), io.BytesIO()
    deadline, last_moment = time.monotonic() + timeout, math.inf
    # A large pipe makes for a sixteenth of the reads.
    with contextlib.suppress(OSError):
        fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, _CHUNK)
    with selectors.DefaultSelector() as selector:
        for stream, kept in ((child.stdout, output), (child.stderr, errors), (alive, io.BytesIO())):
            selector.register(stream, selectors.EVENT_READ, kept)
        while (selector.get_map() or child.poll() is None) and time.monotonic() < last_moment:
            if child.poll() is not None:
                last_moment = min(last_moment, time.monotonic() + GRACE_SECONDS, deadline)
            elif time.monotonic() > deadline:
                message = f"it did not end within {timeout:g} s; --timeout gives it longer"
                raise Fault(message, errors.getvalue().decode(errors="replace"), Outcome.TIMEOUT)
            for key, _ in selector.select(0.05 if selector.get_map() else 0.001):
                if not (chunk := os.read(key.fd, _CHUNK)):
                    selector.unregister(key.fileobj)
                key.data.write(chunk)
            if output.tell() + errors.tell() > MAX_OUTPUT_BYTES:
                raise Fault(f"it printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
        outlived = bool(selector.get_map())
        return Finished(child.returncode, output.getvalue(), errors.getvalue(), outlived)
