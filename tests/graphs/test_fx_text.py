"""FX text, from small dumps written here. Nothing in this file needs torch or the corpus."""

import re
import subprocess
import sys
import textwrap

import pytest

import isoarch
from isoarch.readers import read

GRAPH = """\
graph():
    %x : [num_users=2] = placeholder[target=x]
    %y : [num_users=1] = placeholder[target=y]
    %gelu : [num_users=1] = call_function[target=torch.ops.aten.gelu.default](args = (%x,), kwargs = {approximate: tanh})
    %mean : [num_users=1] = call_method[target=mean](args = (%y, [-1]), kwargs = {keepdim: True})
    %size : [num_users=1] = call_method[target=size](args = (%x, 0), kwargs = {})
    %getitem : [num_users=1] = call_function[target=operator.getitem](args = (%gelu, (Ellipsis, slice(1, size, None))), kwargs = {})
    %einsum : [num_users=1] = call_function[target=torch.functional.einsum](args = (ij,jk->ik, %getitem, %mean), kwargs = {})
    %to : [num_users=1] = call_method[target=to](args = (%einsum, cuda:0, torch.float16), kwargs = {})
    %pow_1 : [num_users=1] = call_function[target=operator.pow](args = (-2, %to), kwargs = {})
    %iadd : [num_users=1] = call_function[target=operator.iadd](args = (%pow_1, -inf), kwargs = {})
    %getattr_1 : [num_users=1] = call_function[target=builtins.getattr](args = (%iadd, T), kwargs = {})
    return {'out': (getattr_1, None)}
"""  # noqa: E501

CODE = """\
def forward(self, x, y):
    gelu = torch.ops.aten.gelu.default(x, approximate = 'tanh')
    mean = y.mean([-1], keepdim = True);  y = None
    size = x.size(0);  x = None
    getitem = gelu[(Ellipsis, slice(1, size, None))];  gelu = size = None
    einsum = torch.functional.einsum('ij,jk->ik', getitem, mean);  getitem = mean = None
    to = einsum.to(device(type='cuda', index=0), torch.float16);  einsum = None
    pow_1 = -2 ** to;  to = None
    pow_1 += -inf;  iadd = pow_1;  pow_1 = None
    getattr_1 = iadd.T;  iadd = None
    return {'out': (getattr_1, None)}
"""

PROGRAM = """\
ExportedProgram:
    class GraphModule(torch.nn.Module):
        def forward(self, p: "b8[]", x: "f32[s0, 2]"):
            # File: model.py:7 in forward, code: return cond(p, f, g, (x,))
            true_graph_0 = self.true_graph_0
            false_graph_0 = self.false_graph_0
            cond = torch.ops.higher_order.cond(p, true_graph_0, false_graph_0, (x,));  p = None
            getitem: "f32[s0, 2]" = cond[0];  cond = None
            return (getitem,)

        class true_graph_0(torch.nn.Module):
            def forward(self, x: "f32[s0, 2]"):
                # File: model.py:3 in f, code: return x.sin()
                sin: "f32[s0, 2]" = torch.ops.aten.sin.default(x);  x = None
                return (sin,)

        class false_graph_0(torch.nn.Module):
            def forward(self, x: "f32[s0, 2]"):
                # No stacktrace found for following nodes
                cos: "f32[s0, 2]" = torch.ops.aten.cos.default(x);  x = None
                return (cos,)

Graph signature:
    # inputs
    p: USER_INPUT
    x: USER_INPUT

    # outputs
    getitem: USER_OUTPUT

Range constraints: {s0: VR[2, 9]}
"""
DUMPS = {"graph": GRAPH, "code": CODE, "program": PROGRAM}
each_dump = pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)


def verdict(a, b, **options):
    return isoarch.compare(a, b, **options).verdict


def code(*lines, inputs="x, y"):
    return f"def forward(self, {inputs}):\n" + "".join(f"    {line}\n" for line in lines)


def graph(args, kwargs="", target="torch.f"):
    return (
        "graph():\n    %x : [num_users=1] = placeholder[target=x]\n"
        f"    %f : [num_users=1] = call_function[target={target}]"
        f"(args = ({args}), kwargs = {{{kwargs}}})\n    return f\n"
    )


def error_of(text):
    with pytest.raises(isoarch.InputError) as caught:
        read(text.encode(), "dump.txt")
    return caught.value


def test_the_three_printed_forms_of_one_graph_are_identical():
    readable = "class f(torch.nn.Module):\n" + textwrap.indent(CODE, "    ")
    assert verdict(GRAPH, CODE) == "identical"
    assert isoarch.graph_hash(readable) == isoarch.graph_hash(GRAPH)


