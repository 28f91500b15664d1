"""Asking a session for the values along a trace, of which a recording keeps only digests."""

from __future__ import annotations

from dataclasses import dataclass, field

from isoarch.record.values import Leaf

Arrays = tuple[tuple[Leaf, bytes], ...]
RESULT, PRECISE, ABOUT, INPUT = "result", "precise", "about", "input"
"""What an array is to its step. In the answer, its path is the step's number and one of these."""


@dataclass(frozen=True)
class TraceProbe:
    wanted: frozenset[int] = frozenset()
    """Steps whose results to send."""
    precise: bool = False
    """Also send what each gives in higher precision."""
    imposed: dict[int, Arrays] = field(default_factory=dict)
    """Another target's results. A step that gives others is sent, and then gets these."""


def answer_name(trace: str) -> str:
    return f"{trace} probed"
