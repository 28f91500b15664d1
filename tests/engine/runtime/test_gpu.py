"""What only a real GPU can show. `ci/gpu kernels` runs it, with only pytest and numpy."""

import numpy as np
import pytest

import isoarch_kernels as ik
from suite.inputs import arrays
from tests.engine.support import (
    PROGRAMS,
    assert_matches_reference,
    assert_same_bits,
    blocked_matmul,
    module_of,
)
from tests.engine.support.random_programs import random_program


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


@pytest.mark.parametrize("product", [ik.matmul, blocked_matmul], ids=["plain", "blocked"])
@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
@pytest.mark.parametrize(
    ("dtype", "batch", "m", "n", "is_large"),
    [
        ("float32", 3, 70, 33, False),
        ("float32", 25, 129, 131, True),
        ("float64", 3, 70, 33, False),
        ("float16", 3, 70, 33, False),
    ],
)
def test_each_kind_of_product_kernel_matches_the_cpu(product, turned, dtype, batch, m, n, is_large):
    def work(a, b):
        return product(a.mT if "a" in turned else a, b.mT if "b" in turned else b)

    k = 530  # two whole blocks and a part of one
    left, right = (k, m) if "a" in turned else (m, k), (n, k) if "b" in turned else (k, n)
    args = arrays("kinds", [(batch, *left), (batch, *right)], dtype)
    assert any(launch.choice for launch in module_of(work, args).launches) == is_large
    assert_same_bits(ik.jit(work, "cuda")(*args), ik.jit(work)(*args))
