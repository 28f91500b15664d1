"""Reading TorchScript's text."""

import json

import pytest

import isoarch
from isoarch.comparison.canonical import canonical_text, golden_text
from isoarch.comparison.graphs import compare_with_golden
from isoarch.readers import read
from tests.harness.support.graphs import assert_undecided, nodes
from tests.harness.support.programs import graph

OLD = """graph(%a : Float(3, 20!)
      %b : Tensor?[]) {
  %2 : Dynamic, %3 : Handle = ^Dropout(0.5, True)(%a), uses = [[%4.i0], []];
  %4 : Dynamic = prim::If(%2), scope: Net/Linear[fc]
    block0() {
       = prim::Print(%a)
      -> (%a)
    }
    block1() {
      %5 : Dynamic = add[alpha={1}](%a, %2)
      -> (%5)
    }
  return (%4, );
}
"""
NEW = """graph(%a : Float(3, 20!),
      %b : Tensor?[]):
  %2 : Dynamic, %3 : Handle = ^Dropout(0.5, True)(%a)
  %4 : Dynamic = prim::If(%2) # net.py:12:4
    block0():
       = prim::Print(%a)
      -> (%a)
    block1():
      %5 : Dynamic = add[alpha={1}](%a, %2)
      -> (%5)
  return (%4)
"""


def test_both_syntaxes_give_the_same_graph():
    assert isoarch.compare(OLD, NEW, ignore_hidden=True).verdict == "identical"
    assert [(node.op.name, node.line, node.source) for node in nodes(NEW)] == [
        ("^Dropout", 3, None),
        ("prim::If", 4, "net.py:12"),
        ("prim::Print", 6, None),
        ("add", 9, None),
    ]
    assert isoarch.compare(NEW, NEW.replace("0.5", "0.4")).verdict == "different"


def test_a_string_may_hold_any_syntax():
    text = r'"a \"b\" # %0 = f(x,  [y) <Tensor> ___torch_mangle_1."'
    dump = f"graph():\n  %s : str = prim::Constant[value={text}]() # a.py:1:2\n  return (%s)\n"
    (node,) = nodes(dump)
    assert (node.op.attrs, node.op.hidden, node.source) == ((("value", text),), False, "a.py:1")


def test_a_repeated_line_is_read_like_its_first():
    steps = [
        f"a{i}, b{i}:int = my::op[k=[1], j=2](x); c{i}, d{i}:int = my::op(b{i})" for i in "123"
    ]
    found = nodes(graph("; ".join([*steps, "return d3"])))
    assert [node.op for node in found] == [found[0].op, found[1].op] * 3
    assert [value.name for value in found[3].results + found[3].operands] == ["c2", "d2", "b2"]


def test_lines_that_differ_only_in_numbers_read_as_each_does_alone():
    calls = ["a:int = 1", "b:int = -2", "c:float = 1", "d:float = 2", "e = my::op[j=1, i=2](x)"]
    calls += ["f = my::op[j=3, i=4](x)", "g = my::op[i=5](x)", "h = neg(x)"]
    alone = [nodes(graph(f"{call}; return x"))[0].op for call in calls]
    assert [node.op for node in nodes(graph("; ".join([*calls, "return x"])))] == alone


def test_subgraphs_nest_and_their_numbers_are_names():
    def dump(inner, last):
        calls = "a = prim::DifferentiableGraph_0(x, y, z); b = prim::FusionGroup_1(a, y, z)"
        return "".join(
            [
                graph(f"{calls}; return b"),
                "with prim::DifferentiableGraph_0 = ",
                graph(f"a = prim::FusionGroup_{inner}(x, y, z); return a"),
                f"with prim::FusionGroup_{inner} = " + graph("a = neg(x); return a"),
                "with prim::FusionGroup_1 = " + graph(f"a = {last}(x); return a"),
            ]
        )

    assert isoarch.compare(dump(0, "exp"), dump(1, "exp")).verdict == "renamed"
    assert isoarch.compare(dump(1, "exp"), dump(1, "sin")).changes[0].a.line == 12


