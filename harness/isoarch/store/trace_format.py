"""A trace golden's body: a line for each step. It keeps no source lines, since those move."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from isoarch.comparison.values.trace import Step
from isoarch.errors import InputError
from isoarch.record.values import Value
from isoarch.store.envelope import END, Envelope

_STEP = re.compile(
    r"%(\d{1,9}) = ([\w.:-]+)\(((?:%\d{1,9}(?:, )?)*)\) : ([^=]*) = ([0-9a-f]{24})(?:  # (.*))?\s*"
)
_EXPECTED = "expected a step such as %1 = exp(%0) : float32[2] = DIGEST"


def open_value(value: Value) -> tuple[Step, ...]:
    return _parse(value.read(), lambda offset: InputError(_EXPECTED, value.name))


def write(steps: Sequence[Step]) -> Iterator[bytes]:
    yield "".join(f"{step.line(number)}\n" for number, step in enumerate(steps)).encode()
    yield END


def read(envelope: Envelope) -> tuple[Step, ...]:
    return _parse(envelope.body(), lambda at: envelope.damaged(_EXPECTED, envelope.start + at))


def _parse(data: bytes, error_at: Callable[[int], InputError]) -> tuple[Step, ...]:
    steps: list[Step] = []
    offset = 0
    for line in data.splitlines():
        found = _STEP.fullmatch(line.decode(errors="replace"))
        inputs = tuple(map(int, re.findall(r"\d+", found[3]))) if found else ()
        if not found or int(found[1]) != len(steps) or any(n >= len(steps) for n in inputs):
            raise error_at(offset)
        steps.append(Step(found[2], inputs, found[4], found[5], found[6] or ""))
        offset += len(line) + 1
    return tuple(steps)
