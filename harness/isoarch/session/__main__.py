"""`python -m isoarch.session SPEC`: one session, with events on standard output."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import pkgutil
import platform
import sys
from dataclasses import replace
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
    for name in spec.session_variables:
        del os.environ[name]
    if not spec.target.machine:
        own = replace(spec.target, machine=platform.machine(), python=sys.executable)
        spec = replace(spec, target=own)
    if spec.relay or _greet(spec, stream):
        wire.send(stream, "end", code=pkgutil.resolve_name(spec.session)(spec, stream))


def _greet(spec: wire.SessionSpec, stream: IO[bytes]) -> bool:
    try:
        gpu = environment.find_gpu() if spec.target.device == "cuda" else ""
    except LookupError as error:
        wire.send(stream, "unavailable", reason=str(error))
        return False
    system = spec.system or environment.system_versions()
    versions = system | {"compiler": environment.compiler_version()}
    features = () if spec.target.emulated else environment.cpu_features()
    found = Environment(versions, environment.cpu_model(), gpu, cpu_features=features)
    wire.send(stream, "hello", machine=spec.target.machine, environment=found)
    return True


if __name__ == "__main__":
    main(sys.argv[1])
