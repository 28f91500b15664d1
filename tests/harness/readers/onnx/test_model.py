"""The ONNX reader and capture, with the onnx package as the oracle."""

import csv
import random
import re
import subprocess
import sys

import numpy as np
import pytest

import isoarch
from isoarch.capture.graphs import capture_graph
from isoarch.comparison.canonical import canonical_text, golden_text
from isoarch.readers import onnx as reader
from isoarch.readers import read
from isoarch.readers.source import Source
from tests.harness.support.graphs import (
    assert_told_apart,
    edited,
    error_of,
    verdict,
)
from tests.harness.support.pastes import PASTES

onnx = pytest.importorskip("onnx")
text_format = pytest.importorskip("google.protobuf.text_format")
helper, numpy_helper, Tensor = onnx.helper, onnx.numpy_helper, onnx.TensorProto

HEADER = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>\n'
BRANCHING = """
main (bool p, float[N] x, float[N] y) => (float[N] z) <float[2] w = {1.5, -0.0}> {
    s = Add(x, y)
    t = local.scale <k = 2.0> (s)
    z = If(p) <
        then_branch = yes () => (float[N] a) { a = Sub(t, x) },
        else_branch = no () => (float[N] b) { b = Clip(t, , w) }>
}
<domain: "local", opset_import: ["" : 20]>
scale <k> (v) => (u) {
    c = Constant <value_float: float = @k> ()
    u = Mul(v, c)
}
"""


def model(text=BRANCHING):
    return onnx.parser.parse_model(HEADER + text)


def program(*lines, type="float", outputs="z"):
    results = ", ".join(f"{type}[2] {name}" for name in outputs)
    return model(f"main ({type}[2] x, {type}[2] y) => ({results}) {{ {' '.join(lines)} }}")


def holding(tensor):
    result = program("z = Add(x, w)")
    result.graph.initializer.append(tensor)
    result.graph.initializer[0].name = "w"
    return result


def test_live_binary_and_text_forms_are_identical():
    m = model()
    one_line = text_format.MessageToString(m, as_one_line=True)
    lists = text_format.MessageToString(m, use_short_repeated_primitives=True)
    for form in (m.SerializeToString(), str(m), one_line, lists):
        assert verdict(m, form) == "identical"
    plain = program("z = Add(x, y)").graph
    assert verdict(plain, str(plain)) == "identical"


@pytest.mark.parametrize("paste", PASTES)
def test_pasted_text_reads_like_clean_text(paste):
    assert verdict(model(), PASTES[paste](str(model()))) == "identical"


def test_several_models_in_one_text_are_compared_one_by_one():
    a, b = str(program("z = Sin(x)")), str(program("z = Cos(x)"))
    assert len(read(f"{a}{b}then:\n{a}".encode(), "a").graphs) == 3
    assert verdict(a + a, a + b) == "different"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("scale", "times", "renamed"),
        ("yes", "first", "renamed"),
        ("Add(x, y)", "Add(y, x)", "commuted"),
        ("Mul(v, c)", "Mul(c, v)", "commuted"),
        ("Sub(t, x)", "Sub(t, y)", "different"),
        ("Clip(t, , w)", "Clip(t, w)", "different"),
        ("Mul(v, c)", "Div(v, c)", "different"),
        ("k = 2.0", "k = 2.0000002", "different"),
        ("-0.0", "0.0", "different"),
        ('["" : 20]>\nscale', '["" : 19]>\nscale', "different"),
        ("float[N] z", "float[M] z", "different"),
        ("float[N] y", "double[N] y", "different"),
    ],
)
def test_each_part_of_a_model_counts(old, new, expected):
    assert verdict(model(), model(edited(BRANCHING, old, new))) == expected


def test_renamed_value_is_renamed():
    a, b = (program(f"{t} = Relu(x) z = Neg({t})") for t in ("t17", "t42"))
    assert verdict(a, b) == "renamed"


def test_branches_are_known_by_name_not_by_their_place():
    m, other = model(), model()
    branches = other.graph.node[2].attribute
    branches.reverse()
    assert verdict(m, other) == "identical"
    branches[0].name, branches[1].name = branches[1].name, branches[0].name
    assert verdict(m, other) == "different"


