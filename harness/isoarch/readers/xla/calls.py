"""Functions that nothing calls, and calls of Python functions that the dump doesn't show."""

from __future__ import annotations

import re
from collections.abc import Iterable

from isoarch.ir import Block, Node, Op
from isoarch.readers.source import Source, warn_once

UNUSED = "unused function"
"""The name of the node that keeps a function which nothing calls."""
CALLBACK = re.compile(r"xla_ffi_(?:partitioned_)?python_\w*callback")
_CALLBACK_WARNING = "calls back into Python. The dump doesn't show what the function does."


def keep_unused(body: Block, functions: Iterable[Block]) -> None:
    """Give functions that nothing calls a node each in the body, so that they are compared too."""
    body.nodes += [Node(Op(UNUSED), [], [], (f,), (), f.line, f.text, None) for f in functions]


def warn_of_callback(source: Source, line: int) -> None:
    """Say, once for a file, that equal text doesn't mean an equal Python function."""
    warn_once(source, line, _CALLBACK_WARNING)
