"""Each assertion's margin, and a wider tolerance for the lines that have little to spare."""

from __future__ import annotations

import math
from dataclasses import replace

from isoarch.judge.results import Report, Result
from isoarch.record.recording import Outcome
from isoarch.record.tolerances import BOUND, FACTOR, Gauge

NEAR = 0.5
ROOM = 4
"""A proposed tolerance is at least this many times what any target used."""
_HOPELESS = 100
"""Beyond this share, it is the result that is wrong and not the tolerance."""
_IN_DIGITS = ("decimal", "places", "significant")


def with_margins(report: Report) -> Report:
    gauges: dict[tuple[str, str, str | None], Gauge] = {}
    worst: dict[str, Gauge] = {}
    for target in report.targets:
        for run in target.runs:
            for value in run.values:
                if gauge := value.check.gauge:
                    gauges[target.target, run.test, value.name] = gauge
                    # If a test passes with a margin over 1, it expects that, as in `pytest.raises`.
                    most = 1 if run.outcome is Outcome.PASSED else _HOPELESS
                    near = min(NEAR, value.check.margin or NEAR)
                    if near <= gauge.margin <= most:
                        worst[value.name] = max(gauge, worst.get(value.name, gauge), key=_margin)
    proposals = {name: proposal(gauge) for name, gauge in worst.items()}

    def told(result: Result) -> Result:
        if not (gauge := gauges.get((result.target, result.test, result.name))):
            return result
        return replace(result, margin=gauge.margin, proposal=proposals.get(result.name or "", ""))

    return replace(report, results=tuple(map(told, report.results))) if gauges else report


def _margin(gauge: Gauge) -> float:
    return gauge.margin


def proposal(gauge: Gauge) -> str:
    """In the assertion's own words."""
    factor, words = ROOM * max(gauge.margin, NEAR), []
    for name, given in gauge.setting:
        if name in _IN_DIGITS:
            words.append(f"{name}={given - math.ceil(math.log10(factor)):g}")
        elif given > 0:
            wider = f"{_rounded_up(given * factor):g}"
            phrases = {BOUND: f"a bound of {wider}", FACTOR: f"a bound {wider} times as wide"}
            words.append(phrases.get(name, f"{name}={wider}"))
    return ", ".join(words)


def _rounded_up(number: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    if not number < 1e300:
        return number
    power = math.floor(math.log10(number))
    return next(r for step in (1, 2, 5, 10) if (r := float(f"{step}e{power}")) >= number)
