"""What follows when a dump's text leaves data out: graphs that look alike are `undecided`."""

from __future__ import annotations

from dataclasses import replace

from isoarch.comparison.diff import explanation
from isoarch.comparison.result import Comparison, Operation
from isoarch.ir import Document
from isoarch.verdict import Verdict

_ADVICE = "Pass the live object, or compare what is visible with ignore_hidden (--ignore-hidden)."


_ADVICE_WHEN_UNSEEN = "To compare what is visible, give ignore_hidden (--ignore-hidden)."


def _is_unseen(document: Document, hidden: Operation) -> bool:
    """Whether no live object would show it either."""
    return document.unseen == (hidden.line, hidden.text)


def first_hidden(document: Document) -> Operation | None:
    for block in document.blocks():
        if block.hidden:
            return explanation.header(block)
        for node in block.nodes:
            if node.op.hidden:
                return explanation.operation(node)
    if document.unseen:
        return Operation(document.unseen.line, document.unseen.text, None)
    return None


def minding_hidden(result: Comparison, a: Document, b: Document, ignore: bool) -> Comparison:
    found = [(d, hidden) for d in (b, a) if (hidden := first_hidden(d))]
    if not found or result.verdict is Verdict.UNDECIDED:
        return result
    document, hidden = found[0]
    place = explanation.clipped(document.origin) + (f":{hidden.line}" if hidden.line else "")
    if result.verdict is Verdict.DIFFERENT:
        if len(found) == 2:
            return result
        warning = f"only one side hides data ({place}). Capture both alike, best as live objects."
    elif ignore:
        warning = (
            f"the text hides data ({place}), so only what is visible was compared. "
            "Pass the live object to compare it all."
        )
    else:
        lines = (
            f"what is visible is {result.verdict}, but the text hides data, first at {place}:",
            f"  {explanation.clipped(hidden.text)}",
            _ADVICE_WHEN_UNSEEN if _is_unseen(document, hidden) else _ADVICE,
        )
        return replace(result, verdict=Verdict.UNDECIDED, explanation=lines + result.explanation)
    return replace(result, warnings=(*result.warnings, warning))