def test_nodes_in_any_order_are_reordered():
    other = model()
    other.graph.node.reverse()
    assert verdict(model(), other) == "reordered"


def test_function_that_nothing_calls_is_still_compared():
    unused = BRANCHING.replace("local.scale <k = 2.0>", "Neg")
    assert verdict(model(unused), model(unused.replace("Mul", "Div"))) == "different"


def test_fields_that_name_values_make_names_count():
    a, b = (program(f"{p} = Sin(x) {q} = Cos(x) z = Sub({p}, {q})") for p, q in ("pq", "qp"))
    for m in (a, b):
        m.graph.quantization_annotation.add(tensor_name="p")
    assert verdict(a, b) == "different"


@pytest.mark.parametrize(
    ("operator", "type", "expected"),
    [
        ("Mul", "float", "commuted"),
        ("And", "bool", "commuted"),
        ("Max", "int64", "commuted"),
        ("Max", "float", "different"),
        ("Add <broadcast = 1>", "float", "different"),
        ("MatMul", "float", "different"),
        ("local.Add", "float", "different"),
    ],
)
def test_operands_commute_per_operator_and_type(operator, type, expected):
    a, b = (program(f"z = {operator}({terms})", type=type) for terms in ("x, y", "y, x"))
    assert verdict(a, b) == expected


def test_regrouped_sum_is_reassociated():
    a = program("n = Neg(x) s = Add(x, y) z = Add(s, n)")
    assert verdict(a, program("n = Neg(x) s = Add(x, n) z = Add(s, y)")) == "reassociated"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("RandomUniformLike(x)", "RandomNormalLike(y)", "different"),
        ("RandomUniformLike(x)", "Dropout(y, x, x)", "different"),
        ("RandomUniformLike(x)", "RandomNormalLike <seed = 1.0> (y)", "reordered"),
        ("RandomUniformLike(x)", "Neg(y)", "reordered"),
        ("local.Unknown(x)", "Neg(y)", "different"),
        (
            "Bernoulli(x)",
            "If(x) <then_branch = t () => (r) { r = Bernoulli(y) },"
            " else_branch = e () => (q) { q = Neg(y) }>",
            "different",
        ),
    ],
)
def test_two_nodes_may_swap_only_if_neither_affects_the_other(first, second, expected):
    lines = [f"a = {first}", f"b = {second}"]
    assert verdict(*(program(*o, outputs="ab") for o in (lines, lines[::-1]))) == expected


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i4", "i8", "u8", "?", "c8"])
def test_tensor_is_its_bits_however_it_is_stored(dtype, size):
    array = (np.arange(size) % 100 + 1).astype(dtype)
    raw = numpy_helper.from_array(array)
    typed = helper.make_tensor("w", raw.data_type, array.shape, array)
    assert not typed.raw_data
    assert verdict(holding(raw), holding(typed)) == "identical"
    assert verdict(holding(raw), str(holding(raw))) == "identical"
    array.view("u1")[-array.itemsize] ^= 1
    assert verdict(holding(raw), holding(numpy_helper.from_array(array))) == "different"


def test_nan_equals_itself_but_not_another_payload():
    def nan(payload):
        return holding(numpy_helper.from_array(np.array([0x7F800001 + payload], "u4").view("f4")))

    assert (verdict(nan(0), nan(0)), verdict(nan(0), nan(1))) == ("identical", "different")


def test_capture_leaves_the_model_alone_and_the_weights_behind():
    m = holding(numpy_helper.from_array(np.ones(100_000, "f4")))
    before = m.SerializeToString()
    assert len(capture_graph(m).data) < 1000
    assert m.SerializeToString() == before
    assert verdict(m, before) == "identical"


def saved(folder, name, value):
    m = holding(numpy_helper.from_array(np.full(1000, value, "f4")))
    onnx.save(m, folder / f"{name}.onnx", save_as_external_data=True, location=f"{name}.data")
    return folder / f"{name}.onnx"


def test_external_data_is_read_from_beside_the_model(tmp_path):
    a, b, c = saved(tmp_path, "a", 1), saved(tmp_path, "b", 1), saved(tmp_path, "c", 2)
    assert (verdict(a, b), verdict(a, c)) == ("identical", "different")
    assert verdict(a, onnx.load(a)) == "identical"
    assert verdict(a.read_bytes(), c.read_bytes()) == "undecided"
    (tmp_path / "a.data").unlink()
    (tmp_path / "c.data").write_bytes(b"short")
    assert verdict(a, c) == "undecided"