def test_text_is_read_without_torch():
    script = "import sys, isoarch; isoarch.graph_hash(sys.stdin.read()); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script], input=PROGRAM, capture_output=True, text=True, check=True
    )
    assert {"torch", "onnx"}.isdisjoint(run.stdout.split())


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True)).encode()


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "indented": prefixed("      "),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "fence": lambda text: f"I get this:\n\n```python\n{text}```\nAny idea (why)?\n".encode(),
    "prose": lambda text: f"Before the pass, graph(s):\n{text}passes: 3\nDone.\n".encode(),
    "torch logs": prefixed("V0612 10:11:12.123000 4242 torch/fx/passes.py:12] [0/0] [__graph] "),
    "own logs": prefixed("worker-3 | "),
    "quoted": prefixed("> "),
}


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
    result = isoarch.compare(dump, source + dump)
    assert result.verdict == "identical"
    assert "not compared" in result.warnings[0]


def test_models_own_source_does_not_claim_a_torchscript_dump():
    text = "def forward(self, x):\n    return x + 1\n\ngraph(%x : Tensor):\n  return (%x)\n"
    assert read(text.encode(), "a").dialect.name == "torchscript"


@each_dump
def test_canonical_text_reads_back_to_itself(dump):
    text = isoarch.canonical_text(dump)
    assert isoarch.canonical_text(text) == text


def test_several_graphs_are_compared_one_by_one():
    both = f"{GRAPH}\nand then\n{PROGRAM}\n{CODE}"
    assert len(read(both.encode(), "a").graphs) == 3
    assert verdict(both, both.replace("aten.cos", "aten.tan")) == "different"


def test_change_in_a_branch_names_its_line_block_and_source():
    result = isoarch.compare(PROGRAM, PROGRAM.replace("aten.sin", "aten.tan"))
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
    assert verdict(PROGRAM, PROGRAM.replace(old, new)) == expected


def test_submodule_that_nothing_calls_is_still_compared():
    text = PROGRAM.replace("self.false_graph_0", "self.true_graph_0")
    assert verdict(text, text.replace("aten.cos", "aten.tan")) == "different"


def test_signature_of_older_releases_is_read():
    head = PROGRAM[: PROGRAM.index("Graph signature")]
    old = head + (
        "Graph signature: ExportGraphSignature(input_specs=[InputSpec(kind=<InputKind.USER_INPUT:"
        " 1>, arg=TensorArgument(name='p'), target=None)],\n output_specs=[])\n"
        "Range constraints: {}\n"
    )
    assert verdict(old, re.sub(r"\bp\b", "q", old)) == "renamed"
    lifted = old.replace("USER_INPUT", "PARAMETER")
    assert (verdict(old, lifted), verdict(lifted, lifted)) == ("different", "undecided")


HIDING = {
    "get_attr": code("w = self.fc.weight", "return w"),
    "call_module": code('a = getattr(self.layers, "0")(x)', "return a"),
    "tensor": code("a = x + torch.Tensor(size=[2], dtype=float32)", "return a"),
    "rounded tensor": graph("%x, tensor([[1.0000, 2.0000],\n        [3.0000, 4.0000]])"),
    "lifted constant": PROGRAM.replace("p: USER_INPUT", "p: CONSTANT_TENSOR target='c'"),
    "no signature": PROGRAM[: PROGRAM.index("Graph signature")],
    "branch cut off": textwrap.dedent(PROGRAM[17 : PROGRAM.index("        class false")]),
}


@pytest.mark.parametrize("text", HIDING.values(), ids=HIDING)
def test_text_that_hides_data_is_undecided(text):
    assert verdict(text, text) == "undecided"
    assert verdict(text, text, ignore_hidden=True) == "identical"


