"""The FX reader against real dumps."""

import json
import random
import re

import pytest

import isoarch
from isoarch.comparison.canonical import canonical_text, golden_text
from isoarch.comparison.graphs import compare_documents
from isoarch.readers import read

# Its author renamed three values where they are defined, but not where they are used.
BROKEN = "executorch-2023-08.passes.1.txt"


@pytest.fixture(scope="module")
def documents(shared):
    corpus = shared / "corpus"
    patterns = ("fx/*/*", "generated/fx/*", "variation/fx*")
    paths = [path for pattern in patterns for path in sorted(corpus.glob(pattern))]
    assert len(paths) > 140
    return {p.name: read(p.read_bytes(), p.name) for p in paths if p.name != BROKEN}


def test_every_dump_is_one_fx_graph(documents):
    for document in documents.values():
        assert (document.dialect.name, len(document.graphs)) == ("fx", 1)


def test_dump_with_undefined_values_is_refused_at_the_first(shared):
    with pytest.raises(isoarch.InputError, match=r':6: the value "t_default" is not defined'):
        read((shared / "corpus/fx/docs" / BROKEN).read_bytes(), BROKEN)


@pytest.mark.parametrize("text_of", [canonical_text, golden_text])
def test_text_reads_back_to_itself(documents, text_of):
    for name, document in documents.items():
        text = text_of(document)
        assert text_of(read(text.encode(), name)) == text, name


def test_node_counts_agree_with_pytorch(shared, documents):
    counts = json.loads((shared / "corpus/generated/counts_torch.json").read_text())["nodes"]
    expected = {name[3:]: count for name, count in counts.items() if name.startswith("fx/")}
    assert len(expected) > 100
    for name, count in expected.items():
        blocks = list(documents[name].blocks())
        assert sum(len(b.inputs) + len(b.nodes) + 1 for b in blocks) == count, name


def test_graph_and_code_of_one_module_are_identical(documents):
    for name in (name for name in documents if name.endswith(".graph.txt")):
        code = documents[name.replace(".graph.", ".code.")]
        assert compare_documents(documents[name], code, ignore_hidden=True).verdict == "identical"


def test_address_in_an_argument_is_different_with_a_warning(documents):
    result = compare_documents(documents["fx_address.a.txt"], documents["fx_address.b.txt"])
    assert result.verdict == "different"
    assert "address" in result.warnings[0]


def scrambled(text, rng):
    """The same dump with other names, and its nodes in another valid order."""
    lines = [re.sub(r";  .* = None$", "", line) for line in text.split("\n")]
    nodes = list(read(text.encode(), "a").nodes())
    depth = {}
    for node in nodes:
        depth[node] = max((depth.get(v.node, 0) for v in node.operands), default=0) + rng.random()
    for place, moved in zip(
        nodes, [lines[n.line - 1] for n in sorted(nodes, key=depth.get)], strict=True
    ):
        lines[place.line - 1] = moved
    names = [node.results[0].name for node in nodes]
    new = dict(
        zip(names, (f"v{i}" for i in rng.sample(range(len(names)), len(names))), strict=True)
    )
    return re.sub(r"(?<![\w.])\w+(?![\w.])", lambda m: new.get(m[0], m[0]), "\n".join(lines))


@pytest.mark.parametrize("form", ["graph", "code", "readable"])
def test_one_changed_operation_in_the_transformer_gives_at_most_three_changes(shared, form):
    path = shared / f"corpus/generated/fx/large_transformer12_bwd.make_fx.{form}.txt"
    text, rng = path.read_text(), random.Random(form)
    other = scrambled(text, rng)
    assert isoarch.compare(text, other).verdict == "reordered"
    for old, new in (
        ("aten.add.", "aten.sub."),
        ("aten.mm.", "aten.matmul."),
        ("aten.t.", "aten.neg."),
    ):
        at = rng.choice([match.start() for match in re.finditer(re.escape(old), other)])
        result = isoarch.compare(text, other[:at] + new + other[at + len(old) :])
        assert result.verdict == "different"
        assert len(result.changes) <= 3
        assert other.count("\n", 0, at) + 1 in [c.b.line for c in result.changes if c.b]
