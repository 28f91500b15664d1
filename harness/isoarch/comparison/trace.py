"""Compare two traces, and find where they part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from isoarch.comparison.finding import IDENTICAL, Finding
from isoarch.verdict import Verdict

MAX_SHOWN = 4
_GIVEN = {
    "argument": "an argument differs, before any operation",
    "constant": "a constant or a parameter differs",
    "compiled": "each operation agrees by itself, but the compiled function's result differs",
}


@dataclass(frozen=True)
class Step:
    operation: str
    inputs: tuple[int, ...]
    """The numbers of the steps that it reads."""
    type: str
    digest: str
    source: str = field(default="", compare=False)

    def line(self, number: int) -> str:
        operands = ", ".join(f"%{each}" for each in self.inputs)
        return f"%{number} = {self.operation}({operands}) : {self.type} = {self.digest}"


@dataclass(frozen=True)
class Divergence:
    """The first step whose inputs agree and whose output differs."""

    number: int
    operation: str
    source: str


def compare_traces(expected: Sequence[Step], actual: Sequence[Step]) -> Finding:
    if expected == actual:
        return IDENTICAL
    differing: dict[int, None] = {}
    for number, (a, b) in enumerate(zip(expected, actual, strict=False)):
        if (a.operation, a.inputs) != (b.operation, b.inputs):
            break
        if a != b:
            differing[number] = None
    else:
        number = min(len(expected), len(actual))
    if not differing:
        where = _at(actual[number]) if number < len(actual) else ""
        summary = f"other operations run, from %{number}{where}"
        return Finding(Verdict.DIFFERENT, False, summary, _both(expected, actual, number))
    first, *others = (n for n in differing if differing.keys().isdisjoint(actual[n].inputs))
    step = actual[first]
    summary = _GIVEN.get(step.operation) or (
        f"{step.operation}{_at(step)} is the first operation whose inputs agree and whose output "
        "differs"
    )
    detail = [*_both(expected, actual, first), f"{len(differing):,} of {number:,} values differ"]
    detail += [
        f"it also starts in %{n}, {actual[n].operation}{_at(actual[n])}" for n in others[:MAX_SHOWN]
    ]
    if number < max(len(expected), len(actual)):
        detail.append(f"other operations run, from %{number}")
    evidence = Divergence(first, step.operation, step.source)
    return Finding(Verdict.DIFFERENT, False, summary, tuple(detail), evidence=evidence)


def _at(step: Step) -> str:
    return f" at {step.source}" if step.source else ""


def _both(expected: Sequence[Step], actual: Sequence[Step], number: int) -> tuple[str, ...]:
    sides = (("-", expected), ("+", actual))
    return tuple(f"{sign} {steps[number].line(number)}" for sign, steps in sides if steps[number:])
