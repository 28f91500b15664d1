"""What only a real GPU can show. `ci/gpu` runs this file, so it needs only pytest and numpy."""

import numpy as np
import pytest

import isoarch_kernels as ik
from suite.inputs import arrays

from .random_programs import random_program
from .support import PROGRAMS, assert_matches_reference, assert_same_bits


@pytest.fixture(autouse=True, scope="module")
def gpu():
    try:
        ik.to_device(np.ones(1))
    except ik.DeviceError as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_suites_programs_match_the_reference_unfused_too(name):
    function, args = PROGRAMS[name]
    assert_matches_reference(function, *args, device="cuda", fuse=False)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_match_the_reference(seed):
    function, args = random_program(seed)
    assert_matches_reference(function, *args, device="cuda")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [(1, 3000, 700), (333, 77, 129), (2001, 177, 2333)])
def test_work_that_fills_the_gpu_matches_the_cpu(sizes, dtype):
    def work(a, b, turned_a, turned_b):
        c = a @ b
        return c, turned_a.T @ turned_b.T, ik.sum(c, 0), ik.sum(c, 1), ik.sum(c), ik.tanh(c)

    m, k, n = sizes
    args = arrays("large", [(m, k), (k, n), (k, m), (n, k)], dtype)
    assert_same_bits(ik.jit(work, "cuda")(*args), ik.jit(work)(*args))
