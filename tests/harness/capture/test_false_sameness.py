"""Pairs that give other results, and that a name, a `repr` or `__array__` would call the same."""

import functools
import os
import re
import types

import numpy as np
import pytest

import isoarch
from isoarch.capture.objects import digest_of
from tests.harness.support import SAMPLES
from tests.harness.support.graphs import assert_undecided, captured, verdict


def assert_told_apart(make, a, b):
    assert verdict(make(a), make(a)) == "identical"
    assert verdict(make(a), make(b)) == "different"
    assert isoarch.graph_hash(make(a)) != isoarch.graph_hash(make(b))


def defined(source, **names):
    scope = {"__name__": "user", **names}
    exec(source, scope)
    return scope["f"]


def module_with(k):
    module = types.ModuleType("settings")
    module.K = k
    return module


FUNCTIONS = {
    "body": lambda k: defined(f"def f(x): return x * {k}"),
    "global": lambda k: defined("def f(x): return x * K", K=k),
    "callee": lambda k: defined(f"def g(x): return x * {k}\ndef f(x): return g(x)"),
    "default": lambda k: defined("def f(x, k=K): return x * k", K=k),
    "closure": lambda k: lambda x: x * k,
    "module": lambda k: defined("def f(x): return x * settings.K", settings=module_with(k)),
    "class": lambda k: defined(f"class C:\n k = {k}\ndef f(x): return x * C.k"),
    "table": lambda k: defined("def f(x): return x * T['k'][0]", T={"k": [k]}),
    "partial": lambda k: defined("def f(x): return g(x)", g=functools.partial(pow, exp=k)),
    "disguised": lambda k: functools.wraps(np.sin)(lambda x: x * k),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_known_by_all_that_it_reaches(name):
    digests = [digest_of(FUNCTIONS[name](k)) for k in (2, 2, 3)]
    assert None not in digests
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "body", ["os.environ['K']", "open('k').read()", "eval('K')", "next(it)", "np.load('k')"]
)
def test_a_function_that_reads_the_outside_world_has_no_digest(body):
    assert digest_of(defined(f"def f(): return {body}", os=os, np=np, it=(k for k in [1]))) is None


def test_comments_and_places_do_not_count_but_each_lambda_of_a_line_does():
    def first(x):
        return x + 1

    def second(x: int):
        """Says more."""
        return x + 1  # and more

    one, two = (lambda x: x + 1), (lambda x: x + 2)
    assert digest_of(first) == digest_of(second)
    assert digest_of(lambda x: x + 1) == digest_of(one) != digest_of(two)


def test_code_that_no_longer_matches_its_file_is_known_by_what_runs():
    def original(x):
        return x + 1

    code = original.__code__.replace(co_consts=(None, 1000))
    assert digest_of(types.FunctionType(code, globals())) != digest_of(original)


def calling(torch, function):
    graph = torch.fx.Graph()
    graph.output(graph.call_function(function, (graph.placeholder("x"),)))
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def test_fx_compares_the_code_of_a_named_function_and_its_text_cannot(torch):
    assert_told_apart(lambda k: calling(torch, FUNCTIONS["body"](k)), 1, 1000)
    module = calling(torch, FUNCTIONS["body"](1))
    assert_undecided(module.code)
    assert_undecided(str(module.graph))


def test_fx_compares_the_code_of_a_leaf_layer(torch):
    def make(k):
        source = f"class f(torch.nn.Module):\n def forward(self, x): return x * {k}"
        graph = torch.fx.Graph()
        graph.output(graph.call_module("leaf", (graph.placeholder("x"),)))
        return torch.fx.GraphModule({"leaf": defined(source, torch=torch)()}, graph)

    assert_told_apart(make, 2, 3)


@pytest.mark.parametrize("form", ["fx", "torchscript"])
def test_a_custom_operator_written_in_python_is_known_by_its_code(torch, form):
    def capture(k):
        op = torch.library.custom_op(
            f"mine::{form}", lambda x: x * k, mutates_args=(), schema="(Tensor x) -> Tensor"
        )
        live = (
            calling(torch, op._opoverload)
            if form == "fx"
            else torch.jit.trace(lambda x: op(x), torch.ones(2))
        )
        return isoarch.graph_hash(live)

    assert capture(2) == capture(2) != capture(3)


