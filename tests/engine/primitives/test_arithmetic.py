"""The contract's own terms, against exact arithmetic and mpmath."""

import itertools
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import isoarch_kernels as ik
from suite import table
from suite.inputs import DTYPES, arrays, edges, specials
from tests.engine.support import assert_same_bits, reference

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
TRUTHS = {
    "exp": (2, mpmath.exp),
    "log": (2, mpmath.log),
    "tanh": (2, mpmath.tanh),
    "sigmoid": (4, lambda x: 1 / (1 + mpmath.exp(-x))),
    "silu": (4, lambda x: x / (1 + mpmath.exp(-x))),
}
NAN, INF = np.nan, np.inf


def all_functions(x):
    return {name: getattr(ik, name)(x) for name in TRUTHS}


@each_dtype
@pytest.mark.parametrize("name", TRUTHS)
def test_each_function_is_within_its_bound_of_mpmath(name, dtype):
    far = 110.0 if dtype == "float32" else 755.0
    x = np.concatenate(
        [*(arrays(n, [(400,)], dtype, n)[0] for n in (1.0, 20.0, far)), edges(dtype)]
    )
    x = x[np.isfinite(x)]
    x = x[x > 0] if name == "log" else x[abs(x) < 1e4]
    bound, truth = TRUTHS[name]
    with mpmath.workprec(120), np.errstate(over="ignore"):
        for value, got in zip(x.tolist(), ik.jit(all_functions)(x)[name].tolist(), strict=True):
            true = truth(mpmath.mpf(value))
            rounded = np.array(float(true)).astype(dtype)
            if np.isinf(rounded):
                assert got == rounded
            else:
                assert abs(got - true) <= bound * float(np.spacing(abs(rounded))), value


@each_dtype
def test_each_function_has_its_limits_and_its_signed_zeros(dtype):
    wanted = {
        "exp": [1, 1, INF, 0, NAN],
        "log": [-INF, -INF, INF, NAN, NAN],
        "tanh": [0.0, -0.0, 1, -1, NAN],
        "sigmoid": [0.5, 0.5, 1, 0, NAN],
        "silu": [0.0, -0.0, INF, -0.0, NAN],
    }
    got = ik.jit(all_functions)(np.array([0.0, -0.0, INF, -INF, NAN], dtype))
    assert_same_bits(got, {name: np.array(values, dtype) for name, values in wanted.items()})


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 0x7FC00000), ("float64", 0x7FF8 << 48)])
def test_every_nan_has_the_same_bits_even_one_that_is_only_copied(dtype, bits):
    results = ik.jit(table.at_edges)(*table.edge_inputs(dtype))
    for name, x in {**results, "copy": ik.reshape(specials(dtype), -1)}.items():
        if x.dtype == dtype:
            assert set(x[np.isnan(x)].view(f"u{x.itemsize}").tolist()) == {bits}, name


def test_signed_zeros_are_as_written_down():
    def zeros(z):
        pairs = ik.maximum(z, -z), ik.minimum(z, -z), ik.max(ik.cat([z, -z]), keepdims=True)
        return ik.cat(
            [*pairs, ik.relu(z), z.sum(keepdims=True), z[None] @ np.ones(1), z + 0, z * 1]
        )

    wanted = np.array([0.0, -0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -0.0])
    assert_same_bits(ik.jit(zeros)(np.array([-0.0])), wanted)


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated", "reference"])
def test_a_product_that_underflows_keeps_its_sign_through_padding(device):
    tiny = np.full((1, 1), 1e-30, "float32")
    assert_same_bits(ik.jit(ik.matmul, device)(tiny, -tiny), np.full((1, 1), -0.0, "float32"))


@each_dtype
@pytest.mark.parametrize("integer", ["int32", "int64"])
def test_a_cast_to_an_integer_truncates_and_saturates(dtype, integer):
    x = np.array([1e20, -1e20, INF, -INF, NAN, 2.9, -2.9, -0.0], dtype)
    low, high = np.iinfo(integer).min, np.iinfo(integer).max
    assert ik.cast(x, integer).tolist() == [high, low, high, low, 0, 2, -2, 0]


def test_a_cast_from_an_integer_rounds_once():
    x = np.array([2**24 + 1, 2**24 + 3, 2**60 + 2**36 + 1, -(2**63)])
    assert ik.cast(x, "float32").tolist() == [2**24, 2**24 + 4, 2**60 + 2**37, -(2**63)]


def test_fma_is_used_only_where_it_is_written():
    a, b = np.array([1 + 2.0**-30]), np.array([1 - 2.0**-30])
    assert ik.jit(lambda a, b: (a * b - 1, ik.fma(a, b, -1)))(a, b) == (0, -(2.0**-60))


def hard_fma_operands(dtype):
    """Cancellation, halfway cases, subnormal and overflowing results, and every special value."""
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 4000
    digits = rng.integers(1, 2 ** rng.integers(1, info.nmant + 2, (3, count))).astype(float)
    mantissas = np.frexp(digits * rng.choice([-1, 1], (3, count)))[0]
    product = rng.choice([0, info.minexp, info.minexp - info.nmant, info.maxexp], count)
    left = product // 2 + rng.integers(-9, 9, count)
    exponents = [
        left,
        product - left,
        product + rng.integers(-3, 3, count) * rng.integers(0, 60, count),
    ]
    with np.errstate(all="ignore"):
        a, b, c = np.ldexp(mantissas, exponents).astype(dtype)
        c[::5] = -(a * b)[::5]
    grid = np.array(list(itertools.product(specials(dtype), repeat=3))).T
    return [np.concatenate(pair) for pair in zip((a, b, c), grid, strict=True)]


@each_dtype
def test_the_reference_fma_is_the_nearest_float(dtype):
    a, b, c = hard_fma_operands(dtype)
    got = reference(ik.fma, a, b, c)
    with np.errstate(all="ignore"):
        rows = np.stack([a, b, c, got, np.nextafter(got, -INF), np.nextafter(got, INF)], 1)
    for row in rows[np.isfinite(rows).all(1)].tolist():
        x, y, z, result, *neighbours = map(Fraction, row)
        assert all(abs(x * y + z - result) <= abs(x * y + z - other) for other in neighbours)


@each_dtype
@pytest.mark.parametrize("level", ["baseline", ""])
def test_fma_in_software_and_in_hardware_matches_the_reference(dtype, level, monkeypatch):
    monkeypatch.setenv("ISOARCH_KERNELS_CPU", level)
    operands = hard_fma_operands(dtype)
    assert_same_bits(ik.jit(ik.fma)(*operands), reference(ik.fma, *operands))


def documented_sum(terms):
    """docs/reference/same-bits.md, word for word."""
    if len(terms) > 1024:
        return documented_sum(
            [documented_sum(terms[i : i + 1024]) for i in range(0, len(terms), 1024)]
        )
    lanes = [0.0] * 32
    for i, term in enumerate(terms):
        lanes[i % 32] += term
    for half in (16, 8, 4, 2, 1):
        lanes = [lanes[i] + lanes[i + half] for i in range(half)]
    return lanes[0]


@pytest.mark.parametrize("count", [0, 1, 31, 33, 1024, 1025, 40000])
def test_a_sum_has_the_documented_order(count):
    (x,) = arrays("order", [(count,)], "float64")
    assert ik.sum(x) == documented_sum(x.tolist())