def test_external_data_outside_the_models_folder_is_not_read(tmp_path):
    m = onnx.load(saved(tmp_path, "a", 1), load_external_data=False)
    m.graph.initializer[0].external_data[0].value = "../a.data"
    (tmp_path / "inner").mkdir()
    path = tmp_path / "inner/a.onnx"
    path.write_bytes(m.SerializeToString())
    assert verdict(path, path) == "undecided"


def test_tensor_without_its_data_is_undecided():
    m = holding(Tensor(data_type=Tensor.FLOAT, dims=[2]))
    assert (verdict(m, m), verdict(m, m, ignore_hidden=True)) == ("undecided", "identical")


def test_change_names_its_line_and_source():
    a = program("s = Sin(x) z = Neg(s)")
    a.graph.node[1].doc_string = "/lib/torch/nn/modules/module.py(9): _call\nnet.py(12): forward\n"
    a.graph.node[1].op_type, b = "Neg", str(a).replace("Neg", "Abs")
    [change] = isoarch.compare(str(a), b).changes
    assert (change.a.text, change.a.source) == ("z = Neg(s)", "net.py:12")
    assert b.split("\n")[change.b.line - 1 : change.b.line + 1] == ["  node {", '    input: "s"']
    a.graph.node[1].metadata_props.add(
        key="pkg.torch.onnx.stack_trace", value='File "a.py", line 1\nFile "b.py", line 2, in f'
    )
    assert isoarch.compare(a, b).changes[0].a.source == "b.py:2"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('input: "s"', 'input: "q"', 8, '"q" is not defined'),
        ('input: "x"', 'input: "z"', 3, "a cycle"),
        ('output: "z"', 'output: "s"', 8, "defined twice"),
        ('op_type: "Neg"', 'op_typo: "Neg"', 11, "expected a field of NodeProto"),
        ('op_type: "Neg"', "op_type: Neg", 11, 'no valid "op_type"'),
        ('op_type: "Neg"', 'op_type: "Neg" op_type: "Abs"', 11, "given twice"),
        ("ir_version: 10", "ir_version: 10\nmodel_version: 1.5", 2, 'no valid "model_version"'),
        ("ir_version: 10", "ir_version: 10\ngrph {\n}", 2, "no field"),
    ],
)
def test_error_names_the_line_and_the_cause(old, new, line, cause):
    text = str(program("s = Sin(x) z = Neg(s)")).replace('    domain: ""\n', "")
    error = error_of(text.replace(old, new, 1))
    assert (error.line, cause in error.cause) == (line, True), error


def test_model_that_is_cut_short_is_never_the_same():
    whole = model()
    data, lines = whole.SerializeToString(), str(whole).splitlines(True)
    cuts = [data[:size] for size in range(1, len(data))]
    cuts += ["".join(lines[:count]) for count in range(1, len(lines))]
    for cut in cuts:
        try:
            found = verdict(whole, cut)
        except isoarch.InputError:
            continue
        assert found == "different"


def test_field_that_onnx_does_not_know_is_refused():
    assert "newer onnx" in error_of(model().SerializeToString() + b"\xf8\x07\x01").cause


