"""Functions that nothing calls, and calls of Python functions that the dump doesn't show."""

from __future__ import annotations

import re
from collections.abc import Iterable

from isoarch.ir import Block, Node, Op

UNUSED = "unused function"
"""The name of the node that keeps a function which nothing calls."""
CALLBACK = re.compile(r"xla_(?:ffi_)?(?:partitioned_)?python_\w*callback")
"""The targets that call Python. The dump gives only the function's index or address."""


def keep_unused(body: Block, functions: Iterable[Block]) -> None:
    """Give functions that nothing calls a node each in the body, so that they are compared too."""
    body.nodes += [Node(Op(UNUSED), [], [], (f,), (), f.line, f.text, None) for f in functions]
