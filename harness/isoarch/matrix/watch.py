"""Running one session to its end, or to its deadline."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from isoarch.matrix.ending import Ended, Log
from isoarch.matrix.transcript import Death, Transcript
from isoarch.record.blobs import BlobFile
from isoarch.record.wire import SessionSpec
from isoarch.targets.process import check_stop
from isoarch.targets.target import Conditions, PreparedTarget, Session

QUIET_SECONDS = 300.0
"""The least time that a session gets to start and collect, whatever the timeout for a test."""
GRACE_SECONDS = 5.0
"""How long past a test's timeout we wait for the session's own watchdog."""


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
        return Ended(transcript, Log.parse(transcript.secrets.masked(session.log())), status)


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