@pytest.mark.parametrize("form", [str, lambda m: m.SerializeToString()], ids=["text", "binary"])
def test_without_the_extra_the_error_says_what_to_install(tmp_path, form):
    dump = form(model())
    (tmp_path / "m").write_bytes(dump.encode() if isinstance(dump, str) else dump)
    (tmp_path / "golden").write_text(isoarch.canonical_text(dump))
    script = (
        "import sys, pathlib, isoarch; sys.modules['onnx'] = None\n"
        "print(isoarch.graph_hash(pathlib.Path('golden'))); isoarch.graph_hash(pathlib.Path('m'))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == isoarch.graph_hash(dump)
    assert run.stderr.strip().endswith("pip install onnx")


def test_long_chain_meets_no_recursion_limit():
    lines = [f"v{i + 1} = Sin(v{i})" for i in range(5_000)]
    a = program("v0 = Bernoulli(x)", *lines, "z = Neg(v5000)")
    b = program("z = Neg(v5000)", *reversed(lines), "v0 = Bernoulli(x)")
    assert isoarch.graph_hash(a) == isoarch.graph_hash(str(b))


def test_commuted_or_milder_means_equal_bits():
    evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator
    feeds = {"x": np.array([0.0, 0.1], "f4"), "y": np.array([-0.0, 3e7], "f4")}

    def bits(m):
        return [np.nan_to_num(value).tobytes() for value in evaluator(m).run(None, feeds)]

    rng, mild = random.Random(0), 0
    operators = ["Add({}, {})", "Mul({}, {})", "Sub({}, {})", "Max({}, {})", "Sum({}, {})"]
    operators += ["Min({}, {})", "Mean({}, {})", "RandomUniformLike <seed = 1.0> ({})"]
    for _ in range(150):
        steps = [
            (n, rng.choice(operators), rng.choices("xy" + "ab"[: i // 2 * 2], k=2))
            for i, n in enumerate("abcd")
        ]
        others = [(n, op, terms[:: rng.choice([1, 1, 1, -1])]) for n, op, terms in steps]
        others = rng.sample(others[:2], 2) + rng.sample(others[2:], 2)
        a, b = (
            program(*(f"{n} = {op.format(*terms)}" for n, op, terms in s), outputs="abcd")
            for s in (steps, others)
        )
        if verdict(a, b).within(isoarch.Verdict.COMMUTED):
            mild += 1
            assert bits(a) == bits(b)
    assert 50 < mild < 140


@pytest.fixture(scope="module")
def corpus(shared):
    paths = sorted((shared / "corpus").glob("onnx*/*"))
    assert len(paths) > 100
    return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in paths}


def test_corpus_reads_back_and_node_counts_agree_with_onnx(shared, corpus):
    with (shared / "corpus/REFERENCE_PARSERS.tsv").open() as table:
        rows = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
    for name, data in corpus.items():
        document = read(data, name)
        if rows[name]["result"] == "ok":
            count = sum(node.op.name[0] != "@" for node in document.nodes())
            assert count == int(rows[name]["nodes"]), name
        for text_of in (canonical_text, golden_text):
            text = text_of(document)
            assert text_of(read(text.encode(), name)) == text, name


def test_text_parser_agrees_with_protobufs_own(corpus):
    from isoarch.readers.onnx.text import parse_models

    for name, data in corpus.items():
        text = data.decode() if "text" in name else str(onnx.ModelProto.FromString(data))
        [(ours, _)] = parse_models(Source(text, name), reader.START)
        numbered = re.sub(r"(?<=_type: )[A-Z]\w+", lambda m: str(getattr(Tensor, m[0])), text)
        assert ours == text_format.Parse(numbered, onnx.ModelProto()), name


def test_element_types_printed_by_name_are_read():
    text = str(model())
    assert verdict(text, text.replace("elem_type: 1\n", "elem_type: FLOAT\n")) == "identical"


def test_onnx_inputs_and_outputs_count_by_name():
    parser = pytest.importorskip("onnx.parser")

    def make(names):
        a, b, y = names
        graph = f"g (float[2] {a}, float[2] {b}) => (float[2] {y}) {{ {y} = Sub({a}, {b}) }}"
        return parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')

    assert_told_apart(make, "aby", "bay")
    assert_told_apart(make, "aby", "abz")


@pytest.mark.parametrize(("length", "expected"), [("0", "different"), ("2", "undecided")])
def test_onnx_external_weights_count_whatever_their_stated_length(tmp_path, length, expected):
    def make(value):
        weight = onnx.TensorProto(name="w", data_type=1, dims=[1], data_location=1)
        weight.external_data.add(key="location", value="w.bin")
        weight.external_data.add(key="length", value=length)
        out = onnx.helper.make_tensor_value_info("w", 1, [1])
        model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [out], [weight]))
        (folder := tmp_path / str(value)).mkdir()
        (folder / "w.bin").write_bytes(np.float32(value).tobytes())
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    first = make(1.0)
    assert verdict(first, make(2.0)) == expected
    recorded = isoarch.readers.read(first.read_bytes(), str(first), external_files=False)
    assert all(node.op.hidden for node in recorded.nodes())
