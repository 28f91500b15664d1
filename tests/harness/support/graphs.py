"""Short ways to ask for a verdict, a dump's nodes, or the error that it gives."""

import pytest

import isoarch
from isoarch.capture.graphs import capture_graph
from isoarch.readers import read


def verdict(a, b, **options):
    return isoarch.compare(a, b, **options).verdict


def document(graph):
    return read(capture_graph(graph).data, "dump")


def nodes(graph):
    return list(document(graph).nodes())


def error_of(graph):
    with pytest.raises(isoarch.InputError) as caught:
        document(graph)
    return caught.value


def edited(text, old, new):
    """An edit that finds nothing to change would make any "identical" true."""
    assert old in text
    return text.replace(old, new)


def assert_undecided(graph):
    assert verdict(graph, graph) == "undecided"
    with pytest.raises(isoarch.InputError):
        isoarch.graph_hash(graph)


def captured(torch, form, module, x):
    if form == "export":
        return torch.export.export(module, (x,))
    if form == "fx":
        tracer = torch.fx.Tracer()
        tracer.proxy_buffer_attributes = True
        return torch.fx.GraphModule(module, tracer.trace(module))
    traced = torch.jit.trace(module, x, check_trace=False)
    return torch.jit.freeze(traced.eval()) if form == "frozen" else traced


def assert_told_apart(make, a, b):
    assert verdict(make(a), make(a)) == "identical"
    assert verdict(make(a), make(b)) == "different"
    assert isoarch.graph_hash(make(a)) != isoarch.graph_hash(make(b))
