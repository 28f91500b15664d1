"""Running one of the user's commands, with no shell, a deadline and a limit on its output."""

from __future__ import annotations

import os
import re
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch.record.recording import Outcome

MAX_OUTPUT_BYTES = 256 << 20
MAX_DETAIL = 4000
MAX_ERROR_BYTES = 1 << 16
PASS_LOG = re.compile(rb"IR Dump (After|Before)|(After|Before) Running Pass:")
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


class Fault(Exception):
    """Why the command gave no values."""

    def __init__(self, message: str, detail: str = "", outcome: Outcome = Outcome.ERROR) -> None:
        super().__init__(message)
        self.message, self.detail, self.outcome = message, detail, outcome


@dataclass(frozen=True)
class Finished:
    status: int
    output: bytes
    errors: str
    """The end of its standard error, or all of it if it is a log of dumps after each pass."""

    def how(self, words: Sequence[str]) -> str:
        ended = f"exited with status {self.status}"
        if self.status < 0:
            ended = f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        hint = ""
        if special := next((word for word in words if word in _SHELL_WORDS), None):
            hint = f". No shell reads it, so {special} was an argument; use sh -c '…'"
        elif "../" in self.errors:
            hint = ". What lies above the working folder is not copied, so try running from there"
        return f"`{shlex.join(words)}` {ended}{hint}"


def run_program(
    words: Sequence[str], env: Mapping[str, str], folder: Path, timeout: float
) -> Finished:
    """What it starts is ended with the session, by the controller."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    try:
        child = subprocess.Popen(words, env=env, cwd=folder, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        raise Fault(f"can't run {words[0]}: {error.strerror}") from None
    with child:
        try:
            output, errors = _drain(child, time.monotonic() + timeout)
        except subprocess.TimeoutExpired as late:
            message = f"it did not end within {timeout:g} s; --timeout gives it longer"
            raise Fault(message, str(late.stderr or ""), Outcome.TIMEOUT) from None
        finally:
            child.kill()
    return Finished(child.returncode, output, errors)


def _drain(child: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, str]:
    assert child.stdout and child.stderr
    output, errors, total, is_log = bytearray(), bytearray(), 0, False
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ, output)
        selector.register(child.stderr, selectors.EVENT_READ, errors)
        while selector.get_map():
            # Something that it left in the background may hold the pipes open for ever.
            ended = child.poll() is not None
            ready = selector.select(0 if ended else 0.05)
            if ended and not ready:
                break
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 1 << 20)):
                    selector.unregister(key.fileobj)
                key.data.extend(chunk)
                total += len(chunk)
            is_log = is_log or PASS_LOG.search(errors) is not None
            if not is_log:
                del errors[:-MAX_ERROR_BYTES]
            if total > MAX_OUTPUT_BYTES:
                raise Fault(f"it printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("", 0, stderr=errors.decode(errors="replace"))
    child.wait(max(deadline - time.monotonic(), 0.001))
    return bytes(output), errors.decode(errors="replace")
