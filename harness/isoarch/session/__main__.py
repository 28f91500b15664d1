"""`python -m isoarch.session SPEC`: one session, with events on standard output."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import platform
import sys
from pathlib import Path
from typing import IO

from isoarch.record import environment, wire
from isoarch.record.recording import Environment


def main(path: str) -> None:
    # Keep standard output for the events. All that is printed goes to the log.
    stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # With more room in the pipe, a test seldom waits for the controller to read its values.
    with contextlib.suppress(OSError):
        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, 1 << 20)
    stream.write(wire.GREETING)
    spec: wire.SessionSpec = pickle.loads(Path(path).read_bytes())
    if spec.relay or _greet(spec, stream):
        work = _probe if spec.probe else _run_command if spec.command else _run_pytest
        wire.send(stream, "end", code=work(spec, stream))


def _greet(spec: wire.SessionSpec, stream: IO[bytes]) -> bool:
    try:
        gpu = environment.find_gpu() if spec.target.device == "cuda" else ""
    except LookupError as error:
        wire.send(stream, "unavailable", reason=str(error))
        return False
    versions = environment.system_versions() | {"compiler": environment.compiler_version()}
    found = Environment(versions, environment.cpu_model(), gpu)
    wire.send(stream, "hello", machine=platform.machine(), environment=found)
    return True


def _probe(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    from isoarch.record.probe import wrong_answers

    for answer in wrong_answers():
        wire.send(stream, "wrong", answer=answer)
    return 0


def _run_command(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    from isoarch.session.command.job import run_command

    run_command(spec, stream)
    return 0


def _run_pytest(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    import pytest

    from isoarch.session.suite.following import new_log
    from isoarch.session.suite.reporter import Reporter

    # The project's root serves only where nothing else does, so that what `pytest` finds wins.
    if not sys.flags.safe_path:
        sys.path.append(sys.path.pop(0))
    os.chdir(spec.folder or ".")
    arguments = [*spec.arguments, *([] if spec.relay else [f"--numprocesses={spec.workers}"])]
    sys.argv = ["pytest", *arguments]
    with new_log(spec):
        return int(pytest.main(arguments, plugins=[Reporter(spec, stream)]))


if __name__ == "__main__":
    main(sys.argv[1])
