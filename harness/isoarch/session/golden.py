"""The `golden` fixture. It only records: the values are judged once the test has ended."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from isoarch.capture.arrays import capture_array
from isoarch.record.probes import TraceProbe, answer_name
from isoarch.record.values import MAX_VALUE_BYTES, Check, Leaf, Value
from isoarch.verdict import LEVELS

if TYPE_CHECKING:
    import pytest

Scrub = Iterable[tuple[str | re.Pattern[str], str | Callable[[re.Match[str]], str]]]
_STRICT = Check()


class Golden:
    """A value with no name is called after its kind: `array`, then `array-2`, and so on."""

    def __init__(self, probes: Mapping[str, TraceProbe] = {}) -> None:
        self._probes = probes
        self._values: dict[str, Value] = {}
        self._on_device = False
        self._closed = False

    def graph(
        self,
        g: Any,
        name: str | None = None,
        *,
        level: str = "reordered",
        ignore_hidden: bool = False,
    ) -> None:
        """Check a live graph, a dump's text or a `Path`. It passes at `level` or milder."""
        from isoarch.capture.graphs import capture_graph

        __tracebackhide__ = True
        if level not in LEVELS:
            raise ValueError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
        dump = capture_graph(g)
        self._add("graph", name, dump.data, Check(str(level), bool(ignore_hidden)), dump.origin)

    def array(
        self,
        a: Any,
        name: str | None = None,
        *,
        ulp: int = 0,
        atol: float = 0.0,
        nan_bits: bool = False,
    ) -> None:
        """Check an array, or a nest of them. By default it must have the same bits."""
        __tracebackhide__ = True
        check = _STRICT
        if ulp or atol or nan_bits:
            check = Check(ulp=operator.index(ulp), atol=float(atol), nan_bits=bool(nan_bits))
            if check.ulp < 0 or not 0 <= check.atol < math.inf:
                raise ValueError("ulp and atol must be finite and not negative")
        parts = capture_array(a)
        self._on_device |= any(part.on_device for part in parts)
        data = b"".join([part.data for part in parts])
        self._add("array", name, data, check, leaves=tuple([part.leaf for part in parts]))

    def text(self, s: str, name: str | None = None, *, scrub: Scrub = ()) -> None:
        """Check a text, after replacing what each `(regex, replacement)` in `scrub` matches."""
        __tracebackhide__ = True
        if not isinstance(s, str):
            advice = "; decode them, or use golden.array" if isinstance(s, bytes) else ""
            raise TypeError(f"golden.text takes a str, not {type(s).__name__}{advice}")
        for rule in scrub:
            if isinstance(rule, str | re.Pattern) or len(rule) != 2:
                raise TypeError("scrub takes a list of (regex, replacement) pairs")
            s = re.sub(rule[0], rule[1], s)
        self._add("text", name, s.encode("utf-8", "surrogatepass"))

    def trace(self, fn: Any, *args: Any, name: str | None = None) -> None:
        """Check the bits of every intermediate of an FX module, a jaxpr or a function.

        A failure names the first operation whose inputs agree and whose output differs.
        """
        from isoarch.capture.tracers import capture_trace

        __tracebackhide__ = True
        name = self._name("trace", name)
        tape = capture_trace(fn, args, self._probes.get(name))
        self._on_device |= tape.on_device
        self._add("trace", name, "".join(tape.lines).encode("utf-8", "backslashreplace"))
        if tape.prober:
            self._add("bytes", answer_name(name), bytes(tape.prober.answer))

    def _name(self, kind: str, given: str | None) -> str:
        __tracebackhide__ = True
        if given is None and kind not in self._values:
            return kind
        if given is None:
            names = (f"{kind}-{n}" for n in itertools.count(2))
            return next(name for name in names if name not in self._values)
        if not isinstance(given, str) or not given:
            raise TypeError(f"a value's name must be a non-empty str, not {given!r}")
        if given in self._values:
            raise ValueError(f"this test has already recorded a value named {given!r}")
        return given

    def _add(
        self,
        kind: str,
        name: str | None,
        data: bytes,
        check: Check = _STRICT,
        origin: str = "",
        leaves: tuple[Leaf, ...] = (),
    ) -> None:
        __tracebackhide__ = True
        if self._closed:
            raise RuntimeError("the test has ended; record values while it runs, not in a teardown")
        name = self._name(kind, name)
        if len(data) > MAX_VALUE_BYTES:
            raise ValueError(f"{name!r} is larger than the limit of {MAX_VALUE_BYTES >> 30} GiB")
        self._values[name] = Value(name, kind, check, origin, leaves, data=data)


def close(golden: Golden) -> tuple[tuple[Value, ...], bool]:
    """End the recording. Gives the values, and whether any of them was on a GPU."""
    values, golden._values, golden._closed = tuple(golden._values.values()), {}, True
    return values, golden._on_device


class GoldenOwner:
    """Holds the running test's `golden` fixture, until its values are taken."""

    _golden: Golden | None = None
    _probes: Mapping[str, TraceProbe] = {}

    def open_golden(self) -> Golden:
        self._golden = Golden(self._probes)
        return self._golden

    def called(self, item: pytest.Item, returned: bool) -> str:
        """The test's own code has returned or raised. Gives what is wrong with its values."""
        return ""

    def ended(self) -> None:
        """Its teardown is about to begin."""
        self._take()

    def _take(self) -> tuple[tuple[Value, ...], bool]:
        golden, self._golden = self._golden, None
        return close(golden) if golden else ((), False)
