"""Ties that neither a walk nor colour refinement can break."""

import random

import networkx as nx
import pytest

import isoarch
from isoarch.comparison.proof import forms, ordering
from tests.harness.support.programs import graph


def encoded(network, seed, *, both_ways=True):
    """A dead `neg` for each vertex, and dead products for each edge, in a random order."""
    rng = random.Random(seed)
    names = {vertex: f"v{index}" for index, vertex in enumerate(network)}
    edges = [rng.sample([names[u], names[v]], 2) for u, v in network.edges]
    edges += [edge[::-1] for edge in edges] if both_ways else []
    vertices = [f"{name} = neg(x)" for name in names.values()]
    products = [f"e{index} = mul({u}, {v})" for index, (u, v) in enumerate(edges)]
    rng.shuffle(vertices)
    rng.shuffle(products)
    return graph("; ".join([*vertices, *products, "return y"]))


def shrikhande():
    steps = [(0, 1), (1, 0), (1, 1)]
    cells = [(i, j) for i in range(4) for j in range(4)]
    return nx.Graph(((i, j), ((i + a) % 4, (j + b) % 4)) for i, j in cells for a, b in steps)


ROOK = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
LOOKALIKES = {
    "hexagon": (nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))),
    "prism": (nx.complete_bipartite_graph(3, 3), nx.circular_ladder_graph(3)),
    "strongly regular": (shrikhande(), ROOK),
    "no symmetry": (nx.frucht_graph(), nx.truncated_tetrahedron_graph()),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_regular_graphs_are_told_apart_and_recognised(name):
    a, b = LOOKALIKES[name]
    for network in (a, b):
        assert len({isoarch.canonical_text(encoded(network, seed)) for seed in range(4)}) == 1
        assert isoarch.compare(encoded(network, 1), encoded(network, 2)).verdict == "reordered"
        one_way = [encoded(network, seed, both_ways=False) for seed in (1, 2)]
        assert isoarch.compare(*one_way).verdict.within("commuted")
    assert isoarch.compare(encoded(a, 1), encoded(b, 2)).verdict == "different"


def test_random_cubic_graphs_agree_with_networkx():
    networks = [nx.random_regular_graph(3, 8, seed=seed) for seed in range(25)]
    hashes = [isoarch.graph_hash(encoded(network, 7)) for network in networks]
    for a, hash_a in zip(networks, hashes, strict=True):
        for b, hash_b in zip(networks, hashes, strict=True):
            assert (hash_a == hash_b) == nx.is_isomorphic(a, b)
    assert 1 < len(set(hashes)) < 25


@pytest.mark.parametrize(
    "network",
    [nx.cycle_graph(1500), nx.path_graph(1500), nx.star_graph(1500), nx.complete_graph(8)],
    ids=["ring", "path", "star", "clique"],
)
def test_large_symmetric_graphs_are_within_the_search_limit(network):
    assert isoarch.graph_hash(encoded(network, 1)) == isoarch.graph_hash(encoded(network, 2))


def test_networkx_rejects_a_canonical_form_that_is_wrong(monkeypatch):
    monkeypatch.setattr(forms, "certificate", lambda flat, order: ())
    a, b = (
        graph(f"a = neg(x); b = neg(x); return {outputs}") for outputs in ("a, a, b", "a, b, b")
    )
    monkeypatch.setattr(forms.Forms, "fingerprint", lambda self, level: 0)
    with pytest.raises(AssertionError, match="networkx rejects"):
        isoarch.compare(a, b)


def test_past_the_search_limit_the_verdict_is_undecided_and_there_is_no_hash(monkeypatch):
    monkeypatch.setattr(ordering, "BASE_STEPS", 0)
    monkeypatch.setattr(ordering, "STEPS_PER_VERTEX", 20)
    a, b = encoded(shrikhande(), 1), encoded(ROOK, 2)
    comparison = isoarch.compare(a, b)
    assert comparison.verdict == "undecided"
    assert "search limit" in comparison.explain()[0]
    with pytest.raises(isoarch.IsoarchError, match="search limit"):
        isoarch.graph_hash(a)
