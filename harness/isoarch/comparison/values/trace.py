"""Compare two traces, and find where they part."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from isoarch.capture.trace import RESULT, STRUCTURE, UNSEEN_MARK, WRITTEN
from isoarch.comparison.values.finding import IDENTICAL, Evidence, Finding
from isoarch.verdict import Verdict

MAX_SHOWN = 4
_OLDER = "If an earlier release wrote the golden, it lacks what is now recorded: accept it again."
_GIVEN = {
    "argument": "an argument differs, before any operation",
    "constant": "a constant or a parameter differs",
    "result": "each operation agrees, but the function returns something else",
    "structure": "each operation agrees, but the result has other keys or fields",
    "written": "each operation agrees, but what is left in a tensor that was written differs",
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
class Divergence(Evidence):
    """The first step whose inputs agree and whose output differs."""

    number: int
    operation: str
    source: str


def compare_traces(expected: Sequence[Step], actual: Sequence[Step]) -> Finding:
    found = _compare(expected, actual)
    if not found.passed:
        # The first release also left the keys out of a result's digest.
        at_result = isinstance(found.evidence, Divergence) and found.evidence.operation == RESULT
        older = (at_result or _records_more(actual)) and not _records_more(expected)
        return replace(found, detail=(*found.detail, _OLDER)) if older else found
    for number, step in enumerate(actual):
        if UNSEEN_MARK in step.type:
            summary = f"all else agrees, but the result of {step.operation}{_at(step)} is hidden"
            advice = "Return its arrays and numbers, or trace a function that stops before it."
            return Finding(Verdict.UNDECIDED, False, summary, (step.line(number), advice))
    return found


def _compare(expected: Sequence[Step], actual: Sequence[Step]) -> Finding:
    if tuple(expected) == tuple(actual):
        return IDENTICAL
    partners = counterparts(expected, actual)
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


def _records_more(steps: Sequence[Step]) -> bool:
    """Whether it has any of the steps that the first release didn't write."""
    return any(step.operation in (WRITTEN, STRUCTURE) or "<" in step.type for step in steps)


def counterparts(expected: Sequence[Step], actual: Sequence[Step]) -> dict[int, int]:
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
    if step.operation == WRITTEN and len(step.inputs) > 1:
        # The operation that wrote it is to blame.
        step = replace(step, operation=actual[step.inputs[0]].operation)
    summary = _GIVEN.get(step.operation) or (
        f"{step.operation}{_at(step)} is the first operation whose inputs agree and whose output "
        "differs"
    )
    detail = [
        f"- {expected[partners[first]].line(partners[first])}",
        f"+ {actual[first].line(first)}",
    ]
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