@pytest.mark.parametrize("form", ["fx", "export", "torchscript", "frozen"])
def test_the_layout_of_a_weight_counts(torch, form):
    def make(layout):
        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)).to(memory_format=layout)
        return isoarch.canonical_text(captured(torch, form, module, torch.ones(1, 3, 8, 8)))

    assert_told_apart(make, torch.contiguous_format, torch.channels_last)


@pytest.mark.parametrize("form", ["fx", "export", "torchscript"])
def test_where_buffers_overlap_counts(torch, form):
    class Writes(torch.nn.Module):
        def __init__(self, start):
            super().__init__()
            z = torch.zeros(4)
            self.register_buffer("a", z[:2])
            self.register_buffer("b", z[start : start + 2])

        def forward(self, x):
            self.a.add_(x)
            return self.b + x

    hashes = [
        isoarch.graph_hash(captured(torch, form, Writes(k), torch.zeros(2))) for k in (0, 1, 2, 2)
    ]
    assert len(set(hashes)) == 3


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


STAGES = {
    "jaxpr": lambda traced: traced,
    "lowered": lambda traced: traced.lower(),
    "compiled": lambda traced: traced.lower().compile(),
}


@pytest.mark.parametrize("stage", STAGES)
def test_a_callback_is_known_by_its_code(jax, stage):
    def make(k):
        function = jax.jit(lambda x: jax.pure_callback(lambda v: v * k, x, x))
        return STAGES[stage](function.trace(np.ones(2, np.float32)))

    assert_told_apart(make, 2, 3)
    assert_undecided(str(make(2).jaxpr) if stage == "jaxpr" else make(2).as_text())
    assert_undecided(make(os))


@pytest.mark.parametrize("stage", STAGES)
def test_the_keys_of_arguments_count(jax, stage):
    def make(keys):
        function = jax.jit(lambda d: d[keys[0]] - d[keys[1]])
        return STAGES[stage](function.trace(dict.fromkeys(keys, 1.0)))

    assert verdict(make("ab"), make("ab")) == "identical"
    assert verdict(make("ab"), make("bc")) == "different"


def test_a_pallas_index_map_counts_and_its_text_is_undecided(jax):
    pl = pytest.importorskip("jax.experimental.pallas")
    x = np.arange(4, dtype=np.float32)

    def kernel(source, out):
        out[...] = source[...]

    def make(index):
        specs = {
            "in_specs": [pl.BlockSpec((2,), index)],
            "out_specs": pl.BlockSpec((2,), lambda i: (i,)),
        }
        return jax.make_jaxpr(pl.pallas_call(kernel, x, grid=(2,), **specs))(x)

    assert_told_apart(make, lambda i: (i,), lambda i: (1 - i,))
    assert_undecided(str(make(lambda i: (i,))))


@pytest.mark.parametrize("call", ["ffi", "composite"])
def test_an_array_attribute_counts_to_its_last_bit(jax, call):
    x, w = np.ones(2, np.float32), np.float64([0.1])
    foreign = jax.ffi.ffi_call("kernel", x)
    function = foreign if call == "ffi" else jax.lax.composite(lambda x, *, w: x, name="my.op")

    def make(w):
        return jax.make_jaxpr(lambda x: function(x, w=w))(x)

    assert_told_apart(make, w, np.nextafter(w, 1))
    assert_undecided(str(make(w)))


def test_a_slice_of_a_ref_may_have_lost_its_stride_in_text(jax):
    jaxpr = jax.make_jaxpr(lambda x: jax.new_ref(x)[0:2])(np.ones(4, np.float32))
    assert verdict(jaxpr, jaxpr) == "identical"
    assert_undecided(str(jaxpr))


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
    onnx = pytest.importorskip("onnx")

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


@pytest.mark.parametrize("file", sorted((SAMPLES / "graph-text-1").iterdir()), ids=lambda p: p.stem)
def test_graph_text_of_version_1_opens_and_never_passes_by_what_it_lacks(file):
    today = isoarch.canonical_text(file)
    assert re.search(r"^end$", today, re.M)
    result = isoarch.compare(file, today.replace("; hidden", ""), ignore_hidden=True)
    if file.stem.startswith("whole"):
        assert result.verdict.within("reordered")
    else:
        assert (result.verdict, result.explain()[2]) == ("undecided", "Accept it again.")
