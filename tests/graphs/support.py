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
