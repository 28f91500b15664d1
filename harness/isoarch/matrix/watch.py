"""Running one session to its end, or to its deadline."""

from __future__ import annotations

import re
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from isoarch.matrix.transcript import Death, Transcript
from isoarch.record.blobs import BlobFile
from isoarch.record.ids import function_name
from isoarch.record.recording import Outcome, Run
from isoarch.record.wire import SessionSpec
from isoarch.targets.process import check_stop
from isoarch.targets.target import Conditions, PreparedTarget, Session
from isoarch.wording import error_lines

QUIET_SECONDS = 300.0
"""The least time that a session gets to start and collect, whatever the timeout for a test."""
GRACE_SECONDS = 5.0
"""How long past a test's timeout we wait for the session's own watchdog."""
_TRACE = re.compile(r"(?:Fatal Python error|Timeout \().*\n(?:(?:Thread|Current|Stack|  ).*\n|\n)*")


@dataclass(frozen=True)
class Ended:
    transcript: Transcript
    log: str
    status: int | None
    """The process's exit status; None if we had to end it."""

    def why(self) -> str:
        """What to say of a session that died before its time."""
        if self.status is None:
            return "it hung"
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"it exited with status {self.status}"

    def last_words(self) -> str:
        lines = self.log.strip().splitlines()
        return "\n".join(error_lines(self.log) or lines[-6:])

    def casualty(self, death: Death, timeout: float) -> Run:
        function = function_name(death.test)
        traces = [trace for trace in _TRACE.findall(self.log) if f" in {function}\n" in trace]
        ours = self.status is None or "Timeout (" in self.log
        if ours and death.seconds >= timeout * 0.8:
            trace = next((t for t in reversed(traces) if t.startswith("Timeout")), "")
            message = f"it did not end within {timeout:g} s"
            return Run(death.test, Outcome.TIMEOUT, message, _own_frames(trace, function))
        trace = next((t for t in reversed(traces) if t.startswith("Fatal")), "")
        cause = trace.partition("\n")[0].removeprefix("Fatal Python error: ")
        message = cause or ("its worker died" if death.worker else self.why())
        if self.status == 0 and self.transcript.exit_code is not None and not death.worker:
            return Run(death.test, Outcome.ERROR, "it ended the pytest session")
        return Run(death.test, Outcome.CRASHED, message, _own_frames(trace, function))


def _own_frames(trace: str, function: str) -> str:
    """The stack down to the test, without pytest's frames below it or other threads."""
    lines = trace.partition(f" in {function}\n")[0].rpartition("first):\n")[2].splitlines()
    return "\n".join(line.strip() for line in lines[-20:]) + f" in {function}" if trace else ""


def run_session(
    target: PreparedTarget,
    spec: SessionSpec,
    conditions: Conditions,
    blobs: BlobFile,
    on_progress: Callable[[Transcript], None] = lambda transcript: None,
) -> Ended:
    transcript = Transcript(blobs)
    with target.start(spec, conditions) as session:
        transcript.heard = time.monotonic()
        reader = threading.Thread(target=transcript.read, args=(session.events,), daemon=True)
        reader.start()
        try:
            status = _wait(session, transcript, reader, spec.timeout, on_progress)
        finally:
            session.kill()
            reader.join()
        now = time.monotonic()
        for test, started in transcript.running.items():
            # When we end a session, only the tests that were overdue are to blame.
            if (
                status is not None
                or transcript.exit_code is not None
                or now - started > spec.timeout
            ):
                transcript.deaths.append(Death(test, now - started))
        return Ended(transcript, transcript.secrets.masked(session.log()), status)


def _wait(
    session: Session,
    transcript: Transcript,
    reader: threading.Thread,
    timeout: float,
    on_progress: Callable[[Transcript], None],
) -> int | None:
    while (status := session.exit_code()) is None and not transcript.fault:
        check_stop()
        on_progress(transcript)
        started = min(list(transcript.running.values()), default=None)
        deadline = transcript.heard + max(timeout, QUIET_SECONDS)
        if transcript.exit_code is not None:
            # Time for exit handlers. A thread that a test left running must not hold us up.
            deadline = transcript.heard + GRACE_SECONDS
        elif started is not None:
            deadline = started + timeout + GRACE_SECONDS
        if time.monotonic() > deadline:
            break
        if reader.is_alive():
            reader.join(0.05)
        else:
            time.sleep(0.005)
    return status
