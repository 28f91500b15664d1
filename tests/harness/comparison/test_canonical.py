"""Goldens, canonical text and hashes."""

import difflib
import os
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isoarch
from isoarch import Builder, Op, literal
from isoarch.comparison.canonical import canonical_text, golden_text
from isoarch.comparison.graphs import compare_with_golden
from isoarch.ir import Document
from isoarch.readers import read
from isoarch.readers.table import format_named
from tests.harness.support.programs import graph
from tests.harness.support.samples import PINNED, TORCHSCRIPT

HEADER = "# isoarch golden 1\n# kind: graph\n# test: t.py::test\n# reason: graph(%x): <<<<<<<\n"
GOLDEN = """isoarch graph 2 torchscript

graph
  input %in0 : Float(4)
  input %in1 : bool
  %constant.46f : int = prim::Constant(); value=1
  %exp.410 : Float(4) = aten::exp(%in0)
  %fusiongroup.e78#0 : Tensor, %fusiongroup.e78#1 : Tensor = prim::FusionGroup(%in0)
    call @fa974
  %if.8fb : Tensor = prim::If(%in1)
    block
      %add.b6f : Tensor = aten::add_(%fusiongroup.e78#0, %fusiongroup.e78#1, %constant.46f)
      return (%add.b6f)
    block
      do prim::Print(%fusiongroup.e78#1)
      return (%fusiongroup.e78#0)
  return (%if.8fb)

function @fa974
  input %in0 : Float(4)
  %frexp.5aa#0 : Tensor, %frexp.5aa#1 : Tensor = aten::frexp(%in0)
  return (%frexp.5aa#0, %frexp.5aa#1)

end
"""


def golden_of(text):
    return golden_text(read(text.encode(), "dump"))


def test_a_golden_of_the_first_format_is_still_written_and_read():
    assert golden_of(TORCHSCRIPT) == GOLDEN
    golden = read((HEADER + GOLDEN).encode(), "golden")
    assert compare_with_golden(golden, read(TORCHSCRIPT.encode(), "dump")).verdict == "identical"
    assert golden_text(golden) == GOLDEN


def test_a_golden_keeps_the_order_and_counts_its_headers_lines():
    golden = HEADER + golden_of(graph("a = neg(x); b = exp(y); return a, b"))
    moved = graph("q = exp(y); p = neg(x); return p, q")
    assert isoarch.compare(golden, moved).verdict == "reordered"
    (change,) = isoarch.compare(golden, moved.replace("exp", "sin")).changes
    assert golden.split("\n")[change.a.line - 1].strip() == change.a.text
    assert change.b.text == "%q : Float(4) = aten::sin(%y)"


def test_hashes_are_pinned_under_every_hash_seed():
    script = "import isoarch, sys; print(*map(isoarch.graph_hash, sys.argv[1:]))"
    for seed in ("0", "12345"):
        env = {**os.environ, "PYTHONHASHSEED": seed}
        output = subprocess.check_output(
            [sys.executable, "-c", script, *PINNED], env=env, text=True
        )
        assert output.split() == list(PINNED.values())


def changed_lines(a, b):
    diff = difflib.unified_diff(golden_of(a).split("\n"), golden_of(b).split("\n"), n=0)
    return sum(line[0] in "+-" for line in list(diff)[2:])


@pytest.mark.parametrize("ops", [["neg"], ["relu", "tanh", "neg"]])
@pytest.mark.parametrize("inserted", ["exp", "neg"])
def test_an_insertion_in_a_repeating_chain_changes_a_few_lines(ops, inserted):
    def chain(ops):
        steps = [f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops)]
        return graph("; ".join(["v0 = sin(x)", *steps, f"return v{len(ops)}"]))

    ops = ops * 60
    assert 1 <= changed_lines(chain(ops), chain([*ops[:7], inserted, *ops[7:]])) <= 5


def test_an_insertion_in_the_transformer_changes_a_few_lines(shared):
    path = shared / "corpus/generated/torchscript/large_transformer12_bwd.script.txt"
    text = path.read_text()
    uses = list(re.finditer(r"^(.* = aten::\w+\()(%[\w.]+)", text, re.M))
    for use in random.Random(0).sample(uses, 3):
        new = f"  %new : Tensor = aten::sinh({use[2]})\n{use[1]}%new"
        assert changed_lines(text, text[: use.start()] + new + text[use.end() :]) <= 15


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\nend\n", "\n", "truncated"),
        ("\nend\n", "\nend\nmore\n", "after .end."),
        ("graph 2", "graph 3", "golden:5: a newer isoarch"),
        ("golden 1", "golden 3", "golden:1: a newer isoarch"),
        ("kind: graph", "kind: array", "holds no graph"),
        ("torchscript", "mystery", "golden:5: unknown format"),
        ("  input %in1", "stray\n  input %in1", "golden:9: expected an operation"),
        ("  input %in1", "# note\n  input %in1", "golden:9: expected an operation"),
        ("  input %in1", "<<<<<<< HEAD\n  input %in1", "golden:9: a merge conflict"),
        ("  input %in1", "=======\n  input %in1", "golden:9: expected an operation"),
        ("exp(%in0)", "exp(%in7)", 'golden:11: the value "in7" is not defined'),
        ("value=1", "value=\\q", "golden:10: a backslash"),
        ("call @", "call @f", "is not defined"),
        ("# isoarch golden 1\n", "title\n", "golden:1: expected"),
    ],
)
def test_a_damaged_golden_is_refused_with_its_line(old, new, message):
    with pytest.raises(isoarch.InputError, match=message):
        read((HEADER + GOLDEN).replace(old, new, 1).encode(), "golden")


def test_no_truncation_of_a_golden_reads():
    for length in range(len(GOLDEN) - 1):
        with pytest.raises(isoarch.InputError):
            read((HEADER + GOLDEN[:length]).encode(), "golden")


AWKWARD = st.lists(
    st.sampled_from([*" ;%=:,'()\\\n\r#`é\x00\x85😀a", " = ", "; ", "hidden", "after (", ", %"]),
    max_size=4,
).map("".join)


@settings(max_examples=200)
@given(st.lists(AWKWARD, min_size=7, max_size=7))
def test_any_text_survives_the_round_trip(texts):
    name, key, value, type, other_type, constant, constant_type = texts
    builder = Builder("built")
    builder.open(attrs=((key, value),), ordered=False)
    builder.input("x", type)
    op = Op(name, ((key, value), (value, key)), (type, other_type))
    builder.add(op._replace(types=()), [], ["b"], after=["a"])
    builder.add(op, ["a", "b"], ["x", literal(constant, constant_type)])
    built = builder.finish(builder.close(["b", literal(constant)]))
    document = Document("built", format_named("torchscript").dialect, (built,))
    again = read(golden_text(document).encode(), "golden")
    assert [node.op for node in again.nodes()] == [node.op for node in document.nodes()]
    assert compare_with_golden(again, document).verdict == "identical"
    assert canonical_text(again) == canonical_text(document)
