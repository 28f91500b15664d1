"""Do you get the same graph and the same bits on every machine, on every run?

Each function takes a graph as `golden.graph` does: a dump's text or bytes, a `Path`, a live
object, or anything with `__isoarch_dump__()`. Text that can't be read raises `InputError`.

PYTEST_DONT_REWRITE: a target imports this package before pytest starts, which would warn.
"""

# Every target imports this with the pytest plugin, so the rest loads only when it is used.
from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from isoarch.errors import InputError, IsoarchError
from isoarch.verdict import Verdict

if TYPE_CHECKING:
    import networkx as nx

    from isoarch.comparison.result import Change, Comparison
    from isoarch.ir import Dialect, Document, Effect, Hidden, Meaning, Node, Op, literal
    from isoarch.readers.builder import Builder
    from isoarch.readers.source import Format, Source

__all__ = [
    "Builder",
    "Change",
    "Comparison",
    "Dialect",
    "Effect",
    "Format",
    "Hidden",
    "InputError",
    "IsoarchError",
    "Meaning",
    "Node",
    "Op",
    "Source",
    "Verdict",
    "canonical_text",
    "compare",
    "graph_hash",
    "literal",
    "to_networkx",
]

_HOMES = {
    **dict.fromkeys(["Change", "Comparison"], "isoarch.comparison.result"),
    **dict.fromkeys(
        ["Dialect", "Effect", "Hidden", "Meaning", "Node", "Op", "literal"], "isoarch.ir"
    ),
    **dict.fromkeys(["Format", "Source"], "isoarch.readers.source"),
    "Builder": "isoarch.readers.builder",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'isoarch' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def compare(
    a: object,
    b: object,
    *,
    ignore_hidden: bool = False,
    graphs_only: bool = False,
    format: str | None = None,
) -> Comparison:
    """How two graphs differ: a verdict, and the operations that changed.

    Graphs that agree but whose text hides data are `undecided`, unless `ignore_hidden`. The text
    around the graphs of a dump counts too, unless `graphs_only`.
    """
    from isoarch.capture.graphs import capture_graph
    from isoarch.comparison.dumps import Unread, compare_loaded, load
    from isoarch.comparison.lines import compare_lines
    from isoarch.ir.memory import paused_collector
    from isoarch.record.values import Check

    def loaded(graph: object) -> Document | Unread:
        dump = capture_graph(graph)
        found = load(dump.data, dump.origin, format)
        if isinstance(found, Unread) and found.no_graph:
            raise found.no_graph
        return found

    if format == "text":
        return compare_lines(capture_graph(a).data, capture_graph(b).data)
    # The caller chooses a level afterwards, so a log of passes is read on past any milder verdict.
    rules = Check(Verdict.REASSOCIATED, ignore_hidden, graphs_only=graphs_only)
    with paused_collector():
        return compare_loaded(loaded(a), loaded(b), rules)


def canonical_text(graph: object, *, format: str | None = None) -> str:
    """The same text for all graphs that are `reordered` or milder. It reads back as a graph."""
    from isoarch.comparison import canonical

    return canonical.canonical_text(_read(graph, format))


def graph_hash(graph: object, *, ignore_hidden: bool = False, format: str | None = None) -> str:
    """A cache key, "g2:…": the same on every run and machine while the prefix stays.

    A graph whose text hides data raises `InputError`, unless `ignore_hidden`.
    """
    from isoarch.comparison import canonical

    return canonical.graph_hash(_read(graph, format), ignore_hidden=ignore_hidden)


def to_networkx(graph: object, *, format: str | None = None) -> nx.MultiDiGraph[int]:
    """The graph with its regions, callees and effects, as an acyclic networkx graph.

    Edges run from a value to its user and have a `port`. Vertices have a `kind` and a `label`;
    an "operation" also has `op`, `attrs`, `types`, `line`, `text` and `source`.
    """
    from isoarch.comparison.proof.network import document_network

    return document_network(_read(graph, format))


def _read(graph: object, format: str | None) -> Document:
    from isoarch.capture.graphs import capture_graph
    from isoarch.readers import read

    dump = capture_graph(graph)
    return read(dump.data, dump.origin, format)
