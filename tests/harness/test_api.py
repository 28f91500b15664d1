"""The public functions, what they take, and readers from other packages."""

import os
import subprocess
import sys
import tomllib

import networkx as nx
import pytest

import isoarch
from isoarch.capture.graphs import Dump, capture_graph
from tests.harness.support import REPOSITORY
from tests.harness.support.programs import graph

EXAMPLE = REPOSITORY / "examples/custom_reader"
TEXT = graph("a = mul(x, y); b = neg_(a); return b")


def python(script, *path):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    done = subprocess.run([sys.executable, "-c", script], env=env, text=True, capture_output=True)
    return (done.stdout + done.stderr).splitlines()


def test_importing_and_capturing_text_load_nothing_heavy():
    script = """
import sys, isoarch
from isoarch.capture.graphs import capture_graph
capture_graph("text")
print(sorted({"networkx", "numpy", "rich", "torch", "isoarch.readers"} & set(sys.modules)))
"""
    assert python(script) == ["[]"]


def test_every_public_name_exists():
    assert all(hasattr(isoarch, name) for name in isoarch.__all__)
    assert not hasattr(isoarch, "no_such_name")


def test_a_graph_is_text_bytes_a_path_or_an_object_that_dumps_itself(tmp_path):
    class Mine:
        def __isoarch_dump__(self):
            return TEXT

    path = tmp_path / "graph.txt"
    path.write_text(TEXT)
    assert capture_graph(path) == Dump(TEXT.encode(), str(path))
    assert len({isoarch.graph_hash(g) for g in (TEXT, TEXT.encode(), path, Mine())}) == 1
    with pytest.raises(FileNotFoundError):
        capture_graph(tmp_path / "missing")
    with pytest.raises(TypeError, match=r"type dict\. Pass a dump's text"):
        capture_graph({})


def test_a_file_name_given_as_text_says_to_pass_a_path():
    with pytest.raises(isoarch.InputError, match="pass a Path"):
        isoarch.canonical_text("dumps/model.txt")


def test_to_networkx_is_isomorphic_exactly_for_reorderings():
    def alike(a, b):
        networks = [isoarch.to_networkx(graph(f"{body}; return a, b")) for body in (a, b)]
        label = nx.isomorphism.categorical_node_match("label", None)
        return nx.is_isomorphic(
            *networks, label, nx.isomorphism.categorical_multiedge_match("port", 0)
        )

    assert alike("a = div(x, y); b = neg(x)", "b = neg(x); a = div(x, y)")
    assert not alike("a = div(x, y); b = neg(x)", "a = div(y, x); b = neg(x)")
    assert not alike("a = div(x, y); b = neg_(x)", "b = neg_(x); a = div(x, y)")


def test_to_networkx_keeps_operations_lines_and_callees():
    network = isoarch.to_networkx(
        graph("a = prim::FusionGroup_0(x, y, z); return a") + "with prim::FusionGroup_0 = " + TEXT
    )
    found = {data["op"]: (v, data["line"]) for v, data in network.nodes.items() if "op" in data}
    assert {op: line for op, (_, line) in found.items()} == {
        "prim::FusionGroup": 2,
        "aten::mul": 5,
        "aten::neg_": 6,
    }
    assert nx.is_directed_acyclic_graph(network)
    assert nx.has_path(network, found["aten::mul"][0], found["prim::FusionGroup"][0])


def install(folder, points):
    """What an installer leaves behind for a package with these entry points."""
    info = folder / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    rows = [f"{name} = {target}" for name, target in points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[isoarch.readers]", *rows]))


def test_the_example_reader_works_through_its_entry_point(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(tmp_path, project["entry-points"]["isoarch.readers"])
    script = f"""
import isoarch, pathlib
a, b = (pathlib.Path({str(EXAMPLE)!r}, name) for name in ("before.tac", "after.tac"))
comparison = isoarch.compare(isoarch.canonical_text(a), b)
print(comparison.verdict, *comparison.explain(), sep="\\n")
"""
    assert python(script, tmp_path, EXAMPLE) == [
        "reassociated",
        "in sigmoid_backward, from autodiff.c:41, line 4",
        "- (grad * out) * (1 - out)",
        "+ ((1 - out) * out) * grad",
    ]


def test_a_broken_plugin_is_named_and_does_not_stop_other_formats(tmp_path):
    install(tmp_path, {"broken": "no_such_module:FORMAT"})
    script = f"""
import isoarch
print(isoarch.compare({TEXT!r}, {TEXT!r}).verdict)
isoarch.canonical_text("its own syntax")
"""
    output = python(script, tmp_path)
    assert output[0] == "identical"
    assert 'the reader "broken" (no_such_module:FORMAT) can\'t be loaded' in output[-1]
