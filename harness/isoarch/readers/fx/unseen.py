"""Which of an FX graph's targets are code that its text doesn't show."""

from __future__ import annotations

import re
from functools import lru_cache

_OWN = re.compile(
    r"(?:torch|aten|prims|operator|builtins|math|method|executorch)\.|"
    r"(?:get_attr|call_module|subgraph)$"
)
# These name a kernel or a function by its index in a table, or take one as an argument.
_BY_INDEX = re.compile(r"torch\.ops\.higher_order\.(?:triton_kernel_wrapper|call_torchbind)")


@lru_cache(maxsize=4096)
def runs_unseen_code(target: str) -> bool:
    """True of the user's own functions. Operators and Python's own functions go by their names."""
    return _OWN.match(target) is None or _BY_INDEX.match(target) is not None
