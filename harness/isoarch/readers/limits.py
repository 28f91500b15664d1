"""How large a dump may be. Each limit is far above real dumps; see docs/reference/verdicts.md."""

MAX_BYTES = 512 * 2**20
MAX_SEARCHED = 32 * 2**20
"""In a longer text, a graph is looked for only near the two ends."""
_HEAD, _TAIL = 2**18, 2**15
MAX_LINES = 5_000_000
MAX_NODES = 2_000_000
MAX_NESTING = 100
"""Blocks inside blocks. A reader may recurse this deep, with up to six frames a level."""
MAX_BRACKETS = 1_000
"""Brackets inside brackets."""


def searched(data: bytes) -> bytes:
    """The part that says whether it is a dump. Searching it all takes 30 times as long as diff."""
    return data if len(data) <= MAX_SEARCHED else data[:_HEAD] + data[(len(data) - _TAIL) & ~3 :]
