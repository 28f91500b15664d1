"""What holds alike for jaxprs, StableHLO and HLO: the corpus, pasted text, and large dumps."""

import csv
import functools
import json
import random
import re
from itertools import pairwise

import pytest

import isoarch
from isoarch.comparison import canonical, graphs
from isoarch.readers import read
from tests.harness.support import pastes
from tests.harness.support.samples import HLO, JAXPR, MLIR

SAMPLES = {"jaxpr": JAXPR, "mlir": MLIR, "hlo": HLO}
each_format = pytest.mark.parametrize("format", SAMPLES)


def load(text, origin="dump"):
    return read(text.encode(), origin)


@functools.cache
def from_file(path):
    return read(path.read_bytes(), str(path))


def dumps(shared, format):
    paths = sorted((shared / "corpus").rglob(f"*.{format}"))
    assert len(paths) > 50
    return paths


@each_format
def test_every_dump_reads_and_its_texts_read_back(shared, format):
    for path in dumps(shared, format):
        document = from_file(path)
        assert document.dialect.name == format
        for text_of in (canonical.golden_text, canonical.canonical_text):
            text = text_of(document)
            assert text_of(load(text)) == text, path


def jaxpr_count(block):
    return sum(1 + sum(map(jaxpr_count, node.blocks)) for node in block.nodes)


def mlir_count(document):
    """MLIR also counts each function and each return."""
    (graph,) = document.graphs
    nodes = sum(node.op.name != "unused function" for node in document.nodes())
    blocks = [block for block in document.blocks() if block is not graph.body]
    public = sum(node.op.name == "func.func" for node in graph.body.nodes)
    return nodes + len(blocks) + sum(block.closed for block in blocks) - public


COUNTS = {
    "jaxpr": lambda document: jaxpr_count(document.graphs[0].body),
    "mlir": mlir_count,
    "hlo": lambda document: sum(n.op.name != "unused function" for n in document.nodes()),
}


@each_format
def test_node_counts_are_the_frameworks_own(shared, format):
    corpus = shared / "corpus"
    generated = json.loads((corpus / "generated/counts_jax.json").read_text())["nodes"]
    expected = {f"generated/{name}": count for name, count in generated.items()}
    with (corpus / "REFERENCE_PARSERS.tsv").open() as table:
        rows = csv.DictReader(table, delimiter="\t")
        expected |= {row["file"]: int(row["nodes"]) for row in rows if row["result"] == "ok"}
    expected = {name: count for name, count in expected.items() if name.endswith(f".{format}")}
    assert len(expected) > 20
    found = {name: COUNTS[format](from_file(corpus / name)) for name in expected}
    assert found == expected


def test_the_three_forms_of_a_stablehlo_dump_agree(shared):
    for debug in sorted((shared / "corpus/generated/stablehlo").glob("*.debug.mlir")):
        plain, generic = (
            debug.with_name(debug.name.replace(".debug", s)) for s in ("", ".generic")
        )
        assert isoarch.compare(plain, debug, ignore_hidden=True).verdict == "identical"
        if generic.exists():
            assert isoarch.compare(plain, generic, ignore_hidden=True).verdict in (
                "identical",
                "renamed",
            )


def test_a_dump_from_another_number_of_cores_differs_in_one_fusion(shared):
    result = isoarch.compare(*(shared / f"corpus/variation/hlo_cores.{n}.hlo" for n in (1, 2)))
    assert result.verdict == "different"
    assert ["outer_dimension_partitions" in change.b.text for change in result.changes] == [True]


def statements(block, lines):
    """Each node of a function but the last, with its lines."""
    pairs = pairwise(block.nodes)
    return {node: lines[node.line - 1 : following.line - 1] for node, following in pairs}


def shuffled(text, document, rng):
    """The same graph, with the operations of each top-level function in another valid order."""
    lines = text.split("\n")
    for function in document.graphs[0].body.functions():
        waiting = statements(function, lines)
        if not waiting or lines[function.line - 1].startswith("   ") or not function.ordered:
            continue
        position = function.nodes[0].line - 1
        needs = {node: {value.node for value in node.uses()} for node in waiting}
        pending = list(waiting)
        while pending:
            node = rng.choice([n for n in pending[:20] if waiting.keys().isdisjoint(needs[n])])
            pending.remove(node)
            own = waiting.pop(node)
            lines[position : position + len(own)] = own
            position += len(own)
    return "\n".join(lines)


def renumbered(text, format):
    if format == "jaxpr":
        names = set(re.findall(r"\b([a-z]+):\w+\[", text)) - {"in", "let", "or", "inf", "nan"}
        names -= set(re.findall(r"= (\w+)", text))
        pattern = r"(?<=[ (])[a-z]+(?=[:,) \n])"
        return re.sub(pattern, lambda m: f"v_{m[0][::-1]}" if m[0] in names else m[0], text)
    if format == "mlir":
        return re.sub(r"%(\d+)", lambda m: f"%{int(m[1]) * 7919 % 100003}", text)
    return re.sub(r"(?<=[a-z_]\.)\d+\b", lambda m: str(int(m[0]) * 7919 % 100003), text)