def test_printed_module_tells_relu_from_tanh():
    body = code('a = getattr(self.net, "0")(x);  x = None', "return a")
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
        code(
            "x, y, = fx_pytree.tree_flatten_spec([pair], self._in_spec)",
            "a = x - y",
            "return pytree.tree_unflatten([a], self._out_spec)",
            inputs="pair",
        ),
        "def forward(\n    self,\n    x,  # PlainAOTInput(idx=0)\n    y,\n):\n    a = x - y\n"
        "    return [\n        a,  # PlainAOTOutput(idx=0)\n    ]\n",
        code(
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
    assert isoarch.graph_hash(text) == isoarch.graph_hash(code("a = x - y", "return [a]"))


def test_unquoted_types_of_older_releases_read_like_quoted_ones():
    text = code('a: "Sym(s0 == 1)" = x == 1', "return a", inputs='x: "f32[3, 4][4, 1]cuda:0"')
    assert verdict(text, text.replace('"', "")) == "identical"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a = x.sin()", "b = y.cos()", "reordered"),
        ("a = x.sin()", "b = y.add_(1)", "different"),
        ("a = t.sin()", "b = y.add_(1)", "reordered"),
        ("a = t.sin()", "b = view.mul_(2)", "different"),
        ("a = t.sin()", "view += 1;  b = view", "different"),
        ("a = t.sin()", "view[0] = y;  b = view", "different"),
        ("a = t.sin()", "b = torch.add(x, y, out = view)", "different"),
        ("a = t.sin()", "b = torch.max(x, 0, out = (y, view))", "different"),
        ("a = t.sin()", "b = torch.relu_(input = view)", "different"),
        ("a = t.sin()", "b = torch.ops.aten.add.out(x, y, out = view)", "different"),
        ("a = t.sin()", "b = torch.ops.aten._foreach_add_.Scalar([y, view], 1)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.relu(view, inplace = True)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.elu(view, 1.0, True)", "different"),
        ("a = t.sin()", "b = torch.nn.functional.relu(view, inplace = False)", "reordered"),
        ("a = t.sin()", "b = torch.nn.functional.embedding(y, t, max_norm = 1.0)", "different"),
        (
            "a = t.sin()",
            "b = torch.nn.functional.batch_norm(y, t, t, None, None, True)",
            "different",
        ),
        ("a = t.sin()", "b = torch.nn.functional.batch_norm(y, t, t)", "reordered"),
        ("a = t.sin()", "b = mine(y)", "different"),
        ("a = t.sin()", "b = torch.ops.mine.op.default(y)", "different"),
        ("a = t.sin()", "b = torch._C._set_grad_enabled(False)", "different"),
        ("a = torch.rand_like(x)", "b = y.bernoulli()", "different"),
        ("a = torch.rand_like(x)", "b = torch.nn.functional.dropout(y)", "different"),
        ("a = torch.rand_like(x)", "b = torch.nn.functional.dropout(y, 0.5, False)", "reordered"),
        ("a = torch.rand_like(x)", "b = y.sin()", "reordered"),
    ],
)
def test_two_lines_may_swap_only_if_neither_affects_the_other(first, second, expected):
    start = ("t = x.exp()", "view = t[slice(None, 2, None)]")
    a, b = (code(*start, *pair, "return (a, b)") for pair in ((first, second), (second, first)))
    assert verdict(a, b) == expected


@pytest.mark.parametrize(
    "alias",
    [
        "t.T",
        "t.float()",
        "t.contiguous()",
        "t.to(torch.float32)",
        "+t",
        "torch.flatten(t)",
        "t.data",
    ],
)
def test_write_through_what_may_be_the_same_tensor_keeps_its_place(alias):
    start, lines = ("t = x.exp()", f"v = {alias}"), ("a = t.sin()", "b = v.zero_()")
    a, b = (code(*start, *order, "return a") for order in (lines, lines[::-1]))
    assert verdict(a, b) == "different"


def test_effects_of_a_branch_count_where_it_runs():
    other = '            r: "f32[s0, 2]" = torch.ops.aten.rand_like.default(x)\n'
    fetched, ran = "            cond = ", "            getitem: "
    before, after = (PROGRAM.replace(at, other + at, 1) for at in (fetched, ran))
    assert verdict(before, after) == "reordered"
    drawing = [text.replace("aten.sin", "aten.randn_like") for text in (before, after)]
    assert verdict(*drawing) == "different"


@pytest.mark.parametrize(
    ("template", "type", "expected"),
    [
        ("{} + {}", "", "commuted"),
        ("{} * {}", "f32[2]", "commuted"),
        ("{}.mul({})", "", "commuted"),
        ("torch.ops.aten.add.Tensor({}, {}, alpha = 1)", "", "commuted"),
        ("torch.maximum({}, {})", "i64[2]", "commuted"),
        ("torch.maximum({}, {})", "f32[2]", "different"),
        ("{} * {}", "c64[2]", "different"),
        ("{} + {}", "typing_List[int]", "different"),
        ("{} - {}", "", "different"),
        ("{} @ {}", "", "different"),
        ("{}.add_({})", "", "different"),
        ("torch.add({}, {}, alpha = 2)", "", "different"),
        ("torch.ops.aten.add.t({}, {})", "", "different"),
    ],
)
def test_operands_commute_per_operation_and_type(template, type, expected):
    inputs = f'x: "{type}", y: "{type}"' if type else "x, y"
    a, b = (code(f"a = {template.format(*o)}", "return a", inputs=inputs) for o in ("xy", "yx"))
    assert verdict(a, b) == expected


