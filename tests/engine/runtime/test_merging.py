"""Merging large loops, and looking costly ones up, change no bit."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.runtime import devices
from isoarch_kernels.schedule import merging
from suite.inputs import edges
from tests.engine.support import assert_matches_reference, assert_same_bits


def plan_of(function, *given):
    graph = ik.trace(function, *given, optimize=False)
    return devices.plan(graph, [row_major(x.shape) for x in given], "cpu")


@pytest.fixture
def given(monkeypatch):
    monkeypatch.setattr(merging, "FEWEST_ELEMENTS", 1)
    rng = np.random.default_rng(0)
    return rng.choice(edges("float32"), (3, 67)), rng.integers(-67, 67, (3, 67))


def looked_up(x, index):
    places = apply("check_index", index, size=67, negative=True)
    return apply("gather", x, places, dim=1) * x + 1


def shared_and_turned(x, index):
    y, z = (apply("gather", x, places, dim=1) for places in (index, -index))
    return y, y + x, z.T + 1, apply("gather", x * 2, index, dim=1)


def scattered(x, index):
    y = apply("scatter_add", x * 2, index, x, dim=1)
    return apply("gather", y, index, dim=1) + y


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
@pytest.mark.parametrize("function", [looked_up, shared_and_turned, scattered])
def test_merged_loops_match_the_reference(function, device, given):
    assert_matches_reference(function, *given, device=device)


def test_a_check_a_gather_and_arithmetic_are_one_loop_that_still_reports(given):
    x, index = given
    _clears_faults, _loop = plan_of(looked_up, x, index).steps
    index[2, 66] = 67
    with pytest.raises(ik.BoundsError, match="index 67 is out of range"):
        ik.jit(looked_up)(x, index)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_costly_function_of_every_half_is_the_same_from_a_table(dtype):
    def function(x, scale):
        return apply("erf", ik.tanh(x) * ik.cast(scale, dtype))

    halves = ik.cast(np.zeros(1, "float32"), dtype).dtype
    x, scale = np.arange(merging.ENTRIES, dtype="uint16").view(halves), np.array(0.7, "float32")
    long = np.tile(x, 5)[3:]
    plan = plan_of(function, long, scale)
    assert len(merging.tabulate(plan).steps) == len(plan.steps) + 1
    compiled = ik.jit(function)
    assert_same_bits(compiled(long, scale), np.tile(compiled(x, scale), 5)[3:])
