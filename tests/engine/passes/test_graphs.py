"""The passes, and the text that a graph prints."""

import inspect
import re

import numpy as np
import pytest
import torch

import isoarch
import isoarch_kernels as ik
from isoarch_kernels.core.graph import leaves
from isoarch_kernels.core.nodes import DIFFERENTIABLE_GRAPH, FUSION_GROUP
from isoarch_kernels.reference import interpreter
from suite import models, table
from suite.inputs import arrays, operands
from tests.engine.support import PROGRAMS, assert_same_bits, reference, run_python
from tests.engine.support.random_programs import random_program

VIEWS = ["view", "view_as", "reshape", "reshape_as", "transpose", "t", "expand", "expand_as"]
X = arrays("x", [(3, 4)])[0]


def groups(graph, kind):
    return [
        [inner.primitive.name for inner in node.body]
        for node in graph.nodes
        if node.primitive is kind
    ]


def sliced(function, *args):
    graph = ik.trace(lambda *args: ik.vjp(function, *args)[0], *args, optimize=False)
    return groups(graph, DIFFERENTIABLE_GRAPH)


def test_the_table_leaves_every_view_out_of_subgraphs():
    outside = [name for name, op in table.OPS.items() if not op.in_subgraph]
    assert sorted(outside) == sorted(
        [*VIEWS, "narrow", "alias", "detach", "permute", "slice", "windows"]
    )


def test_every_operation_has_a_sample_with_a_scalar_or_a_vector():
    for op in table.OPS.values():
        assert any(len(shape) < 2 for s in op.samples for shape in s.shapes or [()]), op.name


@pytest.mark.parametrize("op", table.OPS.values(), ids=table.OPS)
def test_an_operation_is_in_a_subgraph_just_if_the_table_says_so(op):
    for sample in op.samples:
        inputs = operands(op, sample, "float32")
        inside = sliced(lambda s=sample, given=inputs: table.call(op, s, *given))
        assert inside == ([[op.name]] if op.in_subgraph else [])


def test_slicing_merges_a_chain_and_leaves_its_constants_out():
    assert sliced(lambda x: ik.sum(ik.tanh(x * 2) + 1), X) == [["mul", "tanh", "add", "sum"]]


def test_slicing_does_not_merge_around_a_view():
    def around(x):
        y = ik.exp(x)
        return y + ik.tanh(y.view(3, 4))

    assert sliced(around, X) == [["exp"], ["tanh", "add"]]


@pytest.mark.parametrize("seed", range(60))
def test_no_pass_makes_a_cycle_or_changes_a_bit(seed):
    function, inputs = random_program(seed, steps=30)
    traced, optimised = (ik.trace(function, *inputs, optimize=flag) for flag in (False, True))
    assert all(
        table.OPS[op].in_subgraph for ops in groups(traced, DIFFERENTIABLE_GRAPH) for op in ops
    )
    assert_same_bits(
        interpreter.interpret(optimised, inputs), interpreter.interpret(traced, inputs)
    )


@pytest.mark.parametrize("name", ["lstm", "milstm"])
def test_a_cells_pointwise_work_is_one_group_with_a_fused_concat(name):
    function, args = PROGRAMS[name]
    graph = ik.trace(function, *args)
    (body,) = groups(graph, FUSION_GROUP)
    assert {"chunk", "sigmoid", "tanh", "cat"} <= set(body)
    assert {n.primitive.name for n in graph.nodes} == {
        "FusionGroup",
        "matmul",
        "sum",
        "t",
        "transpose",
    }
    assert "prim::FusedConcat[dim=1]" in str(graph)


def test_work_on_an_input_joins_the_later_group_that_uses_it():
    graph = ik.trace(lambda x: ik.exp(-x) * (x @ x.T @ x), X)
    assert groups(graph, FUSION_GROUP) == [["neg", "exp", "mul"]]


def test_only_the_unoptimised_backward_graph_shows_grad_of_blocks():
    function, args = PROGRAMS["lstm"]
    raw, optimised = (str(ik.trace(function, *args, optimize=flag)) for flag in (False, True))
    assert raw.count('prim::GradOf[name="aten::sigmoid"]') == 3
    assert "with prim::DifferentiableGraph_0 = graph(" in raw
    assert not re.search("GradOf|DifferentiableGraph", optimised)