def test_a_mangled_class_number_is_a_name():
    a = graph("return x", "__torch__.nets.___torch_mangle_3.Net")
    assert isoarch.compare(a, a.replace("_3.", "_41.")).verdict == "renamed"
    assert isoarch.compare(a, a.replace("___torch_mangle_3.", "")).verdict == "renamed"
    assert isoarch.compare(a, a.replace(".Net", ".Other")).verdict == "different"


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ("<Tensor>", True),
        ("[<Tensors>]", True),
        ("{0.123457}", True),
        (" 0.2864  0.2016 [ CPUFloatType{2} ]", True),
        ("({a: 1.5000\n 2.0000\n[ CPUFloatType{2} ]}, 1)", True),
        (" 1  2 [ CPUFloatType{2} ]", True),
        ("{0.5}", True),
    ],
)
def test_an_elided_or_rounded_constant_is_hidden(value, hidden):
    (node,) = nodes(f"graph():\n  %w : Tensor = prim::Constant[value={value}]()\n  return (%w)\n")
    assert node.op.hidden == hidden


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(%a, %2)", "(%a, %9)", 'dump:9: the value "9" is not defined'),
        ("(%a, %2)", "(%a, %5)", 'dump:9: "5" is used before its definition'),
        ("(%a, %2)", "(%a, %4)", "dump:9: .* a cycle"),
        ("return (%4)", "return (%5)", 'dump:11: the value "5" is not defined'),
        ("%3 : Handle", "%2 : Handle", 'dump:3: the value "2" is defined twice'),
        ("(%a, %2)", "(%a, %2", "dump:9: .* is never closed"),
        ("(%a, %2)", "(%a, 2)", "dump:9: expected a value"),
        ("(%a, %2)", "(%a, %2) extra", "dump:9: unexpected 'extra'"),
        ("      -> (%5)\n", "", 'dump:10: expected an operation or "->'),
        ("  return", "  ...\n  return", "dump:11: expected an operation"),
        ("Tensor?[]):", "Tensor?[],", "dump:3: the inputs should end"),
        ("add[", "prim::FusionGroup_0[", "dump:9: the subgraph .* is missing"),
        ("return (%4)\n", "return (%4)\n%6 : int = aten::dim(%a)", "dump:12: .* outside any graph"),
    ],
)
def test_bad_syntax_names_its_line(old, new, message):
    with pytest.raises(isoarch.InputError, match=message):
        nodes(NEW.replace(old, new))


@pytest.mark.parametrize("text", [OLD, NEW], ids=["old", "new"])
def test_no_truncation_reads(text):
    for length in range(len(text) - 1):
        with pytest.raises(isoarch.InputError):
            nodes(text[:length])


def test_a_long_chain_meets_no_recursion_limit():
    def chain(first):
        steps = [f"v{i + 1} = mul(v{i}, y)" for i in range(5000)]
        return graph("; ".join([first, *steps, "return v5000"]))

    a, b = chain("v0 = mul(x, z)"), chain("v0 = mul(y, x)").replace("(%v0, %y)", "(%v0, %z)")
    assert isoarch.compare(isoarch.canonical_text(a), b).verdict == "reassociated"


def test_nesting_is_read_up_to_the_limit_and_refused_past_it():
    def nested(depth):
        return "graph(%c : bool):\n" + "= prim::If(%c)\nblock0():\n" * depth + "-> ()\n" * depth

    text = nested(99) + "return ()"
    assert isoarch.compare(isoarch.canonical_text(text), text).verdict == "identical"
    with pytest.raises(isoarch.InputError, match="dump:201: blocks are nested more than 100 deep"):
        nodes(nested(5000))


def test_every_corpus_file_reads_back_and_keeps_pytorchs_node_count(shared):
    corpus = shared / "corpus"
    counts = json.loads((corpus / "generated/counts_torch.json").read_text())["nodes"]
    patterns = ["torchscript_2018/*/*", "generated/torchscript/*", "seed_pair/**/*.expect"]
    paths = [path for pattern in patterns for path in corpus.glob(pattern)]
    assert len(paths) > 300
    for path in paths:
        document = read(path.read_bytes(), path.name)
        found = len(list(document.nodes()))
        if path.parent.name == "torchscript":
            assert found == counts[f"torchscript/{path.name}"]
        else:
            lines = [line for line in path.read_text().split("\n") if not line.startswith("with")]
            assert found == sum(" = " in line for line in lines), path
        text = canonical_text(document)
        assert canonical_text(read(text.encode(), "canonical")) == text, path
        if found < 1000:
            golden = read(golden_text(document).encode(), "golden")
            assert compare_with_golden(golden, document, ignore_hidden=True).verdict == "identical"


@pytest.mark.parametrize(
    "node",
    [
        "%y : Double() = prim::Constant[value={0.5}]()",
        "%y : Float() = prim::Constant[value={1}]()",
        "%y : Tensor = prim::Constant[value= 1  2 [ CPUFloatType{2} ]]()",
        "%y : Tensor = ^MyFn()(%x)",
    ],
)
def test_torchscript_text_with_a_float_tensor_or_python_is_undecided(node):
    text = f"graph(%x : Tensor):\n  {node}\n  return (%y)\n"
    assert_undecided(text)
    assert_undecided(isoarch.canonical_text(text))
