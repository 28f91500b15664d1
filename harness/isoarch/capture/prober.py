"""Answering a `TraceProbe` while a trace runs, whatever the framework."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from isoarch.capture.arrays import capture_array
from isoarch.record.assertions import END_OF_CALL, line_of
from isoarch.record.probes import ABOUT, INPUT, PRECISE, RESULT, Arrays, TraceProbe
from isoarch.record.values import Leaf

MAX_BYTES = 768 << 20
"""Steps past this much are left out of the answer, which then says so."""


@dataclass(frozen=True)
class FrameworkCall:
    """One call into the framework, which a script could make again."""

    function: str
    arguments: list[Any]
    """Each is {"input": N}, {"code": …}, an int or a list of these."""
    options: dict[str, Any]
    inputs: Sequence[Any]
    layouts: list[list[int]]
    """For each input, its axes from the outermost in memory."""


@dataclass(frozen=True)
class StepContext:
    """What a tracer can tell of a step, beside its result."""

    framework: str = ""
    module: str = ""
    precise: Callable[[], Sequence[Any]] = tuple
    calls: Callable[[], Sequence[FrameworkCall]] = tuple


class Prober:
    def __init__(self, probe: TraceProbe) -> None:
        self._probe = probe
        self.answer = bytearray()
        self._described = False

    def concerns(self, number: int) -> bool:
        return number in self._probe.wanted or number in self._probe.imposed

    def step(self, number: int, results: Sequence[Any], operation: StepContext) -> Arrays | None:
        """Gives the results that the step must have from here on, if not its own."""
        if not self.concerns(number):
            return None
        own, imposed = _arrays(results), self._probe.imposed.get(number)
        if own == imposed:
            return None
        about: dict[str, Any] = {"module": operation.module, "framework": operation.framework}
        if len(self.answer) > MAX_BYTES:
            about["left out"] = True
        else:
            self._send(number, RESULT, own)
            # Not every operation can be had in float64.
            with contextlib.suppress(Exception):
                self._send(
                    number, PRECISE, _arrays(operation.precise() if self._probe.precise else ())
                )
        if imposed is not None and operation.framework and not self._described:
            self._described = True
            with contextlib.suppress(Exception):
                about["calls"] = [
                    self._call(number, *each) for each in enumerate(operation.calls())
                ]
        text = json.dumps(about).encode()
        self._send(number, ABOUT, ((Leaf("", "uint8", (len(text),), 1), text),))
        self.answer += END_OF_CALL
        alike = imposed is not None and [a for a, _ in own] == [b for b, _ in imposed]
        return imposed if alike else None

    def _call(self, number: int, index: int, call: FrameworkCall) -> dict[str, Any]:
        self._send(number, f"{INPUT}{index}", _arrays(call.inputs))
        return {name: each for name, each in vars(call).items() if name != "inputs"}

    def _send(self, number: int, role: str, arrays: Arrays) -> None:
        for leaf, data in arrays:
            self.answer += line_of(dataclasses.replace(leaf, path=f"{number} {role}")) + data


def _arrays(values: Sequence[Any]) -> Arrays:
    parts = (part for value in values for part in capture_array(value))
    return tuple((dataclasses.replace(part.leaf, path=""), part.data) for part in parts)
