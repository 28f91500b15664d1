"""The operations of a trace that differ by themselves: in words, and as a drawing."""

from __future__ import annotations

import math
from dataclasses import dataclass

from isoarch.judge.results import Departure, TraceFindings
from isoarch.wording import counted, listed

MAX_GROUPS = 12
WIDTH, HEIGHT, LEFT, BOTTOM = 900, 230, 56, 30


def lines(found: TraceFindings) -> list[str]:
    """The answer first, and then a line or two for each operator."""
    groups: dict[tuple[str, bool], list[Departure]] = {}
    for each in found.departures:
        groups.setdefault((each.op, each.rounding), []).append(each)
    told = [_answer(found)]
    for group in sorted(groups.values(), key=lambda group: group[0].rounding)[:MAX_GROUPS]:
        first, worst = group[0], max(group, key=lambda each: each.gap)
        times = f" ×{len(group):,}, first" if len(group) > 1 else ""
        place = "".join(
            f" {word} {at}" for word, at in (("in", first.module), ("at", first.source)) if at
        )
        told += [
            f"  {first.op}{times}{place}",
            f"    {size(worst, max(each.ulp for each in group))}",
        ]
    if len(groups) > MAX_GROUPS:
        told.append(f"  and {len(groups) - MAX_GROUPS:,} more operators; --json lists them all")
    if not found.whole:
        told.append(
            "The values are too large for all to be examined, so later ones may differ too."
        )
    if found.reproducer or found.no_reproducer:
        told.append(f"reproducer: {found.reproducer or f'none, as {found.no_reproducer}'}")
    return told


def size(found: Departure, ulp: int) -> str:
    if not found.epsilon:
        return "its integers, or its shape, differ"
    errors = [
        f"{e / found.epsilon:,.3g} on {name}" for name, e in found.error.items() if e is not None
    ]
    text = f"up to {ulp:,} ULP and {found.gap / found.epsilon:,.3g} epsilon apart"
    return f"{text}; against float64, {' and '.join(errors)}" if errors else text


def _answer(found: TraceFindings) -> str:
    if not found.departures:
        return "From the reference's own inputs no operation differs, so it starts in the inputs."
    count = counted(len(found.departures), "operation")
    head = f"From the reference's own inputs, {count} differ{'s' * (len(found.departures) == 1)}"
    if not (large := [each for each in found.departures if not each.rounding]):
        return f"{head}. It is all of rounding size: neither target is wrong."
    ops = listed(list(dict.fromkeys(each.op for each in large)))
    if wrong := list(dict.fromkeys(each.wrong for each in large if each.wrong)):
        ops = listed(list(dict.fromkeys(each.op for each in large if each.wrong)))
        why = "far from float64, where the other is near"
        return f"{head}. {' and '.join(wrong)} is wrong in {ops}: {why}."
    return (
        f"{head}. In {ops} that is more than rounding, so one target is wrong or chooses otherwise."
    )


@dataclass(frozen=True)
class Chart:
    """The gap between the targets along the trace, on a logarithmic scale."""

    points: list[tuple[float, float]]
    marks: list[tuple[float, float, Departure]]
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, int]]


def chart(found: TraceFindings) -> Chart | None:
    gaps = [*(gap for _, gap in found.drift), *(each.gap for each in found.departures)]
    if not (logs := [math.log10(min(gap, 10)) for gap in gaps if gap]):
        return None
    low, high = math.ceil(min(logs)) - 1, math.floor(max(logs)) + 1

    def x(step: int) -> float:
        return round(LEFT + (WIDTH - LEFT - 20) * step / max(found.steps - 1, 1), 1)

    def y(gap: float) -> float:
        share = (math.log10(min(gap, 10)) - low) / (high - low) if gap else 0
        return round(10 + (HEIGHT - BOTTOM - 10) * (1 - share), 1)

    levels = range(low, high + 1, (high - low) // 8 + 1)
    return Chart(
        [(x(step), y(gap)) for step, gap in found.drift if gap],
        [(x(each.step), y(each.gap), each) for each in found.departures[:2000]],
        [(y(10.0**level), f"1e{level}") for level in levels],
        [(x(step), step) for step in range(0, found.steps, found.steps // 10 + 1)],
    )
