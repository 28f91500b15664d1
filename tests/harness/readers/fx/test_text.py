"""FX text, from small dumps written here. Nothing in this file needs torch or the corpus."""

import re
import subprocess
import sys
import textwrap

import pytest

import isoarch
from isoarch.readers import read
from tests.harness.support.graphs import edited, error_of, verdict
from tests.harness.support.pastes import PASTES
from tests.harness.support.programs import fx_code
from tests.harness.support.samples import FX_CODE, FX_GRAPH, FX_PROGRAM

DUMPS = {"graph": FX_GRAPH, "code": FX_CODE, "program": FX_PROGRAM}
each_dump = pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)


def graph(args, kwargs="", target="torch.f"):
    return (
        "graph():\n    %x : [num_users=1] = placeholder[target=x]\n"
        f"    %f : [num_users=1] = call_function[target={target}]"
        f"(args = ({args}), kwargs = {{{kwargs}}})\n    return f\n"
    )


def test_the_three_printed_forms_of_one_graph_are_identical():
    readable = "class f(torch.nn.Module):\n" + textwrap.indent(FX_CODE, "    ")
    assert verdict(FX_GRAPH, FX_CODE) == "identical"
    assert isoarch.graph_hash(readable) == isoarch.graph_hash(FX_GRAPH)


def test_text_is_read_without_torch():
    script = "import sys, isoarch; isoarch.graph_hash(sys.stdin.read()); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script], input=FX_PROGRAM, capture_output=True, text=True, check=True
    )
    assert {"torch", "onnx"}.isdisjoint(run.stdout.split())


@each_dump
@pytest.mark.parametrize("paste", PASTES)
def test_pasted_dump_reads_like_a_clean_one(dump, paste):
    assert verdict(dump, PASTES[paste](dump)) == "identical"


@each_dump
def test_models_own_source_above_a_dump_is_not_a_graph(dump):
    source = (
        "class Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "    def forward(self, x):\n        return self.fc(x).relu()\n\n"
    )
    assert verdict(dump, source + dump) == "different"
    assert verdict(dump, source + dump, graphs_only=True) == "identical"
    cut_short = dump + "\ndef forward(self, x):\n    y = x.relu()\n"
    assert verdict(dump, cut_short, graphs_only=True) == "undecided"


def test_models_own_source_does_not_claim_a_torchscript_dump():
    text = "def forward(self, x):\n    return x + 1\n\ngraph(%x : Tensor):\n  return (%x)\n"
    assert read(text.encode(), "a").dialect.name == "torchscript"


@each_dump
def test_canonical_text_reads_back_to_itself(dump):
    text = isoarch.canonical_text(dump)
    assert isoarch.canonical_text(text) == text


def test_several_graphs_are_compared_one_by_one():
    both = f"{FX_GRAPH}\nand then\n{FX_PROGRAM}\n{FX_CODE}"
    assert len(read(both.encode(), "a").graphs) == 3
    assert verdict(both, both.replace("aten.cos", "aten.tan")) == "different"


def test_change_in_a_branch_names_its_line_block_and_source():
    result = isoarch.compare(FX_PROGRAM, FX_PROGRAM.replace("aten.sin", "aten.tan"))
    [change] = result.changes
    assert (change.a.line, change.a.source) == (14, "model.py:3")
    assert change.b.text == 'sin: "f32[s0, 2]" = torch.ops.aten.tan.default(x)'
    assert "true_graph_0" in "\n".join(result.explain())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("true_graph_0", "then", "renamed"),
        ("getitem", "result", "renamed"),
        ("model.py:7", "other.py:70", "identical"),
        ("p, true_graph_0, false_graph_0", "p, false_graph_0, true_graph_0", "different"),
        ("VR[2, 9]", "VR[2, 10]", "different"),
        ("getitem: USER_OUTPUT", "getitem: USER_INPUT_MUTATION target='x'", "different"),
        ("return (getitem,)", "return [getitem]", "different"),
        ('p: "b8[]"', 'p: "u8[]"', "different"),
        ("Range constraints: {s0: VR[2, 9]}", "", "different"),
    ],
)
def test_each_part_of_an_exported_program_counts(old, new, expected):
    assert verdict(FX_PROGRAM, edited(FX_PROGRAM, old, new)) == expected


