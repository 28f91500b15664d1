"""`python -m isoarch.session ORDER`: one pytest session, with events on standard output."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import IO

from isoarch.record import environment, wire
from isoarch.record.schema import from_json


def main(path: str) -> None:
    # Keep standard output for the events. All that is printed goes to the log.
    stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    stream.write(wire.GREETING)
    order = from_json(wire.Order, json.loads(Path(path).read_bytes()))
    if order.relay or _greet(order, stream):
        code = _probe(stream) if order.probe else _run_pytest(order, stream)
        wire.send(stream, "end", code=code)


def _greet(order: wire.Order, stream: IO[bytes]) -> bool:
    facts = environment.describe() | environment.hardware()
    try:
        if order.target.device == "cuda":
            facts["gpu"] = environment.find_gpu()
    except LookupError as error:
        wire.send(stream, "unavailable", reason=str(error), environment=facts)
        return False
    wire.send(stream, "hello", environment=facts)
    return True


def _probe(stream: IO[bytes]) -> int:
    from isoarch.record.probe import wrong_answers

    for answer in wrong_answers():
        wire.send(stream, "wrong", answer=answer)
    return 0


def _run_pytest(order: wire.Order, stream: IO[bytes]) -> int:
    import pytest

    from isoarch.session.reporter import Reporter

    # The project's root serves only where nothing else does, so that what `pytest` finds wins.
    if not sys.flags.safe_path:
        sys.path.append(sys.path.pop(0))
    os.chdir(order.folder or ".")
    arguments = [*order.arguments, *([] if order.relay else [f"--numprocesses={order.workers}"])]
    sys.argv = ["pytest", *arguments]
    return int(pytest.main(arguments, plugins=[Reporter(order, stream)]))


if __name__ == "__main__":
    main(sys.argv[1])
