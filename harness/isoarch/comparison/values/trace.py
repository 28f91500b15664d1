"""Compare two traces, and find where they part."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from isoarch.comparison.values.finding import IDENTICAL, Finding
from isoarch.verdict import Verdict

MAX_SHOWN = 4
_CONTENTS = re.compile(r"\{[0-9a-f]{24}\}")
_BLIND = (
    "the golden says nothing of the arrays inside objects, so those were not compared. "
    "Delete it, and accept again."
)
_GIVEN = {
    "argument": "an argument differs, before any operation",
    "constant": "a constant or a parameter differs",
    "result": "each operation agrees, but the function returns something else",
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

    @property
    def bits(self) -> tuple[str, str]:
        return self.type, self.digest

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
    if tuple(expected) == tuple(actual):
        return IDENTICAL
    if not _sees_contents(expected) and _sees_contents(actual):
        bare = [replace(step, type=_CONTENTS.sub("", step.type)) for step in actual]
        return replace(compare_traces(expected, bare), warnings=(_BLIND,))
    partners = _match(expected, actual)
    added = [number for number in range(len(actual)) if number not in partners]
    missing = sorted({*range(len(expected))} - {*partners.values()})
    differing = [n for n, m in partners.items() if actual[n].bits != expected[m].bits]
    if differing and differing[0] < min(added, default=len(actual)):
        return _diverged(expected, actual, partners, differing)
    if not added and not missing:
        return Finding(Verdict.REORDERED, True, "the same operations and bits, in another order")
    lines = [f"- {expected[number].line(number)}" for number in missing[:MAX_SHOWN]]
    lines += [f"+ {actual[number].line(number)}" for number in added[:MAX_SHOWN]]
    step = actual[added[0]] if added else expected[missing[0]]
    summary = f"other operations run, starting with {step.operation}{_at(step)}"
    return Finding(Verdict.DIFFERENT, False, summary, tuple(lines))


def _sees_contents(steps: Sequence[Step]) -> bool:
    return any(_CONTENTS.search(step.type) for step in steps)


def _match(expected: Sequence[Step], actual: Sequence[Step]) -> dict[int, int]:
    """Each actual step's counterpart: the same operation on the counterparts of its inputs.

    Their places may differ, since a library's own C++ evaluates operands in any order.
    """
    alike: dict[object, deque[int]] = {}
    for number, step in enumerate(expected):
        for key in _keys(step, step.inputs):
            alike.setdefault(key, deque()).append(number)
    partners: dict[int, int] = {}
    taken: set[int] = set()
    for number, step in enumerate(actual):
        for key in _keys(step, tuple(partners.get(each, -1) for each in step.inputs)):
            waiting = alike.get(key, deque())
            while waiting and waiting[0] in taken:
                waiting.popleft()
            if waiting:
                partners[number] = waiting[0]
                taken.add(waiting[0])
                break
    return partners


def _keys(step: Step, inputs: tuple[int, ...]) -> list[object]:
    """From the closest likeness to the loosest. Arguments go by their place alone."""
    loosest = step.operation, inputs
    closer = [] if step.operation == "argument" else [(loosest, step.bits), (loosest, step.type)]
    return [*closer, loosest]


def _diverged(
    expected: Sequence[Step], actual: Sequence[Step], partners: dict[int, int], differing: list[int]
) -> Finding:
    spoilt = set(differing)
    first, *others = (number for number in differing if spoilt.isdisjoint(actual[number].inputs))
    step = actual[first]
    summary = _GIVEN.get(step.operation) or (
        f"{step.operation}{_at(step)} is the first operation whose inputs agree and whose output "
        "differs"
    )
    detail = [f"- {expected[partners[first]].line(partners[first])}", f"+ {step.line(first)}"]
    detail.append(f"{len(differing):,} of {len(partners):,} values differ")
    for number in others[:MAX_SHOWN]:
        detail.append(
            f"it also starts in %{number}, {actual[number].operation}{_at(actual[number])}"
        )
    if len(partners) < max(len(expected), len(actual)):
        detail.append("other operations run too")
    evidence = Divergence(first, step.operation, step.source)
    return Finding(Verdict.DIFFERENT, False, summary, tuple(detail), evidence=evidence)


def _at(step: Step) -> str:
    return f" at {step.source}" if step.source else ""
