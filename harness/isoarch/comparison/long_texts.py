"""Two long files of plain text, compared without being read into memory.

Reading them would take as long as all of `diff` does.
"""

from __future__ import annotations

import mmap
from contextlib import ExitStack
from typing import cast

from isoarch.comparison.lines import compare_cut
from isoarch.comparison.result import Comparison
from isoarch.readers import is_graph, is_pass_log, limits
from isoarch.readers.assembly import is_assembly
from isoarch.record.values import Check


def compare_long_texts(a: str, b: str, check: Check) -> Comparison | None:
    """None for any other two files, which must then be read."""
    with ExitStack() as stack:
        try:
            files = [stack.enter_context(open(name, "rb")) for name in (a, b)]
            maps = [
                stack.enter_context(mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)) for f in files
            ]
        except (OSError, ValueError):
            return None
        # They are only sliced and searched.
        old, new = cast("list[bytes]", maps)
        if not all(map(_is_plain, {limits.searched(old), limits.searched(new)})):
            return None
        return compare_cut(old, new, check) if old.find(b"\0") == new.find(b"\0") == -1 else None


def _is_plain(ends: bytes) -> bool:
    # A byte order mark, and the mark of a .npy file, are no ASCII.
    starts_plain = ends[:4].isascii() and not ends.startswith((b"# isoarch", b"!<arch>", b"\x7f"))
    return starts_plain and not (is_pass_log(ends) or is_graph(ends) or is_assembly(ends))
