"""Values and derivative rules, against PyTorch and finite differences, on the suite's inputs."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import isoarch_kernels as ik
from suite import models, table
from suite.inputs import DTYPES, arrays, operands
from tests.engine.support import assert_same_bits, reference


def silu_backward(grad, x):
    return torch.autograd.grad(F.silu(x), x, grad, create_graph=True)[0]


def pad(x, fill, before, after, steps):
    inside = [
        slice(b, b + (n - 1) * s + 1, s) for n, b, s in zip(x.shape, before, steps, strict=True)
    ]
    result = fill.repeat([part.stop + n for part, n in zip(inside, after, strict=True)])
    result[tuple(inside)] = x
    return result


def scatter_in_turn(x, index, updates, dim):
    for place, update in zip(index.split(1, dim), updates.split(1, dim), strict=True):
        x = x.scatter(dim, place, update)
    return x


TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
TORCH_AS_IK = SimpleNamespace(
    **{name: getattr(torch, name) for name in ["sigmoid", "tanh", "chunk", "reshape", "transpose"]},
    **{name: getattr(torch, name) for name in ["sum", "mean", "log_softmax"]},
    silu=F.silu,
    layer_norm=lambda x, scale, shift: F.layer_norm(x, x.shape[-1:], scale, shift),
    attention=F.scaled_dot_product_attention,
)
TORCH_OPS = {
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "silu": F.silu,
    "silu_backward": lambda grad, x: silu_backward(*torch.broadcast_tensors(grad, x)),
    "to": lambda x, dtype: x.to(getattr(torch, dtype)),
    "amax": lambda x, axis, keepdims: x.amax(() if axis is None else axis, keepdims),
    "cat": lambda *parts, dim: torch.cat(parts, dim),
    "view": lambda x, shape: x.view(shape),
    "expand": lambda x, shape: x.expand(shape),
    "alias": torch.ops.aten.alias,
    "bits": lambda x: x.view(torch.int32 if x.dtype == torch.float32 else torch.int64),
    "from_bits": lambda x: x.view(torch.float64),
    "slice": lambda x, dim, start, length, step: x.index_select(
        dim, start + step * torch.arange(length)
    ),
    "windows": lambda x, dim, size, step, dilation: x.unfold(dim, (size - 1) * dilation + 1, step)[
        ..., ::dilation
    ],
    "pad": pad,
    "blocked_matmul": torch.matmul,
    "arange": lambda start, step, length: start + step * torch.arange(length),
    "size": lambda value: torch.tensor(value),
    "check_index": lambda index, size, negative: torch.arange(size)[index],
    "gather": lambda x, index, dim: x.gather(dim, index),
    "scatter_add": lambda x, index, updates, dim: x.scatter_add(dim, index, updates),
    "scatter": scatter_in_turn,
    "argsort": lambda x, dim: x.argsort(dim=dim, stable=True),
}
each_op = pytest.mark.parametrize("op", table.OPS.values(), ids=table.OPS)


def tensors(values):
    return [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in values]


def assert_close(got, expected, tolerance):
    for a, b in zip(got, expected, strict=True):
        b = b.detach().numpy() if isinstance(b, torch.Tensor) else b
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def torch_grads(outputs, inputs, seeds):
    if not outputs[0].requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    seeds = [torch.tensor(seed) for seed in seeds]
    return torch.autograd.grad(outputs, inputs, seeds, materialize_grads=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", models.MODELS)
def test_model_outputs_and_gradients_agree_with_pytorch(name, dtype, monkeypatch):
    model = models.MODELS[name]
    inputs, seeds = model.inputs(dtype), model.output_grads(dtype)
    outputs, grads = ik.jit(model.forward)(*inputs), ik.jit(model.backward)(inputs, seeds)
    monkeypatch.setattr(models, "ik", TORCH_AS_IK)
    given = tensors(inputs)
    expected = model.forward(*given)
    assert_close(outputs, expected, TOLERANCE[dtype])
    assert_close(grads, torch_grads(expected, given[: len(grads)], seeds), TOLERANCE[dtype])


def test_the_lstm_cell_is_pytorchs_own():
    inputs = models.MODELS["lstm"].inputs("float64")
    x, hx, cx, *weights = tensors(inputs)
    assert_close(
        reference(models.lstm_cell, *inputs), torch.lstm_cell(x, (hx, cx), *weights), 1e-12
    )


def test_the_training_run_ends_where_pytorchs_does(monkeypatch):
    _, trained = models.train("cpu")
    monkeypatch.setattr(models, "ik", TORCH_AS_IK)
    weights, sequences, labels = models.training_problem()
    weights, data = tensors(weights), [torch.tensor(sequences), torch.tensor(labels)]
    for _ in range(models.TRAINING_STEPS):
        grads = torch.autograd.grad(models.training_loss(weights, *data), weights)
        weights = [w - models.LEARNING_RATE * g for w, g in zip(weights, grads, strict=True)]
    assert_close(trained, weights, 1e-4)


def test_nested_gradients_agree_with_pytorch():
    (x,) = arrays("silu", [(24,)], limit=6.0)
    (given,) = tensors([x])
    expected = [F.silu(given)]
    for _ in range(3):
        expected += torch.autograd.grad(expected[-1].sum(), given, create_graph=True)
    assert_close(ik.jit(models.silu_derivatives)(x), expected[1:], TOLERANCE["float32"])


@pytest.mark.parametrize("dtype", DTYPES)
@each_op
def test_each_rule_agrees_with_pytorch(op, dtype):
    function = TORCH_OPS.get(op.name) or getattr(torch, op.name, None)
    function = function or getattr(torch.Tensor, op.name)
    for sample in op.samples:
        inputs = operands(op, sample, dtype)
        got = reference(lambda given, s=sample: table.values_and_grads(op, s, given), inputs)
        given = tensors(inputs)
        expected = function(*given, **sample.attrs)
        expected = list(expected) if isinstance(expected, tuple) else [expected]
        if expected[0].is_floating_point():
            seeds = [table.output_grad(op, i, y.shape, y.dtype) for i, y in enumerate(got)]
            expected += torch_grads(
                expected, [x for x in given if x.requires_grad], seeds[: len(expected)]
            )
        assert_close(got, expected, TOLERANCE[dtype])


def assert_gradient_is_the_slope(function, variables):
    grads = reference(ik.grad(function), variables)
    evaluate, step = ik.jit(function, "reference"), 1e-6
    for i, (x, grad) in enumerate(zip(variables, grads, strict=True)):
        for direction in arrays("directions", [x.shape] * 2, "float64"):
            above, below = (
                evaluate([*variables[:i], np.asarray(x + h * direction), *variables[i + 1 :]])
                for h in (step, -step)
            )
            slope = (above - below) / (2 * step)
            assert np.sum(grad * direction) == pytest.approx(slope, rel=1e-6, abs=1e-6)


def weighted_squares(values):
    return sum(ik.sum(y * y * arrays(i, [y.shape], "float64")[0]) for i, y in enumerate(values))


@pytest.mark.parametrize(
    "name", [n for n, op in table.OPS.items() if op.vjp or n == "silu_backward"]
)
def test_first_and_second_derivatives_agree_with_finite_differences(name):
    op = table.OPS[name]
    for sample in op.samples:
        inputs = operands(op, sample, "float64")
        variables = [x for x in inputs if x.dtype.kind == "f"]

        def loss(free, sample=sample, inputs=inputs):
            return weighted_squares(table.call(op, sample, *table.with_floats(inputs, free)))

        if name == "detach":
            assert not reference(ik.grad(loss), variables)[0].any()
        elif sample.attrs.get("dtype", "float64") == "float64":
            assert_gradient_is_the_slope(loss, variables)
            assert_gradient_is_the_slope(
                lambda v, f=loss: weighted_squares(ik.grad(f)(v)), variables
            )


@pytest.mark.parametrize(
    "formula",
    [
        lambda lib, x: lib.softmax(x * 500, 0),
        lambda lib, x: lib.log_softmax(x * 500, 1),
        lambda lib, x: x[1:, None, ..., -2] * x[0, 1],
        lambda lib, x: x**3 + x**-2 + (x * x) ** 0.5 + x**0,
        lambda lib, x: x * (x > 0) + ((x > -1) & ~(x > 1)) * x,
        lambda lib, x: sum(x),
    ],
)
def test_built_up_functions_agree_with_pytorch(formula):
    (x,) = arrays("built", [(4, 5)], "float64")
    (given,) = tensors([x])
    expected = formula(torch, given)
    seeds = arrays("seed", [tuple(expected.shape)], "float64")

    def both(x):
        y, pull_back = ik.vjp(lambda x: formula(ik, x), x)
        return y, *pull_back(seeds)

    assert_close(reference(both, x), [expected, *torch_grads([expected], [given], seeds)], 1e-9)


def test_ties_and_kinks_get_pytorchs_gradients():
    x = np.array([0.0, 2.0, 2.0, -1.0])

    def loss(lib, x):
        return lib.max(x) + lib.sum(lib.relu(x) + abs(x) + 3 * lib.maximum(x, x * 0 + 2))

    (given,) = tensors([x])
    expected = torch.autograd.grad(loss(torch, given), given)
    assert_close([reference(ik.grad(lambda x: loss(ik, x)), x)], expected, 0)


def test_one_array_passed_twice_or_captured_has_separate_gradients():
    def both(x):
        twice = ik.grad(lambda a, b: a * b * b, (0, 1))(x, x)
        return twice, ik.grad(lambda a: a * x)(x)

    assert reference(both, 3.0) == ((9, 18), 3)


def test_an_inner_gradient_is_not_confused_with_an_outer_one():
    assert ik.grad(lambda x: x * ik.grad(lambda y: x + y)(1.0))(1.0) == 1


def test_gradients_follow_the_structure_of_the_argument_and_are_zero_when_unused():
    x = np.ones(2, "float32")
    grads = ik.grad(lambda p: ik.sum(p["a"] * 3))({"a": x, "b": [x]})
    assert_same_bits(grads, {"a": 3 * x, "b": [0 * x]})


def test_grad_and_vjp_outside_jit_see_the_closure_as_it_is_now():
    scale = np.array([2.0])
    gradient = ik.grad(lambda x: ik.sum(x * scale))
    assert gradient(1.0) == 2
    scale[0] = 5
    assert gradient(1.0) == 5
    y, pull_back = ik.vjp(lambda x: x * scale, np.array([3.0]))
    assert (y, pull_back(np.array([2.0]))) == (15, (10,))


def test_a_pull_back_outside_jit_belongs_to_the_call_that_made_it():
    x, captured, pull_backs = np.array([3.0]), np.array([1.0]), []
    for scale in (2.0, 5.0):
        pull_backs.append(ik.vjp(lambda x: x * x * scale * captured, x)[1])  # noqa: B023
    x[0] = captured[0] = 7
    assert [pull_back(np.ones(1)) for pull_back in pull_backs] == [(12,), (30,)]


def test_a_pull_back_from_outside_jit_can_be_traced_twice_and_takes_ints():
    y, pull_back = ik.vjp(lambda x: x * ik.grad(lambda x: x**3)(x), 2)
    assert y == 24
    assert reference(lambda g: pull_back(g) + pull_back(-g), 1.0) == (36, -36)


def test_a_dict_of_gradients_may_leave_out_only_what_holds_no_array():
    _, pull_back = ik.vjp(lambda x: {"a": 2 * x, "b": 3 * x, "aux": None}, 1.0)
    assert pull_back({"b": 1.0, "a": 0.0}) == (3,)
    with pytest.raises(ValueError, match="'typo'"):
        pull_back({"b": 1.0, "typo": 0.0})


def test_vjp_takes_a_buffer():
    _, pull_back = ik.vjp(lambda x: x * x, memoryview(np.full(1, 3.0)))
    assert pull_back(np.ones(1))[0].tolist() == [6]


def test_gradients_are_paired_with_results_by_key():
    def pulled_back(x):
        _, pull_back = ik.vjp(lambda x: (x, {"a": 2 * x, "b": {"c": 3 * x, "d": 5 * x}}), x)
        return pull_back([0.0, {"b": {"d": 100.0, "c": 10.0}, "a": 1.0}])

    assert pulled_back(1.0) == reference(pulled_back, 1.0) == (532,)