def test_silu_has_a_fused_first_derivative_and_a_composite_second():
    first, second = (
        {node.primitive.name for node in leaves(ik.trace(function, 1.0).nodes)}
        for function in (ik.grad(ik.silu), ik.grad(ik.grad(ik.silu)))
    )
    assert first == {"Constant", "silu_backward"}
    assert "sigmoid" in second
    assert "silu_backward" not in second


def test_each_node_names_the_users_line_or_the_rule_that_made_it():
    line = inspect.currentframe().f_lineno + 1
    text = str(ik.trace(ik.grad(lambda x: ik.sum(ik.sigmoid(x))), X))
    assert re.search(rf"aten::sigmoid\(.*\) # test_graphs.py:{line}\n", text)
    file, rule = re.search(r"aten::sub\(.*\) # (\S+):(\d+)\n", text).groups()
    assert file == "isoarch_kernels/primitives/elementwise.py"
    source = inspect.getsource(ik.primitives.elementwise).splitlines()
    assert '"sigmoid"' in source[int(rule) - 1]
    for function, args in PROGRAMS.values():
        assert all(node.source for node in leaves(ik.trace(function, *args).nodes))


def test_the_text_is_the_same_under_any_hash_seed_and_heap():
    code = """
        import hashlib, os, random
        rng = random.Random(os.environ["PYTHONHASHSEED"])
        holes = [[None] * rng.randrange(9) for _ in range(50000)]
        holes = rng.sample(holes, 25000)
        import isoarch_kernels as ik
        from tests.engine.support import PROGRAMS
        texts = [ik.trace(f, *a, optimize=o) for f, a in PROGRAMS.values() for o in (False, True)]
        print(hashlib.sha256("".join(map(str, texts)).encode()).hexdigest())
    """
    assert len({run_python(code, PYTHONHASHSEED=seed) for seed in "123"}) == 1


@pytest.mark.parametrize("shape", [(), (3,), (100,)])
def test_one_bit_of_a_constant_shows_in_the_text(shape):
    constant = np.full(shape, 0.1, "float32")
    before = ik.trace(lambda: ik.exp(constant))
    constant.reshape(-1).view("u4")[-1] ^= 1
    assert isoarch.compare(before, ik.trace(lambda: ik.exp(constant))).verdict == "different"


def test_the_harness_sees_a_regrouped_product():
    before = ik.trace(lambda g, y: g * y * (1 - y), X, X)
    after = ik.trace(lambda g, y: (1 - y) * y * g, X, X)
    assert isoarch.compare(before, after).verdict == "reassociated"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_harness_reads_every_graph(name):
    function, args = PROGRAMS[name]
    for optimize in (False, True):
        graph = ik.trace(function, *args, optimize=optimize)
        assert isoarch.compare(graph, str(graph)).verdict == "identical"


@pytest.mark.parametrize(
    "name",
    [
        n
        for n, op in table.OPS.items()
        if op.namespace == "aten" and n not in ("mean", "silu_backward")
    ],
)
def test_pytorch_parses_and_runs_each_printed_operation(name):
    op = table.OPS[name]
    sample = op.samples[-1]
    inputs = operands(op, sample, "float64")
    graph = ik.trace(lambda *given: table.call(op, sample, *given)[0], *inputs, optimize=False)
    parsed = torch._C._create_function_from_graph(name, torch._C.parse_ir(str(graph)))
    got = parsed(*map(torch.tensor, inputs)).numpy()
    np.testing.assert_allclose(got, interpreter.interpret(graph, inputs)[0], rtol=1e-12)


def test_the_interpreter_yields_each_node_with_its_values():
    inputs = models.MODELS["lstm"].inputs("float32")
    steps = list(interpreter.steps(ik.trace(models.lstm_cell, *inputs), inputs))
    assert [len(values) for node, values in steps if node.primitive.name == "chunk"] == [4]
    assert_same_bits(steps[-1][1][0], reference(models.lstm_cell, *inputs)[0])
