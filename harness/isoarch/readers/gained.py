"""The attributes that version 2 of the graph text has gained since release 0.2.0.

Each is written only where a graph has such a thing, so all other graphs keep their text and hash.
"""

LINKED_NAME = "known as"
"""A private name that counts, because assembly, a string or a back end may refer to it."""
DEBUG_TYPE = "debug type"
"""The type in the debug information of a BPF global, from which the loader makes a map."""
LONG_ASSEMBLY = "module asm lines"
SECTION = "in section"
"""The section of a definition whose text is too long to keep."""
UNKNOWN_LINES = "other lines"

GAINED = (LINKED_NAME, DEBUG_TYPE, LONG_ASSEMBLY, SECTION, UNKNOWN_LINES)
