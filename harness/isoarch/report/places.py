"""What leads a report: a cause's lines, their two values, and the cure."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator

from isoarch.judge.results import Result
from isoarch.record.recording import UNKNOWN, Cause, Location
from isoarch.wording import plain

MAX_WIDTH = 160
AS_ABOVE = "as above"


def first_location(result: Result) -> Location | None:
    return next((place for cause in result.causes for place in cause.locations), None)


def where(place: Location) -> str:
    function = f" in {place.function}" if place.function else ""
    inside = f", inside {place.inside}" if place.inside else ""
    return f"{place.file}:{place.line}{function}{inside}"


def heading(cause: Cause, place: Location) -> str:
    if place is not cause.locations[0]:
        return f"and at {where(place)}"
    # The confidence is the factor's. The line is proved in any case.
    factor = (
        "an unknown factor" if cause.factor == UNKNOWN else f"{cause.factor} ({cause.confidence})"
    )
    return f"{factor}, at {where(place)}"


def values(place: Location) -> str:
    if not place.values:
        return ""
    if any(" " in name for name in place.values):
        return "; ".join(f"with {name}: {value}" for name, value in place.values.items())
    (name, value), *others = place.values.items()
    return ", and ".join([f"{name} gives {value}", *(f"{n} {v}" for n, v in others)])


def excerpt(place: Location) -> list[tuple[int, str]]:
    """Numbered lines, without the indentation that they share."""
    text = textwrap.dedent("\n".join(line.expandtabs(4) for line in place.excerpt))
    lines = (
        line if len(line) <= MAX_WIDTH else line[:MAX_WIDTH] + "…" for line in text.split("\n")
    )
    return list(enumerate(lines, place.excerpt_from)) if place.excerpt else []


def cure(result: Result, above: Result | None = None) -> str:
    """The settings that were tried, and then what to change in the source instead.

    What it shares with `above`, which was shown just before it, is not spelt out again.
    """
    if above and (text := cure(result)) and text == cure(above):
        return f"cure{' (verified)' if result.cure else ''}: {AS_ABOVE}"
    located = [cause.locations[0] for cause in result.causes if cause.locations]
    changes = [
        place.change if len(located) == 1 else f"at {place.file}:{place.line}, {place.change}"
        for place in located
        if place.change
    ]
    if not (tried := result.cure):
        return f"cure: {'; '.join(changes)}" if changes else ""
    variables = shlex.join(f"{name}={value}" for name, value in tried.env.items())
    settings = [f"build with {shlex.join(tried.flags)}"] if tried.flags else []
    settings += [f"set {variables}"] if variables else []
    if above and above.cure == tried:
        settings = ["the settings above"]
    instead = f", or {'; '.join(changes)}" if changes else ""
    return f"cure (verified): {' and '.join(settings)}{instead}"


def lead(result: Result, above: Result | None = None) -> list[str]:
    """Empty if no line is named."""
    return [plain(line) for line in _lead(result, above)] if first_location(result) else []


def _lead(result: Result, above: Result | None) -> Iterator[str]:
    for cause in result.causes:
        for place in cause.locations:
            yield heading(cause, place)
            if text := dict(excerpt(place)).get(place.line):
                yield f"  {place.line} |  {text.strip()}"
            if given := values(place):
                yield f"  {' ' * len(str(place.line))} |  {given}"
    yield from filter(None, [cure(result, above)])