def test_submodule_that_nothing_calls_is_still_compared():
    text = FX_PROGRAM.replace("self.false_graph_0", "self.true_graph_0")
    assert verdict(text, text.replace("aten.cos", "aten.tan")) == "different"


def test_signature_of_older_releases_is_read():
    head = FX_PROGRAM[: FX_PROGRAM.index("Graph signature")]
    old = head + (
        "Graph signature: ExportGraphSignature(input_specs=[InputSpec(kind=<InputKind.USER_INPUT:"
        " 1>, arg=TensorArgument(name='p'), target=None)],\n output_specs=[])\n"
        "Range constraints: {}\n"
    )
    assert verdict(old, re.sub(r"\bp\b", "q", old)) == "renamed"
    lifted = old.replace("USER_INPUT", "PARAMETER")
    assert (verdict(old, lifted), verdict(lifted, lifted)) == ("different", "undecided")


HIDING = {
    "get_attr": fx_code("w = self.fc.weight", "return w"),
    "call_module": fx_code('a = getattr(self.layers, "0")(x)', "return a"),
    "tensor": fx_code("a = x + torch.Tensor(size=[2], dtype=float32)", "return a"),
    "rounded tensor": graph("%x, tensor([[1.0000, 2.0000],\n        [3.0000, 4.0000]])"),
    "lifted constant": FX_PROGRAM.replace("p: USER_INPUT", "p: CONSTANT_TENSOR target='c'"),
    "no signature": FX_PROGRAM[: FX_PROGRAM.index("Graph signature")],
    "branch cut off": textwrap.dedent(FX_PROGRAM[17 : FX_PROGRAM.index("        class false")]),
}


@pytest.mark.parametrize("text", HIDING.values(), ids=HIDING)
def test_text_that_hides_data_is_undecided(text):
    assert verdict(text, text) == "undecided"
    assert verdict(text, text, ignore_hidden=True) == "identical"


def test_printed_module_tells_relu_from_tanh():
    body = fx_code('a = getattr(self.net, "0")(x);  x = None', "return a")
    text = "Net(\n  (net): Module(\n    (0): ReLU()\n  )\n)\n\n\n" + body
    [change] = isoarch.compare(text, text.replace("ReLU", "Tanh")).changes
    assert change.b.text.endswith("Tanh()")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("%x, 0.0", "%x, -0.0"),
        ("%x, 1", "%x, 1.0"),
        ("%x, 1", "%x, True"),
        ("%x, [1, 2]", "%x, (1, 2)"),
        ("%x, [[1], 2]", "%x, [1, [2]]"),
        ("[%x], %x", "%x, [%x]"),
        ("%x,", "%x, "),
        ("%x, ij,jk->ik", "%x, ij,jk->ki"),
        ("%x, it's (a", "%x, it's (b"),
        ("%x, (a b) c -> a", "%x, (a c) b -> a"),
        ("%x, 50% of %d", "%x, 50% of %s"),
        ("%x, two\nlines", "%x, two\nlanes"),
        ("%x, slice(x, None, None)", "%x, slice(None, x, None)"),
        ("%x, {a: %x}", "%x, {b: %x}"),
        ("%x, (1+2j)", "%x, (1-2j)"),
    ],
)
def test_unquoted_arguments_that_differ_are_different(a, b):
    assert verdict(graph(a), graph(a)) == "identical"
    assert verdict(graph(a), graph(b)) == "different"


def test_address_is_a_difference_with_a_warning():
    a = graph("%x,", "fn: functools.partial(<function <lambda> at 0x7f7fc0ba5c60>)")
    result = isoarch.compare(a, a.replace("7fc0", "db02"))
    assert result.verdict == "different"
    assert "address" in result.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "def forward(self, args_list):\n    args_iter = iter(args_list)\n    x = next(args_iter)\n"
        "    y = next(args_iter)\n    args_list.clear()\n    a = x - y\n    return [a]\n",
        fx_code(
            "x, y, = fx_pytree.tree_flatten_spec([pair], self._in_spec)",
            "a = x - y",
            "return pytree.tree_unflatten([a], self._out_spec)",
            inputs="pair",
        ),
        "def forward(\n    self,\n    x,  # PlainAOTInput(idx=0)\n    y,\n):\n    a = x - y\n"
        "    return [\n        a,  # PlainAOTOutput(idx=0)\n    ]\n",
        fx_code(
            "x = X",
            '"""',
            "val: 'FakeTensor(...)'",
            '"""',
            "a = x - y",
            "return [a]",
            inputs="X, y",
        ),
        "graph(x, y):\n  %a : [#users=1] = call_function[target=operator.sub]"
        "(args = (%x, %y), kwargs = {})\n  return [%a]\n",
    ],
    ids=["boxed", "pytree", "expanded", "metadata", "2021"],
)
def test_calling_conventions_read_as_the_same_graph(text):
    plain = fx_code("a = x - y", "return [a]")
    assert verdict(text, plain, ignore_hidden="_out_spec" in text).within("renamed")


