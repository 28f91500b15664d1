"""Each library is the oracle for its own formula: a margin is over 1 just where it fails."""

import cmath
import math
import random
import unittest
from decimal import Decimal

import numpy as np
import numpy.ma.testutils as masked
import pytest

from isoarch.judge.margins import proposal
from isoarch.record.tolerances import Gauge
from isoarch.session.asserts import formulas, measuring

CASE = unittest.TestCase()


def pair(x):
    return np.array([1.0, x])


CALLS = [
    (np.testing.assert_allclose, pair, (), {}),
    (np.testing.assert_allclose, pair, (0.3, 1e-4), {}),
    (np.testing.assert_allclose, lambda x: [[x * 1j]], (), {"atol": 1e-3}),
    (np.testing.assert_almost_equal, float, (), {}),
    (np.testing.assert_almost_equal, pair, (3,), {}),
    (np.testing.assert_array_almost_equal, pair, (), {}),
    (np.testing.assert_approx_equal, float, (), {"significant": 4}),
    (np.testing.assert_array_almost_equal_nulp, pair, (1000,), {}),
    (np.testing.assert_array_max_ulp, np.float32, (), {"maxulp": 1000}),
    (masked.assert_almost_equal, float, (), {}),
    (masked.assert_almost_equal, pair, (), {}),
    (masked.assert_array_approx_equal, pair, (), {}),
    (np.ma.allclose, lambda x: np.ma.array([x, x * x * 1e9], mask=[0, 1]), (True, 1e-3), {}),
    (np.allclose, lambda x: np.array([x, np.inf, np.nan]), (), {"equal_nan": True}),
    (np.isclose, float, (0.3,), {}),
    (math.isclose, float, (), {}),
    (math.isclose, float, (), {"rel_tol": 0.3, "abs_tol": 1e-3}),
    (cmath.isclose, lambda x: x + 1j, (), {}),
    (CASE.assertAlmostEqual, float, (), {}),
    (CASE.assertAlmostEqual, Decimal, (3,), {}),
    (CASE.assertAlmostEqual, float, (), {"delta": 0.01}),
]


def passes(function, *args, **options):
    try:
        answer = function(*args, **options)
    except AssertionError:
        return False
    return function.__name__.startswith("assert") or bool(answer)


def fails_at_one(margin, passing):
    """Finds where the margin reaches 1, and asks the library just before that and just after."""
    choose = random.Random(0)
    for _ in range(6):
        b = choose.choice([-1, 1]) * 10 ** choose.uniform(-4, 3)
        sign, low, high = choose.choice([-1, 1]), -18.0, 4.0
        for _ in range(16):
            middle = (low + high) / 2
            under = margin(b + sign * 10**middle, b) < 1
            low, high = (middle, high) if under else (low, middle)
        assert passing(b + sign * 0.98 * 10**low, b)
        assert not passing(b + sign * 1.02 * 10**high, b)


def check(function, make, args, options):
    formula = formulas.formula_of(function)
    fails_at_one(
        lambda a, b: max(formula(make(a), make(b), *args, **options))[0],
        lambda a, b: passes(function, make(a), make(b), *args, **options),
    )


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_an_assertion_fails_where_its_margin_is_one(call):
    check(*call)


@pytest.mark.parametrize("options", [{}, {"abs": 1e-3}, {"rel": 0.3}, {"rel": 1e-3, "abs": 1e-3}])
@pytest.mark.parametrize("make", [float, pair, lambda x: [2, x], lambda x: {"a": x, "b": 1}])
def test_approx_fails_where_its_margin_is_one(make, options):
    fails_at_one(
        lambda a, b: max(measuring.equality(make(a), pytest.approx(make(b), **options)))[0],
        lambda a, b: make(a) == pytest.approx(make(b), **options),
    )


@pytest.mark.parametrize("odd", [1.5, np.nan, np.inf])
@pytest.mark.parametrize("rtol", [1.0, np.ones(7)])
def test_a_large_arrays_margin_is_that_of_its_worst_element(odd, rtol):
    desired = np.array([1.0, 2, 3, 4, 5, 6, odd])
    actual = np.tile(desired, (20_000, 1))[::-1]
    actual[-1, 1] = 2.5
    assert formulas.assert_allclose(actual, desired, rtol)[0][0] == 0.25
    actual[9000, 0] = np.nan
    assert formulas.assert_allclose(actual, desired, rtol)[0][0] > 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_those_of_pytorch_and_pandas_fail_where_their_margin_is_one():
    torch, pd = pytest.importorskip("torch"), pytest.importorskip("pandas")

    def doubles(x):
        return torch.tensor([x], dtype=torch.float64, requires_grad=True)

    def frame(x):
        return pd.DataFrame({"a": [x, None], "b": ["c", "d"], "n": [1, 2]})

    for call in [
        (torch.testing.assert_close, doubles, (), {}),
        (torch.testing.assert_close, lambda x: {"a": [x, None, 1], "b": pair(x)}, (), {}),
        (torch.testing.assert_close, torch.tensor, (), {"rtol": 0.3, "atol": 1e-3}),
        (torch.testing.assert_allclose, torch.tensor, (), {}),
        (torch.allclose, doubles, (), {}),
        (pd.testing.assert_frame_equal, frame, (), {}),
        (pd.testing.assert_frame_equal, frame, (), {"rtol": 0.3, "atol": 1e-3}),
        (pd.testing.assert_series_equal, lambda x: pd.Series([x], dtype="Float64"), (), {}),
        (pd.testing.assert_index_equal, lambda x: pd.Index([x]), (), {"check_exact": False}),
    ]:
        check(*call)
    one, half = torch.ones(1), torch.ones(1, dtype=torch.bfloat16)
    assert formulas.assert_close(half + 2**-7, half)[0][0] == pytest.approx(2**-7 / 0.01601)
    assert measuring.of_call((one * 1.5).allclose, [one], {"rtol": 1, "atol": 0})[0][0] == 0.5


@pytest.mark.parametrize(
    ("margin", "setting", "expected"),
    [
        (0.99, {"rtol": 1e-7, "atol": 0}, "rtol=5e-07"),
        (1.3, {"rel": 1e-6, "abs": 1e-12}, "rel=1e-05, abs=1e-11"),
        (0.6, {"places": 7}, "places=6"),
        (3, {"decimal": 6}, "decimal=4"),
        (0.5, {"bound": 1e-9}, "a bound of 2e-09"),
    ],
)
def test_a_proposal_leaves_room_in_the_assertions_own_words(margin, setting, expected):
    assert proposal(Gauge(margin, tuple(setting.items()))) == expected
