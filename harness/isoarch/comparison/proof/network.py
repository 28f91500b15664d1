"""Graphs as networkx sees them: for users, and as a second check on a canonical form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from isoarch.comparison.proof.flat import EXIT, Flat
from isoarch.comparison.proof.forms import Form, Forms, digest
from isoarch.ir import Block, Document, Node, SSAValue

if TYPE_CHECKING:
    import networkx as nx

MAX_CONFIRMED = 20_000
"""The most vertices for which networkx checks an isomorphism again."""

LOOSE = -1


def confirm(a: dict[Block, Form], b: dict[Block, Form]) -> None:
    """Check that the canonical orders of two graphs' functions give isomorphisms."""
    if sum(len(form.order) for form in a.values()) > MAX_CONFIRMED:
        return
    (*callees, body), (*their_callees, their_body) = a.values(), b.values()
    ours = {digest(form.certificate): form for form in callees}
    pairs = [(ours[digest(form.certificate)], form) for form in their_callees]
    for left, right in [*pairs, (body, their_body)]:
        mapping = dict(zip(left.order, right.order, strict=True))
        mapped = _network(left.flat, map(mapping.__getitem__, range(len(mapping))))
        other = _network(right.flat, range(len(right.order)))
        # This is what nx.utils.graphs_equal compares, but plain dictionaries are far quicker.
        if dict(mapped.adjacency()) != dict(other.adjacency()):
            raise AssertionError("networkx rejects a canonical form. Please report this bug.")


def _network(flat: Flat, numbers: Iterable[int]) -> nx.DiGraph[str]:
    """A vertex is named by its new number and its label. Parallel edges merge their ports."""
    import networkx as nx

    names = [f"{number} {label}" for number, label in zip(numbers, flat.labels, strict=True)]
    ports = [{port: 1} for port in range(max(map(len, flat.args)))]
    edges: list[Any] = [
        (names[arg], name, ports[index])
        for name, args in zip(names, flat.args, strict=True)
        for index, arg in enumerate(args)
    ]
    for vertex, members in flat.loose.items():
        edges += [(names[m], names[vertex], {LOOSE: n}) for m, n in Counter(members).items()]
    network: nx.DiGraph[str] = nx.DiGraph()
    network.add_edges_from(edges)
    network.add_nodes_from(set(names).difference(network))
    return network


def _edges(flat: Flat) -> list[tuple[int, int, int]]:
    edges = [(v, arg, port) for v, args in enumerate(flat.args) for port, arg in enumerate(args)]
    return edges + [(v, member, LOOSE) for v, members in flat.loose.items() for member in members]


def document_network(document: Document) -> nx.MultiDiGraph[int]:
    """See `isoarch.to_networkx`."""
    import networkx as nx

    network: nx.MultiDiGraph[int] = nx.MultiDiGraph(format=document.dialect.name)
    for index, graph in enumerate(document.graphs):
        exits: dict[Block, int] = {}
        for function, flat in Forms(graph, document.dialect).flats.items():
            base = len(network)
            for vertex, label in enumerate(flat.labels):
                details = _details(label, flat.places[vertex])
                network.add_node(base + vertex, label=label, graph=index, **details)
            for vertex, child, port in _edges(flat):
                network.add_edge(base + child, base + vertex, port=port)
            for vertex, callees in flat.calls.items():
                for port, callee in enumerate(callees, len(flat.args[vertex])):
                    network.add_edge(exits[callee], base + vertex, port=port)
            exits[function] = len(network) - 1
    return network


def _details(label: str, place: Node | Block | SSAValue | None) -> dict[str, Any]:
    if isinstance(place, Node):
        op = place.op
        details = {"kind": "operation", "op": op.name, "attrs": dict(op.attrs), "types": op.types}
        return {**details, "line": place.line, "text": place.text, "source": place.source}
    if isinstance(place, SSAValue):
        return {"kind": "input", "name": place.name, "types": (place.type,)}
    if isinstance(place, Block):
        return {"kind": "exit" if label == EXIT else "entry", "name": place.name}
    kind = label.partition(" ")[0]
    return {"kind": kind if kind in ("literal", "result") else "order"}
