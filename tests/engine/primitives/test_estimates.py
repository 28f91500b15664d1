"""A function that is estimated first has the bits of its formula."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.core.scalar import Assembler
from isoarch_kernels.primitives import estimates
from isoarch_kernels.reference import exact
from suite.inputs import edges
from tests.engine.support import assert_same_bits, reference

each_function = pytest.mark.parametrize("name", estimates.ESTIMATES)
# Beyond these a result is constant, or is left to the formula.
REACH = {"exp2": 256, "expm1": 128, "sinh": 128, "erfc": 16, "tan": 2**24, "atan2": 2**24}


def operands(name, x):
    return [x, np.roll(x, 1)] if name == "atan2" else [x]


def function_of(name):
    return ik.jit(lambda *given: apply(name, *given))


def by_formula(function, given):
    """A short array is never estimated."""
    step = estimates.FEWEST - 1
    starts = range(0, len(given[0]), step)
    return np.concatenate([function(*(x[i : i + step] for x in given)) for i in starts])


@each_function
def test_an_estimate_is_well_within_its_bound(name):
    rng = np.random.default_rng(0)
    spread = np.exp2(rng.uniform(-30, np.log2(REACH.get(name, 1)), 500)) * rng.choice([-1, 1], 500)
    x = np.concatenate([rng.uniform(-1, 1, 500), rng.uniform(-11, 11, 500), spread])
    given = operands(name, x.astype("float32").astype("float64"))
    assembler = Assembler()
    lanes = [assembler.load(i, FLOAT64) for i in range(len(given))]
    with np.errstate(all="ignore"):
        (near,) = exact.evaluate(assembler.finish(estimates.ESTIMATES[name](*lanes)), given)
    wanted = reference(lambda *given: apply(name, *given), *given)
    counts = (abs(wanted) > 1e-46) & (abs(wanted) < 1e39) & ~np.isnan(near)
    assert counts.sum() > 900
    assert np.abs(near[counts] / wanted[counts] - 1).max() < estimates.ERROR / 2


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("expm1", "atan2") else pytest.mark.slow)
        for name in estimates.ESTIMATES
    ],
)
def test_odd_values_have_the_bits_of_the_formula(name):
    rng = np.random.default_rng(0)
    odd = np.concatenate([edges("float32"), np.array([0, -0.0, np.inf, 1, -1] * 40, "float32")])
    kinds = rng.choice(odd, 2001), rng.integers(0, 1 << 32, 1500, "uint32").view("float32")
    given = operands(name, np.concatenate([*kinds, rng.normal(size=1500).astype("float32")]))
    function = function_of(name)
    assert name in str(ik.trace(function, *given))
    assert_same_bits(function(*given), reference(lambda *given: apply(name, *given), *given))


@pytest.mark.slow
@each_function
def test_every_float32_from_a_thousandth_on_has_the_bits_of_the_formula(name):
    """And one in 997 of all the rest."""
    first, end = (int(np.float32(x).view("uint32")) for x in (2**-10, REACH.get(name, 1)))
    parts = [range(start, start + (1 << 23)) for start in range(first, end, 1 << 23)]
    function = function_of(name)
    for part in [range(0, 1 << 31, 997), *parts]:
        magnitudes = np.arange(part.start, part.stop, part.step, "uint32").view("float32")
        for x in (magnitudes, -magnitudes):
            given = [x, np.ones_like(x)] if name == "atan2" else [x]
            got, wanted = function(*given), by_formula(function, given)
            assert np.array_equal(got.view("uint32"), wanted.view("uint32"))
