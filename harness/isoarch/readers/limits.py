"""How large a dump may be. Each limit is far above real dumps; see docs/reference/verdicts.md."""

MAX_BYTES = 512 * 2**20
MAX_LINES = 5_000_000
MAX_NODES = 2_000_000
MAX_NESTING = 100
"""Blocks inside blocks. A reader may recurse this deep, with up to six frames a level."""
MAX_BRACKETS = 1_000
"""Brackets inside brackets."""
