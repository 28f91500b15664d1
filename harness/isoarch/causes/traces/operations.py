"""Every operation of a trace that differs by itself, and how far each target is from the truth.

The other target runs the trace again, and after each step gets the reference's result in place of
its own. So what still differs there differs from the very same inputs.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isoarch.capture.trace import ARGUMENT, CONSTANT, STRUCTURE, WRITTEN
from isoarch.causes.between_targets.look import ROUNDING_EPSILONS
from isoarch.causes.between_targets.sides import Difference, Side
from isoarch.comparison.values.distance import measure
from isoarch.comparison.values.floats import FORMATS, real_type
from isoarch.comparison.values.trace import Step, counterparts
from isoarch.judge.results import Departure, TraceFindings
from isoarch.record.probes import ABOUT, PRECISE, RESULT, Arrays, TraceProbe, answer_name
from isoarch.record.values import Check, Leaf
from isoarch.store import trace_format
from isoarch.store.assertions import calls_in
from isoarch.variation.trial import Trial

FAR = 16
"""A target is wrong only if its error is also this many times the other's."""
_NO_OPERATION = (ARGUMENT, CONSTANT, STRUCTURE, "result", "compiled")
Answer = dict[int, dict[str, Arrays]]
"""By step, then by role."""


@dataclass(frozen=True)
class Examined:
    findings: TraceFindings
    first: Mapping[str, Arrays]
    """All that the other target said of the first operation to differ."""
    first_index: int = 0
    """The flat index of an element of its result that differs."""


def examine(difference: Difference, *, drift: bool) -> Examined | None:
    """None if the trace could not be run again."""
    home, away = difference.home, difference.away
    ours, theirs = map(trace_format.open_value, difference.values)
    partners = counterparts(ours, theirs)
    unlike = {n for n, m in partners.items() if theirs[n].bits != ours[m].bits}
    # One that agrees from inputs that differ may not do so from the reference's.
    steps = {n: m for n, m in partners.items() if not unlike.isdisjoint([n, *theirs[n].inputs])}
    wanted = TraceProbe(frozenset(steps.values()), precise=True)
    if not (reference := _ask(home, difference, wanted)):
        return None
    steps = {n: m for n, m in steps.items() if RESULT in reference.get(m, ())}
    imposed = {n: reference[m][RESULT] for n, m in steps.items()}
    answer = _ask(away, difference, TraceProbe(precise=True, imposed=imposed))
    if answer is None:
        return None
    departing = [
        n for n in answer if RESULT in answer[n] and theirs[n].operation not in _NO_OPERATION
    ]
    departures = tuple(
        _departure(n, theirs, (home.name, away.name), reference[steps[n]], answer[n])
        for n in departing
    )
    free = _ask(away, difference, TraceProbe(frozenset(steps))) if drift else None
    gaps = tuple((n, _gap(said.get(RESULT, ()), imposed[n])) for n, said in (free or {}).items())
    whole = not any("left out" in about(said) for said in (*reference.values(), *answer.values()))
    findings = TraceFindings(departures, whole, gaps, len(theirs))
    first = next((n for n in answer if "calls" in about(answer[n])), None)
    if first is None:
        return Examined(findings, {})
    found = measure(*_pair(imposed[first], answer[first][RESULT])[0], Check(nan_bits=True))
    return Examined(findings, answer[first], found.first if found else 0)


def about(said: Mapping[str, Arrays]) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(said[ABOUT][0][1]) if ABOUT in said else {}
    return found


def _ask(side: Side, difference: Difference, probe: TraceProbe) -> Answer | None:
    test, name = difference.subject.test, difference.subject.name or ""
    trial = Trial((test,), probes={test: {name: probe}})
    run = side.recorder.again(trial, "examining each operation").runs[test]
    if (value := run.value(answer_name(name))) is None:
        return None
    answer: Answer = {}
    for call in calls_in(value.read()):
        for leaf, data in call:
            number, role = leaf.path.split()
            roles = answer.setdefault(int(number), {})
            plain = Leaf("", leaf.dtype, leaf.shape, leaf.itemsize)
            roles[role] = (*roles.get(role, ()), (plain, data))
    return answer


def _departure(
    number: int,
    steps: Sequence[Step],
    names: tuple[str, str],
    home: Mapping[str, Arrays],
    away: Mapping[str, Arrays],
) -> Departure:
    step = steps[number]
    op = (
        steps[step.inputs[0]].operation
        if step.operation == WRITTEN and step.inputs
        else step.operation
    )
    pairs = _pair(home[RESULT], away[RESULT])
    measured = [measure(*pair, Check()) for pair in pairs]
    forms = [FORMATS.get(real_type(leaf.dtype)) for leaf, a, b in pairs if a != b]
    epsilon = (
        max((2.0**-form.fraction_bits for form in forms if form), default=0) if all(forms) else 0
    )
    truth, bound = home.get(PRECISE), ROUNDING_EPSILONS * epsilon
    errors = [_gap(said[RESULT], truth) if truth and epsilon else None for said in (home, away)]
    gap, wrong = _gap(away[RESULT], home[RESULT]), None
    rounding = bool(epsilon) and gap <= bound
    if not rounding and truth and errors[0] is not None and errors[1] is not None:
        # A fault that is there in float64 too leaves nothing to tell the right target by.
        agreed = PRECISE not in away or _gap(away[PRECISE], truth) <= bound
        near, far = sorted([errors[0], errors[1]])
        rounding = agreed and far <= FAR * near and math.isfinite(far)
        wrong = names[errors.index(far)] if agreed and not rounding and far > near else None
    return Departure(
        number,
        op,
        step.source,
        str(about(away).get("module", "")),
        max((each.worst_ulp for each in measured if each), default=0),
        gap,
        dict(zip(names, errors, strict=True)),
        epsilon,
        rounding,
        wrong,
    )


def _pair(a: Arrays, b: Arrays) -> list[tuple[Leaf, memoryview, memoryview]]:
    pairs = [
        (x, memoryview(p), memoryview(q)) for (x, p), (y, q) in zip(a, b, strict=False) if x == y
    ]
    return pairs or [(Leaf("", "uint8", (1,), 1), memoryview(b"a"), memoryview(b"b"))]


def _gap(found: Arrays, expected: Arrays) -> float:
    """The largest difference, as a share of the largest element. Infinite if unlike in kind."""
    worst = 0.0 if len(found) == len(expected) else math.inf
    for ours, theirs in zip(found, expected, strict=False):
        x, y = as_numbers(*ours), as_numbers(*theirs)
        if x is None or y is None or x.shape != y.shape:
            return math.inf
        finite = np.isfinite(x) & np.isfinite(y)
        if not np.array_equal(x[~finite], y[~finite], equal_nan=True):
            return math.inf
        if largest := float(np.abs(x[finite] - y[finite]).max(initial=0)):
            scale = float(np.abs(y[finite]).max())
            worst = max(worst, largest / scale if scale else 1.0)
    return worst


def as_numbers(leaf: Leaf, data: bytes) -> NDArray[np.float64] | None:
    numbers: NDArray[Any]
    if leaf.dtype == "bfloat16":
        numbers = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    elif real_type(leaf.dtype) in np.sctypeDict:
        numbers = np.frombuffer(data, np.dtype(real_type(leaf.dtype)).newbyteorder("<"))
    else:
        return None
    return numbers.astype(np.float64)
