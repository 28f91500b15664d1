"""How two values differ."""

from __future__ import annotations

from enum import StrEnum


class Verdict(StrEnum):
    """Members stand in order from the mildest. `close` is for numbers alone."""

    IDENTICAL = "identical"
    CLOSE = "close"
    RENAMED = "renamed"
    REORDERED = "reordered"
    COMMUTED = "commuted"
    REASSOCIATED = "reassociated"
    DIFFERENT = "different"
    UNDECIDED = "undecided"

    def within(self, level: str) -> bool:
        """Whether this verdict is `level` or milder. `undecided` is within no level."""
        order = list(Verdict)
        return self is not Verdict.UNDECIDED and order.index(self) <= order.index(Verdict(level))


LEVELS = tuple(v.value for v in Verdict if v not in (Verdict.CLOSE, Verdict.UNDECIDED))
"""What `level=` and `--level` take."""
