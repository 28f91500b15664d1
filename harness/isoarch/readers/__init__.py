"""Reading a dump, in any format, into the graph model."""

from isoarch.readers.reading import is_graph, read

__all__ = ["is_graph", "read"]
