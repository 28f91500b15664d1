"""The policy for all that a dump can't show: graphs that look alike are `undecided`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from isoarch.comparison.diff import explanation
from isoarch.comparison.result import Comparison, Operation
from isoarch.ir import Document, Hidden
from isoarch.readers.outdated import predates
from isoarch.verdict import Verdict

_IGNORE = "compare what is visible with ignore_hidden (--ignore-hidden)."
_OLDER = "an earlier release stored this graph. If only more is now recorded, accept it again."
_WORDS = {
    Hidden.DATA: ("the text hides data", f"Pass the live object, or {_IGNORE}"),
    Hidden.CODE: (
        "the graph runs code that it doesn't show",
        f"A live object shows plain Python functions. Otherwise, {_IGNORE}",
    ),
    Hidden.TEXT: ("the file holds a graph that is not read", f"Give it its own file, or {_IGNORE}"),
    Hidden.OUTDATED: (
        "an earlier release stored this graph, without all that is now compared",
        "Accept it again.",
    ),
}


class HiddenPlace(NamedTuple):
    what: Hidden
    origin: str
    operation: Operation

    @property
    def problem(self) -> str:
        return _WORDS[self.what][0]

    @property
    def advice(self) -> str:
        return _WORDS[self.what][1]

    @property
    def place(self) -> str:
        line = self.operation.line
        return explanation.clipped(self.origin) + (f":{line}" if line else "")


def _places(document: Document) -> Iterator[HiddenPlace]:
    for block in document.blocks():
        if block.hidden:
            at = Operation(*block.hidden_at, None) if block.hidden_at else explanation.header(block)
            yield HiddenPlace(Hidden(block.hidden), document.origin, at)
        for node in [node for node in block.nodes if node.op.hidden]:
            yield HiddenPlace(Hidden(node.op.hidden), document.origin, explanation.operation(node))


def first_hidden(document: Document, with_text: bool = False) -> HiddenPlace | None:
    """The first place that is hidden; before any other, one that is outdated."""
    places = (p for p in _places(document) if not (with_text and p.what is Hidden.TEXT))
    return min(places, key=lambda p: p.what is not Hidden.OUTDATED, default=None)


def minding_hidden(
    result: Comparison, a: Document, b: Document, ignore: bool, with_text: bool
) -> Comparison:
    found = [hidden for document in (b, a) if (hidden := first_hidden(document, with_text))]
    unexplained = result.verdict is Verdict.DIFFERENT and not found
    if unexplained and (a.older or b.older or predates(a, b) or predates(b, a)):
        return replace(result, warnings=(*result.warnings, _OLDER))
    if not found:
        return result
    # What an old golden lacks may be all of a visible difference, and no option excuses it.
    for hidden in found:
        if hidden.what is Hidden.OUTDATED:
            return _undecided(result, hidden)
    hidden = found[0]
    if result.verdict is Verdict.UNDECIDED:
        return result
    if result.verdict is Verdict.DIFFERENT:
        if len(found) == 2:
            return result
        warning = (
            f"only one side hides data ({hidden.place}). Capture both alike, best as live objects."
        )
    elif ignore:
        warning = f"{hidden.problem} ({hidden.place}), so only what is visible was compared."
    else:
        return _undecided(result, hidden)
    return replace(result, warnings=(*result.warnings, warning))


def _undecided(result: Comparison, hidden: HiddenPlace) -> Comparison:
    lines = (
        f"what is visible is {result.verdict}, but {hidden.problem}, first at {hidden.place}:",
        f"  {explanation.clipped(hidden.operation.text)}",
        hidden.advice,
    )
    return replace(result, verdict=Verdict.UNDECIDED, explanation=lines + result.explanation)
