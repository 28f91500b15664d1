"""Reading a dump, in any format, into the graph model."""

from isoarch.readers.passes import is_pass_log
from isoarch.readers.reading import is_graph, read

__all__ = ["is_graph", "is_pass_log", "read"]
