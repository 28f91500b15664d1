"""What comparing two graphs gives."""

from __future__ import annotations

from dataclasses import dataclass, field

from isoarch.comparison.values.finding import Evidence
from isoarch.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Operation:
    """One side of a change: an operation, an input, or a block's first or last line."""

    line: int | None
    """In the user's file; None in a binary one."""
    text: str
    source: str | None
    """The `file:line` that the dump gives."""
    function: str | None = field(default=None, compare=False)
    """The symbol of the function that it is in; in an object, that of a variable too."""


@dataclass(frozen=True, slots=True)
class Change:
    """`a` is None for an added operation, and `b` for a removed one."""

    a: Operation | None
    b: Operation | None


@dataclass(frozen=True)
class Comparison(Evidence):
    """How two graphs differ."""

    verdict: Verdict
    changes: tuple[Change, ...] = ()
    """The operations that changed, not their dependents; for `reordered`, those that moved."""
    warnings: tuple[str, ...] = ()
    explanation: tuple[str, ...] = field(default=(), repr=False)
    first_pass: str | None = field(default=None, repr=False)
    """In the dumps of passes, the first whose output differs; "(input)" if its input does."""

    def explain(self) -> list[str]:
        """Plain lines that show the first changes. The verdict and warnings are not among them."""
        return list(self.explanation)