def test_unquoted_types_of_older_releases_read_like_quoted_ones():
    text = fx_code('a: "Sym(s0 == 1)" = x == 1', "return a", inputs='x: "f32[3, 4][4, 1]cuda:0"')
    assert verdict(text, text.replace('"', "")) == "identical"


@pytest.mark.parametrize(
    ("dump", "old", "new", "line", "cause"),
    [
        (FX_GRAPH, "(%y, [-1])", "(%z, [-1])", 5, '"z" is not defined'),
        (FX_GRAPH, "(%y, [-1])", "(%to, [-1])", 5, "a cycle"),
        (FX_GRAPH, "(%y, [-1])", "([%y, [-1])", 5, "expected an argument"),
        (FX_GRAPH, "(%y, [-1])", "(%y, [-1)", 5, "expected an argument"),
        (FX_GRAPH, "%size :", "%mean :", 6, "defined twice"),
        (FX_GRAPH, "call_method[target=size]", "call_magic[target=size]", 6, "expected a node"),
        (FX_GRAPH, "(%x, 0), kwargs = {})", "(%x, 0), kwargs = {}", 6, "to end the node"),
        (FX_GRAPH, "    return {'out': (getattr_1, None)}\n", "", 12, "cut short"),
        (FX_GRAPH + FX_GRAPH.replace("graph():", "grph():"), "", "", 15, "belongs to no graph"),
        (FX_CODE, "x.size(0)", "z + 1", 4, '"z" is not defined'),
        (FX_CODE, "x.size(0)", "z.size(0)", 4, '"z" is not defined'),
        (FX_CODE, "x.size(0)", "torch.neg(to)", 4, "a cycle"),
        (FX_CODE, "x.size(0)", "x.size(0) + 1", 4, "the end of the statement"),
        (FX_CODE, "x.size(0)", "x.size(0).foo(1)", 4, "the end of the statement"),
        (FX_CODE, "x.size(0)", "torch.neg(x.size(0))", 4, "one operation a line"),
        (FX_CODE, "x.size(0)", "x.size(0 1)", 4, "expected"),
        (FX_CODE, "x.size(0)", "x.size('0)", 4, "never closed"),
        (FX_PROGRAM, 'sin: "f32[s0, 2]"', 'sin: f32[s0, 2]"', 14, "expected a type"),
        (FX_CODE, "size = x.size(0)", "x.backward()", 4, "one operation a line"),
        (FX_CODE, "x.size(0)", "x.f(" + "[" * 500 + "]" * 500 + ")", 4, "nested more than"),
        (FX_CODE, "    return {'out': (getattr_1, None)}\n", "", 10, "cut short"),
        (FX_PROGRAM, "    x: USER_INPUT\n", "", 30, "each input"),
        (FX_PROGRAM, "class false_graph_0(torch.nn.Module)", "class false(", 17, "class NAME"),
    ],
)
def test_error_names_the_line_and_the_cause(dump, old, new, line, cause):
    error = error_of(dump.replace(old, new))
    assert (error.file, error.line) == ("dump", line)
    assert cause in error.cause


@pytest.mark.parametrize("form", ["graph", "code"])
def test_long_chain_meets_no_recursion_limit(form):
    count = 5_000
    if form == "code":
        lines = [f"v{i + 1} = torch.sin(v{i})" for i in range(count)]
        text = fx_code(*lines, f"return v{count}", inputs="v0")
    else:
        call = (
            "%v{} : [num_users=1] = call_function[target=torch.sin](args = (%v{},), kwargs = {{}})"
        )
        lines = [call.format(i + 1, i) for i in range(count)]
        text = "\n".join(["graph(v0):", *lines, f"return v{count}"])
    assert verdict(text, text.replace("v", "w")) == "renamed"