TRANSFORMERS = {
    "jaxpr/large_transformer12_bwd.jaxpr": ("= mul ", "= div "),
    "stablehlo/large_transformer12_bwd.debug.mlir": ("stablehlo.multiply ", "stablehlo.divide "),
    "hlo/large_transformer12_bwd.unoptimized.hlo": (" multiply(", " divide("),
    "hlo/large_transformer12_bwd.optimized.hlo": (" multiply(", " divide("),
}


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_one_changed_operation_in_a_transformer_is_at_most_three_changes(shared, name):
    rng = random.Random(name)
    path = shared / "corpus/generated" / name
    original = from_file(path)
    other = renumbered(shuffled(path.read_text(), original, rng), path.suffix[1:])
    assert graphs.compare_documents(original, load(other)).verdict == "reordered"
    old, new = TRANSFORMERS[name]
    match = rng.choice(list(re.finditer(re.escape(old), other)))
    changed = other[: match.start()] + new + other[match.end() :]
    result = graphs.compare_documents(original, load(changed))
    assert result.verdict == "different"
    assert len(result.changes) <= 3
    line = other.count("\n", 0, match.start()) + 1
    assert line in [change.b.line for change in result.changes if change.b]


# In these formats neither indentation nor the start of the first line means anything.
PASTES = pastes.PASTES | {
    "flush left": lambda text: re.sub(r"(?m)^ +", "", text),
    "no-break spaces": lambda text: text.replace(" = ", "\xa0=\xa0"),
    "label": lambda text: f"after the pass: {text}",
}


@each_format
@pytest.mark.parametrize("paste", PASTES)
def test_a_pasted_dump_reads_like_a_clean_one(format, paste):
    assert isoarch.compare(SAMPLES[format], PASTES[paste](SAMPLES[format])).verdict == "identical"


@each_format
def test_several_graphs_are_compared_one_by_one(format):
    text = SAMPLES[format]
    changed = text.replace("tanh", "tan")
    both = f"before: {text}\nafter: {text}"
    assert len(load(both).graphs) == 2
    result = isoarch.compare(both, f"before: {text}\nafter: {changed}")
    assert result.verdict == "different"
    assert all(change.b.line > text.count("\n") for change in result.changes)


@each_format
def test_a_dump_that_is_cut_short_never_passes(format):
    text = SAMPLES[format].rstrip()
    for length in range(len(text) - 1, 0, -7):
        try:
            verdict = isoarch.compare(text, text[:length]).verdict
        except isoarch.InputError:
            continue
        assert verdict == "different" or "#loc" in text[length - 40 :], text[:length]


def chain(format, length):
    steps = range(1, length + 1)
    if format == "jaxpr":
        body = "".join(f"    v{i}:f32[] = sin v{i - 1}\n" for i in steps)
        return f"{{ lambda ; v0:f32[]. let\n{body}  in (v{length},) }}"
    if format == "mlir":
        type = "tensor<f32>"
        body = "".join(f"  %{i} = stablehlo.sine %{i - 1} : {type}\n" for i in steps)
        return f"func.func @f(%0: {type}) -> {type} {{\n{body}  return %{length} : {type}\n}}"
    body = "".join(f"  v{i} = f32[] sine(v{i - 1})\n" for i in steps)
    return f"ENTRY e {{\n  v0 = f32[] parameter(0)\n{body}}}"


@each_format
def test_a_long_chain_reads_with_each_line_in_its_place(format):
    nodes = [node for node in load(chain(format, 20_000)).nodes() if node.operands]
    assert [node.line - nodes[0].line for node in nodes] == list(range(20_000))
    assert all(b.operands == a.results for a, b in pairwise(nodes))


def test_a_long_chain_of_calls_meets_no_recursion_limit():
    step = "c{} {{\n  p = f32[] parameter(0)\n  r = f32[] call(p), to_apply=c{}\n}}\n"
    text = "c0 {\n  p = f32[] parameter(0)\n}\n" + "".join(
        step.format(i + 1, i) for i in range(3000)
    )
    assert isoarch.compare(text, text).verdict == "identical"


@pytest.mark.parametrize(
    "text",
    [
        "{ lambda ; . let f[j=" * 5000,
        "{ lambda ; . let f[j=" + "(" * 5000,
        '"a.b"() ({\n' * 5000,
        '"a.b"() {c = ' + "[" * 5000,
        "ENTRY e " + "{\n a = f32[] call(), to_apply=" * 5000,
        "ENTRY e {\n a = " + "(" * 5000,
    ],
    ids=range(6),
)
def test_nesting_past_the_limit_is_refused(text):
    with pytest.raises(isoarch.InputError, match=r"dump:\d+: .* nested more than"):
        load(text)
