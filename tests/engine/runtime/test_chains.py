"""Steps that run a block at a time keep their bits."""

import math

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.codegen.c import Unit
from isoarch_kernels.core.plan import Chain
from isoarch_kernels.runtime import devices
from isoarch_kernels.schedule import chains
from isoarch_kernels.schedule.memory import lay_out
from suite.inputs import arrays
from tests.engine.runtime.test_products import (  # noqa: F401
    changed,
    check,
    correlate,
    each_cpu,
    images,
    plan_of,
)
from tests.engine.support import assert_same_bits, reference
from tests.engine.support.random_programs import random_program


@pytest.fixture
def made(monkeypatch):
    """The chains that are planned from now on. Even tiny arrays are cut into blocks."""
    found, chain = [], chains._chain
    for name, value in {"LARGE_BYTES": 8, "BLOCK_BYTES": 300, "SHORTEST_RUN": 2}.items():
        monkeypatch.setattr(chains, name, value)
    monkeypatch.setattr(chains, "_chain", lambda *given: found.append(chain(*given)) or found[-1])
    return found


def normalised(x, axes):
    centred = x - ik.mean(x, axes, keepdims=True)
    return centred / ik.sqrt(ik.mean(centred * centred, axes, keepdims=True))


def with_gradient(function):
    def both(x, grad):
        result, pull_back = ik.vjp(function, x)
        return result, pull_back(grad)

    return both


def loaded(function, *args):
    return devices.load(plan_of(function, *args), "cpu", single=False).plan


@pytest.mark.parametrize("axes", [(2,), (1, 2), (0, 2)], ids=str)
def test_a_norm_and_its_gradient_hold_no_whole_temporary(axes):
    function = with_gradient(lambda x: normalised(x, axes))
    x, grad = arrays("norm", [(20, 21, 203)] * 2)
    plan = loaded(function, x, grad)
    (chain,) = (step for step in plan.steps if isinstance(step, Chain))
    assert lay_out(plan).workspace_bytes + max(b.nbytes for b in chain.local) < x.nbytes / 10
    check(function, (changed(changed(x, (3, 4, 5), math.nan), (19, 20), 1e-40), grad))


@pytest.mark.usefixtures("each_cpu")
def test_a_chain_is_right_for_other_sizes_than_those_that_it_was_planned_for(made):
    function = with_gradient(lambda x: normalised(x, (1,)) + normalised(x.T, (1,)).T)
    shapes = [(12, 5), (13, 7), (2, 40), (41, 3), (6, 6), (3, 1030)]
    check(function, *(arrays("sizes", [shape] * 2) for shape in shapes))
    assert 0 < len(made) < 2 * len(shapes)


def test_a_loop_that_feeds_one_sum_keeps_the_sums_blocks(made):
    check(lambda x, y: ik.sum((x - y) * x), *(arrays("sum", [(n,)] * 2) for n in (5000, 4096, 3)))
    assert made


def test_a_sum_of_products_over_a_batch_holds_a_few_columns_at_a_time(made):
    def function(x, weight, grad):
        return ik.sum(correlate(x * 2, weight, grad)[2], 0)

    check(function, images(1, 7, 9, 6, 7), images(2, 1, 5, 6, 7))
    assert made


def test_a_last_block_may_need_another_kernel(made, monkeypatch):
    def function(x, weight, grad):
        return ik.sum(correlate(x, weight, grad)[0], (0, 1, 2))

    monkeypatch.setattr(chains, "SHORTEST_RUN", 5 * 9)
    check(function, images(2, 1, 1, 14, 11))
    link = made[0].links[0]
    assert [Unit.of(step).name for step in (link.whole, link.last)] == ["stencil", "matmul"]


def test_a_temporary_may_be_read_backwards(made):
    check(lambda x: ik.sum((x * x)[::-1, :, ::-1] * x, (0, 2)), arrays("flip", [(3, 30, 5)]))
    assert made[0].local


def test_a_look_up_waits_for_all_of_its_table(made):
    def function(x, index):
        return ik.sum(ik.take(x * 3 - ik.sum(x, 1, keepdims=True), index) * x, 1)

    check(function, (*arrays("table", [(40, 9)]), np.arange(40)[::-1].copy()))
    assert made


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 40))]
)
def test_random_programs_keep_their_bits_in_blocks(made, seed):
    function, inputs = random_program(seed)
    assert_same_bits(ik.jit(function)(*inputs), reference(function, *inputs))
    assert made or seed > 1
