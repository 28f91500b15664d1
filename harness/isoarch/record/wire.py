"""What passes between the controller and a session: an order one way, events the other.

Events are a stream on the session's standard output, so one reader serves a local process, a
container and a remote host. Each is a line of JSON; a test's is followed by its values' bytes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

DEFAULT_TIMEOUT = 300.0
GREETING = b"\nisoarch events\n"
"""Whatever the interpreter prints before this is not ours."""


@dataclass(frozen=True)
class TargetFacts:
    """What the `target` fixture needs to know."""

    name: str
    device: str = "cpu"
    emulated: bool = False
    cflags: tuple[str, ...] = ()
    loader: tuple[str, ...] = ()
    """The command that runs a program of this target, where the kernel can't do that alone."""
    sysroot: str = ""


@dataclass(frozen=True)
class Order:
    target: TargetFacts
    arguments: tuple[str, ...] = ()
    """For pytest."""
    timeout: float = DEFAULT_TIMEOUT
    only: tuple[str, ...] | None = None
    """Run just these tests, in this order."""
    done: tuple[str, ...] = ()
    """Tests that an earlier session finished, or died of."""
    workers: int = 0
    """xdist workers, on each machine."""
    folder: str = ""
    """Where to start pytest, if not in the project's root."""
    probe: bool = False
    """Check the known answers, and run no test."""
    relay: bool = False
    """The workers are on other machines, so this one says nothing of itself."""
    conditions: dict[str, str] = field(default_factory=dict)
    """How this run is varied, for the part of that which must be done inside the session."""


def send(stream: IO[bytes], event: str, blobs: Sequence[bytes] = (), **fields: Any) -> None:
    line = json.dumps({"event": event, "sizes": [len(blob) for blob in blobs], **fields})
    stream.write(line.encode("ascii") + b"\n")
    for blob in blobs:
        stream.write(blob)
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Each event in turn. The caller reads an event's bytes before it asks for the next."""
    for line in stream:
        if line == GREETING[1:]:
            break
    for line in stream:
        if line.endswith(b"\n"):
            yield json.loads(line)


def chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, 1 << 20))
        if not chunk:
            raise EOFError
        size -= len(chunk)
        yield chunk
