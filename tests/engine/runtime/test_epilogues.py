"""A loop that is one step with the product before it, or the sum after it, keeps its bits."""

import math

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.runtime import cpu
from isoarch_kernels.schedule.memory import lay_out
from suite.inputs import arrays
from tests.engine.runtime.test_chains import loaded, normalised, with_gradient
from tests.engine.runtime.test_products import (  # noqa: F401
    SIMULATED,
    changed,
    check,
    correlate,
    each_cpu,
    images,
)
from tests.engine.support import blocked_matmul, module_of


@pytest.fixture(autouse=True)
def even_small_arrays(monkeypatch):
    monkeypatch.setattr(cpu, "LARGE_BYTES", 0)


def layer(x, weight, bias, residual):
    return ik.relu(blocked_matmul(x, weight) + bias) + residual


def layer_inputs(m, k, n):
    x, *rest = arrays("layer", [(m, k), (k, n), (n,), (m, n)])
    return changed(x, (-1, -1), math.inf), *rest


def kinds(plan):
    return [type(step).__name__ for step in plan.steps]


@pytest.mark.usefixtures("each_cpu")
def test_a_bias_an_activation_and_a_residual_take_no_step_and_no_memory():
    sizes = [(128, 272, 49), (103, 5, 600), (2, 300, 70), (7, 3, 2), (1, 300, 130)]
    plan = loaded(layer, *layer_inputs(*sizes[0]))
    assert (kinds(plan), lay_out(plan).workspace_bytes) == (["Matmul"], 0)
    check(layer, *(layer_inputs(*size) for size in sizes))


def test_a_product_that_is_needed_again_is_kept():
    def function(x, weight, bias, residual):
        product = blocked_matmul(x, weight)
        return (product > bias) & (residual > 0), product.T @ x

    assert kinds(loaded(function, *layer_inputs(9, 20, 40))) == ["Matmul"] * 2
    check(function, layer_inputs(9, 20, 40))


def test_a_result_that_is_stored_before_the_product_is_read_does_not_take_its_place():
    def function(x, weight, bias, residual):
        early = residual * 2
        return early, early + blocked_matmul(x, weight)

    check(function, layer_inputs(9, 20, 40))


@pytest.mark.parametrize("device", ["cpu", SIMULATED])
def test_a_convolution_stores_its_activations_in_the_next_ones_padding(device):
    def function(x, weight, grad):
        planes = correlate(x, weight, grad)[0].reshape(2, -1, x.shape[2] - 2, x.shape[3] - 2)
        scale = weight[0, :, 0, :1, :1]
        return ik.pad(ik.relu(planes * scale), [(0, 0), (0, 0), (1, 1), (1, 1)])

    cases = images(1, 7, 3, 9, 21), images(1, 9, 30, 5, 18)
    assert kinds(loaded(function, *cases[0]))[-1] == "Matmul"
    check(function, *cases, device=device)


@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_a_loop_adds_up_its_own_rows_in_the_contracts_order(dtype):
    def function(x, y):
        error = x - y
        return ik.sum(error * error, -1), ik.sum(error, -1), error, ik.sum(x * y, (0, 2))

    shapes = [(2, 3, 2048), (3, 2, 1025), (2, 5, 100), (2, 3, 1024), (2, 2, 3149), (2, 3, 5)]
    cases = [arrays("rows", [shape] * 2, dtype) for shape in shapes]
    assert sum(getattr(step, "sums", 0) for step in loaded(function, *cases[0]).steps) == 3
    x, y = cases[4]
    check(function, *cases, (changed(x, (1, 1, -1), math.nan), y), (x * 0, np.abs(y) * 0))


def test_a_loop_may_add_up_groups_of_channels_and_each_channel():
    def function(x, weight, centre):
        centred = x - centre
        return ik.sum(centred * weight, (2, 3)), ik.sum(centred * centred, (0, 3))

    sizes = [(2, 3, 2, 2048), (3, 2, 4, 1024), (2, 2, 3, 70)]
    cases = [
        arrays("groups", [(n, g, c, area), (g, c, 1), (n, g, 1, 1)]) for n, g, c, area in sizes
    ]
    assert loaded(function, *cases[0]).steps[0].sums == 2
    check(function, *cases)


def test_a_loop_may_add_up_its_rows_and_its_columns():
    def function(x, y):
        return ik.sum(x * y, 0), ik.sum(x * y, 1), ik.sum(ik.cast(x * y, "float64"), 1)

    check(function, arrays("both", [(1100, 70)] * 2))


def test_each_kernel_of_a_gpu_runs_the_epilogue():
    cases = [layer_inputs(*size) for size in [(70, 260, 9), (2, 300, 9), (1, 5, 40)]]
    assert [len(module_of(layer, case).launches) for case in cases] == [1] * 3
    check(layer, *cases, device=SIMULATED)


def test_a_gpu_computes_the_terms_of_a_sum_as_it_adds_them():
    def error(x, y):
        return ik.sum((x - y) * (x - y), 0), ik.sum(ik.cast(x > 0, "int64"), 1)

    x, y = arrays("terms", [(1030, 33)] * 2)
    assert len(module_of(error, (x, y)).launches) == 3
    check(error, (changed(x, (5, 5), math.nan), y), device=SIMULATED)
    given = np.stack([x[:40], y[:40]]), np.stack([y[:40], x[:40]])
    check(with_gradient(lambda x: normalised(x, (2,))), given, device=SIMULATED)