@pytest.mark.parametrize("make", ["{}.shape", "{}.size()", "{}.split(2)", "torch.unbind({})"])
def test_joining_untyped_tuples_does_not_commute(make):
    start = [f"{name}0 = {make.format(name)}" for name in "xy"]
    start += [f"{name}1 = {name}0[slice(1, None, None)]" for name in "xy"]
    a, b = (code(*start, f"a = {terms}", "return a") for terms in ("x1 + y1", "y1 + x1"))
    assert verdict(a, b) == "different"


def test_regrouped_product_is_shown_as_two_expressions():
    a = code("a = x * y", "b = a * z", "return b", inputs="x, y, z")
    b = code("a = y * z", "b = x * a", "return b", inputs="x, y, z")
    result = isoarch.compare(a, b)
    assert result.verdict == "reassociated"
    assert "(x * y) * z" in "\n".join(result.explain())


@pytest.mark.parametrize(
    ("dump", "old", "new", "line", "cause"),
    [
        (GRAPH, "(%y, [-1])", "(%z, [-1])", 5, '"z" is not defined'),
        (GRAPH, "(%y, [-1])", "(%to, [-1])", 5, "a cycle"),
        (GRAPH, "(%y, [-1])", "([%y, [-1])", 5, "expected an argument"),
        (GRAPH, "(%y, [-1])", "(%y, [-1)", 5, "expected an argument"),
        (GRAPH, "%size :", "%mean :", 6, "defined twice"),
        (GRAPH, "call_method[target=size]", "call_magic[target=size]", 6, "expected a node"),
        (GRAPH, "(%x, 0), kwargs = {})", "(%x, 0), kwargs = {}", 6, "to end the node"),
        (GRAPH, "    return {'out': (getattr_1, None)}\n", "", 12, "cut short"),
        (GRAPH + GRAPH.replace("graph():", "grph():"), "", "", 15, "belongs to no graph"),
        (CODE, "x.size(0)", "z + 1", 4, '"z" is not defined'),
        (CODE, "x.size(0)", "z.size(0)", 4, '"z" is not defined'),
        (CODE, "x.size(0)", "torch.neg(to)", 4, "a cycle"),
        (CODE, "x.size(0)", "x.size(0) + 1", 4, "the end of the statement"),
        (CODE, "x.size(0)", "x.size(0).foo(1)", 4, "the end of the statement"),
        (CODE, "x.size(0)", "torch.neg(x.size(0))", 4, "one operation a line"),
        (CODE, "x.size(0)", "x.size(0 1)", 4, "expected"),
        (CODE, "x.size(0)", "x.size('0)", 4, "never closed"),
        (PROGRAM, 'sin: "f32[s0, 2]"', 'sin: f32[s0, 2]"', 14, "expected a type"),
        (CODE, "size = x.size(0)", "x.backward()", 4, "one operation a line"),
        (CODE, "x.size(0)", "x.f(" + "[" * 500 + "]" * 500 + ")", 4, "nested more than"),
        (CODE, "    return {'out': (getattr_1, None)}\n", "", 10, "cut short"),
        (PROGRAM, "    x: USER_INPUT\n", "", 30, "each input"),
        (PROGRAM, "class false_graph_0(torch.nn.Module)", "class false(", 17, "class NAME"),
    ],
)
def test_error_names_the_line_and_the_cause(dump, old, new, line, cause):
    error = error_of(dump.replace(old, new))
    assert (error.file, error.line) == ("dump.txt", line)
    assert cause in error.cause


@pytest.mark.parametrize("form", ["graph", "code"])
def test_long_chain_meets_no_recursion_limit(form):
    count = 5_000
    if form == "code":
        lines = [f"v{i + 1} = torch.sin(v{i})" for i in range(count)]
        text = code(*lines, f"return v{count}", inputs="v0")
    else:
        call = (
            "%v{} : [num_users=1] = call_function[target=torch.sin](args = (%v{},), kwargs = {{}})"
        )
        lines = [call.format(i + 1, i) for i in range(count)]
        text = "\n".join(["graph(v0):", *lines, f"return v{count}"])
    assert verdict(text, text.replace("v", "w")) == "renamed"
