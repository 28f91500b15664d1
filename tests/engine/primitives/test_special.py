"""erf, sin, cos and pow against mpmath, and the narrow dtypes against numpy and ml_dtypes."""

import itertools
import math

import ml_dtypes
import mpmath
import numpy as np
import pytest

import isoarch_kernels as ik
from suite import table
from suite.inputs import DTYPES, specials
from tests.engine.support import assert_matches_reference, assert_same_bits

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def assert_within(bound, truth, got, *operands):
    with mpmath.workprec(120), np.errstate(all="ignore"):
        for result, *given in zip(got.tolist(), *(x.tolist() for x in operands), strict=True):
            true = truth(*map(mpmath.mpf, given))
            rounded = np.array(float(true)).astype(got.dtype)
            if np.isinf(rounded):
                assert result == rounded, given
            else:
                assert abs(result - true) <= bound * float(np.spacing(abs(rounded))), given


def any_size(rng, dtype, count):
    info = np.finfo(dtype)
    return (2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, count)).astype(dtype)


@each_dtype
@pytest.mark.parametrize(("name", "bound"), [("erf", 2), ("sin", 1), ("cos", 1)])
def test_each_function_is_within_its_bound_over_its_whole_range(name, bound, dtype):
    rng = np.random.default_rng(0)
    turns = np.arange(1, 100) * (np.pi / 2)
    parts = (
        rng.uniform(-7, 7, 300),
        turns,
        any_size(rng, dtype, 300),
        table.special_inputs(dtype)[0],
    )
    x = np.concatenate(parts, dtype=dtype)
    x = x[np.isfinite(x)]
    truth = getattr(mpmath, name) if name != "erf" else lambda x: mpmath.erf(min(max(x, -9), 9))
    assert_within(bound, truth, getattr(ik, name)(x), x)


@each_dtype
def test_pow_is_within_its_bound_wherever_its_result_lies(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([any_size(rng, dtype, 300), rng.uniform(0.6, 1.5, 600)], dtype=dtype)
    y = (np.log(any_size(rng, dtype, len(x)).astype(float)) / np.log(x.astype(float))).astype(dtype)
    assert_within(2, mpmath.power, ik.pow(x, y), x, y)


@each_dtype
def test_special_values_are_the_c_librarys(dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], dtype)
    values = np.concatenate([x, np.array([1, -1, 2, -2, 3, -3, 4, 0.25, 2.0**60], dtype)])
    with np.errstate(all="ignore"):
        a, b = np.array(list(itertools.product(values, values))).T
        wanted = [np.sin(x), np.cos(x), np.array(list(map(math.erf, x)), dtype), np.power(a, b)]
    for got, true in zip([ik.sin(x), ik.cos(x), ik.erf(x), ik.pow(a, b)], wanted, strict=True):
        np.testing.assert_allclose(got, true, rtol=1e-6)
        assert (np.signbit(got) == np.signbit(true))[~np.isnan(true)].all()


@each_dtype
def test_floor_and_round_are_numpys(dtype):
    x = np.concatenate([specials(dtype)[:-2], np.arange(-9, 9) / 4, [2**23 - 0.5]], dtype=dtype)
    assert_same_bits([ik.floor(x), ik.round(x)], [np.floor(x), np.round(x)])


@pytest.mark.parametrize("dtype", table.INTEGERS)
def test_integer_arithmetic_is_numpys(dtype):
    (x,) = table.integer_inputs(dtype)
    a, b = x[:, None], x
    with np.errstate(all="ignore"):
        pairs = [a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, a << b, a >> b]
        pairs += [np.maximum(a, b), np.minimum(a, b), np.where(a < b, -a, ~b) + (a == b) + abs(a)]
    totals = [(a * b).sum(1), x.cumsum(), (a - b).max(0), x.argsort(kind="stable")]
    wanted = np.concatenate(pairs), np.concatenate(totals, dtype="int64")
    assert_same_bits(ik.jit(table.integer_arithmetic)(x), wanted)


def canonical(x):
    return np.where(x != x, np.array(np.nan, x.dtype), x)


@pytest.mark.parametrize("name", HALVES)
def test_every_half_survives_and_each_operation_rounds_once(name):
    every = np.arange(1 << 16, dtype=np.uint16).view(HALVES[name])
    other = np.random.default_rng(0).permutation(every)
    with np.errstate(all="ignore"):
        wanted = [every, every.astype("float32"), every * other + every, every / other]
        got = ik.jit(lambda a, b: [a, a.astype("float32"), a * b + a, a / b])(every, other)
        assert_same_bits(got, list(map(canonical, wanted)))


@pytest.mark.parametrize("name", HALVES)
def test_a_cast_or_a_number_is_rounded_once_to_a_half(name):
    unit = float(ml_dtypes.finfo(HALVES[name]).eps)
    x = [1 + unit / 2, 1 + unit / 2 + 1e-12, 1 + 1.5 * unit, 1 + 1.5 * unit - 1e-12, 1e39]
    wanted = [1, 1 + unit, 1 + 2 * unit, 1 + unit, np.inf]
    assert ik.cast(np.array(x), name).astype(float).tolist() == wanted
    numbers = ik.jit(lambda one: [one * n for n in x])(np.ones((), HALVES[name]))
    assert list(map(float, numbers)) == wanted


def test_a_large_integer_is_rounded_once_to_bfloat16():
    x = np.array([2**60 + 2**52 + 1, -(2**60) - 2**52 - 1, 2**60 + 2**52])
    assert ik.cast(x, ik.bfloat16).astype(float).tolist() == [
        2**60 + 2**53,
        -(2**60) - 2**53,
        2**60,
    ]


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
@pytest.mark.parametrize("name", HALVES)
def test_halves_add_up_in_float32(name, device):
    x = np.ones(5000, HALVES[name])
    assert_matches_reference(lambda x: (ik.sum(x), x @ x, ik.max(x), x[:3]), x, device=device)
    assert ik.jit(ik.sum, device)(x) == np.array(5000, x.dtype)


def test_a_plan_for_bfloat16_takes_no_uint16():
    negate = ik.jit(ik.neg)
    negate(np.ones(3, ml_dtypes.bfloat16))
    with pytest.raises(ik.DTypeError, match="uint16"):
        negate(np.ones(3, np.uint16))
