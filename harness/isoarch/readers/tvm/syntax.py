"""The words of TVMScript, and of the graph that it is read into."""

from __future__ import annotations

import re

DECORATOR = re.compile(r"@(?:(?:tvm\.script\.|I\.)(ir_module)|T\w?\.(prim_func)|R\.(function))\b")
ARGS = "args"
"""The attribute that shows an operation's arguments, with `%` for each operand."""
BUFFER = "buffer"
"""The type of a buffer, whose shape is in the operation that makes it."""
DATAFLOW = "R.dataflow"
"""A node for each dataflow block. The bindings in the block take it as their last operand."""
MAKES_BUFFER = re.compile(r"T\w?\.(?:\w*[bB]uffer|alloc_\w+)|\.(?:view|local|permute|rearrange)")
TYPE = r"(?:u?int|b?float|bool|handle)\w*+"
# Calls that only spell a type or a constant. Without variables, they are literals.
SPELLS_CONSTANT = re.compile(
    rf"T\w?\.(?:{TYPE}|Cast|cast|Buffer|Range|target|min_value|max_value|Broadcast|Ramp)"
    r"|R\.(?:[A-Z]\w*+|const|shape|prim_value|str|dtype|tuple)|I\.\w++|range|float|int"
)
